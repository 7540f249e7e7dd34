//! Spend as CSV, for finance.

use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use holdgate_economics::Label;
use holdgate_import::spreadsheet::as_text;
use holdgate_ledger::{Dimension, SplitTotals};
use holdgate_reports::{SplitGroup, SplitQuery};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::Admin;
use crate::error::{ApiError, ErrorBody};
use crate::spend_query::{SpendQuery, Written};

/// The columns after the groups' own. A new one goes last, as programs may count them.
const COLUMNS: [&str; 13] = [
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
    "cache_write_tokens",
    "cache_write_1h_tokens",
];

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Reader {
    /// Begin with a byte order mark. Without one, Excel garbles every letter beyond ASCII.
    #[serde(default)]
    excel: bool,
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

fn row(group: &SplitGroup, is_synthetic: bool) -> impl Iterator<Item = String> {
    let SplitTotals { totals, cache_write_tokens, cache_write_1h_tokens, .. } = &group.sums;
    let estimate = (totals.estimated_calls > 0).then_some(totals.estimate_usd);
    let counts = [totals.jobs, totals.calls, totals.charges, totals.unpriced_calls];
    let tokens = [totals.input_tokens, totals.cache_read_tokens, totals.output_tokens];
    let keys = group.keys.iter().map(|key| cell(key.as_deref().map(as_text)));
    keys.chain(counts.into_iter().chain(tokens).map(|it| it.to_string())).chain([
        cell(totals.known_cost()),
        Label::Measured.or_synthetic(is_synthetic).to_string(),
        cell(estimate),
        cell(estimate.map(|_| Label::Estimate.or_synthetic(is_synthetic))),
        cell(*cache_write_tokens),
        cell(*cache_write_1h_tokens),
    ])
}

fn write_table(
    text: &mut Vec<u8>,
    split: &SplitQuery,
    groups: &[SplitGroup],
    is_synthetic: bool,
) -> csv::Result<()> {
    text.extend(if is_synthetic { "synthetic: demo data and no real money\n" } else { "" }.bytes());
    let mut writer = csv::Writer::from_writer(text);
    writer.write_record(split.by.iter().map(ToString::to_string).chain(COLUMNS.map(Into::into)))?;
    let is_listed =
        |it: &&SplitGroup| !split.as_lines || it.sums.totals.calls + it.sums.totals.charges > 0;
    groups
        .iter()
        .filter(is_listed)
        .try_for_each(|it| writer.write_record(row(it, is_synthetic)))?;
    Ok(writer.flush()?)
}

/// The groups of `/api/spend`, a row each. Without `by` it gives spend by day in UTC, agent and
/// model, with each job in one row, so that every column adds up to the totals.
#[utoipa::path(get, path = "/api/export", operation_id = "export", params(Written, Reader),
    responses((status = 200, body = String, content_type = "text/csv"), (status = 422, body = ErrorBody)))]
pub(crate) async fn spend(
    State(admin): State<Admin>,
    SpendQuery { mut split, further: Reader { excel }, .. }: SpendQuery<Reader>,
) -> Result<impl IntoResponse, ApiError> {
    if split.by.is_empty() {
        (split.by, split.as_lines) =
            (vec![Dimension::Day, Dimension::Agent, Dimension::Model], true);
    }
    let report = admin.control.reports().spend(&split).await?;
    let mut text = Vec::from(if excel { "\u{feff}" } else { "" });
    write_table(&mut text, &split, &report.groups, admin.control.is_synthetic())
        .map_err(ApiError::bad_value)?;
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"holdgate-spend.csv\""),
    ];
    Ok((headers, text))
}
