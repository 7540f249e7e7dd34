//! `holdgate export`: prints spend as CSV, or the whole log as JSON Lines.

mod log;

use super::spend::Split;
use crate::remote::RemoteArgs;
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the whole log as JSON Lines, which `holdgate import` restores
    #[arg(long, conflicts_with_all = ["since", "until", "by", "filters", "excel"])]
    log: bool,
    /// Begin with a byte order mark, without which Excel garbles letters beyond ASCII
    #[arg(long)]
    excel: bool,
    #[command(flatten)]
    split: Split,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { log, excel, split, remote }: Args) -> Result<(), Failure> {
    if log {
        return log::print(&remote).await;
    }
    if remote.json {
        return Err(Failure::input(anyhow::anyhow!(
            "the export is CSV; `holdgate spend` has `--json`, and `--log` prints every event"
        )));
    }
    let path = split.query("/api/export", ("excel", excel.then_some(true)))?;
    output::write_all(&remote.connect()?.get(&path).await?.0)
}
