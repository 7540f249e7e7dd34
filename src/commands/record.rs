//! `holdgate record`: prints an experiment's or an agent's decision record.

use super::spend::Interval;
use crate::remote::{RemoteArgs, path_of, with_query};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    #[arg(required_unless_present = "agent", conflicts_with_all = ["agent", "since", "until"])]
    name: Option<String>,
    /// The agent whose scorecard to record, in place of an experiment
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, agent, interval, remote }: Args) -> Result<(), Failure> {
    let path = match agent {
        Some(agent) => with_query(&format!("{}/record", path_of("agents", &agent)), interval)?,
        None => format!("{}/record", path_of("experiments", &name.unwrap_or_default())),
    };
    output::write_all(&[&remote.connect()?.get(&path).await?.0[..], b"\n"].concat())
}
