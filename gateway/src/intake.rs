//! What applications tell the gateway: outcomes, charges, traces, and jobs that need an arm.

use compact_str::CompactString;
use holdgate_ledger::{
    CallReport, Endpoint, Enrolled, Event, MAX_ID_BYTES, Micros, OutcomeReport, Reports, now,
};
use holdgate_pricing::Usd;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;

use crate::Reply;
use crate::handler::Asked;
use crate::refusal::{Refusal, json_reply};
use crate::route::Itinerary;

const MOST_REPORTS: usize = 10_000;
const MOST_BYTES: usize = 8 << 20;
const MOST_TRACE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intake {
    Outcomes,
    Costs,
    Traces,
    Assignments,
}

/// One OTLP export.
pub struct Traces<'a> {
    pub body: &'a [u8],
    pub is_json: bool,
    pub is_gzip: bool,
    /// For spans that name none.
    pub agent: Option<&'a str>,
}

/// Returns the calls in an export, and the body that acknowledges it.
pub type TraceReader = fn(Traces<'_>) -> Result<(Vec<CallReport>, Vec<u8>), String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Charge {
    id: CompactString,
    task: CompactString,
    name: CompactString,
    cost_usd: Usd,
    agent: Option<CompactString>,
    at: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asking {
    route: CompactString,
    task: CompactString,
    user: Option<CompactString>,
    agent: Option<CompactString>,
}

fn read_object<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    if !json.starts_with('{') {
        return Err("it must be a JSON object".into());
    }
    let json = &mut serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

fn read_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json)
        .map_err(|it| Refusal::Invalid(format!("the body is not JSON: {it}")))
}

/// One object or a list of them, all or nothing.
fn read_all<T: DeserializeOwned>(
    body: &[u8],
    noun: &str,
    check: impl Fn(T) -> Result<Event, String>,
) -> Result<Vec<Event>, Refusal> {
    let whole: &RawValue = read_json(body)?;
    let is_list = whole.get().starts_with('[');
    let reports = if is_list { read_json(body)? } else { vec![whole] };
    if reports.len() > MOST_REPORTS {
        return Err(Refusal::BadValue(format!("send at most 10,000 {noun}s at a time")));
    }
    let read = |(index, report): (usize, &RawValue)| {
        read_object(report.get()).and_then(&check).map_err(|problem| {
            let place = if is_list { format!(" at index {index}") } else { String::new() };
            Refusal::BadValue(format!(
                "the {noun}{place} is not valid, so nothing was recorded: {problem}"
            ))
        })
    };
    reports.into_iter().enumerate().map(read).collect()
}

