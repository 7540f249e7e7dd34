//! What a ledger of 10 million calls costs, beside one of a million: memory, disk, and the time of
//! a verdict, of 30 days' spend and of a start. Each call is a job of its own in a running
//! experiment, with an agent and a response id. In both ledgers, a shadow test on another route
//! copies 100,000 further calls meanwhile. Then what a round of retention costs, on as many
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
use holdgate_holdout::shadow::Finding;
use holdgate_ledger::{
    Assignment, Call, Compared, Cost, DAY, Event, GroupBy, Ledger, Micros, MirrorStep, Options,
    PairId, Recorder, VerdictPositions, now,
};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::Label;
use rand::{RngExt, SeedableRng};

const BATCH: u64 = 1000;
const TRIAL: Option<u32> = Some(1);
const SHADOW_TEST: (&str, u32) = ("trial-of-copies", 2);
/// The most jobs that a shadow test with a margin of one point takes by default.
const COPIED_JOBS: u64 = 100_000;
const CONFIG: &str = "
    routes.support.model = 'openai/gpt-4.1'
    routes.tagger.model = 'openai/gpt-4.1'
    [experiments.trial]
    route = 'support'
    candidate = 'openai/gpt-4.1-mini'
    margin = 0.05
    min_saving = 0.2
    outcome_window = '1h'
    max_units = 1_000_000_000
    [experiments.trial-of-copies]
    mode = 'shadow'
    route = 'tagger'
    candidate = 'openai/gpt-4.1-mini'
    differences = 'repeat'
    margin = 0.005
    min_saving = 0.2
    min_duration = '30d'
    spend_limit_usd = 10_000
";

async fn open(folder: &Path) -> Result<Control> {
    let settings = ConfigFile::parse("holdgate.toml".as_ref(), CONFIG)?.settings(&|_| None)?;
    Ok(Control::open(settings, Ledger::open(folder, Options::default())?, Label::Synthetic).await?)
}

/// Records a call that is like `model`, its copy, and the two steps that make them a pair.
fn record_pair(recorder: &Recorder, model: &Call, number: u64) {
    let ((name, trial), at) = (SHADOW_TEST, model.started);
    let like = |target: &str, role| Call {
        id: recorder.next_call_id(),
        task: Some(format!("{role}-{number:012}").into()),
        response_id: Some(format!("chatcmpl-{role}-{number:024}").into()),
        route: Some("tagger".into()),
        assignment: None,
        target: target.into(),
        ..model.clone()
    };
    let account = Some(Call::account_of_shadow_test(name));
    let call = like("openai/gpt-4.1", "task");
    let copy = Call { agent: account.clone(), key: account, ..like("openai/gpt-4.1-mini", "copy") };
    let (task, cost) = (format!("task-{number:012}").into(), call.cost.into());
    let taken = MirrorStep::Taken { task, call: call.id, cost, due: Some(at + 120_000_000) };
    let mut compared = Compared::new(PairId::new(call.id, 1), Finding::Same);
    (compared.copy, compared.cost) = (Some(copy.id), cost);
    let compared = MirrorStep::Compared(compared).at(trial, at);
    for event in [Event::Call(call), taken.at(trial, at), Event::Call(copy), compared] {
        recorder.record(&event);
    }
}

/// Calls with these numbers, spread evenly over `times`, and `pairs` pairs among them.
async fn record(
    ledger: &Ledger,
    numbers: std::ops::Range<u64>,
    times: std::ops::Range<Micros>,
    trial: Option<u32>,
    pairs: u64,
) -> Result<()> {
    let count = numbers.end - numbers.start;
    let (recorder, step) = (ledger.recorder(), (times.end - times.start) / count as i64);
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(numbers.start);
    for (nth, number) in (0..).zip(numbers) {
        // Uneven, as even figures would compress better than real ones.
        let (input, output) = (random.random_range(200..4000), random.random_range(10..600));
        let model = ["gpt-4.1", "gpt-4.1-mini"][number as usize % 2];
        let call = Call {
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
        };
        if nth as u64 * pairs % count < pairs {
            record_pair(&recorder, &call, number);
        }
        recorder.record(&Event::Call(call));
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
    record(control.ledger(), 0..calls, now() - 31 * DAY..now() - DAY, TRIAL, COPIED_JOBS).await?;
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
    ensure!(all == calls + 2 * COPIED_JOBS, "spend has {all} calls");
    let shadow = control.reviewed(SHADOW_TEST.0).await?.verdict(SHADOW_TEST.0).await?;
    let pairs = shadow.arms.values().map(|it| it.figures.units).max();
    ensure!(pairs == Some(COPIED_JOBS), "the shadow test has {pairs:?} pairs");
    control.ledger().close()?;
    drop(control);
    let [disk, log] =
        [bytes_under(folder.path())? / all, bytes_under(&folder.path().join("log"))? / all];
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
        record(control.ledger(), first..first + 1_000_000, times, TRIAL, 0).await?;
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
    record(ledger, 0..calls, today - 100 * DAY..today, None, 0).await?;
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
