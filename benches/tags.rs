//! How long spend by tag takes over 10 million calls of 100,000 customers, beside a month's spend
//! by day, which needs no tags. Each call has a user and eight tags, and its customer is drawn
//! evenly, which leaves the least to sum in advance. It needs 5 GB under `TMPDIR`.
//!
//! `cargo bench --bench tags`

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use holdgate_allocator as _;
use holdgate_config::ConfigFile;
use holdgate_control::Control;
use holdgate_ledger::{Call, Cost, DAY, Event, Ledger, Options, Tags, now, timestamp};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::Label;
use holdgate_reports::SplitQuery;
use rand::{RngExt, SeedableRng};

const CALLS: u64 = 10_000_000;
const CUSTOMERS: usize = 100_000;
const BATCH: u64 = 1000;
const ROUNDS: usize = 5;

fn tags_of(customer: usize, feature: usize) -> Result<Tags> {
    let tags = [
        ("customer", format!("customer-{customer:06}")),
        ("team", format!("team-{}", feature % 4)),
        ("feature", format!("feature-{feature}")),
        ("plan", ["free", "pro", "enterprise"][customer % 3].into()),
        ("region", format!("region-{}", customer % 7)),
        ("env", "production".into()),
        ("service", "assistant".into()),
        ("version", "4.2".into()),
    ];
    Tags::new(tags).map_err(Error::msg)
}

/// Records the calls over the last 30 days, and returns what each customer's cost.
async fn record(ledger: &Ledger) -> Result<Vec<Usd>> {
    let (recorder, first) = (ledger.recorder(), now() - 30 * DAY);
    let (mut random, mut costs) =
        (rand_chacha::ChaCha8Rng::seed_from_u64(1), vec![Usd::ZERO; CUSTOMERS]);
    let tags =
        (0..8 * CUSTOMERS).map(|nth| tags_of(nth / 8, nth % 8)).collect::<Result<Vec<_>>>()?;
    for number in 0..CALLS {
        let (input, output) = (random.random_range(200..4000), random.random_range(10..600));
        let (customer, feature) = (random.random_range(0..CUSTOMERS), random.random_range(0..8));
        let cost = Usd::from_units(u128::from(input * 2_000_000 + output * 8_000_000));
        costs[customer] += cost;
        recorder.record(&Event::Call(Call {
            id: recorder.next_call_id(),
            started: first + number as i64 * (30 * DAY / CALLS as i64),
            agent: Some("support".into()),
            user: Some(format!("user-{}", 3 * customer + random.random_range(0..3)).into()),
            tags: tags[8 * customer + feature].clone(),
            target: ["openai/gpt-4.1", "openai/gpt-4.1-mini"][number as usize % 2].into(),
            status: Some(200),
            usage: Usage { input, output, ..Usage::default() },
            cost: Cost::Listed(cost),
            ..Call::default()
        }));
        if number % BATCH == 0 {
            ledger.read(|_| Ok(())).await?;
        }
    }
    Ok(costs)
}

fn bytes_under(path: &Path) -> Result<u64> {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_under(&entry?.path())).sum(),
        Err(_) => Ok(path.metadata()?.len()),
    }
}

/// It begins within a day, so that single calls are read as well as sums.
fn query(by: &str, filter: Option<&str>) -> Result<SplitQuery> {
    let mut query = SplitQuery::default();
    query.since = Some(timestamp(now() - 30 * DAY - DAY / 24));
    query.by = SplitQuery::ways(by).map_err(Error::msg)?;
    query.filters =
        filter.into_iter().map(str::parse).collect::<Result<_, _>>().map_err(Error::msg)?;
    Ok(query)
}

/// The median time to the whole answer as JSON, and the number of its groups.
async fn measure(control: &Control, query: &SplitQuery) -> Result<(Duration, usize)> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (began, report) = (Instant::now(), control.reports().spend(query).await?);
        std::hint::black_box(report.to_json());
        rounds.push((began.elapsed(), report.groups.len()));
    }
    rounds.sort();
    Ok(rounds[ROUNDS / 2])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let settings = ConfigFile::parse("holdgate.toml".as_ref(), "")?.settings(&|_| None)?;
    let ledger = Ledger::open(folder.path(), Options::default())?;
    let (control, began) =
        (Control::open(settings, ledger, Label::Synthetic).await?, Instant::now());
    let costs = record(control.ledger()).await?;
    let storing = began.elapsed();
    let report = control.reports().spend(&query("tag:customer", None)?).await?;
    ensure!(report.groups.len() == CUSTOMERS, "there are {} customers", report.groups.len());
    for group in &report.groups {
        let number: usize =
            group.key.as_deref().and_then(|it| it[9..].parse().ok()).context("no customer")?;
        ensure!(group.sums.totals.cost_usd == costs[number], "customer {number} has a wrong cost");
    }
    let [disk, log] =
        [bytes_under(folder.path())? / CALLS, bytes_under(&folder.path().join("log"))? / CALLS];
    println!(
        "{:.1?} to store a call, {disk} bytes on disk ({log} in the log)",
        storing / CALLS as u32
    );
    let (by_day, _) = measure(&control, &query("day", None)?).await?;
    println!("by day: {by_day:.1?}");
    for (by, filter) in [
        ("tag:team", None),
        ("tag:customer", None),
        ("tag:team,model,month", None),
        ("day", Some("tag:customer=customer-000042")),
        ("tag:customer,month", Some("tag:team=team-1")),
        ("user", None),
    ] {
        let (took, groups) = measure(&control, &query(by, filter)?).await?;
        let filter = filter.map(|it| format!(" where {it}")).unwrap_or_default();
        println!(
            "by {by}{filter}: {groups} groups in {took:.2?}, {:.0} times that by day",
            took.div_duration_f64(by_day)
        );
    }
    Ok(control.ledger().close()?)
}
