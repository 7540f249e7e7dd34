//! How long advice takes on a ledger of 10 million calls, from the last week, in nearly as many
//! workloads as it follows and with three vendors to choose from. It needs 3 GB under `TMPDIR`.
//!
//! `cargo bench --bench advice`, or with `HOLDGATE_BENCH_CALLS` for another size.

use std::time::Instant;

use anyhow::{Result, ensure};
use holdgate_allocator as _;
use holdgate_config::{ConfigFile, Settings};
use holdgate_control::Control;
use holdgate_ledger::{Call, Cost, DAY, Event, Ledger, Options, now, timestamp};
use holdgate_pricing::Usage;
use holdgate_registry::Label;
use rand::{RngExt, SeedableRng};

const BATCH: u64 = 1000;
const ROUNDS: usize = 21;
const AGENTS: u64 = 660;
const CALLS_A_JOB: u64 = 4;
const MODELS: [&str; 3] = ["openai/gpt-5.4", "openai/gpt-6.2-sol", "anthropic/claude-opus-5-6"];
const CONFIG: &str = "
    providers.openai.api_key_env = 'KEY'
    providers.anthropic.api_key_env = 'KEY'
    providers.gemini.api_key_env = 'KEY'
";

async fn record(ledger: &Ledger, settings: &Settings, calls: u64) -> Result<()> {
    let (recorder, first) = (ledger.recorder(), now() - 7 * DAY);
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for number in 0..calls {
        let (job, started) =
            (number / CALLS_A_JOB, first + number as i64 * (7 * DAY / calls as i64));
        let target = MODELS[(job / AGENTS) as usize % MODELS.len()];
        // Prompts of every size fill all the groups and buckets that a workload can have.
        let input = 2f64.powf(random.random_range(8.0..19.5)) as u64;
        let output = random.random_range(10..3000);
        let usage = Usage { input, output, reasoning: output / 2, ..Usage::default() };
        recorder.record(&Event::Call(Call {
            id: recorder.next_call_id(),
            started,
            duration: 10_000,
            task: Some(format!("ticket-{job:012}").into()),
            agent: Some(format!("agent-{}", job % AGENTS).into()),
            target: target.into(),
            status: Some(200),
            request_bytes: 4 * input,
            cost: Cost::of(&usage, settings.price(target, None, timestamp(started))),
            usage,
            ..Call::default()
        }));
        if number % BATCH == 0 {
            ledger.read(|_| Ok(())).await?;
        }
    }
    Ok(ledger.read(|_| Ok(())).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let calls = std::env::var("HOLDGATE_BENCH_CALLS").map_or(Ok(10_000_000), |it| it.parse())?;
    let folder = tempfile::tempdir()?;
    let env = |name: &str| (name == "KEY").then(|| "never-sent-anywhere".into());
    let settings = ConfigFile::parse("holdgate.toml".as_ref(), CONFIG)?.settings(&env)?;
    let ledger = Ledger::open(folder.path(), Options::default())?;
    let (control, began) =
        (Control::open(settings, ledger, Label::Synthetic).await?, Instant::now());
    record(control.ledger(), &control.settings(), calls).await?;
    println!("{calls} calls: {:.1?} to store one", began.elapsed().div_f64(calls as f64));
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let advice = control.reports().advice().await?;
        times.push(began.elapsed());
        ensure!(advice.advice.iter().any(|it| it.plan.is_some()), "{}", advice.summary);
    }
    times.sort();
    let workloads = control.ledger().query(|it| Ok(it.workloads().iter().count())).await?;
    let (median, slowest) = (times[ROUNDS / 2], times[ROUNDS - 1]);
    println!("advice on {workloads} workloads: {median:.1?}, and at most {slowest:.1?}");
    Ok(control.ledger().close()?)
}
