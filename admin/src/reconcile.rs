//! Compares a provider's bill with the ledger.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use holdgate_control::Control;
use holdgate_ledger::{GroupBy, Micros, Series};
use holdgate_reconcile::{Reconciliation, Request};
use jiff::Timestamp;

use crate::Admin;
use crate::error::{Answer, ApiError, ErrorBody};
use crate::input::Body;

/// The page's request is a POST only because a bill is too large for a query, so a viewer may send it.
pub(crate) const PAGE_PATH: &str = "/reconcile/report";
/// This leaves room for what JSON adds to the files' text.
pub(crate) const MAX_BODY_BYTES: usize = Request::MOST_BYTES / 2 * 3;

/// Billed against metered, by day and model. It changes nothing.
#[utoipa::path(post, path = "/api/reconcile", request_body = Request,
    responses((status = 200, body = Reconciliation), (status = "4XX", body = ErrorBody)))]
pub(crate) async fn reconcile(
    State(admin): State<Admin>,
    Body(request): Body<Request>,
) -> Answer<Reconciliation> {
    compare(&admin.control, request).await.map(Json)
}

pub(crate) async fn compare(
    control: &Control,
    request: Request,
) -> Result<Reconciliation, ApiError> {
    let settings = control.settings();
    if !settings.providers.contains_key(&request.provider) {
        let known = providers(control).await?;
        if !known.contains(&request.provider) {
            let some: Vec<_> = known.into_iter().take(20).collect();
            let problem = format!("`provider` must be one of `{}`", some.join("`, `"));
            return Err(ApiError::bad_value(problem));
        }
    }
    let reconciler = request.read().map_err(ApiError::bad_value)?;
    let ledger = control.ledger();
    let was_behind = ledger.behind().is_some();
    let compared =
        ledger.query(move |it| reconciler.compare(it, &settings.prices, Timestamp::now()));
    let mut report = compared.await?;
    if was_behind || ledger.behind().is_some() {
        report.notes.push("Recent calls are still waiting for a disk or the database.".into());
    }
    Ok(report)
}

/// The configured providers, and those that only imported calls name.
pub(crate) async fn providers(control: &Control) -> Result<BTreeSet<String>, ApiError> {
    let spend =
        control.ledger().query(|it| it.spend(0..Micros::MAX, Some(GroupBy::Provider))).await?;
    let called = spend.groups.into_iter().filter(|(_, totals)| totals.calls > 0);
    let called = called.filter_map(|(name, _)| name).filter(|name| name != Series::OTHER_MODELS);
    Ok(called.chain(control.settings().providers.keys().cloned()).collect())
}
