//! Runs a holdgate executable for a long time under awkward clients, overload and reloads, and
//! checks that it stays flat and exact. See `docs/loadtest.md`.

mod samples;
mod server;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use holdgate_loadtest::{Books, Deployment, Load, LoadReport, MockProvider, parse_time};
use tokio::time::{Instant, sleep, sleep_until};

use self::samples::Samples;
use self::server::Server;

const RELOAD_EVERY: Duration = Duration::from_secs(10);
const BURST_EVERY: Duration = Duration::from_secs(30);
/// The gateway closes a provider's connection once it has been idle for about a minute.
const TIME_TO_REST: Duration = Duration::from_secs(90);
/// Files that the ledger may have opened since the start.
const LEDGER_FILES: u64 = 4;
/// The most jobs that a shadow test with a margin of 5 points takes by default.
const COPIED_JOBS: f64 = 4000.0;

/// Soaks a holdgate executable, and exits 1 unless it stays flat and exact. Needs Linux.
#[derive(Parser)]
#[command(name = "soak")]
struct Args {
    /// The executable to run
    #[arg(long, value_name = "PATH")]
    holdgate: PathBuf,
    /// Jobs started a second; a job has two calls on average, and an outcome
    #[arg(long, value_name = "JOBS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rate: u32,
    /// How long jobs keep starting
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = parse_time)]
    duration: Duration,
}

fn steady_load(Args { rate, duration, .. }: &Args) -> Load {
    let rate = f64::from(*rate);
    Load {
        rate,
        duration: *duration,
        provider_latency: Duration::from_millis(50),
        events: 5,
        event_gap: Duration::from_millis(40),
        disconnects: 0.05,
        // These move megabytes each, so their number does not grow with the rate.
        slow_readers: 0.5 / rate,
        stalled_readers: 0.2 / rate,
        // On a machine that stalls, jobs are skipped before the generator runs out of sockets.
        max_open_jobs: 1000.max(rate as usize),
        ..Load::default()
    }
}

/// The jobs whose calls a shadow test copies. They come on top of the steady load.
fn copied_load(steady: &Load) -> Load {
    Load {
        rate: COPIED_JOBS / steady.duration.as_secs_f64(),
        seed: steady.seed + 1,
        slow_readers: 0.0,
        stalled_readers: 0.0,
        ..steady.clone()
    }
}

/// Each burst offers about four times the server's `request_buffer_mib` at once.
async fn bursts(deployment: &Deployment, duration: Duration) -> Vec<LoadReport> {
    let (began, mut reports) = (Instant::now(), Vec::new());
    for number in (1..).take_while(|number| BURST_EVERY * *number < duration) {
        sleep_until(began + BURST_EVERY * number).await;
        let burst = Load {
            rate: 128.0,
            duration: Duration::from_secs(1),
            seed: number.into(),
            max_calls: 1,
            prompt_kib: 256,
            provider_latency: Duration::from_secs(2),
            ..Load::default()
        };
        reports.push(burst.run(deployment).await);
    }
    reports
}

async fn keep_reloading(server: &mut Server) -> Result<()> {
    loop {
        sleep(RELOAD_EVERY).await;
        server.reload()?;
    }
}

fn verdict(passed: bool, finding: &str) -> bool {
    println!("{} {finding}", if passed { "pass" } else { "FAIL" });
    passed
}

async fn soak(args: Args) -> Result<bool> {
    let load = steady_load(&args);
    let warm_up = samples::warm_up(load.rate, load.duration)?;
    let mock = MockProvider::start(([127, 0, 0, 1], 0).into()).await?;
    let (mut server, deployment) = Server::start(&args.holdgate, &mock)?;
    let mut samples = Samples::of(server.id());
    let at_start = samples.now()?;
    deployment.check().await?;
    let books = Books::read(&deployment).await?;
    let (copied, shadowed) =
        (copied_load(&load), Deployment { route: "copied".into(), ..deployment.clone() });
    let traffic = async {
        tokio::join!(
            load.run(&deployment),
            copied.run(&shadowed),
            bursts(&deployment, load.duration)
        )
    };
    let (steady, copied, mut reports) = tokio::select! {
        reports = traffic => reports,
        Err(error) = keep_reloading(&mut server) => return Err(error),
        Err(error) = samples.keep_taking(load.duration) => return Err(error.context(server.log())),
    };
    println!("\n{steady}\n");
    let (burst_count, shed) = (reports.len(), reports.iter().map(|it| it.shed).sum::<u64>());
    for (cause, count) in reports.iter().flat_map(|burst| &burst.failures) {
        println!("FAILED {count} times in a burst: {cause}");
    }
    // With more skipped, the third checkpoint comes after the warm-up.
    let (skipped, most_skipped) = (steady.skipped_jobs, steady.started_jobs() / 100);
    let to_copy = copied.completed_calls();
    reports.extend([steady, copied]);
    let reconciliation = books.reconcile(&deployment, &reports).await?;
    println!("{reconciliation}\n");

    let (deadline, most) = (Instant::now() + TIME_TO_REST, at_start.descriptors + LEDGER_FILES);
    while samples.now()?.descriptors > most && Instant::now() < deadline {
        sleep(Duration::from_secs(1)).await;
    }
    let (before, after) = (at_start.descriptors, samples.now()?.descriptors);
    let (memory, descriptors) = samples.trends(warm_up);
    let (reloads, reloaded) = server.reloads();
    let failures: u64 = reports.iter().flat_map(|report| report.failures.values()).sum();
    let copies = reconciliation.copies();
    let checks = [
        verdict(reconciliation.is_exact(), "the ledger against the mock and the clients"),
        verdict(failures == 0, &format!("{failures} requests failed")),
        verdict(copies >= to_copy, &format!("a shadow test made {copies} calls for {to_copy}")),
        verdict(skipped <= most_skipped, &format!("{skipped} jobs were skipped")),
        verdict(shed > 0, &format!("{shed} requests were shed in {burst_count} bursts")),
        verdict(reloaded == reloads, &format!("{reloaded} of {reloads} reloads took effect")),
        verdict(memory.is_flat(), &format!("memory after {warm_up:.0?}, in MiB: {memory}")),
        verdict(descriptors.is_flat(), &format!("descriptors after {warm_up:.0?}: {descriptors}")),
        verdict(after <= most, &format!("descriptors at rest: {before} before, {after} after")),
    ];
    ensure!(server.stop()?.success(), "the server did not stop in good order: {}", server.log());
    Ok(checks.into_iter().all(|passed| passed))
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    Ok(if soak(Args::parse()).await? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
