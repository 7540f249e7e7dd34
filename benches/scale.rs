//! What a ledger of 10 million calls costs, beside one of a million: memory, disk, and the time of
//! a verdict, of 30 days' spend and of a start. Each call is a job of its own in a running
//! experiment, with an agent and a response id. Then what a round of retention costs, on as many
//! calls outside any experiment. It needs Linux and 4 GB under `TMPDIR`.
//!
//! `cargo bench --bench scale`

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdgate_allocator as _;
use holdgate_config::ConfigFile;
use holdgate_control::Control;
use holdgate_ledger::{
    Assignment, Call, Cost, DAY, Event, GroupBy, Ledger, Micros, Options, VerdictPositions, now,
};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::Label;
use rand::{RngExt, SeedableRng};

const BATCH: u64 = 1000;
const TRIAL: Option<u32> = Some(1);
const CONFIG: &str = "
    routes.support.model = 'openai/gpt-4.1'
    [experiments.trial]
    route = 'support'
    candidate = 'openai/gpt-4.1-mini'
    margin = 0.05
    min_saving = 0.2
    outcome_window = '1h'
    max_units = 1_000_000_000
";

async fn open(folder: &Path) -> Result<Control> {
    let settings = ConfigFile::parse("holdgate.toml".as_ref(), CONFIG)?.settings(&|_| None)?;
    Ok(Control::open(settings, Ledger::open(folder, Options::default())?, Label::Synthetic).await?)
}

/// Calls with these numbers, spread evenly over `times`.
async fn record(
    ledger: &Ledger,
    numbers: std::ops::Range<u64>,
    times: std::ops::Range<Micros>,
    trial: Option<u32>,
) -> Result<()> {
    let (recorder, step) =
        (ledger.recorder(), (times.end - times.start) / (numbers.end - numbers.start) as i64);
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(numbers.start);
    for (nth, number) in (0..).zip(numbers) {
        // Uneven, as even figures would compress better than real ones.
        let (input, output) = (random.random_range(200..4000), random.random_range(10..600));
        let model = ["gpt-4.1", "gpt-4.1-mini"][number as usize % 2];
        recorder.record(&Event::Call(Call {
            id: recorder.next_call_id(),
            started: times.start + nth * step + random.random_range(0..step),
            first_byte: Some(300_000),
            duration: random.random_range(400_000..1_000_000),
            task: Some(format!("ticket-{number:012}").into()),
            agent: Some("support".into()),
            route: Some("support".into()),
            assignment: trial.map(|trial| Assignment { trial, arm: Some((number % 2) as u8) }),
            target: format!("openai/{model}").into(),
            status: Some(200),
            reply_model: Some(model.into()),
            response_id: Some(format!("chatcmpl-{number:029}").into()),
            request_bytes: 4000,
            reply_bytes: 900,
            usage: Usage { input, output, ..Usage::default() },
            cost: Cost::Listed(Usd::from_units(u128::from(input * 2_000_000 + output * 8_000_000))),
            ..Call::default()
        }));
        if number % BATCH == 0 {
            ledger.read(|_| Ok(())).await?;
        }
    }
    Ok(ledger.read(|_| Ok(())).await?)
}

fn resident_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn bytes_under(path: &Path) -> Result<u64> {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| bytes_under(&entry?.path())).sum(),
        Err(_) => Ok(path.metadata()?.len()),
    }
}

async fn median(rounds: usize, mut work: impl AsyncFnMut() -> Result<Duration>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(work().await?);
    }
    times.sort();
    Ok(times[rounds / 2].as_secs_f64() * 1e3)
}

