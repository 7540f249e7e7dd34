//! Client keys, and whether calls need one.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use holdgate_control::{Access, KeyChanged};
use holdgate_holdout::Span;
use holdgate_reports::KeyView;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;
use crate::changes::{Editor, IfVersion};
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::{Body, Name, Params, typed};

const USUAL_OVERLAP: Span = Span::from_secs(86_400);

/// A name, and any of `agent`, `routes`, `rate_limit`, `spend_limit` and `tags`, as in the file.
#[derive(Deserialize, ToSchema)]
pub(crate) struct NewKey {
    name: String,
    /// With the first key, go on serving calls that have none.
    #[serde(default)]
    keep_open: bool,
    // They are read in a second step, as a flattened struct would not refuse unknown keys.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    settings: Map<String, Value>,
}

/// Any of `agent`, `routes`, `rate_limit`, `spend_limit` and `tags`. One that is left out is removed.
#[derive(Deserialize, ToSchema)]
pub(crate) struct KeyRequest {
    /// Refuse unless the key is at this `version`.
    if_version: Option<u32>,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    settings: Map<String, Value>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rotation {
    /// How long the earlier key goes on working, from `0s` to `30d`. The default is `1d`.
    #[schema(value_type = Option<String>)]
    overlap: Option<Span>,
    /// Refuse unless the key is at this `version`.
    if_version: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct KeysQuery {
    /// Also list the revoked keys.
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AccessRequest {
    key_required: bool,
}

/// An answer that holds a key, which no cache may keep.
fn shown_once(status: StatusCode, answer: KeyChanged) -> Response {
    (status, [(CACHE_CONTROL, "no-store")], Json(answer)).into_response()
}

/// The keys in force, by name, without the keys themselves.
#[utoipa::path(get, path = "/api/keys", operation_id = "keys", params(KeysQuery),
    responses((status = 200, body = Vec<KeyView>)))]
pub(crate) async fn list(
    State(admin): State<Admin>,
    Params(KeysQuery { all }): Params<KeysQuery>,
) -> Json<Vec<KeyView>> {
    Json(admin.control.reports().keys(all))
}

/// Makes a key, which only this answer shows. The first one closes an open gateway.
#[utoipa::path(post, path = "/api/keys", operation_id = "make_key", request_body = NewKey,
    responses((status = 201, body = KeyChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn make(
    Editor(control): Editor,
    Body(NewKey { name, keep_open, settings }): Body<NewKey>,
) -> Result<Response, ApiError> {
    let made = control.make_key(&name, &typed(settings.into())?, keep_open).await?;
    Ok(shown_once(StatusCode::CREATED, made))
}

/// A key's limits and tags.
#[utoipa::path(get, path = "/api/keys/{name}", operation_id = "key",
    params(("name" = String, Path)),
    responses((status = 200, body = KeyView), (status = 404, body = ErrorBody)))]
pub(crate) async fn show(State(admin): State<Admin>, Name(name): Name) -> Answer<KeyView> {
    Ok(Json(admin.control.reports().key(&name)?))
}

/// Replaces a key's limits and tags.
#[utoipa::path(put, path = "/api/keys/{name}", operation_id = "set_key",
    params(("name" = String, Path)), request_body = KeyRequest,
    responses((status = 200, body = KeyChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn set(
    Editor(control): Editor,
    Name(name): Name,
    Body(KeyRequest { if_version, settings }): Body<KeyRequest>,
) -> Answer<KeyChanged> {
    Ok(Json(control.set_key(&name, &typed(settings.into())?, if_version).await?))
}

/// Revokes a key, and any earlier one that still overlaps. It never opens the gateway.
#[utoipa::path(delete, path = "/api/keys/{name}", operation_id = "revoke_key",
    params(("name" = String, Path)), request_body = Option<IfVersion>,
    responses((status = 200, body = KeyChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn revoke(
    Editor(control): Editor,
    Name(name): Name,
    Body(IfVersion { if_version }): Body<IfVersion>,
) -> Answer<KeyChanged> {
    Ok(Json(control.revoke_key(&name, if_version).await?))
}

/// Gives a name a new key, which only this answer shows.
#[utoipa::path(post, path = "/api/keys/{name}/rotate", operation_id = "rotate_key",
    params(("name" = String, Path)), request_body = Option<Rotation>,
    responses((status = 200, body = KeyChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn rotate(
    Editor(control): Editor,
    Name(name): Name,
    Body(Rotation { overlap, if_version }): Body<Rotation>,
) -> Result<Response, ApiError> {
    let rotated = control.rotate_key(&name, overlap.unwrap_or(USUAL_OVERLAP), if_version).await?;
    Ok(shown_once(StatusCode::OK, rotated))
}

/// Whether calls need a key, and what changing that would do.
#[utoipa::path(get, path = "/api/access", responses((status = 200, body = Access)))]
pub(crate) async fn access(State(admin): State<Admin>) -> Json<Access> {
    Json(admin.control.access())
}

/// Closes the gateway to calls without a key, or opens it.
#[utoipa::path(put, path = "/api/access", request_body = AccessRequest,
    responses((status = 200, body = Access), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn set_access(
    Editor(control): Editor,
    Body(AccessRequest { key_required }): Body<AccessRequest>,
) -> Answer<Access> {
    Ok(Json(control.require_key(key_required).await?))
}
