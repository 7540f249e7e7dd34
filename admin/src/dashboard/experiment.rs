//! One experiment: its verdict first, and then the evidence for it.

mod actions;
mod arms;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use holdgate_economics::Label;
use holdgate_holdout::describe::{count, dollars, planned_percent};
use holdgate_holdout::plan::Mode;
use holdgate_holdout::shadow::Scope;
use holdgate_holdout::{CostMetric, Rules, Target};
use holdgate_registry::{EndReason, Step};
use holdgate_reports::{ArmReport, CandidateProgress, ExperimentView, Progress, VerdictReport};

use super::action::Action;
use super::charts::{Frontier, Gate, Intervals, Narrowing};
use super::frame::{Page, Shown};
use super::glossary;
use super::inline::{Inline, Tone, counted, duration};
use super::table::{Keys, Table};
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Name;

#[derive(Template)]
#[template(path = "experiment.html")]
struct Experiment<'a> {
    view: &'a ExperimentView,
    state: Inline,
    route: Inline,
    serving: Inline,
    started: Inline,
    label: Inline,
    tone: Tone,
    headline: String,
    summary: Inline,
    is_final: bool,
    as_of: Inline,
    notes: Vec<Inline>,
    actions: Vec<Action>,
    /// The text of the link to the review page, and whether pairs wait there.
    review: Option<(String, bool)>,
    spent: Option<String>,
    outlooks: Vec<Outlook>,
    gates: [GatePanel; 2],
    arms: Table,
    left_out: Option<String>,
    judge: Option<Table>,
    retained: Option<Table>,
    frontier: Option<Frontier>,
    history: Vec<[Inline; 3]>,
    plan: Keys,
}

struct GatePanel {
    title: &'static str,
    rule: String,
    intervals: Intervals,
    narrowing: Vec<Narrowing>,
}

/// How far an undecided candidate has come.
struct Outlook {
    name: Option<String>,
    units: u64,
    needed: u64,
    standing: String,
    time_left: Inline,
    limit: String,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
) -> Shown {
    let control = &admin.control;
    let reports = control.reviewed(&name).await?;
    let view = reports.experiment(&name).await?;
    let (report, progress) = (reports.verdict(&name).await?, reports.progress(&name).await?);
    let (conclusion, rules) = (&report.conclusion, view.plan.rules());
    let (tone, headline) = headline(&view, report.scope);
    let route = reports.route(&view.route)?;
    let notes = report.notes.iter().filter(|note| !conclusion.summary.contains(*note));
    let page = Experiment {
        state: view.state.into(),
        route: Inline::link("routes", &view.route),
        serving: Inline::Prose(match reports.serves(&route.name) {
            true => route.serving.clone(),
            false => format!("Route `{}` is no longer served.", route.name),
        }),
        started: Inline::Time(view.started_at),
        label: Inline::label_of_test(report.label, report.is_final),
        tone,
        headline,
        summary: Inline::Prose(conclusion.summary.clone()),
        is_final: report.is_final,
        as_of: Inline::Time(report.as_of),
        notes: notes
            .chain(&report.caveats)
            .chain(&view.warnings)
            .cloned()
            .map(Inline::Prose)
            .collect(),
        actions: if visitor.may_change {
            actions::open_to(control, &view, report.scope, &route)?
        } else {
            Vec::new()
        },
        review: review_link(&report).filter(|_| visitor.may_change && view.plan.needs_people()),
        spent: report.test_cost_usd.map(|cost| {
            let [cost, limit] = [Some(cost), view.plan.spend_limit_usd].map(dollars);
            format!("The test has spent {cost} of its {limit}.")
        }),
        outlooks: outlooks(&report, &progress),
        gates: [Gate::Quality, Gate::Cost]
            .map(|gate| GatePanel::new(gate, &rules, &report, &progress)),
        arms: arms::side_by_side(&report),
        left_out: report.left_out(),
        judge: arms::judged(&report),
        retained: arms::retained(&report),
        frontier: Frontier::new(&report),
        history: view.history.iter().rev().map(step).collect(),
        plan: Keys::of(&view.plan),
        view: &view,
    };
    Page::live(&name, &page)
}

fn review_link(report: &VerdictReport) -> Option<(String, bool)> {
    let is_open =
        |arm: &&ArmReport| arm.comparison.as_ref().is_some_and(|it| !it.verdict.is_final());
    let waiting = report.arms.values().filter(is_open).filter_map(|arm| Some(arm.pairs?.waiting));
    Some(match (report.mode, waiting.sum()) {
        (Mode::Live, _) => return None,
        _ if report.is_final => ("Pairs that the candidate lost".into(), false),
        (_, 0) => ("Review".into(), false),
        (_, waiting) => (format!("Review {}", counted(waiting, "pair")), true),
    })
}

/// Whether failing calls ended the test before the gates could.
pub(super) fn has_failed(view: &ExperimentView) -> bool {
    view.state == holdgate_registry::State::Ended
        && view.end_reason == Some(EndReason::CandidateFailing)
        && !view.verdict.rejects()
}

