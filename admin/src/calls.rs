//! Single calls and jobs.

use axum::Json;
use axum::extract::State;
use holdgate_control::Control;
use holdgate_ledger::{
    Call, Cost, Ending, Endpoint, Grading, GradingResult, Outcome, Source, Tags, timestamp,
};
use holdgate_pricing::{Unpriced, Usd};
use holdgate_reports::Enrolment;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::Name;

/// One attempt at one provider. Token counts are null where no usage arrived.
#[derive(Serialize, ToSchema)]
pub(crate) struct CallView {
    id: String,
    pub(crate) task: String,
    pub(crate) agent: Option<String>,
    user: Option<String>,
    stratum: Option<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    pub(crate) tags: Tags,
    /// The client key's name.
    key: Option<String>,
    route: Option<String>,
    experiment: Option<String>,
    arm: Option<String>,
    pub(crate) target: String,
    pub(crate) fallback: bool,
    /// `reported` for a call that did not pass the gateway.
    #[schema(value_type = String)]
    endpoint: Endpoint,
    streamed: bool,
    /// The provider's HTTP status; null if no reply began.
    pub(crate) status: Option<u16>,
    /// `complete`, `failed`, `interrupted`, `client_left`, `timeout` or `unreachable`.
    #[schema(value_type = String)]
    pub(crate) ending: Ending,
    reply_model: Option<String>,
    response_id: Option<String>,
    service_tier: Option<String>,
    /// All input tokens, including cache reads and writes.
    pub(crate) input_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    input_audio_tokens: Option<u64>,
    /// All output tokens, including reasoning.
    pub(crate) output_tokens: Option<u64>,
    output_audio_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
    #[schema(value_type = Option<String>)]
    pub(crate) cost_usd: Option<Usd>,
    /// `price`, `provider` or `unbilled`.
    cost_source: Option<&'static str>,
    #[schema(value_type = Option<String>)]
    unpriced_reason: Option<Unpriced>,
    /// The estimated cost of a call that was cut off; never part of `cost_usd`.
    #[schema(value_type = Option<String>)]
    estimate_usd: Option<Usd>,
    pub(crate) started_at: Timestamp,
    first_byte_ms: Option<f64>,
    /// The call's duration; null for a reported call that gave none.
    pub(crate) duration_ms: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct JobView {
    pub(crate) task: String,
    /// The job's first 10,000 calls.
    pub(crate) calls: Vec<CallView>,
    /// All of its model calls, listed or not.
    pub(crate) call_count: u64,
    pub(crate) agents: Vec<String>,
    /// Tool calls and other charges, which count towards the same 10,000.
    pub(crate) charges: Vec<ChargeView>,
    /// Known cost only; null if no call has one.
    #[schema(value_type = Option<String>)]
    pub(crate) cost_usd: Option<Usd>,
    pub(crate) unpriced_calls: u64,
    #[schema(value_type = String)]
    estimate_usd: Usd,
    /// The outcome that counts: a person's, or else a system's.
    pub(crate) outcome: Option<OutcomeView>,
    /// The latest outcome from each source.
    pub(crate) outcomes: Vec<OutcomeView>,
    /// A counter that rises whenever a person's or a system's outcome changes. A label may be tied
    /// to it.
    pub(crate) outcome_version: u32,
    /// The id with which to withdraw the person's outcome, if there is one.
    pub(crate) label_id: Option<String>,
    /// Where a person's label on this job counts, and where it does not.
    pub(crate) label_counts: Vec<String>,
    /// Each built-in judge's latest grading of the job.
    pub(crate) gradings: Vec<GradingView>,
    pub(crate) arms: Vec<Enrolment>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GradingView {
    judge: String,
    /// `pass`, `fail` or `call_failed`, or why it gave no label.
    #[schema(value_type = String)]
    result: GradingResult,
    pub(crate) summary: String,
    at: Timestamp,
}

impl From<Grading> for GradingView {
    fn from(Grading { judge, result, at, .. }: Grading) -> Self {
        let summary = format!("Judge `{judge}` {}.", result.in_words());
        Self { judge: judge.into(), result, summary, at: timestamp(at) }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ChargeView {
    /// holdgate's own id for the charge, which `/api/calls/{id}` takes.
    id: String,
    pub(crate) name: String,
    pub(crate) agent: Option<String>,
    pub(crate) at: Timestamp,
    #[schema(value_type = Option<String>)]
    pub(crate) cost_usd: Option<Usd>,
}

impl From<Call> for ChargeView {
    fn from(charge: Call) -> Self {
        let name = charge.target.split_once('/').map_or("", |(_, name)| name).into();
        let (id, agent) = (charge.id.to_string(), charge.agent.map(Into::into));
        Self { id, name, agent, at: timestamp(charge.started), cost_usd: charge.cost.known() }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OutcomeView {
    /// Whether the job succeeded; null for a score between 0 and 1.
    pub(crate) success: Option<bool>,
    pub(crate) score: f64,
    #[schema(value_type = String)]
    pub(crate) source: Source,
    pub(crate) at: Timestamp,
    received_at: Timestamp,
    pub(crate) error_flagged: Option<bool>,
    pub(crate) confirmed: Option<bool>,
    #[schema(value_type = Option<String>)]
    pub(crate) value_usd: Option<Usd>,
    pub(crate) human_minutes: Option<f64>,
    #[schema(value_type = Option<String>)]
    pub(crate) remediation_usd: Option<Usd>,
    #[schema(value_type = Option<String>)]
    pub(crate) incident_usd: Option<Usd>,
}

impl CallView {
    fn new(call: Call, control: &Control) -> Self {
        let enrolment =
            call.assignment.and_then(|assignment| control.reports().enrolment(assignment));
        let usage = &call.usage;
        let has_usage = usage.input > 0
            || usage.output > 0
            || matches!(call.cost, Cost::Listed(_) | Cost::Unbilled);
        let tokens = |count: u64| has_usage.then_some(count);
        let millis = |micros: u64| micros as f64 / 1000.0;
        let duration_ms = (call.is_proxied() || call.duration > 0).then(|| millis(call.duration));
        Self {
            id: call.id.to_string(),
            task: call.task_id().into(),
            agent: call.agent.map(Into::into),
            user: call.user.map(Into::into),
            stratum: call.stratum.map(Into::into),
            tags: call.tags,
            key: call.key.map(Into::into),
            route: call.route.map(Into::into),
            experiment: enrolment.as_ref().map(|it| it.experiment.clone()),
            arm: enrolment.and_then(|it| it.arm),
            target: call.target.into(),
            fallback: call.is_fallback,
            endpoint: call.endpoint,
            streamed: call.streamed,
            status: call.status,
            ending: call.ending,
            reply_model: call.reply_model.map(Into::into),
            response_id: call.response_id.map(Into::into),
            service_tier: usage.tier.name().map(Into::into),
            input_tokens: tokens(usage.input),
            cache_read_tokens: tokens(usage.cache_read),
            cache_write_tokens: tokens(usage.cache_write),
            input_audio_tokens: tokens(usage.input_audio),
            output_tokens: tokens(usage.output),
            output_audio_tokens: tokens(usage.output_audio),
            reasoning_tokens: tokens(usage.reasoning),
            cost_usd: call.cost.known(),
            cost_source: match call.cost {
                Cost::Listed(_) => Some("price"),
                Cost::Reported(_) => Some("provider"),
                Cost::Unbilled => Some("unbilled"),
                Cost::Unknown { .. } | Cost::Unrated { .. } | Cost::Unmetered => None,
            },
            unpriced_reason: call.cost.unpriced(),
            estimate_usd: call.cost.estimate(),
            started_at: timestamp(call.started),
            first_byte_ms: call.first_byte.map(millis),
            duration_ms,
        }
    }
}

impl From<Outcome> for OutcomeView {
    fn from(outcome: Outcome) -> Self {
        Self {
            success: [true, false].into_iter().find(|success| outcome.score == (*success).into()),
            score: outcome.score.as_f64(),
            source: outcome.source,
            at: timestamp(outcome.at),
            received_at: timestamp(outcome.received),
            error_flagged: outcome.error_flagged,
            confirmed: outcome.confirmed,
            value_usd: outcome.value,
            human_minutes: outcome.human_minutes,
            remediation_usd: outcome.remediation,
            incident_usd: outcome.incident,
        }
    }
}

/// One call.
#[utoipa::path(get, path = "/api/calls/{id}",
    params(("id" = String, Path, description = "A reply's `x-holdgate-call`")),
    responses((status = 200, body = CallView), (status = 404, body = ErrorBody)))]
pub(crate) async fn call(State(admin): State<Admin>, Name(text): Name) -> Answer<CallView> {
    let id = text.parse();
    let read =
        admin.control.ledger().query(move |snapshot| id.map_or(Ok(None), |id| snapshot.call(id)));
    match read.await? {
        Some(call) => Ok(Json(CallView::new(call, &admin.control))),
        None => Err(unknown(&admin.control, "call", &text).await),
    }
}

pub(crate) async fn unknown(control: &Control, kind: &str, id: &str) -> ApiError {
    let dropped =
        control.ledger().query(|snapshot| Ok(snapshot.dropped_before())).await.ok().flatten();
    let why = dropped.map(|at| format!("; retention has dropped those before {}", timestamp(at)));
    ApiError::not_found(format!("there is no {kind} `{id}`{}", why.unwrap_or_default()))
}

/// A job's calls, cost, outcome and arms.
#[utoipa::path(get, path = "/api/jobs/{task}",
    params(("task" = String, Path, description = "Its `x-holdgate-task`, percent-encoded")),
    responses((status = 200, body = JobView), (status = 404, body = ErrorBody)))]
pub(crate) async fn job(State(admin): State<Admin>, Name(task): Name) -> Answer<JobView> {
    match find_job(&admin.control, task.clone()).await? {
        Some(job) => Ok(Json(job)),
        None => Err(unknown(&admin.control, "job", &task).await),
    }
}

pub(crate) async fn find_job(control: &Control, task: String) -> Result<Option<JobView>, ApiError> {
    let read = control.ledger().query(move |snapshot| {
        // A pasted id often has spaces around it. Only format 1 stored ids that have their own.
        let is_as_stored = task.trim() == task || snapshot.job(&task)?.is_some();
        let task = if is_as_stored { task } else { task.trim().into() };
        Ok(snapshot.job(&task)?.map(|job| (task, job)))
    });
    let Some((task, job)) = read.await? else { return Ok(None) };
    let label_counts = control.reports().where_a_label_counts(&task, &job);
    let is_priced = job.cost > Usd::ZERO
        || job.calls.iter().any(|call| !call.is_charge() && call.cost.known().is_some());
    let (charges, calls): (Vec<_>, Vec<_>) = job.calls.into_iter().partition(Call::is_charge);
    Ok(Some(JobView {
        task,
        charges: charges.into_iter().map(Into::into).collect(),
        calls: calls.into_iter().map(|call| CallView::new(call, control)).collect(),
        call_count: job.call_count,
        agents: job.agents,
        outcome_version: job.label.version,
        label_id: job.label.current.map(|id| id.to_string()),
        label_counts,
        gradings: job.gradings.into_iter().map(Into::into).collect(),
        cost_usd: is_priced.then_some(job.cost),
        unpriced_calls: job.unpriced_calls,
        estimate_usd: job.estimate,
        outcome: job.outcome.map(Into::into),
        outcomes: job.outcomes.into_iter().map(Into::into).collect(),
        arms: job
            .assignments
            .into_iter()
            .filter_map(|it| control.reports().enrolment(it))
            .collect(),
    }))
}
