//! Takes in calls and outcomes that were read from files.

use axum::Json;
use axum::extract::State;
use holdgate_ledger::{Ingested, Reports, now};

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::Body;

pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
const MOST_REPORTS: usize = 10_000;

/// Stores `calls` and `outcomes`, all or none, less those that the ledger already holds.
#[utoipa::path(post, path = "/api/import", request_body = Object,
    responses((status = 200, body = Ingested), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn import(
    State(admin): State<Admin>,
    Body(reports): Body<Reports>,
) -> Answer<Ingested> {
    if reports.len() > MOST_REPORTS {
        return Err(ApiError::bad_value("send at most 10,000 calls and outcomes at a time"));
    }
    let events = reports.into_events(&admin.control.settings().prices, now());
    Ok(Json(admin.control.ledger().ingest(events.map_err(ApiError::bad_value)?).await?))
}
