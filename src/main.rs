//! The `holdgate` command.

mod assignment;
mod commands;
mod config;
mod failure;
mod figures;
mod output;
mod remote;
mod server;
mod signals;
mod store;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::commands::*;
use crate::failure::Failure;

#[derive(Parser)]
#[command(name = "holdgate", version, about)]
enum Command {
    /// Show the whole story on a built-in mock provider, with no key
    Demo(demo::Args),
    /// Write a starter holdgate.toml
    Init(init::Args),
    /// Check a config file without starting
    Check(check::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Give a file's routes and contracts to all replicas
    Apply(apply::Args),
    /// Show what calls cost
    Spend(spend::Args),
    /// Compare a provider's bill with what was metered
    Reconcile(reconcile::Args),
    /// Say where the money goes, and what to try first
    Advise(advise::Args),
    /// Say how many units and days a test needs
    Plan(plan::Args),
    /// Freeze a plan and start its experiment
    Start(start::Args),
    /// List all experiments
    Experiments(experiments::Args),
    /// Show an experiment's verdict
    Verdict(verdict::Args),
    /// Make an experiment's winner its route's target
    Promote(promote::Args),
    /// End an experiment, or its retained share
    Stop(stop::Args),
    /// List routes, or show, make, change or delete one
    Routes(routes::Args),
    /// Undo a route's latest experiment, promotion or change of model
    Rollback(rollback::Args),
    /// Show the dollars that a route's experiments saved
    Savings(savings::Args),
    /// List, make, limit, rotate and revoke client keys
    Keys(keys::Args),
    /// Show when each change was made, and through which door
    Changes(changes::Args),
    /// Show, set or end an agent's contract
    Contract(contract::Args),
    /// List agents with their decisions, spend and profit
    Agents(agents::Args),
    /// Grade an agent against its contract
    Scorecard(scorecard::Args),
    /// Grade an agent from files, with no server
    Grade(grade::Args),
    /// List the judged jobs that people should label, and take their labels
    Audit(audit::Args),
    /// Work out what a judge's errors do to a figure
    LabelError(label_error::Args),
    /// Add calls and outcomes from CSV, JSON Lines, OTLP or Claude Code files, or restore a whole log
    Import(import::Args),
    /// Print spend by day, agent and model as CSV, or the whole log as JSON Lines
    Export(export::Args),
    /// Print an experiment's or an agent's decision record
    Record(record::Args),
    /// Check a decision record offline
    Verify(verify::Args),
    /// Give a verdict on a CSV of tasks, with no server
    Analyze(analyze::Args),
    /// Compare models on a file of requests, with no server
    Replay(Box<replay::Args>),
    /// Look up or update the price catalog
    Prices(prices::Args),
    /// Price recorded calls again, after correcting a price
    Reprice(reprice::Args),
    /// Exit with status 0 if the server can record calls
    Health(health::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(args),
        Command::Check(args) => check::run(args).await,
        Command::Apply(args) => apply::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Spend(args) => spend::run(args).await,
        Command::Reconcile(args) => reconcile::run(args).await,
        Command::Advise(args) => advise::run(args).await,
        Command::Plan(args) => plan::run(args).await,
        Command::Experiments(args) => experiments::run(args).await,
        Command::Verdict(args) => verdict::run(args).await,
        Command::Promote(args) => promote::run(args).await,
        Command::Stop(args) => stop::run(args).await,
        Command::Routes(args) => routes::run(args).await,
        Command::Rollback(args) => rollback::run(args).await,
        Command::Savings(args) => savings::run(args).await,
        Command::Start(args) => start::run(args).await,
        Command::Keys(args) => keys::run(args).await,
        Command::Changes(args) => changes::run(args).await,
        Command::Contract(args) => contract::run(args).await,
        Command::Agents(args) => agents::run(args).await,
        Command::Scorecard(args) => scorecard::run(args).await,
        Command::Grade(args) => grade::run(args).await,
        Command::Audit(args) => audit::run(args).await,
        Command::LabelError(args) => label_error::run(args),
        Command::Import(args) => import::run(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Completions(args) => completions::run(args, Command::command()),
        Command::Record(args) => record::run(args).await,
        Command::Verify(args) => verify::run(args),
        Command::Analyze(args) => analyze::run(args),
        Command::Replay(args) => replay::run(*args).await,
        Command::Prices(args) => prices::run(args).await,
        Command::Reprice(args) => reprice::run(args).await,
        Command::Health(args) => health::run(args).await,
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Failure::failed).and_then(|runtime| {
        let result = runtime.block_on(run(command));
        // A scan of the log may still be running, and holds nothing that needs saving.
        runtime.shutdown_background();
        result
    });
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
