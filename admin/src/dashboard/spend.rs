//! Spend over any time, split and filtered, a page of groups at a time.

mod view;

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use holdgate_economics::Label;
use holdgate_holdout::describe::{count, dollars};
use holdgate_ledger::{Dimension, Filter, Totals, now, timestamp};
use holdgate_pricing::Usd;
use holdgate_reports::{SplitGroup, SplitQuery, SplitReport};
use jiff::ToSpan;
use jiff::tz::Offset;
use serde::Deserialize;

pub(super) use self::view::{USUAL_PERIOD, View};
use super::frame::Page;
use super::inline::{Inline, capitalised, counted};
use super::table::{Table, number, words};
use crate::Admin;
use crate::error::ApiError;
use crate::spend_query::SpendQuery;

const ROWS_ON_A_PAGE: usize = 100;

/// The form's fields for one more filter, and the place in the list of groups.
#[derive(Deserialize)]
pub(super) struct Further {
    only: Option<String>,
    is: Option<String>,
    #[serde(default)]
    offset: usize,
}

struct Link {
    href: String,
    text: String,
    is_current: bool,
}

/// A dimension as a `select` offers it.
struct Choice {
    value: String,
    title: String,
}

struct Chip {
    filter: String,
    text: String,
    href_without: String,
}

