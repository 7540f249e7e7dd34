//! The first page: spend, savings, experiments, and what waits for a person.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::request::Parts;
use holdgate_ledger::{GroupBy, Micros};
use holdgate_reports::{Concern, ConcernKind, ExperimentView, SeriesQuery, TimeStep, TotalSavings};
use serde::{Deserialize, Serialize};

use super::advice::AdviceCard;
use super::charts::SpendChart;
use super::checklist::{Checklist, has_enough_traffic};
use super::frame::{Page, Shown};
use super::inline::{Inline, Tone, counted, words};
use super::table::Table;
use super::{experiments, glossary};
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Params;

const MOST_EXPERIMENTS: usize = 8;
/// More would push what needs attention off the first screen.
const MOST_ADVICE: usize = 1;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Period {
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[default]
    #[serde(rename = "30d")]
    Month,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Grouping {
    #[default]
    Agent,
    Model,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    period: Period,
    by: Grouping,
}

struct Tab {
    href: String,
    text: &'static str,
    is_current: bool,
}

struct Tile {
    title: &'static str,
    value: Inline,
    label: Option<Inline>,
    detail: String,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    periods: [Tab; 3],
    groupings: [Tab; 2],
    checklist: Option<Checklist>,
    advice: Option<AdviceCard>,
    tiles: [Tile; 3],
    concerns: Vec<[Inline; 3]>,
    experiments: Table,
    has_more_experiments: bool,
    label: Inline,
    chart: Option<SpendChart>,
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome {
    checklist: Checklist,
    concerns: Vec<[Inline; 3]>,
}

impl Choice {
    fn query(self) -> SeriesQuery {
        let (step, steps) = match self.period {
            Period::Day => (TimeStep::Hour, 24),
            Period::Week => (TimeStep::Day, 7),
            Period::Month => (TimeStep::Day, 30),
        };
        let by = if self.by == Grouping::Agent { GroupBy::Agent } else { GroupBy::Model };
        SeriesQuery { by, step, steps, ..SeriesQuery::default() }
    }

    fn tab(self, text: &'static str, to: Self, anchor: &str) -> Tab {
        let query = serde_urlencoded::to_string(to).unwrap_or_default();
        Tab { href: format!("/?{query}{anchor}"), text, is_current: to == self }
    }
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(choice): Params<Choice>,
    head: Parts,
) -> Shown {
    let (control, query) = (&admin.control, choice.query());
    let reports = control.all_reviewed().await?;
    let concerns = reports.attention().await?.into_iter().map(concern).collect();
    let times = query.step.trailing(query.steps);
    let series = reports.spend_series_within(query, times.clone()).await?;
    let has_spend = !series.groups.is_empty();
    let is_unused = async || {
        let all_time =
            control.ledger().query(|snapshot| snapshot.spend(0..Micros::MAX, None)).await;
        all_time.map(|spend| spend.totals.calls + spend.totals.charges == 0)
    };
    let advice = reports.advice().await?;
    let checklist = match Checklist::read(&admin, &head, &advice).await? {
        Some(checklist) if !has_spend && is_unused().await? => {
            return Page::live("Overview", &Welcome { checklist, concerns });
        }
        other => other,
    };
    let savings = reports.total_savings(times.clone()).await?;
    let all = reports.experiments().await?;
    let gaps = control.ledger().query(move |it| Ok(it.gaps(&times).len() as u64)).await?;
    let spend = Tile {
        title: "Spend",
        value: Inline::cost(series.all.cost_usd, series.all.unpriced_calls + gaps),
        label: Some(Inline::Label(series.label)),
        detail: format!(
            "{} in {}",
            counted(series.all.calls, "call"),
            counted(series.all.jobs, "job")
        ),
    };
    let periods = [("24 hours", Period::Day), ("7 days", Period::Week), ("30 days", Period::Month)];
    let groupings = [("By agent", Grouping::Agent), ("By model", Grouping::Model)];
    let overview = Overview {
        periods: periods.map(|(text, period)| choice.tab(text, Choice { period, ..choice }, "")),
        groupings: groupings.map(|(text, by)| choice.tab(text, Choice { by, ..choice }, "#spend")),
        tiles: [spend, saved(&savings), by_state(&all)],
        // Until there is advice, the checklist says what it takes.
        advice: (checklist.is_none() || has_enough_traffic(&advice))
            .then(|| AdviceCard::first(MOST_ADVICE, &advice, visitor.may_change)),
        checklist,
        concerns,
        has_more_experiments: all.len() > MOST_EXPERIMENTS,
        experiments: experiments::table(&reports, all, MOST_EXPERIMENTS).await?,
        label: Inline::Label(series.label),
        chart: has_spend.then(|| SpendChart::new(&series, query.steps)),
    };
    Page::live("Overview", &overview)
}

fn saved(savings: &TotalSavings) -> Tile {
    let (value, detail) = match savings.amounts.in_dollars() {
        Some([saved, lower, upper]) => {
            let jobs = counted(savings.jobs, "job");
            (Inline::Text(saved), format!("{lower} to {upper} (95%), on {jobs}"))
        }
        None if savings.routes.is_empty() => {
            (Inline::absent("not measured"), "No candidate has served a job".into())
        }
        None => (Inline::absent("unknown"), "Too few priced jobs to tell".into()),
    };
    let detail = savings.net.describe().map_or(detail.clone(), |net| format!("{detail}. {net}"));
    Tile { title: "Saved", value, label: savings.label.map(Inline::Label), detail }
}

fn by_state(experiments: &[ExperimentView]) -> Tile {
    use holdgate_registry::State::{Adopted, Ended, Promoted, RolledBack, Running};
    let present = [Running, Adopted, Promoted, RolledBack, Ended].into_iter().filter_map(|state| {
        let number = experiments.iter().filter(|it| it.state == state).count();
        (number > 0).then(|| format!("{number} {}", words(state)).replace(' ', "\u{a0}"))
    });
    let detail = match experiments {
        [] => "None has started".into(),
        _ => present.collect::<Vec<_>>().join(", "),
    };
    Tile {
        title: "Experiments",
        value: Inline::count(experiments.len() as u64),
        label: None,
        detail,
    }
}

fn concern(Concern { kind, subject, summary, .. }: Concern) -> [Inline; 3] {
    let (tone, title, section) = match kind {
        ConcernKind::LedgerFault => (Tone::Bad, "Ledger fault", None),
        ConcernKind::LimitReached => (Tone::Bad, "Calls refused", None),
        ConcernKind::LimitNear => (Tone::Warning, "Near its limit", None),
        ConcernKind::CandidateFailing => (Tone::Bad, "Failing calls", Some("experiments")),
        ConcernKind::JudgeFailing => (Tone::Bad, "Judge failing", Some("experiments")),
        ConcernKind::CappedJobs => (Tone::Bad, "Cap too low", Some("experiments")),
        ConcernKind::SavingGone => (Tone::Bad, "Saving gone", Some("experiments")),
        ConcernKind::ReadyToPromote => (Tone::Good, "Ready to promote", Some("experiments")),
        ConcernKind::IncompleteExperiment => {
            (Tone::Warning, "Incomplete data", Some("experiments"))
        }
        ConcernKind::MissedTerms => (Tone::Bad, "Missed terms", Some("agents")),
        ConcernKind::AuditsWaiting => (Tone::Open, "Labels wanted", None),
        ConcernKind::UnpricedModel => (Tone::Warning, "Unknown cost", None),
        ConcernKind::OldPrices => (Tone::Warning, "Old prices", None),
        ConcernKind::FailedCalls => (Tone::Warning, "Failed or cut calls", None),
        ConcernKind::SlowExperiment => (Tone::Warning, "Slow test", Some("experiments")),
        ConcernKind::UnknownField => (Tone::Warning, "Fields left out", None),
        ConcernKind::UnmatchedOutcomes => (Tone::Warning, "Unmatched outcomes", None),
        ConcernKind::TooManySeries => (Tone::Warning, "Too many agents or models", None),
        ConcernKind::LedgerGaps => (Tone::Warning, "Gaps in the ledger", None),
    };
    let subject = subject.map(|name| match section {
        None if kind == ConcernKind::AuditsWaiting => {
            Inline::Link { href: format!("/experiments/{name}/review"), text: name }
        }
        Some(section) => Inline::link(section, &name),
        None => Inline::Code(name),
    });
    let audit = || Inline::Link { href: "/audit".into(), text: "Audit".into() };
    let subject = subject.or((kind == ConcernKind::AuditsWaiting).then(audit));
    let summary = match kind {
        ConcernKind::MissedTerms => glossary::reworded(&summary),
        _ => summary,
    };
    [Inline::Badge(tone, title.into()), subject.into(), Inline::Prose(summary)]
}
