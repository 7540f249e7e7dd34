//! One agent's scorecard, with its contract's history.

use askama::Template;
use axum::extract::State;
use holdgate_economics::{Figure, Graded, Label, Scorecard, Sweep, Term};
use holdgate_ledger::Dimension;
use holdgate_registry::{LimitUse, Spender, Standing, Tenure};
use holdgate_reports::Window;

use super::frame::{Page, Shown};
use super::inline::{Inline, Tone, capitalised, encoded, words as in_words};
use super::spend::View;
use super::table::{Keys, Table, number, words};
use super::{figures, glossary};
use crate::Admin;
use crate::input::Name;

const MOST_DECISIONS: usize = 20;

#[derive(Template)]
#[template(path = "agent.html")]
struct Agent<'a> {
    card: &'a Scorecard,
    api_path: String,
    since: Inline,
    /// What the calls that ended since then cost, whenever their jobs began.
    spend: Inline,
    spend_href: String,
    export_href: String,
    tone: Tone,
    decision: &'static str,
    reason: Inline,
    notes: Vec<Inline>,
    /// Why the agent's calls are refused right now, if they are.
    refusals: Vec<Inline>,
    terms: Table,
    budget: Option<Budget>,
    figures: [Table; 3],
    measured: Inline,
    estimate: Inline,
    stability: Option<String>,
    sweeps: Table,
    judge: Vec<String>,
    versions: Vec<Version>,
    decisions: Vec<[Inline; 3]>,
}

struct Budget {
    grade: Inline,
    standing: String,
    /// The share of the budget that is spent, or `None` while the spend is unknown.
    used: Option<f64>,
    is_enforced: bool,
}

struct Version {
    number: u32,
    at: Inline,
    is_in_force: bool,
    digest: String,
    terms: Keys,
}

pub(super) async fn show(State(admin): State<Admin>, Name(name): Name) -> Shown {
    let card = admin.control.reports().scorecard(&name, Window::default()).await?;
    let history = admin.control.reports().contracts(&name).await?;
    let label = |label: Label| Inline::Label(label.or_synthetic(admin.control.is_synthetic()));
    let is_enforced = history
        .versions
        .last()
        .and_then(|it| it.version.contract.budget)
        .is_some_and(|it| it.enforce);
    let reached = admin.control.reports().limits_reached_by(&name).await?;
    let spent = reached.iter().find(|it| matches!(it.spender, Spender::Agent(_)));
    let mut view = View::default().only(&Dimension::Agent, Some(&name));
    (view.split.since, view.split.until) = (Some(card.since), Some(card.until));
    let spend = admin.control.reports().spend(&view.split).await?;
    let view = view.pinned(Some(card.since), card.until);
    let page = Agent {
        spend: super::spend::cost(&spend.all.totals, &spend),
        spend_href: view.clone().split_by(vec![Dimension::Model]).href(),
        export_href: view.export_href(),
        api_path: format!("/api/agents/{}", encoded(&name)),
        since: Inline::Time(card.since),
        tone: card.decision.into(),
        decision: glossary::decision(card.decision),
        reason: Inline::Prose(glossary::reason(card.contract_version, &card.reason)),
        notes: card.notes.iter().map(|it| glossary::prose(it)).collect(),
        refusals: reached.iter().map(|it| Inline::Prose(it.summary())).collect(),
        terms: Table::new(
            "Terms of the contract",
            [words("Term"), words("Grade"), words("Why"), words("Label")],
            card.terms.iter().map(|it| term(it, &card, spent)),
        ),
        budget: card.terms.iter().find(|it| it.term == Term::Budget).map(|it| Budget {
            grade: spent.map_or(it.grade.into(), |_| refusing()),
            standing: spent.map_or_else(|| capitalised(&it.reason), LimitUse::amounts),
            used: spent
                .map(|_| 1.0)
                .or_else(|| Some(it.value?.as_f64() / it.limit.as_f64().max(f64::MIN_POSITIVE))),
            is_enforced,
        }),
        figures: figures::tables(&card),
        measured: label(Label::Measured),
        estimate: label(Label::Estimate),
        stability: card.sensitivity.sentences().into_iter().next(),
        sweeps: Table::new(
            "Assumptions",
            [words("Assumption"), number("Declared"), words("The decision")],
            card.sensitivity.assumptions.iter().map(sweep),
        ),
        judge: card.judge.iter().flat_map(|it| it.sentences()).collect(),
        versions: history.versions.iter().rev().map(version).collect(),
        decisions: history.decisions.iter().rev().take(MOST_DECISIONS).map(standing).collect(),
        card: &card,
    };
    Page::live(&name, &page)
}

fn refusing() -> Inline {
    Inline::Badge(Tone::Bad, "Calls refused".into())
}

/// `spent` is the budget, if the gateway refuses calls for it. The gateway counts estimates and a
/// grade does not, so the grade alone could show money left.
fn term(graded: &Graded, card: &Scorecard, spent: Option<&LimitUse>) -> [Inline; 4] {
    let spent = spent.filter(|_| graded.term == Term::Budget);
    let bias = graded
        .tolerable_net_bias
        .map(|it| Inline::Note(format!("Tolerates {:.1} points of the judge's bias", 100.0 * it)));
    [
        Inline::Text(glossary::title(&graded.term.to_string())),
        spent.map_or(graded.grade.into(), |_| refusing()),
        Inline::Prose(spent.map_or_else(|| glossary::reworded(&graded.reason), LimitUse::amounts))
            .and(bias.into()),
        card.labels.get(&graded.term.measure()).copied().map(Inline::Label).into(),
    ]
}

fn sweep(sweep: &Sweep) -> [Inline; 3] {
    let flips = sweep.flips.iter().map(|it| {
        format!(
            "becomes “{}” at {}",
            glossary::decision(it.decision),
            Figure::describe(Some(it.at))
        )
    });
    let flips = flips.collect::<Vec<_>>().join("; ");
    [
        Inline::Text(capitalised(&in_words(sweep.assumption))),
        Inline::Text(Figure::describe(Some(sweep.declared))).exactly(Some(sweep.declared)),
        Inline::text(if flips.is_empty() { "holds" } else { &flips }),
    ]
}

fn version(Tenure { version, until }: &Tenure) -> Version {
    Version {
        number: version.version,
        at: Inline::Time(version.at),
        is_in_force: until.is_none(),
        digest: version.digest.clone(),
        terms: Keys::of(&version.contract),
    }
}

fn standing(standing: &Standing) -> [Inline; 3] {
    [Inline::Time(standing.at), standing.decision.into(), glossary::prose(&standing.reason)]
}