/// The times of a verdict, of spend and of a start, in milliseconds.
async fn measure(calls: u64) -> Result<[f64; 3]> {
    let folder = tempfile::tempdir()?;
    let (control, began) = (open(folder.path()).await?, Instant::now());
    record(control.ledger(), 0..calls, now() - 31 * DAY..now() - DAY, TRIAL).await?;
    let (closed, per_call) = (resident_mib()?, began.elapsed() / calls as u32);
    let verdict = median(101, async || {
        let began = Instant::now();
        let units: u64 = control
            .reviewed("trial")
            .await?
            .verdict("trial")
            .await?
            .arms
            .values()
            .map(|it| it.figures.units)
            .sum();
        ensure!(units == calls, "the verdict has {units} units");
        Ok(began.elapsed())
    });
    let spend = median(101, async || {
        let (began, times) = (Instant::now(), now() - 30 * DAY..now());
        let spend = control.ledger().query(|it| it.spend(times, Some(GroupBy::Day))).await?;
        ensure!(spend.groups.len() == 30, "spend has {} days", spend.groups.len());
        Ok(began.elapsed())
    });
    let (verdict, spend) = (verdict.await?, spend.await?);
    let all = control.ledger().query(|it| it.spend(0..Micros::MAX, None)).await?.totals.calls;
    ensure!(all == calls, "spend has {all} calls");
    control.ledger().close()?;
    drop(control);
    let [disk, log] =
        [bytes_under(folder.path())? / calls, bytes_under(&folder.path().join("log"))? / calls];
    let start = median(5, async || {
        let began = Instant::now();
        let (control, took) = (open(folder.path()).await?, began.elapsed());
        control.ledger().close()?;
        Ok(took)
    });
    let start = start.await?;
    let control = open(folder.path()).await?;
    let mut open_jobs = [0.0; 2];
    for (million, resident) in (0..).zip(&mut open_jobs) {
        let first = calls + million * 1_000_000;
        let times = now() - 2_000_000..now() - 1_000_000;
        record(control.ledger(), first..first + 1_000_000, times, TRIAL).await?;
        *resident = resident_mib()?;
    }
    let per_job = (open_jobs[1] - open_jobs[0]) * 1.048_576;
    println!(
        "{calls} calls: {per_call:.1?} to store one, {closed:.0} MiB resident, {disk} bytes a call on disk \
         ({log} in the log), \
         {per_job:.0} bytes for each further job inside its window"
    );
    control.ledger().close()?;
    Ok([verdict, spend, start])
}

/// Drops the oldest tenth, as a round does, and reads meanwhile.
async fn measure_retention(calls: u64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (control, began) = (open(folder.path()).await?, Instant::now());
    let (ledger, today) = (control.ledger(), now() / DAY * DAY);
    record(ledger, 0..calls, today - 100 * DAY..today, None).await?;
    let (storing, began) = (began.elapsed(), Instant::now());
    let (mut longest_read, mut most_mib) = (Duration::ZERO, 0.0_f64);
    let judged = VerdictPositions { positions: BTreeSet::new(), whole_until: u64::MAX };
    let mut round = std::pin::pin!(ledger.drop_detail(today - 90 * DAY, judged));
    let dropped = loop {
        if let Ok(dropped) = tokio::time::timeout(Duration::from_millis(20), &mut round).await {
            break dropped?.context("nothing was dropped")?;
        }
        let asked = Instant::now();
        let all = ledger.query(|it| it.spend(0..Micros::MAX, None)).await?.totals.calls;
        ensure!(all == calls, "spend has {all} calls");
        (longest_read, most_mib) =
            (longest_read.max(asked.elapsed()), most_mib.max(resident_mib()?));
    };
    let took = began.elapsed();
    println!(
        "a round of retention on {calls} calls: {took:.1?}, {:.1} times their storing; \
         {} MB dropped, at most {most_mib:.0} MiB resident and {longest_read:.0?} for a read",
        took.div_duration_f64(storing),
        dropped.bytes / 1_000_000,
    );
    Ok(ledger.close()?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // The larger first, so that its memory holds nothing of the other.
    // They differ by whole runs, so that both starts replay an equally full one.
    let more = 9_000_000_u64.next_multiple_of(Options::default().checkpoint_events);
    let (large, small) = (measure(1_000_000 + more).await?, measure(1_000_000).await?);
    for ((what, large), small) in ["verdict", "spend", "start"].into_iter().zip(large).zip(small) {
        println!("{what}: {large:.2} ms against {small:.2} ms, {:.1} times", large / small);
    }
    measure_retention(10_000_000).await
}
