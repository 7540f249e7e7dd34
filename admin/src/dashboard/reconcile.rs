//! Takes a provider's bill, and shows it against what was metered.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::State;
use axum::response::Html;
use holdgate_pricing::Usd;
use holdgate_reconcile::{Finding, Reconciliation, Request, Row, signed_dollars};
use jiff::ToSpan;

use super::frame::{Page, Shown, render};
use super::inline::{Inline, Tone, capitalised, counted};
use super::table::{Table, number, words};
use crate::Admin;
use crate::error::ApiError;
use crate::input::Body;
use crate::reconcile::{compare, providers};

#[derive(Template)]
#[template(path = "reconcile.html")]
struct Form {
    providers: BTreeSet<String>,
}

#[derive(Template)]
#[template(path = "reconciliation.html")]
struct Report {
    title: String,
    standing: Inline,
    summary: String,
    totals: [(&'static str, Inline); 3],
    notes: Vec<Inline>,
    findings: Vec<[Inline; 3]>,
    differing: Table,
    matching: Table,
}

pub(super) async fn show(State(admin): State<Admin>) -> Shown {
    Page::still("Reconcile", &Form { providers: providers(&admin.control).await? })
}

/// The part of the page that answers a bill. The page's script sends the API's request here.
pub(super) async fn report(
    State(admin): State<Admin>,
    Body(request): Body<Request>,
) -> Result<Html<String>, ApiError> {
    render(&Report::of(&compare(&admin.control, request).await?)).map(Html)
}

fn metered(known: Usd, unpriced_calls: u64) -> Inline {
    Inline::cost(Some(known).filter(|it| *it > Usd::ZERO || unpriced_calls == 0), unpriced_calls)
}

impl Report {
    fn of(report: &Reconciliation) -> Self {
        let table = |name, agrees| {
            let columns = [
                words("Day (UTC)"),
                words("Model"),
                number("Billed"),
                number("Metered"),
                number("Difference"),
                words("Likely cause"),
            ];
            let rows = report.rows.iter().filter(|row| row.cause.is_agreement() == agrees);
            Table::new(name, columns, rows.map(row))
        };
        let last_day = report.until.saturating_sub(1.day());
        Self {
            title: format!("{}, {} to {last_day}", report.provider, report.since),
            standing: match report.within_tolerance {
                true => Inline::Badge(Tone::Good, "Within tolerance".into()),
                false => Inline::Badge(Tone::Bad, "Beyond tolerance".into()),
            },
            summary: report.summary(),
            totals: [
                ("Billed", Inline::amount(report.billed_usd)),
                ("Metered", metered(report.metered_usd, report.unpriced_calls)),
                ("Difference", Inline::amount(report.difference_usd)),
            ],
            notes: report.notes.iter().cloned().map(Inline::Prose).collect(),
            findings: report.findings.iter().map(finding).collect(),
            differing: table("Days and models that differ", false),
            matching: table("Days and models that match", true),
        }
    }
}

/// A finding's heading, where it applies, and its advice.
fn finding(Finding { cause, difference_usd, days, models, advice, .. }: &Finding) -> [Inline; 3] {
    let heading = format!("{}: {}", capitalised(cause.in_words()), signed_dollars(*difference_usd));
    let which = match models.len() {
        0 => "all models".into(),
        1..=3 => models.join(", "),
        many => counted(many as u64, "model"),
    };
    let extent = format!("{}, {which}", counted(*days, "day"));
    [Inline::Text(heading), Inline::Text(extent), Inline::Prose(advice.clone())]
}

fn row(row: &Row) -> [Inline; 6] {
    [
        Inline::text(row.day),
        row.model.clone().map_or(Inline::absent("all"), Inline::Code),
        Inline::amount(row.billed_usd),
        metered(row.metered_usd, row.unpriced_calls),
        Inline::amount(row.difference_usd),
        Inline::text(capitalised(row.cause.in_words())),
    ]
}
