//! `holdgate agents`: lists agents with their decisions, spend and profit.

use holdgate_economics::{Figure, Measure};
use holdgate_reports::{AgentLine, Agents, SpendApart};

use super::spend::Interval;
use crate::Failure;
use crate::output::{table, time};
use crate::remote::{RemoteArgs, with_query};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { interval, remote }: Args) -> Result<(), Failure> {
    remote.report(&remote.connect()?.get(&with_query("/api/agents", interval)?).await?, describe)
}

pub(super) fn describe(all: &Agents) -> String {
    use Measure::{CostPerSuccessUsd, Jobs, ProfitUsd, SpendUsd, SuccessRate};
    let amount = |it: &SpendApart| {
        let at_least = if (it.unpriced_calls > 0 || all.incomplete) && it.spend_usd.is_some() {
            "at least "
        } else {
            ""
        };
        format!("{at_least}{}", Figure::describe(it.spend_usd.map(Into::into)))
    };
    let row = |line: &AgentLine| {
        let known = |measure| line.figures.get(&measure).copied().flatten();
        let figure = |it: Measure| match &line.spent {
            Some(spent) if it == SpendUsd => amount(spent),
            _ => it.describe_within(known(it), line.bounds.get(&it)),
        };
        let decision =
            line.contract_version.map_or("no contract".into(), |_| line.decision.to_string());
        let figures = [Jobs, SuccessRate, SpendUsd, CostPerSuccessUsd, ProfitUsd].map(figure);
        [line.agent.clone(), decision].into_iter().chain(figures).collect()
    };
    let header = ["agent", "decision", "jobs", "success", "spend", "per success", "profit"];
    let apart = |it: &SpendApart| format!("{} ({})", amount(it), it.label);
    let unlisted = (all.unlisted > 0).then(|| {
        format!("\n\nCheaper agents with no contract that are not listed: {}. `holdgate spend --by agent` has them all.", all.unlisted)
    });
    let copies =
        all.shadow_tests.as_ref().map(|it| format!("\n  spend on shadow tests   {}", apart(it)));
    format!(
        "{}{}\n\nSince {}:\n  spend with no contract  {}\n  spend with no agent     {}\n  spend on judges         {}{}",
        table(&header, all.agents.iter().map(row)),
        unlisted.unwrap_or_default(),
        time(all.since),
        apart(&all.no_contract),
        apart(&all.no_agent),
        apart(&all.judges),
        copies.unwrap_or_default(),
    )
}
