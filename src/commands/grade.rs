//! `holdgate grade`: a scorecard over files. They pass through a throwaway ledger, so the figures
//! are those that a server would give.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use holdgate_config::did_you_mean;
use holdgate_economics::ContractVersion;
use holdgate_holdout::describe::count;
use holdgate_import::{Importer, Kind};
use holdgate_ledger::{Event, Ledger, Micros, Options, Reports, now, timestamp};
use holdgate_reports::{Window, grade_at_prices};

use super::import::{agent_name, store_file};
use super::scorecard::{Requirement, describe};
use crate::config::ConfigArg;
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// The agent whose contract to grade by; calls that name no agent are its own
    #[arg(long, value_name = "NAME", value_parser = agent_name)]
    agent: String,
    /// Calls and charges, in any form that `import` reads; may be repeated
    #[arg(long, value_name = "FILE", required = true)]
    calls: Vec<PathBuf>,
    /// Outcomes, as CSV or JSON Lines; may be repeated
    #[arg(long, value_name = "FILE")]
    outcomes: Vec<PathBuf>,
    #[command(flatten)]
    requirement: Requirement,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let (file, agent) = (args.config.read().map_err(Failure::input)?, &args.agent);
    let contracts = file.contracts().map_err(Failure::input)?;
    let contract = contracts.get(agent).ok_or_else(|| {
        let hint = did_you_mean(agent, contracts.keys().map(String::as_str));
        Failure::input(anyhow!(
            "{} has no `[contracts.{agent}]`; {hint}",
            args.config.path().display()
        ))
    })?;
    let (prices, folder) = (file.price_book().map_err(Failure::input)?, tempfile::tempdir()?);
    let ledger = Ledger::open(folder.path(), Options::default())?;
    let (mut first, mut last, mut foreign, mut repeated) = (now(), 0, 0, 0);
    let mut store = async |reports: Reports| {
        let events = reports
            .into_events(&prices, now())
            .map_err(|problem| Failure::input(anyhow!(problem)))?;
        for event in &events {
            let Event::Call(call) = event else { continue };
            (first, last) = (first.min(call.started), Micros::max(last, call.ended()));
            foreign += u64::from(call.agent.as_deref() != Some(agent));
        }
        repeated += ledger.ingest(events).await?.duplicates;
        Ok(())
    };
    let mut importer = Importer::new(Some(agent.clone()));
    for (given, kind) in [(&args.calls, Kind::Calls), (&args.outcomes, Kind::Outcomes)] {
        for path in given {
            let unreadable = |error| Failure::input(anyhow!("{}: {error}", path.display()));
            for path in holdgate_import::expand(path).map_err(unreadable)? {
                store_file(&mut importer, &path, Some(kind), &mut store).await??;
            }
        }
    }
    let (since, until) = (timestamp(first), timestamp(last.max(first) + 1));
    let version = ContractVersion::new(1, since, 0, contract.clone());
    let window = Window { since: Some(since), until: Some(until) };
    let mut card =
        grade_at_prices(&ledger, Arc::new(prices), agent, window, Some((&version, since))).await?;
    let unmatched = ledger.query(|snapshot| Ok(snapshot.unmatched_outcomes())).await?;
    ledger.close()?;
    let left_out = [
        (foreign, "Calls of other agents, which are left out"),
        (repeated, "Rows that repeat an earlier one, and count once"),
        (unmatched, "Outcomes whose job has no call, which are left out"),
    ];
    let left_out = left_out.into_iter().filter(|(number, _)| *number > 0);
    card.notes.extend(left_out.map(|(number, what)| format!("{what}: {}.", count(number))));
    if args.json {
        output::print_json(&card)?;
    } else {
        output::print(describe(&card));
    }
    Failure::require(args.requirement.require, card.decision)
}
