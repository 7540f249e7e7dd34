//! The replicas that share one database, and changes for all of them.

use axum::Json;
use axum::extract::State;
use holdgate_control::{Applied, Apply};
use holdgate_ledger::Replicas;

use crate::Admin;
use crate::changes::Editor;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::Body;

/// Every replica, as this one last saw them.
#[utoipa::path(get, path = "/api/replicas", operation_id = "replicas",
    responses((status = 200, body = Replicas), (status = 404, body = ErrorBody)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Answer<Replicas> {
    let alone = || ApiError::not_found("this server has no `database_url_env`, and so no replicas");
    admin.control.ledger().replicas().map(Json).ok_or_else(alone)
}

/// Changes routes and contracts for all replicas, all together or not at all.
#[utoipa::path(post, path = "/api/apply", request_body = Apply,
    responses((status = 200, body = Applied), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn apply(Editor(control): Editor, Body(request): Body<Apply>) -> Answer<Applied> {
    Ok(Json(control.apply(&request).await?))
}
