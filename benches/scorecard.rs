//! Times a 30-day scorecard over a million jobs, beside the fold that stored them.
//!
//! `cargo bench --bench scorecard`

use std::error::Error;
use std::time::Instant;

use holdgate_economics::{ContractVersion, Measure};
use holdgate_ledger::{Call, Cost, Event, Ledger, Options, Outcome, Subject, now, timestamp};
use holdgate_pricing::Usd;
use holdgate_reports::{Window, grade};
use serde_json::json;

const JOBS: i64 = 1_000_000;
const SPAN: i64 = 29 * 86_400_000_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let ledger = Ledger::open(folder.path(), Options::default())?;
    let (recorder, first, began) = (ledger.recorder(), now() - SPAN, Instant::now());
    for job in 0..JOBS {
        let (task, started) = (format!("job-{job}"), first + SPAN / JOBS * job);
        for step in 1..=2 {
            recorder.record(&Event::Call(Call {
                id: recorder.next_call_id(),
                started,
                task: Some(task.as_str().into()),
                agent: Some("support".into()),
                target: "p/m".into(),
                cost: Cost::Listed(Usd::from_units(
                    (job * 7919 % 10_007 * step) as u128 * 1_000_000,
                )),
                ..Call::default()
            }));
        }
        let succeeded = job % 5 > 0;
        let mut outcome = Outcome::new(Subject::Task(task.into()), succeeded.into(), started);
        outcome.human_minutes = (!succeeded).then_some((job % 9) as f64);
        recorder.record(&Event::Outcome(outcome));
    }
    ledger.read(|_| Ok(())).await?;
    let storing = began.elapsed();
    let contract = json!({
        "min_success_rate": 0.8, "max_cost_per_success": 2, "max_p95_job_cost": 8,
        "min_net_value": 0, "min_gain_over_baseline": 3, "max_job_spend": 0.15, "max_job_calls": 8,
        "budget": {"usd": 40_000, "period": "30d"}, "human_hourly_cost": 60, "value_per_success": 8,
        "baseline": {"cost_per_attempt": 5, "success_rate": 0.7},
    });
    let version = ContractVersion::new(1, timestamp(first), 0, serde_json::from_value(contract)?);
    for _ in 0..3 {
        let began = Instant::now();
        let card = grade(&ledger, "support", Window::default(), Some((&version, version.at)), true)
            .await?;
        let (jobs, took) = (Measure::Jobs.describe(card.figure(Measure::Jobs)), began.elapsed());
        let share = 100.0 * took.as_secs_f64() / storing.as_secs_f64();
        println!(
            "{jobs} jobs, {}: {took:.2?}, {share:.1}% of the time to store them",
            card.decision
        );
    }
    Ok(ledger.close()?)
}
