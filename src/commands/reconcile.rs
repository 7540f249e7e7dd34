//! `holdgate reconcile`: compares a provider's bill with what was metered.

mod fetch;

use std::path::PathBuf;

use anyhow::anyhow;
use holdgate_admin::parse_time;
use holdgate_holdout::describe::{count, dollars};
use holdgate_pricing::Usd;
use holdgate_reconcile::{BillFile, Finding, Reconciliation, Request, Row, signed_dollars};
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use crate::Failure;
use crate::output::{table, visible};
use crate::remote::RemoteArgs;

const BEYOND: &str = "beyond tolerance";
const WITHIN: &str = "within tolerance";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cost reports of OpenAI, Anthropic or OpenRouter, as CSV or as their API's JSON
    #[arg(value_name = "FILE", required_unless_present = "fetch", conflicts_with = "fetch")]
    files: Vec<PathBuf>,
    /// The provider whose bill it is, by its name in the config file
    #[arg(long, value_name = "NAME")]
    provider: String,
    /// Read the bill from the provider's API, with the key that `admin_key_env` names
    #[arg(long)]
    fetch: bool,
    /// Exit with status 3 if the difference is more than this share of the bill [default: 0.01]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    tolerance: Option<f64>,
    /// The first day, in UTC [default: the bill's first; with --fetch, 31 days before --until]
    #[arg(long, value_name = "DAY", value_parser = day)]
    since: Option<Date>,
    /// The first day that is left out [default: after the bill's last; with --fetch, tomorrow]
    #[arg(long, value_name = "DAY", value_parser = day)]
    until: Option<Date>,
    /// List the days and models that match too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("write a share of the bill from 0 to 1, such as 0.02 for 2%")
}

fn day(text: &str) -> Result<Date, String> {
    let at = Offset::UTC.to_datetime(parse_time(text)?);
    let is_a_day = at.time() == Time::MIN || !text.contains(':');
    is_a_day.then_some(at.date()).ok_or_else(|| "bills are by day in UTC; write 2026-03-01".into())
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let remote = args.remote.connect()?;
    let mut request = Request::new(args.provider, read(&args.files)?);
    (request.tolerance, request.since, request.until) = (args.tolerance, args.since, args.until);
    if args.fetch {
        let tomorrow = Offset::UTC.to_datetime(Timestamp::now()).date().saturating_add(1.day());
        let until = *request.until.insert(args.until.map_or(tomorrow, |it| it.min(tomorrow)));
        let since = *request.since.get_or_insert(until.saturating_sub(31.days()));
        request.files =
            vec![fetch::bill(&args.remote.config, &request.provider, since..until).await?];
    }
    let answer = remote.post("/api/reconcile", &request).await?;
    args.remote.report(&answer, |report| describe(report, args.all))?;
    let is_within = answer.parse::<Reconciliation>()?.within_tolerance;
    Failure::require(Some(WITHIN), if is_within { WITHIN } else { BEYOND })
}

fn read(paths: &[PathBuf]) -> Result<Vec<BillFile>, Failure> {
    let (mut files, mut size) = (Vec::new(), 0);
    for path in paths {
        let name = path.display().to_string();
        let bytes = holdgate_import::text::read(path)
            .map_err(|error| Failure::input(anyhow!("cannot read {name}: {error}")))?;
        size += bytes.len();
        if size > Request::MOST_BYTES {
            let problem = anyhow!("the files hold more than the limit of 100 MiB; take fewer days");
            return Err(Failure::input(problem));
        }
        files.push(BillFile::new(name, String::from_utf8_lossy(&bytes).into()));
    }
    Ok(files)
}

fn metered(known: Usd, unpriced_calls: u64) -> String {
    match (unpriced_calls, known) {
        (0, _) => dollars(Some(known)),
        (_, Usd::ZERO) => "unknown".into(),
        _ => format!("≥ {}", dollars(Some(known))),
    }
}

fn describe(report: &Reconciliation, lists_all: bool) -> String {
    let cells = |row: &Row| {
        vec![
            row.day.to_string(),
            row.model.clone().unwrap_or_else(|| "all".into()),
            signed_dollars(row.billed_usd),
            metered(row.metered_usd, row.unpriced_calls),
            signed_dollars(row.difference_usd),
            row.cause.in_words().into(),
        ]
    };
    let total = vec![
        "total".into(),
        String::new(),
        signed_dollars(report.billed_usd),
        metered(report.metered_usd, report.unpriced_calls),
        signed_dollars(report.difference_usd),
        String::new(),
    ];
    let (listed, hidden): (Vec<_>, Vec<_>) =
        report.rows.iter().partition(|row| lists_all || !row.cause.is_agreement());
    let header = ["day (UTC)", "model", "billed", "metered", "difference", "likely cause"];
    let last_day = report.until.saturating_sub(1.day());
    let mut parts = vec![
        visible(&format!(
            "{}, {} to {last_day}. {}",
            report.provider,
            report.since,
            report.summary()
        )),
        table(&header, listed.into_iter().map(cells).chain([total])),
    ];
    if !hidden.is_empty() {
        let rows = count(hidden.len() as u64);
        parts.push(format!("The total includes rows that match ({rows}); `--all` lists them."));
    }
    parts.extend(report.findings.iter().map(describe_finding));
    parts.extend(report.notes.iter().map(|note| visible(note)));
    parts.join("\n\n")
}

fn describe_finding(Finding { cause, difference_usd, advice, .. }: &Finding) -> String {
    visible(&format!("{}, {}: {advice}", signed_dollars(*difference_usd), cause.in_words()))
}
