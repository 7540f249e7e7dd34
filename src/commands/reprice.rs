//! `holdgate reprice`: prices recorded calls again, after a price was corrected.

use holdgate_control::{Reprice, Repricing};
use holdgate_holdout::describe::{count, dollars};

use super::spend::Interval;
use crate::Failure;
use crate::remote::RemoteArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// As `provider/model`; its calls get the prices that the server now holds
    target: String,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { target, dry_run, interval, remote }: Args) -> Result<(), Failure> {
    let request = Reprice { target, since: interval.since, until: interval.until, dry_run };
    let answer = remote.connect()?.post("/api/reprice", &request).await?;
    remote.report(&answer, |it: &Repricing| {
        let [before, after] = [it.before_usd, it.after_usd].map(|usd| dollars(Some(usd)));
        let verb = if dry_run { "would change" } else { "changed" };
        format!("Calls whose cost {verb}: {}, from {before} to {after}.", count(it.calls))
    })
}
