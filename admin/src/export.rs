//! Spend as CSV, for finance.

use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use holdgate_economics::Label;
use holdgate_import::spreadsheet::as_text;
use holdgate_ledger::SpendLine;
use holdgate_pricing::Usd;
use serde::Serialize;

use crate::Admin;
use crate::error::{ApiError, ErrorBody};
use crate::input::{Interval, IntervalQuery};

const COLUMNS: [&str; 14] = [
    "day",
    "agent",
    "model",
    "jobs",
    "calls",
    "charges",
    "unpriced_calls",
    "input_tokens",
    "cache_read_tokens",
    "output_tokens",
    "cost_usd",
    "label",
    "estimate_usd",
    "estimate_label",
];

fn row(SpendLine { day, agent, target, totals }: SpendLine, is_synthetic: bool) -> impl Serialize {
    let estimate: Option<Usd> = (totals.estimated_calls > 0).then_some(totals.estimate_usd);
    (
        (day, agent.as_deref().map(as_text), as_text(&target)),
        (totals.jobs, totals.calls, totals.charges, totals.unpriced_calls),
        (totals.input_tokens, totals.cache_read_tokens, totals.output_tokens),
        (totals.known_cost(), Label::Measured.or_synthetic(is_synthetic)),
        (estimate, estimate.map(|_| Label::Estimate.or_synthetic(is_synthetic))),
    )
}

fn table(lines: Vec<SpendLine>, is_synthetic: bool) -> csv::Result<Vec<u8>> {
    let mut text =
        Vec::from(if is_synthetic { "synthetic: demo data and no real money\n" } else { "" });
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(&mut text);
    writer.write_record(COLUMNS)?;
    let mut metered = lines.into_iter().filter(|line| line.totals.calls + line.totals.charges > 0);
    metered.try_for_each(|line| writer.serialize(row(line, is_synthetic)))?;
    writer.flush()?;
    drop(writer);
    Ok(text)
}

/// Spend by day in UTC, agent and model. Its rows add up exactly to `/api/spend`.
#[utoipa::path(get, path = "/api/export", operation_id = "export", params(IntervalQuery),
    responses((status = 200, body = String, content_type = "text/csv"), (status = 422, body = ErrorBody)))]
pub(crate) async fn spend(
    State(admin): State<Admin>,
    interval: Interval,
) -> Result<impl IntoResponse, ApiError> {
    let lines = admin.control.ledger().query(move |it| it.spend_lines(interval.micros())).await?;
    let text = table(lines, admin.control.is_synthetic()).map_err(ApiError::bad_value)?;
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"holdgate-spend.csv\""),
    ];
    Ok((headers, text))
}
