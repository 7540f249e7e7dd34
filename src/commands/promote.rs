//! `holdgate promote`: makes an experiment's winner its route's target.

use holdgate_control::PromoteRequest;
use holdgate_registry::State;

use super::experiments::describe_latest;
use super::named;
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
    /// Also move the agents that the test left out; this is recorded
    #[arg(long)]
    all_agents: bool,
    /// Refuse unless the experiment is in this state, such as `adopted`
    #[arg(long, value_name = "STATE", value_parser = named::<State>)]
    if_state: Option<State>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let mut request = PromoteRequest::default();
    (request.force, request.reason, request.arm) = (args.force, args.reason, args.arm);
    (request.all_agents, request.if_state) = (args.all_agents, args.if_state);
    let path = format!("{}/promote", path_of("experiments", &args.name));
    let answer = args.remote.connect()?.post(&path, &request).await?;
    args.remote.report(&answer, describe_latest)
}
