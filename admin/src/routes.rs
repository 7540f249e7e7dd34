//! Routes, their rollback and their savings.

use axum::Json;
use axum::extract::State;
use holdgate_control::{Rollback, RolledBack, RouteView, Savings};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Admin;
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, Name, Params};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SavingsQuery {
    /// RFC 3339, or a date in UTC.
    since: Option<String>,
    /// The first time that is left out.
    until: Option<String>,
}

/// The routes that are served.
#[utoipa::path(get, path = "/api/routes", operation_id = "routes",
    responses((status = 200, body = Vec<RouteView>)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Json<Vec<RouteView>> {
    Json(admin.control.routes())
}

/// A route's target and revisions.
#[utoipa::path(get, path = "/api/routes/{name}", operation_id = "route",
    params(("name" = String, Path)),
    responses((status = 200, body = RouteView), (status = 404, body = ErrorBody)))]
pub(crate) async fn show(State(admin): State<Admin>, Name(name): Name) -> Answer<RouteView> {
    Ok(Json(admin.control.route(&name)?))
}

/// Undoes the latest experiment, promotion or change from the file. Safe to retry.
#[utoipa::path(post, path = "/api/routes/{name}/rollback", params(("name" = String, Path)),
    request_body = Option<Rollback>,
    responses((status = 200, body = RolledBack), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn rollback(
    State(admin): State<Admin>,
    Name(name): Name,
    Body(request): Body<Rollback>,
) -> Answer<RolledBack> {
    Ok(Json(admin.control.roll_back(&name, request).await?))
}

/// The dollars that the route's experiments saved.
#[utoipa::path(get, path = "/api/routes/{name}/savings",
    params(("name" = String, Path), SavingsQuery),
    responses((status = 200, body = Savings), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn savings(
    State(admin): State<Admin>,
    Name(name): Name,
    Params(query): Params<SavingsQuery>,
) -> Answer<Savings> {
    let interval = Interval::new(query.since.as_deref(), query.until.as_deref())?;
    Ok(Json(admin.control.savings(&name, interval.micros()).await?))
}
