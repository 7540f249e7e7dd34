//! The endpoints for health probes and for metrics scrapers.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::Admin;
use crate::error::{ApiError, ErrorBody};

/// Whether the process is alive.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
pub(crate) async fn alive() -> &'static str {
    "ok\n"
}

/// Whether calls can be recorded.
#[utoipa::path(get, path = "/readyz", security(()),
    responses((status = 200, body = String), (status = 503, body = ErrorBody)))]
pub(crate) async fn ready(State(admin): State<Admin>) -> Result<&'static str, ApiError> {
    match admin.control.ledger().fault() {
        Some(fault) => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, fault)),
        None => Ok("ok\n"),
    }
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
pub(crate) async fn metrics(State(admin): State<Admin>) -> impl IntoResponse {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], admin.gateway.scrape().await)
}