impl Asked<'_> {
    pub(crate) async fn take(&self, intake: Intake, body: Incoming) -> Result<Reply, Refusal> {
        let share = &mut self.worker.gateway.request_buffer.share();
        let body = match intake {
            // The trace reader undoes gzip itself.
            Intake::Traces => {
                self.read_body(&HeaderMap::new(), body, MOST_TRACE_BYTES, share).await?
            }
            _ => self.read_body(&self.head.headers, body, MOST_BYTES, share).await?,
        };
        match intake {
            Intake::Outcomes => self.take_outcomes(&body, now()).await,
            Intake::Costs => self.take_costs(&body, now()).await,
            Intake::Traces => self.take_traces(body).await,
            Intake::Assignments => self.assign(&body).await,
        }
    }

    /// A key's agent wins, as a client could claim any.
    fn agent(&self, stated: Option<CompactString>) -> Option<CompactString> {
        self.key.and_then(|key| key.agent.as_deref()).map(Into::into).or(stated)
    }

    async fn take_outcomes(&self, body: &[u8], now: Micros) -> Result<Reply, Refusal> {
        let check = |report: OutcomeReport| report.check(now).map(Event::Outcome);
        let events = read_all(body, "outcome", check)?;
        self.worker.gateway.ledger.commit(&events).await.map_err(|_| Refusal::Unrecorded)?;
        Ok(json_reply(StatusCode::OK, &json!({"accepted": events.len()})))
    }

    async fn take_costs(&self, body: &[u8], now: Micros) -> Result<Reply, Refusal> {
        let labelled = self.new_call(Endpoint::Charge)?.agent;
        let check = |Charge { id, task, name, cost_usd, agent, at }| {
            let (task, name, cost_usd) = (Some(task), Some(name), Some(cost_usd));
            let agent = self.agent(agent).or_else(|| labelled.clone());
            let report =
                CallReport { id, task, name, cost_usd, agent, at, ..CallReport::default() };
            report.into_call(&self.routing.settings.prices, now).map(Event::Call)
        };
        let events = read_all(body, "charge", check)?;
        let accepted = events.len();
        let new = self.worker.gateway.ledger.ingest(events).await.or(Err(Refusal::Unrecorded))?;
        let counts =
            json!({"accepted": accepted, "duplicates": new.duplicates, "too_old": new.too_old});
        Ok(json_reply(StatusCode::OK, &counts))
    }

    async fn take_traces(&self, body: bytes::Bytes) -> Result<Reply, Refusal> {
        let header =
            |name| self.head.headers.get(name).map(|it| it.as_bytes().to_ascii_lowercase());
        let is_json = header(CONTENT_TYPE).is_some_and(|it| it.starts_with(b"application/json"));
        let is_gzip = match header(CONTENT_ENCODING).as_deref() {
            None | Some(b"identity") => false,
            Some(b"gzip") => true,
            Some(_) => return Err(Refusal::Invalid("send traces plain, or with gzip".into())),
        };
        let (agent, fixed) = (self.new_call(Endpoint::Reported)?.agent, self.agent(None));
        let (gateway, settings) = (&self.worker.gateway, self.routing.settings.clone());
        let read_traces = gateway.read_traces;
        // A large export must not hold up this thread's calls.
        let reading = tokio::task::spawn_blocking(move || {
            let traces = Traces { body: &body, is_json, is_gzip, agent: agent.as_deref() };
            let (mut calls, answer) = read_traces(traces)?;
            calls.iter_mut().for_each(|call| call.agent = fixed.clone().or(call.agent.take()));
            let reports = Reports { calls, outcomes: Vec::new() };
            Ok((reports.into_events(&settings.prices, now())?, answer))
        });
        let (events, answer) =
            reading.await.or(Err(Refusal::Unrecorded))?.map_err(Refusal::Invalid)?;
        gateway.ledger.ingest(events).await.or(Err(Refusal::Unrecorded))?;
        let mut reply = Reply::new(Either::Left(Full::new(answer.into())));
        let format = if is_json { "application/json" } else { "application/x-protobuf" };
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format));
        Ok(reply)
    }

    async fn assign(&self, body: &[u8]) -> Result<Reply, Refusal> {
        let Asking { route: name, task, user, agent } =
            read_object(read_json::<&RawValue>(body)?.get()).map_err(Refusal::BadValue)?;
        // The job's calls and outcomes lose the spaces around its id too.
        let task = CompactString::from(task.trim_ascii());
        let is_id = |id: &CompactString| (1..=MAX_ID_BYTES).contains(&id.len());
        if !([&task].into_iter().chain(&user).chain(&agent)).all(is_id) {
            return Err(Refusal::BadValue(
                "`task`, `user` and `agent` must be 1 to 256 bytes".into(),
            ));
        }
        let routing = self.worker.gateway.routing.load_full();
        let route = routing.routes.get(name.as_str());
        let unknown = || routing.settings.route(&name).err().unwrap_or_default();
        let route = route.ok_or_else(|| Refusal::NoDestination(unknown()))?;
        let mut call = self.new_call(Endpoint::Reported)?;
        (call.route, call.task) = (Some(name), Some(task.clone()));
        (call.user, call.agent) = (user.or(call.user), self.agent(agent).or(call.agent));
        let itinerary = Itinerary::on_route(route, &mut call);
        self.worker.admit(&routing, self.key, &call)?;
        if let Some(assignment) = call.assignment {
            let enrolled = Enrolled { task, user: call.user, assignment, at: call.started };
            let stored = self.worker.gateway.ledger.commit(&[Event::Enrolled(enrolled)]);
            stored.await.or(Err(Refusal::Unrecorded))?;
        }
        let target = &itinerary.upstreams.first().unwrap_or(&route.target).target;
        let answer = json!({
            "arm": itinerary.arm.as_ref().and_then(|arm| arm.to_str().ok()),
            "target": target.model,
            "edits": target.has_edits().then_some(target),
        });
        Ok(json_reply(StatusCode::OK, &answer))
    }
}
