//! What calls cost, in total and by group.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use holdgate_control::{Reprice, Repricing};
use holdgate_ledger::CostlyJob;
use holdgate_reports::{CostliestJobs, SeriesQuery, SpendSeries, SplitReport};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::{Body, Params};
use crate::spend_query::{Paging, SpendQuery, Written};

/// Spend on the calls that ended in a stretch of time.
#[utoipa::path(get, path = "/api/spend", params(Written, Paging),
    responses((status = 200, body = SplitReport), (status = 422, body = ErrorBody)))]
pub(crate) async fn spend(
    State(admin): State<Admin>,
    SpendQuery { mut split, further: Paging { limit, offset }, .. }: SpendQuery<Paging>,
) -> Result<impl IntoResponse, ApiError> {
    let first = offset.unwrap_or(0);
    split.shown = Some(first..first.saturating_add(limit.unwrap_or(usize::MAX)));
    let report = admin.control.reports().spend(&split).await?;
    Ok(([(CONTENT_TYPE, "application/json")], report.to_json()))
}

/// Spend in each of the latest days or hours, by group.
#[utoipa::path(get, path = "/api/spend/series", operation_id = "spend_series", params(SeriesQuery),
    responses((status = 200, body = SpendSeries), (status = 422, body = ErrorBody)))]
pub(crate) async fn series(
    State(admin): State<Admin>,
    Params(query): Params<SeriesQuery>,
) -> Answer<SpendSeries> {
    Ok(Json(admin.control.reports().spend_series(query).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct CostliestQuery {
    /// How many days in UTC, today included: 1 to 30, which is the default.
    days: Option<u32>,
}

/// The 25 costliest jobs that began in the latest days.
#[utoipa::path(get, path = "/api/spend/jobs", params(CostliestQuery),
    responses((status = 200, body = CostliestJobs), (status = 422, body = ErrorBody)))]
pub(crate) async fn costliest_jobs(
    State(admin): State<Admin>,
    Params(CostliestQuery { days }): Params<CostliestQuery>,
) -> Answer<CostliestJobs> {
    Ok(Json(admin.control.reports().costliest_jobs(days.unwrap_or(CostlyJob::DAYS)).await?))
}

/// Prices a target's recorded calls again, after a wrong price was corrected.
#[utoipa::path(post, path = "/api/reprice", request_body = Reprice,
    responses((status = 200, body = Repricing), (status = 422, body = ErrorBody)))]
pub(crate) async fn reprice(
    State(admin): State<Admin>,
    Body(request): Body<Reprice>,
) -> Answer<Repricing> {
    Ok(Json(admin.control.reprice(request).await?))
}
