//! `holdgate stop`: ends an experiment, or its retained share.

use holdgate_control::Expected;
use holdgate_registry::State;

use super::experiments::describe_latest;
use super::named;
use crate::Failure;
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    name: String,
    /// Refuse unless the experiment is in this state, such as `running`
    #[arg(long, value_name = "STATE", value_parser = named::<State>)]
    if_state: Option<State>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, if_state, remote }: Args) -> Result<(), Failure> {
    let path = format!("{}/stop", path_of("experiments", &name));
    remote.report(
        &remote.connect()?.post(&path, &Expected::new(if_state, None)).await?,
        describe_latest,
    )
}
