//! The endpoint that says where the money goes and what to try first.

use axum::Json;
use axum::extract::State;
use holdgate_reports::Advice;

use crate::Admin;
use crate::error::Answer;

/// Ways to spend less, largest first, each with its arithmetic and any test that would settle it.
#[utoipa::path(get, path = "/api/advice", operation_id = "advice",
    responses((status = 200, body = Advice)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Answer<Advice> {
    Ok(Json(admin.control.all_reviewed().await?.advice().await?))
}
