//! Routes, their settings, their rollback and their savings.

use axum::Json;
use axum::extract::State;
use holdgate_control::{Rollback, RolledBack, RouteChanged};
use holdgate_reports::{RouteView, Savings, TotalSavings};
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::Admin;
use crate::changes::{Editor, IfVersion};
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, IntervalQuery, Name, typed};

/// A route's keys, as in the file: `model`, and any of `fallbacks`, `fallback_on` and `task_from`.
#[derive(Deserialize, ToSchema)]
pub(crate) struct RouteRequest {
    /// Refuse unless the route is at this `version`. With 0, it must not exist.
    if_version: Option<u32>,
    // They are read in a second step, as a flattened struct would not refuse unknown keys.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    settings: Map<String, Value>,
}

/// The routes that are served.
#[utoipa::path(get, path = "/api/routes", operation_id = "routes",
    responses((status = 200, body = Vec<RouteView>)))]
pub(crate) async fn list(State(admin): State<Admin>) -> Json<Vec<RouteView>> {
    Json(admin.control.reports().routes())
}

/// A route's target and revisions.
#[utoipa::path(get, path = "/api/routes/{name}", operation_id = "route",
    params(("name" = String, Path)),
    responses((status = 200, body = RouteView), (status = 404, body = ErrorBody)))]
pub(crate) async fn show(State(admin): State<Admin>, Name(name): Name) -> Answer<RouteView> {
    Ok(Json(admin.control.reports().route(&name)?))
}

/// Makes a route, or replaces its settings. An unchanged `model` moves no traffic.
#[utoipa::path(put, path = "/api/routes/{name}", operation_id = "set_route",
    params(("name" = String, Path)), request_body = RouteRequest,
    responses((status = 200, body = RouteChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn set(
    Editor(control): Editor,
    Name(name): Name,
    Body(RouteRequest { if_version, settings }): Body<RouteRequest>,
) -> Answer<RouteChanged> {
    Ok(Json(control.set_route(&name, &typed(settings.into())?, if_version).await?))
}

/// Stops serving a route. Its revisions and savings stay.
#[utoipa::path(delete, path = "/api/routes/{name}", operation_id = "delete_route",
    params(("name" = String, Path)), request_body = Option<IfVersion>,
    responses((status = 200, body = RouteChanged), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn delete(
    Editor(control): Editor,
    Name(name): Name,
    Body(IfVersion { if_version }): Body<IfVersion>,
) -> Answer<RouteChanged> {
    Ok(Json(control.delete_route(&name, if_version).await?))
}

/// Undoes the latest experiment, promotion or change of model. Safe to retry.
#[utoipa::path(post, path = "/api/routes/{name}/rollback", params(("name" = String, Path)),
    request_body = Option<Rollback>,
    responses((status = 200, body = RolledBack), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn rollback(
    Editor(control): Editor,
    Name(name): Name,
    Body(request): Body<Rollback>,
) -> Answer<RolledBack> {
    Ok(Json(control.roll_back(&name, request).await?))
}

/// The dollars that the route's experiments saved.
#[utoipa::path(get, path = "/api/routes/{name}/savings",
    params(("name" = String, Path), IntervalQuery),
    responses((status = 200, body = Savings), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn savings(
    State(admin): State<Admin>,
    Name(name): Name,
    interval: Interval,
) -> Answer<Savings> {
    Ok(Json(admin.control.reports().savings(&name, interval.micros()).await?))
}

/// The dollars that all routes' experiments saved.
#[utoipa::path(get, path = "/api/savings", params(IntervalQuery),
    responses((status = 200, body = TotalSavings), (status = 422, body = ErrorBody)))]
pub(crate) async fn total_savings(
    State(admin): State<Admin>,
    interval: Interval,
) -> Answer<TotalSavings> {
    Ok(Json(admin.control.reports().total_savings(interval.micros()).await?))
}
