//! The whole log, a page at a time.

use axum::Json;
use axum::extract::State;
use holdgate_ledger::{LogPage, LogStretch};

use crate::Admin;
use crate::error::{Answer, ErrorBody};
use crate::input::Params;

/// The next events, as `holdgate export --log` prints them.
#[utoipa::path(get, path = "/api/log", operation_id = "log", params(LogStretch),
    responses((status = 200, body = LogPage), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn page(
    State(admin): State<Admin>,
    Params(stretch): Params<LogStretch>,
) -> Answer<LogPage> {
    Ok(Json(admin.control.ledger().log_page(stretch).await?))
}
