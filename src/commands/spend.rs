//! `holdgate spend`: shows what calls cost, in total or by group.

use holdgate_admin::{SpendReport, parse_time};
use holdgate_holdout::describe::{count, dollars};
use holdgate_ledger::{GroupBy, Totals};
use jiff::Timestamp;
use serde::Serialize;

use super::named;
use crate::Failure;
use crate::output::table;
use crate::remote::{RemoteArgs, with_query};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Group by agent, model, provider, route, key or day (in UTC)
    #[arg(long, value_parser = named::<GroupBy>)]
    by: Option<GroupBy>,
    #[command(flatten)]
    interval: Interval,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Clone, Copy, Serialize, clap::Args)]
pub(super) struct Interval {
    /// A date in UTC, or an RFC 3339 time [default: all time for money, a contract's window for jobs]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<Timestamp>,
    /// The first time that is left out
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) until: Option<Timestamp>,
}

#[derive(Serialize)]
struct Query {
    by: Option<GroupBy>,
    #[serde(flatten)]
    interval: Interval,
}

pub(crate) async fn run(Args { by, interval, remote }: Args) -> Result<(), Failure> {
    let path = with_query("/api/spend", Query { by, interval })?;
    remote.report(&remote.connect()?.get(&path).await?, describe)
}

pub(super) fn describe(report: &SpendReport) -> String {
    let row = |name: &str, totals: &Totals| {
        let cost = totals.known_cost().map_or("unknown".into(), |cost| dollars(Some(cost)));
        let counts = [totals.jobs, totals.calls, totals.unpriced_calls].map(count);
        [&[name.into()], &counts[..], &[cost]].concat()
    };
    let groups = report.groups.iter().map(|it| row(it.key.as_deref().unwrap_or("-"), &it.totals));
    let first = if report.by == Some(GroupBy::Day) { "day (UTC)" } else { "" };
    let totals = &report.totals;
    let rows = groups.chain([row("total", totals)]);
    let mut text = table(&[first, "jobs", "calls", "unpriced", "cost"], rows);
    if totals.unpriced_calls > 0 {
        text += "\n\nUnpriced calls have no price, or failed or were cut off before their usage arrived.\n\
                 They are left out, so the real cost is higher by what was billed for them.";
    }
    if totals.estimated_calls > 0 {
        let (calls, estimate) = (count(totals.estimated_calls), dollars(Some(totals.estimate_usd)));
        text += &format!(" Those that were cut off ({calls}) are estimated at {estimate}.");
    }
    if totals.charges > 0 {
        text += &format!(
            "\n\nThe cost includes tool calls and other charges: {}.",
            count(totals.charges)
        );
    }
    if totals.unmetered_calls > 0 {
        text += &format!("\n\nRequests to unmetered paths: {}.", count(totals.unmetered_calls));
    }
    if report.incomplete {
        text += &format!("\n\nThese figures are incomplete: {}.", what_is_missing(report));
    }
    text
}

fn what_is_missing(SpendReport { gaps, .. }: &SpendReport) -> String {
    let counts = [
        (gaps.iter().map(|gap| gap.unrecorded_calls).sum(), "calls were served unrecorded"),
        (gaps.iter().map(|gap| gap.crashes).sum(), "crashes may have lost calls"),
    ];
    let present = counts.into_iter().filter(|(number, _)| *number > 0);
    let listed: Vec<_> =
        present.map(|(number, what)| format!("{what} ({})", count(number))).collect();
    if listed.is_empty() {
        "calls may still be waiting for a disk or the database".into()
    } else {
        listed.join("; ")
    }
}
