//! `holdgate export`.

use super::spend::Interval;
use crate::remote::{RemoteArgs, with_query};
use crate::{Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { interval, remote }: Args) -> Result<(), Failure> {
    if remote.json {
        return Err(Failure::input(anyhow::anyhow!(
            "the export is CSV; `holdgate spend` has `--json`"
        )));
    }
    output::write_all(&remote.connect()?.get(&with_query("/api/export", interval)?).await?.0)
}