#[derive(Template)]
#[template(path = "spend.html")]
struct Spend {
    view: View,
    periods: Vec<Link>,
    choices: Vec<Choice>,
    /// Each way's title in the form, and what is chosen there.
    ways: [(&'static str, String); SplitQuery::MOST_WAYS],
    chips: Vec<Chip>,
    has_tags: bool,
    total: Inline,
    label: Inline,
    detail: String,
    since: Option<Inline>,
    until: Inline,
    notes: Vec<String>,
    table: Table,
    /// Which rows are shown, where not all are.
    place: Option<String>,
    previous: Option<String>,
    next: Option<String>,
    export_href: String,
    export_text: String,
}

fn title(dimension: &Dimension) -> String {
    match dimension {
        Dimension::Tag(name) => format!("Tag {name}"),
        other => capitalised(&other.to_string()),
    }
}

fn lacking(dimension: &Dimension) -> String {
    match dimension {
        Dimension::Tag(name) => format!("no {name}"),
        other => format!("no {other}"),
    }
}

pub(super) async fn show(
    State(admin): State<Admin>,
    RawQuery(query): RawQuery,
    SpendQuery { split, written, further }: SpendQuery<Further>,
) -> Result<Response, ApiError> {
    let (since, until) = (written.since.unwrap_or_default(), written.until.unwrap_or_default());
    let mut view = View { since, until, split };
    if view.split.by.is_empty() {
        view.split.by.push(Dimension::Agent);
    }
    let asked_at = timestamp(now());
    if query.is_none() {
        view.since = USUAL_PERIOD.into();
        view.split.since = Some(crate::parse_time(USUAL_PERIOD).map_err(ApiError::bad_value)?);
    }
    if let Some(dimension) = further.only {
        let written = format!("{dimension}={}", further.is.unwrap_or_default().trim());
        let filter: Filter = written.parse().map_err(ApiError::bad_value)?;
        view = view.without(&filter);
        view.split.filters.push(filter);
        return Ok(Redirect::to(&view.href()).into_response());
    }
    // The export must end where the page does, although calls go on.
    let until = view.split.until.map_or(asked_at, |it| it.min(asked_at));
    view.split.until = Some(until);
    view.split.shown = Some(further.offset..further.offset.saturating_add(ROWS_ON_A_PAGE));
    let reports = admin.control.reports();
    let (report, mut dimensions) = (reports.spend(&view.split).await?, reports.dimensions().await?);
    let has_tags = dimensions.len() > Dimension::NAMED.len();
    dimensions.extend(Vec::from_iter(
        view.split.by.iter().filter(|it| !dimensions.contains(it)).cloned(),
    ));
    let (totals, shown) = (&report.all.totals, further.offset.saturating_add(report.groups.len()));
    let chosen = |nth: usize| view.split.by.get(nth).map(ToString::to_string).unwrap_or_default();
    let [first, last, all] =
        [further.offset.saturating_add(1), shown, report.group_count].map(|it| count(it as u64));
    let is_paged = report.groups.len() < report.group_count;
    let page = Spend {
        periods: periods(&view),
        choices: dimensions
            .iter()
            .map(|it| Choice { value: it.to_string(), title: title(it) })
            .collect(),
        ways: [("Split by", chosen(0)), ("Then by", chosen(1)), ("And by", chosen(2))],
        chips: view.split.filters.iter().map(|it| chip(&view, it)).collect(),
        has_tags,
        total: cost(totals, &report),
        label: Inline::Label(Label::Measured.or_synthetic(reports.is_synthetic())),
        detail: format!("{} in {}", counted(totals.calls, "call"), counted(totals.jobs, "job")),
        since: report.since.map(Inline::Time),
        until: Inline::Time(until),
        notes: notes(&view, &report),
        table: table(&view, &report),
        place: is_paged.then(|| match report.groups.is_empty() {
            true => format!("There are only {all} rows"),
            false => format!("Rows {first} to {last} of {all}"),
        }),
        previous: (further.offset > 0).then(|| {
            view.href_from(further.offset.min(report.group_count).saturating_sub(ROWS_ON_A_PAGE))
        }),
        next: (shown < report.group_count).then(|| view.href_from(shown)),
        export_href: view.pinned(report.since.map(|it| it.min(until)), until).export_href(),
        export_text: if is_paged {
            format!("Export all {all} rows")
        } else {
            "Export as CSV".into()
        },
        view,
    };
    Ok(Page::still("Spend", &page)?.into_response())
}

fn periods(view: &View) -> Vec<Link> {
    let this_month = Offset::UTC.to_datetime(timestamp(now())).date().first_of_month();
    let [this, last] = [this_month, this_month.saturating_sub(1.month())]
        .map(|it| it.strftime("%Y-%m").to_string());
    let all = [
        ("24 hours", "24h", ""),
        ("7 days", "7d", ""),
        ("30 days", USUAL_PERIOD, ""),
        ("This month", &this, ""),
        ("Last month", &last, &this),
        ("All time", "", ""),
    ];
    let link = |(text, since, until): (&str, &str, &str)| Link {
        href: view.during(since, until).href(),
        text: text.into(),
        is_current: view.since == since && view.until == until,
    };
    all.map(link).into()
}

fn chip(view: &View, filter: &Filter) -> Chip {
    let text = match &*filter.value {
        "" => capitalised(&lacking(&filter.dimension)),
        value => format!("{}: {value}", title(&filter.dimension)),
    };
    Chip { filter: filter.to_string(), text, href_without: view.without(filter).href() }
}

/// An amount, marked as a lower bound if calls lack a price or may be missing.
pub(super) fn cost(totals: &Totals, report: &SplitReport) -> Inline {
    Inline::cost(totals.known_cost(), totals.unpriced_calls + u64::from(report.incomplete))
}

fn notes(view: &View, report: &SplitReport) -> Vec<String> {
    let totals = &report.all.totals;
    let estimate = (totals.estimated_calls > 0).then(|| {
        let (calls, estimate) = (count(totals.estimated_calls), dollars(Some(totals.estimate_usd)));
        format!(" Those that failed or were cut off ({calls}) are estimated at {estimate}.")
    });
    let unpriced = (totals.unpriced_calls > 0).then(|| {
        let calls = counted(totals.unpriced_calls, "call");
        format!("This leaves out {calls} of unknown cost.{}", estimate.unwrap_or_default())
    });
    let charges = (totals.charges > 0)
        .then(|| format!("It includes {}.", counted(totals.charges, "tool or other charge")));
    let missing = report.what_is_missing().map(|it| format!("These figures are incomplete: {it}."));
    let dropped = report.rolled_up_before.filter(|it| report.since < Some(*it));
    let dropped = dropped.filter(|_| view.split.by.contains(&Dimension::User)).map(|before| {
        format!("Retention has dropped the users of calls before {}.", before.strftime("%F"))
    });
    let slips = report.notes.iter().map(|it| it.replace('`', ""));
    [unpriced, charges, missing, dropped].into_iter().flatten().chain(slips).collect()
}

fn table(view: &View, report: &SplitReport) -> Table {
    let (ways, all) = (&view.split.by, report.all.totals.cost_usd);
    let figures = ["Jobs", "Calls", "Input tokens", "Output tokens", "Spend", "Share"].map(number);
    let row = |SplitGroup { keys, sums, .. }: &SplitGroup| {
        let names = ways.iter().zip(keys).map(|(way, key)| Inline::Link {
            href: view.opened(way, key.as_deref()).href(),
            text: key.clone().unwrap_or_else(|| format!("({})", lacking(way))),
        });
        let totals = &sums.totals;
        let counts = [totals.jobs, totals.calls, totals.input_tokens, totals.output_tokens];
        let share = totals.known_cost().filter(|_| all > Usd::ZERO);
        let share =
            share.map(|it| Inline::Text(format!("{:.1}%", 100.0 * it.as_f64() / all.as_f64())));
        let money = [cost(totals, report), share.unwrap_or(Inline::absent("undefined"))];
        Vec::from_iter(names.chain(counts.map(Inline::count)).chain(money))
    };
    let columns = ways.iter().map(|it| words(&title(it))).chain(figures);
    Table::new("Spend by group", columns, report.groups.iter().map(row))
}
