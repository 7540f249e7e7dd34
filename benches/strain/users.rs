//! The memory of a test whose units are a million users, beside one whose units are as many jobs.

use std::time::Duration;

use anyhow::{Result, ensure};
use holdgate_ledger::{Call, Event, now};
use serde_json::json;

use crate::server::{MODELS, Server, experiment, job};

const USERS: u64 = 1_000_000;
/// All jobs are still inside their window when the server has started, which takes the most memory.
const WINDOW_SECONDS: u64 = 45;

/// The peak, and the resident memory once the test has ended and its jobs have matured.
async fn mib(unit: &str) -> Result<[f64; 2]> {
    let keys = format!("unit = '{unit}', outcome_window = '{WINDOW_SECONDS}s'");
    let of_a_user = |number| {
        let user = Some(format!("user-{number}").into());
        Event::Call(Call { user, ..job(number, now(), Some((1, "trial"))) })
    };
    let server = Server::start(
        &(MODELS.to_owned() + &experiment("trial", &keys)),
        (0..USERS).map(of_a_user),
    )
    .await?;
    let pending =
        server.read("/api/experiments/trial/verdict").await?["arms"]["control"]["pending"].take();
    ensure!(pending == USERS / 2, "{pending} of control's units wait");
    server.ask("/api/experiments/trial/stop", Some(json!({}))).await?;
    tokio::time::sleep(Duration::from_secs(WINDOW_SECONDS + 15)).await;
    let units = server.read("/api/experiments/trial/verdict").await?["current"]["arms"]["control"]
        ["units"]
        .take();
    ensure!(units == USERS / 2, "control has {units} units");
    Ok([server.mib("VmHWM")?, server.mib("VmRSS")?])
}

pub(crate) async fn measure() -> Result<()> {
    let (users, jobs) = (mib("user").await?, mib("job").await?);
    for ((when, users), jobs) in ["at the peak", "after its end"].into_iter().zip(users).zip(jobs) {
        println!(
            "a test of a million users, {when}: {users:.0} MiB, against {jobs:.0} MiB for as many jobs"
        );
    }
    Ok(())
}
