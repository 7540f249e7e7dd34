//! The endpoint that lists what needs a person's attention.

use axum::Json;
use axum::extract::State;
use holdgate_reports::Concern;

use crate::Admin;
use crate::error::Answer;

/// Decisions to take, missed terms and gaps in the data, most pressing first.
#[utoipa::path(get, path = "/api/attention", operation_id = "attention",
    responses((status = 200, body = Vec<Concern>)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Answer<Vec<Concern>> {
    Ok(Json(admin.control.all_reviewed().await?.attention().await?))
}
