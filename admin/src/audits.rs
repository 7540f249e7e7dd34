//! The audit's queue, and people's labels.

use axum::Json;
use axum::extract::State;
use holdgate_ledger::{Event, OutcomeReport, Source, now};
use holdgate_reports::Audits;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::{List, Params};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct NextQuery {
    /// The most jobs to list; 20 by default.
    limit: Option<usize>,
}

/// The jobs to label next, without their arm or the judge's label.
#[utoipa::path(get, path = "/api/audits/next", params(NextQuery),
    responses((status = 200, body = Audits), (status = 422, body = ErrorBody)))]
pub(crate) async fn next(
    State(admin): State<Admin>,
    Params(query): Params<NextQuery>,
) -> Answer<Audits> {
    Ok(Json(admin.control.reports().audits(query.limit.unwrap_or(20)).await?))
}

/// Stores outcomes in the form that `/v1/outcomes` takes, with `human` as the default `source`.
#[utoipa::path(post, path = "/api/outcomes", request_body = Object,
    responses((status = 200, body = Object), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn outcomes(
    State(admin): State<Admin>,
    List(reports): List<OutcomeReport>,
) -> Answer<Value> {
    let check = |(index, report): (usize, OutcomeReport)| {
        let report = OutcomeReport { source: report.source.or(Some(Source::Human)), ..report };
        let invalid =
            |problem| ApiError::bad_value(format!("the outcome at index {index}: {problem}"));
        report.check(now()).map(Event::Outcome).map_err(invalid)
    };
    let events = reports.into_iter().enumerate().map(check).collect::<Result<Vec<_>, _>>()?;
    admin.control.ledger().commit(&events).await?;
    Ok(Json(json!({"accepted": events.len()})))
}
