//! The whole log, a page at a time.

use axum::Json;
use axum::extract::State;
use holdgate_ledger::LogPage;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Admin;
use crate::error::{Answer, ErrorBody};
use crate::input::Params;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct LogQuery {
    /// The last page's `next`; by default the log's start.
    from: Option<u64>,
    /// The first page's `end`; by default the log's end.
    end: Option<u64>,
}

/// The next events, as `holdgate export --log` prints them.
#[utoipa::path(get, path = "/api/log", operation_id = "log", params(LogQuery),
    responses((status = 200, body = LogPage), (status = 422, body = ErrorBody)))]
pub(crate) async fn page(
    State(admin): State<Admin>,
    Params(LogQuery { from, end }): Params<LogQuery>,
) -> Answer<LogPage> {
    Ok(Json(admin.control.ledger().log_page(from.unwrap_or(0), end).await?))
}
