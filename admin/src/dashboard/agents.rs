//! All agents, each with its decision.

use askama::Template;
use axum::extract::State;
use holdgate_economics::Measure;
use holdgate_pricing::Usd;
use holdgate_reports::{AgentLine, SpendApart, Window};

use super::frame::{Page, Shown};
use super::inline::Inline;
use super::table::{Table, number, words};
use crate::Admin;

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    table: Table,
    apart: Table,
}

pub(super) async fn show(State(admin): State<Admin>) -> Shown {
    let all = admin.control.reports().agents(Window::default()).await?;
    let columns = [
        words("Agent"),
        words("Decision"),
        number("Spend"),
        number("Success rate"),
        number("Cost per success"),
        number("Profit or loss"),
    ];
    let apart = |(title, it): (&str, &SpendApart)| {
        let spend = Inline::cost(it.spend_usd, it.unpriced_calls);
        [Inline::text(title), Inline::count(it.calls), spend.and(Inline::Label(it.label))]
    };
    let unaccounted = [
        ("Agents with no contract", &all.no_contract),
        ("Calls with no agent", &all.no_agent),
        ("Built-in judges", &all.judges),
    ];
    let page = Agents {
        table: Table::new("Agents", columns, all.agents.iter().map(row)),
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

fn row(line: &AgentLine) -> [Inline; 6] {
    let figure = |measure| line.figures.get(&measure).copied().flatten();
    let cell = |measure: Measure| {
        let value = Inline::figure(figure(measure), |it| {
            measure.describe_within(it, line.bounds.get(&measure))
        });
        let label = line.labels.get(&measure).filter(|_| figure(measure).is_some());
        value.and(label.copied().map(Inline::Label).into())
    };
    [
        Inline::link("agents", &line.agent),
        Inline::from(line.decision).and(Inline::Note(line.reason.replace('`', ""))),
        cell(Measure::SpendUsd),
        cell(Measure::SuccessRate),
        cell(Measure::CostPerSuccessUsd),
        cell(Measure::ProfitUsd),
    ]
}
