//! A person's label on one job: tied to the state that they saw, safe to send twice, and open to
//! withdrawal.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use holdgate_control::Control;
use holdgate_ledger::{
    CallId, JobDetail, LabelChange, Labelling, MAX_ID_BYTES, Outcome, OutcomeReport, Source, now,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;
use crate::calls::{OutcomeView, unknown};
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::{Body, Name, Params, typed};

#[derive(Deserialize, ToSchema)]
pub(crate) struct NewLabel {
    /// The job's `outcome_version` as the person saw it. Without it, the job must have no label.
    if_version: Option<u32>,
    // The outcome is read in a second step, as a flattened struct would not refuse unknown keys.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    outcome: Map<String, Value>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WithdrawalQuery {
    task: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct LabelView {
    task: String,
    /// The person's outcome; null once it is withdrawn.
    label: Option<OutcomeView>,
    outcome_version: u32,
    /// Where a label on this job counts, and where it does not.
    counts: Vec<String>,
}

/// Turns a client's name for its label into an id. 24 hex digits are taken as an id as `/api/jobs`
/// shows it, and any other text is hashed.
fn label_id(text: &str) -> Result<CallId, ApiError> {
    if text.len() > MAX_ID_BYTES {
        return Err(ApiError::bad_value("a label's id is at most 256 bytes"));
    }
    Ok(text.parse().unwrap_or_else(|_| CallId::derived(&[text.as_bytes()])))
}

fn label_of(job: &JobDetail) -> Option<&Outcome> {
    job.outcomes.iter().find(|outcome| outcome.source == Source::Human)
}

/// Applies the change, and refuses unless the job then `is_as_wanted`.
async fn change_label(
    control: &Control,
    labelling: Labelling,
    is_as_wanted: impl Fn(&JobDetail) -> bool,
) -> Answer<LabelView> {
    let task = labelling.task.to_string();
    let Some(job) = control.ledger().label(labelling).await? else {
        return Err(unknown(control, "job", &task).await);
    };
    if !is_as_wanted(&job) {
        let news = match label_of(&job).map(|label| label.score.passes()) {
            Some(true) => "a person has labelled it a success",
            Some(false) => "a person has labelled it a failure",
            None => "its outcome has changed",
        };
        let message = format!("nothing was saved for job `{task}`: since it was shown, {news}");
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    Ok(Json(LabelView {
        label: label_of(&job).cloned().map(Into::into),
        outcome_version: job.label.version,
        counts: control.reports().where_a_label_counts(&task, &job),
        task,
    }))
}

/// Gives a job a person's label. The body is one outcome with a `task`, and `if_version`.
#[utoipa::path(put, path = "/api/labels/{id}", request_body = NewLabel,
    params(("id" = String, Path, description = "Chosen by the client; a retry uses the same")),
    responses((status = 200, body = LabelView), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn give(
    State(admin): State<Admin>,
    Name(id): Name,
    Body(NewLabel { if_version, outcome }): Body<NewLabel>,
) -> Answer<LabelView> {
    let (id, report) = (label_id(&id)?, typed::<OutcomeReport>(outcome.into())?);
    let is_a_person_s = report.source.is_none_or(|source| source == Source::Human);
    let task = report.task.as_ref().filter(|_| is_a_person_s).ok_or_else(|| {
        ApiError::bad_value("a label needs a `task`, and its `source` is always `human`")
    })?;
    let outcome = report.check(now()).map_err(ApiError::bad_value)?;
    let (score, at) = (outcome.score, outcome.received);
    let change = LabelChange::Give { outcome: outcome.into(), if_version };
    change_label(&admin.control, Labelling::new(task.trim(), id, change, at), |job| {
        job.label.current == Some(id) && label_of(job).is_some_and(|label| label.score == score)
    })
    .await
}

/// Withdraws a person's label, unless another has replaced it.
#[utoipa::path(delete, path = "/api/labels/{id}",
    params(("id" = String, Path, description = "As it was given, or the job's `label_id`"), WithdrawalQuery),
    responses((status = 200, body = LabelView), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn withdraw(
    State(admin): State<Admin>,
    Name(id): Name,
    Params(WithdrawalQuery { task }): Params<WithdrawalQuery>,
) -> Answer<LabelView> {
    let withdrawal = Labelling::new(task.trim(), label_id(&id)?, LabelChange::Withdraw, now());
    change_label(&admin.control, withdrawal, |job| job.label.current.is_none()).await
}