/// The verdict, unless events have overtaken an adoption.
fn headline(view: &ExperimentView, scope: Option<Scope>) -> (Tone, String) {
    use holdgate_registry::State::{Ended, Promoted, RolledBack};
    let winner = view.winner.as_ref().and_then(|it| view.plan.candidates.get(it));
    if has_failed(view) {
        return (Tone::Bad, "Ended: the candidate's calls failed".into());
    }
    let Some(Target { model, .. }) = winner else {
        return (view.verdict.into(), view.verdict.in_words().into());
    };
    let promotion = view.history.iter().find(|step| step.state == Promoted);
    match view.state {
        _ if promotion.is_some_and(|it| it.arm != view.winner) => {
            (Tone::Warning, format!("{model} won, but another candidate was promoted"))
        }
        Promoted => (Tone::Good, format!("{model} was adopted and promoted")),
        RolledBack => (Tone::Warning, format!("{model} was adopted, then rolled back")),
        Ended if view.plan.is_shadow() => (Tone::Plain, format!("{model} passed this shadow test")),
        Ended => (Tone::Plain, format!("{model} was adopted, but never promoted")),
        _ if scope == Some(Scope::Call) => {
            (Tone::Good, format!("{model} passed on single calls; confirm it in a live test"))
        }
        _ => (Tone::Good, format!("Adopt {model}")),
    }
}

fn step(step: &Step) -> [Inline; 3] {
    let reason = step.reason.iter().map(|it| Inline::Note(format!("Reason given: {it}")));
    let told = [glossary::history(&step.summary)].into_iter().chain(reason);
    [Inline::Time(step.at), step.state.into(), Inline::Several(told.collect())]
}

impl GatePanel {
    fn new(gate: Gate, rules: &Rules, report: &VerdictReport, progress: &Progress) -> Self {
        let candidates = progress.candidates.iter().map(|(name, it)| (name.as_str(), &it.looks));
        let latest: Vec<_> =
            candidates.clone().filter_map(|(name, looks)| Some((name, looks.last()?))).collect();
        let per = if rules.cost_metric == CostMetric::PerJob { "job" } else { "success" };
        let failing = match report.mode.is_live() {
            true => "One that is wholly below 0, with its dot left of the line, fails.",
            false => "One that is wholly left of it fails.",
        };
        let (title, rule) = match gate {
            Gate::Quality => (
                "Quality",
                format!(
                    "The success rate may drop by at most {} points. An interval that is wholly \
                     right of the dashed line passes. {failing}",
                    planned_percent(rules.margin)
                ),
            ),
            Gate::Cost => (
                "Cost",
                format!(
                    "Cost per {per} must fall by more than {}%. An interval that is wholly right \
                     of the dashed line passes, and one that is wholly left of it fails.",
                    planned_percent(rules.min_saving)
                ),
            ),
        };
        // Once there is a winner, the others' paths no longer bear on anything.
        let followed = candidates
            .filter(|(name, _)| report.conclusion.winner.as_ref().is_none_or(|it| it == name));
        let narrowing = followed.filter_map(|(name, looks)| {
            Narrowing::new(gate, rules, (latest.len() > 1).then_some(name), looks)
        });
        Self {
            title,
            rule,
            intervals: Intervals::new(gate, rules, &latest),
            narrowing: narrowing.collect(),
        }
    }
}

fn outlooks(report: &VerdictReport, progress: &Progress) -> Vec<Outlook> {
    let is_open = |name: &String| {
        let comparison = report.arms.get(name).and_then(|it| it.comparison.as_ref());
        !report.is_final && comparison.is_some_and(|it| !it.verdict.is_final())
    };
    let estimate = Inline::Label(Label::Estimate.or_synthetic(report.label == Label::Synthetic));
    let unit = if report.mode.is_live() { "unit" } else { "pair" };
    let outlook = |(name, it): (&String, &CandidateProgress)| {
        let needed = it.more_units.map(|more| it.units + more);
        let waiting = (it.pending > 0)
            .then(|| format!("; {} more inside the outcome window", count(it.pending)));
        let of = needed.map_or(counted(it.units, unit), |needed| {
            format!("{} of about {} {unit}s", count(it.units), count(needed))
        });
        Outlook {
            name: (progress.candidates.len() > 1).then(|| name.clone()),
            units: it.units,
            needed: needed.unwrap_or(it.max_units),
            standing: of + &waiting.unwrap_or_default(),
            time_left: match it.seconds_left {
                Some(seconds) => {
                    Inline::Text(format!("About {} left at this pace", duration(seconds)))
                        .and(estimate.clone())
                }
                None => Inline::absent("time left unknown"),
            },
            limit: counted(it.max_units, unit),
        }
    };
    progress.candidates.iter().filter(|(name, _)| is_open(name)).map(outlook).collect()
}
