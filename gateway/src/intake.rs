//! What applications tell the gateway: outcomes, charges, traces, and jobs that need an arm.

pub(crate) mod otlp;
mod reports;

use bytes::Bytes;
use compact_str::CompactString;
use holdgate_ledger::{CallReport, Enrolled, Event, MAX_ID_BYTES, OutcomeReport, Tags, now};
use holdgate_pricing::Usd;
use hyper::body::Incoming;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use self::reports::{json_text, read_all, read_object};
use crate::admission::admit;
use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::memory::Reservation;
use crate::path::Intake;
use crate::refusal::Refusal;
use crate::relay::{Reply, json_reply};

const MOST_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Charge {
    id: CompactString,
    task: CompactString,
    name: CompactString,
    cost_usd: Usd,
    agent: Option<CompactString>,
    at: Option<Timestamp>,
    user: Option<CompactString>,
    #[serde(default)]
    tags: Tags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AssignmentRequest {
    route: CompactString,
    task: CompactString,
    user: Option<CompactString>,
    agent: Option<CompactString>,
}

/// The body and all that is made from it count against the memory budget until they are on disk.
pub(crate) async fn take(
    context: RequestContext<'_>,
    kind: Intake,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let mut reservation = context.reservation();
    match kind {
        Intake::Traces => {
            Ok(otlp::answer(&context, agent_of_key(&context), body, reservation).await)
        }
        Intake::Outcomes => {
            let body = read_plain(&context, body, &mut reservation).await?;
            take_outcomes(&context, &body, &mut reservation).await
        }
        Intake::Costs => {
            let body = read_plain(&context, body, &mut reservation).await?;
            take_costs(&context, &body, &mut reservation).await
        }
        Intake::Assignments => {
            let body = read_plain(&context, body, &mut reservation).await?;
            assign(context, &body).await
        }
    }
}

async fn read_plain(
    context: &RequestContext<'_>,
    body: Incoming,
    reservation: &mut Reservation,
) -> Result<Bytes, Refusal> {
    context.require_plain_body()?;
    context.read_body(body, MOST_BYTES, reservation).await
}

/// The agent that the client's key is tied to. It wins over a stated one, as a client could claim
/// any.
fn agent_of_key(context: &RequestContext<'_>) -> Option<CompactString> {
    context.key?.agent.as_deref().map(Into::into)
}

/// The tags of the client's key, which win in the same way.
fn tags_of_key(context: &RequestContext<'_>) -> Tags {
    context.key.map(|key| key.tags.clone()).unwrap_or_default()
}

async fn take_outcomes(
    context: &RequestContext<'_>,
    body: &[u8],
    reservation: &mut Reservation,
) -> Result<Reply, Refusal> {
    let now = now();
    let check = |report: OutcomeReport| report.check(now).map(Event::Outcome);
    let events = read_all(body, "outcome", reservation, check)?;
    context.worker.gateway.ledger.commit(&events).await.map_err(|_| Refusal::Unrecorded)?;
    Ok(json_reply(&json!({"accepted": events.len()})))
}

async fn take_costs(
    context: &RequestContext<'_>,
    body: &[u8],
    reservation: &mut Reservation,
) -> Result<Reply, Refusal> {
    let (labels, fixed_tags, now) = (context.new_call(None)?.labels, tags_of_key(context), now());
    let check = |Charge { id, task, name, cost_usd, agent, at, user, tags }| {
        let report = CallReport {
            id,
            task: Some(task),
            name: Some(name),
            cost_usd: Some(cost_usd),
            agent: agent_of_key(context).or(agent).or_else(|| labels.agent.clone()),
            user: user.or_else(|| labels.user.clone()),
            tags: fixed_tags.filled_from(&tags).filled_from(&labels.tags),
            at,
            ..CallReport::default()
        };
        report.into_call(&context.settings().prices, now).map(Event::Call)
    };
    let events = read_all(body, "charge", reservation, check)?;
    let accepted = events.len();
    let new = context.worker.gateway.ledger.ingest(events).await.or(Err(Refusal::Unrecorded))?;
    let counts =
        json!({"accepted": accepted, "duplicates": new.duplicates, "too_old": new.too_old});
    Ok(json_reply(&counts))
}

/// Draws the arm of a job whose calls will not pass through the gateway.
async fn assign(mut context: RequestContext<'_>, body: &[u8]) -> Result<Reply, Refusal> {
    let AssignmentRequest { route: name, task, user, agent } =
        read_object(json_text(body)?).map_err(Refusal::BadValue)?;
    // The job's calls and outcomes lose the spaces around its id too.
    let task = CompactString::from(task.trim_ascii());
    let is_id = |id: &CompactString| (1..=MAX_ID_BYTES).contains(&id.len());
    if !([&task].into_iter().chain(&user).chain(&agent)).all(is_id) {
        return Err(Refusal::BadValue("`task`, `user` and `agent` must be 1 to 256 bytes".into()));
    }
    context.refresh_routing();
    let routing = &context.routing;
    let route = routing.routes.get(name.as_str());
    let hint = || holdgate_config::did_you_mean(&name, routing.routes.keys().map(String::as_str));
    let unknown = || format!("there is no route `{name}`; {}", hint());
    let route = route.ok_or_else(|| Refusal::NoDestination(unknown()))?;
    let mut call = context.new_call(None)?;
    (call.route, call.labels.task) = (Some(name), Some(task.clone()));
    call.labels.user = user.or(call.labels.user);
    call.labels.agent = agent_of_key(&context).or(agent).or(call.labels.agent);
    let itinerary = Itinerary::on_route(route, &mut call);
    admit(&context, &call)?;
    if let Some(assignment) = call.assignment {
        let enrolled = Enrolled { task, user: call.labels.user, assignment, at: call.started };
        let stored = context.worker.gateway.ledger.commit(&[Event::Enrolled(enrolled)]);
        stored.await.or(Err(Refusal::Unrecorded))?;
    }
    let target = &itinerary.upstreams.first().unwrap_or(&route.target).target;
    let answer = json!({
        "arm": itinerary.arm.as_ref().and_then(|arm| arm.to_str().ok()),
        "target": target.model,
        "edits": target.has_edits().then_some(target),
    });
    Ok(json_reply(&answer))
}
