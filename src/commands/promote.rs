//! `holdgate promote`.

use holdgate_control::Promotion;

use super::experiments::describe_latest;
use crate::Failure;
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    name: String,
    /// Promote without `adopt`; this is recorded
    #[arg(long, requires = "reason")]
    force: bool,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The candidate, among several [default: the winner]
    #[arg(long)]
    arm: Option<String>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, force, reason, arm, remote }: Args) -> Result<(), Failure> {
    let path = format!("{}/promote", path_of("experiments", &name));
    let answer = remote.connect()?.post(&path, &Promotion { force, reason, arm }).await?;
    remote.report(&answer, describe_latest)
}
