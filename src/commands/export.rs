//! `holdgate export`: prints spend as CSV, or the whole log as JSON Lines.

mod log;

use super::spend::Interval;
use crate::remote::{RemoteArgs, with_query};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the whole log as JSON Lines, which `holdgate import` restores
    #[arg(long, conflicts_with_all = ["since", "until"])]
    log: bool,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { log, interval, remote }: Args) -> Result<(), Failure> {
    if log {
        return log::print(&remote).await;
    }
    if remote.json {
        return Err(Failure::input(anyhow::anyhow!(
            "the export is CSV; `holdgate spend` has `--json`, and `--log` prints every event"
        )));
    }
    output::write_all(&remote.connect()?.get(&with_query("/api/export", interval)?).await?.0)
}
