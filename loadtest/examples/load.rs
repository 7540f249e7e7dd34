//! Loads a running gateway, then reconciles its ledger with the mock. See `docs/loadtest.md`.

use std::process::ExitCode;

use clap::Parser;
use holdgate_loadtest::{Books, Deployment, DeploymentError, Load};

/// Loads a gateway that has the mock provider behind it, and checks its ledger.
///
/// A client key is read from HOLDGATE_KEY, and the admin token from HOLDGATE_ADMIN_TOKEN.
/// Exit status: 0 passed, 1 a request failed or the ledger differs, 2 bad usage,
/// 3 passed but behind schedule.
#[derive(Parser)]
#[command(name = "load")]
struct Args {
    #[command(flatten)]
    deployment: Deployment,
    #[command(flatten)]
    load: Load,
}

async fn run(Args { mut deployment, load }: Args) -> Result<ExitCode, DeploymentError> {
    deployment.key = std::env::var("HOLDGATE_KEY").ok();
    deployment.admin_token = std::env::var("HOLDGATE_ADMIN_TOKEN").ok();
    deployment.check().await?;
    let books = Books::read(&deployment).await?;
    let report = load.run(&deployment).await;
    println!("{report}\n");
    let reconciliation = books.reconcile(&deployment, std::slice::from_ref(&report)).await?;
    println!("{reconciliation}");
    Ok(match reconciliation.is_exact() && report.failures.is_empty() {
        false => ExitCode::FAILURE,
        true if report.kept_schedule() => ExitCode::SUCCESS,
        true => ExitCode::from(3),
    })
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Args::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
