//! Routes, their rollback and their savings.

use axum::Json;
use axum::extract::State;
use holdgate_control::{Rollback, RolledBack};
use holdgate_reports::{RouteView, Savings, TotalSavings};

use crate::Admin;
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, IntervalQuery, Name};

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
