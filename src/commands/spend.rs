//! `holdgate spend`: shows what calls cost, in total or by group.

use holdgate_admin::parse_time;
use holdgate_holdout::describe::{count, dollars};
use holdgate_ledger::{Dimension, Filter, Totals};
use holdgate_reports::{SplitQuery, SplitReport};
use jiff::Timestamp;
use serde::Serialize;

use crate::Failure;
use crate::output::{table, visible};
use crate::remote::{RemoteArgs, with_query};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    split: Split,
    /// Show only this many groups [default: all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(clap::Args)]
pub(super) struct Split {
    /// Up to three of agent, model, provider, route, key, user, tag:NAME, day and month, joined by commas
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    by: Vec<Dimension>,
    /// Only the calls with this value, such as tag:team=search. It may repeat
    #[arg(long = "where", value_name = "GROUP=VALUE")]
    filters: Vec<Filter>,
    #[command(flatten)]
    interval: Interval,
}

#[derive(Clone, Copy, Serialize, clap::Args)]
pub(super) struct Interval {
    /// A date or a month in UTC, an RFC 3339 time, or an age such as 30d [default: all time for money, a contract's window for jobs]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<Timestamp>,
    /// The first time that is left out
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) until: Option<Timestamp>,
}

impl Split {
    /// The address that asks `path` for this split, with one further parameter if it has a value.
    pub(super) fn query(
        self,
        path: &str,
        further: (&'static str, Option<impl ToString>),
    ) -> Result<String, Failure> {
        let mut split = SplitQuery::default();
        (split.by, split.filters) = (self.by, self.filters);
        let Interval { since, until } = self.interval;
        let times =
            [("since", since), ("until", until)].map(|(name, at)| Some((name, at?.to_string())));
        let further = further.1.map(|value| (further.0, value.to_string()));
        with_query(
            path,
            Vec::from_iter(times.into_iter().flatten().chain(split.pairs()).chain(further)),
        )
    }
}

pub(crate) async fn run(Args { split, limit, remote }: Args) -> Result<(), Failure> {
    let path = split.query("/api/spend", ("limit", limit))?;
    remote.report(&remote.connect()?.get(&path).await?, describe)
}

pub(super) fn describe(report: &SplitReport) -> String {
    let ways = SplitQuery::ways(report.by.as_deref().unwrap_or_default()).unwrap_or_default();
    let title = |way: &Dimension| format!("{way}{}", if way.is_time() { " (UTC)" } else { "" });
    let mut titles: Vec<_> = ways.iter().map(title).collect();
    titles.resize(ways.len().max(1), String::new());
    let row = |mut names: Vec<String>, totals: &Totals| {
        names.resize(titles.len(), String::new());
        names.extend([totals.jobs, totals.calls, totals.unpriced_calls].map(count));
        names.push(totals.known_cost().map_or("unknown".into(), |cost| dollars(Some(cost))));
        names
    };
    let groups = report.groups.iter().map(|group| {
        // An older server gives only `key`.
        let keys = if ways.len() > 1 { &group.keys } else { std::slice::from_ref(&group.key) };
        row(keys.iter().map(|it| it.clone().unwrap_or("-".into())).collect(), &group.sums.totals)
    });
    let totals = &report.all.totals;
    let header = titles.iter().map(String::as_str).chain(["jobs", "calls", "unpriced", "cost"]);
    let mut text =
        table(&Vec::from_iter(header), groups.chain([row(vec!["total".into()], totals)]));
    if report.group_count > report.groups.len() {
        text +=
            &format!("\n\nThe total is that of all {} groups.", count(report.group_count as u64));
    }
    if totals.unpriced_calls > 0 {
        text += "\n\nUnpriced calls have no price, or failed or were cut off before their usage arrived.\n\
                 They are left out, so the real cost is higher by what was billed for them.";
    }
    if totals.estimated_calls > 0 {
        let (calls, estimate) = (count(totals.estimated_calls), dollars(Some(totals.estimate_usd)));
        text +=
            &format!(" Those that failed or were cut off ({calls}) are estimated at {estimate}.");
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
    report.notes.iter().for_each(|note| text += &format!("\n\n{}", visible(note)));
    if let Some(missing) = report.what_is_missing() {
        text += &format!("\n\nThese figures are incomplete: {missing}.");
    }
    text
}
