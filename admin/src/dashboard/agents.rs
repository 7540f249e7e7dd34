//! All agents, each with its decision.

use askama::Template;
use axum::extract::State;
use holdgate_economics::Measure;
use holdgate_ledger::Dimension;
use holdgate_pricing::Usd;
use holdgate_reports::{AgentLine, SpendApart, Window};

use super::frame::{Page, Shown};
use super::glossary;
use super::inline::{Inline, counted};
use super::spend::{USUAL_PERIOD, View};
use super::table::{Table, number, unit_cost, words};
use crate::Admin;

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    table: Table,
    apart: Table,
    /// How many agents the table leaves out.
    unlisted: Option<String>,
    spend_href: String,
    export_href: String,
}

pub(super) async fn show(State(admin): State<Admin>) -> Shown {
    let all = admin.control.reports().agents(Window::default()).await?;
    let columns = [
        words("Agent"),
        words("Decision"),
        number("Spend"),
        number("Success rate"),
        unit_cost("Cost per success"),
        number("Profit or loss"),
    ];
    let apart = |(title, it): (&str, &SpendApart)| {
        [Inline::text(title), Inline::count(it.calls), spend(it, all.incomplete)]
    };
    let unaccounted = [
        ("Agents with no contract", &all.no_contract),
        ("Calls with no agent", &all.no_agent),
        ("Built-in judges", &all.judges),
    ];
    let by_agent = View::new(USUAL_PERIOD, Dimension::Agent);
    let page = Agents {
        unlisted: (all.unlisted > 0).then(|| counted(all.unlisted as u64, "cheaper agent")),
        spend_href: by_agent.href(),
        export_href: by_agent.pinned(Some(all.since), all.until).export_href(),
        table: Table::new("Agents", columns, all.agents.iter().map(|it| row(it, all.incomplete))),
        apart: Table::new(
            "Spend outside contracts",
            [words("Last 30 days"), number("Calls"), number("Spend")],
            unaccounted
                .into_iter()
                .chain(all.shadow_tests.iter().map(|it| ("Shadow tests", it)))
                .filter(|(_, it)| it.calls > 0 || it.spend_usd != Some(Usd::ZERO))
                .map(apart),
        ),
    };
    Page::live("Agents", &page)
}

fn spend(spent: &SpendApart, may_lack_calls: bool) -> Inline {
    Inline::cost(spent.spend_usd, spent.unpriced_calls + u64::from(may_lack_calls))
        .and(Inline::Label(spent.label))
}

fn row(line: &AgentLine, may_lack_calls: bool) -> [Inline; 6] {
    let figure = |measure| line.figures.get(&measure).copied().flatten();
    let cell = |measure: Measure| {
        let value = Inline::figure(figure(measure), |it| {
            measure.describe_within(it, line.bounds.get(&measure))
        });
        let label = line.labels.get(&measure).filter(|_| figure(measure).is_some());
        value.exactly(figure(measure)).and(label.copied().map(Inline::Label).into())
    };
    [
        Inline::link("agents", &line.agent),
        Inline::from(line.decision).and(Inline::Note(
            glossary::reason(line.contract_version, &line.reason).replace('`', ""),
        )),
        line.spent.as_ref().map(|it| spend(it, may_lack_calls)).into(),
        cell(Measure::SuccessRate),
        cell(Measure::CostPerSuccessUsd),
        cell(Measure::ProfitUsd),
    ]
}
