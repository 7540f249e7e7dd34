//! Rollbacks and reads, every 20 ms, while the heaviest work that a server does is under way.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdgate_ledger::{Call, Cost, DAY, Event, now};
use holdgate_pricing::Unpriced;
use serde_json::json;
use tokio::time::sleep;

use crate::server::{MODELS, Server, experiment, job};

const JOBS: u64 = 200_000;
const PAUSE: Duration = Duration::from_millis(20);

/// Returns the longest rollback. The route `spare` goes back and forth, so each is a real change.
async fn during(
    server: &Server,
    what: &str,
    idle: Option<Duration>,
    work: impl Future<Output = Result<()>>,
) -> Result<Duration> {
    let (is_done, began) = (Cell::new(false), Instant::now());
    let longest = async |path: &str, body: fn(u32) -> Option<serde_json::Value>| {
        let (mut longest, mut round) = (Duration::ZERO, 0);
        while !is_done.get() || round % 2 == 1 {
            longest = longest.max(server.ask(path, body(round)).await?.0);
            round += 1;
            sleep(PAUSE).await;
        }
        anyhow::Ok(longest)
    };
    let (rollback, spend, verdict, took) = tokio::try_join!(
        longest("/api/routes/spare/rollback", |round| Some(json!({"to": 1 + round % 2 * 2}))),
        longest("/api/spend", |_| None),
        longest("/api/experiments/trial/verdict", |_| None),
        async { work.await.map(|()| (is_done.set(true), began.elapsed()).1) },
    )?;
    println!(
        "{what} ({took:.1?}): longest rollback {rollback:.0?} ({:.1} times idle), spend {spend:.0?}, verdict {verdict:.0?}",
        rollback.div_duration_f64(idle.unwrap_or(rollback))
    );
    Ok(rollback)
}

pub(crate) async fn measure() -> Result<()> {
    let (yesterday, window) = (now() - DAY, "outcome_window = '1h'");
    let config = [MODELS, &experiment("spare", window), &experiment("trial", window)].concat();
    let in_the_test = (0..JOBS).map(|number| job(number, yesterday, Some((2, "trial"))));
    let cost = Cost::Unknown { why: Unpriced::NoPrice, estimate: None };
    let unpriced = (JOBS..2 * JOBS).map(|it| Call {
        target: "mock/new".into(),
        cost,
        ..job(it, yesterday, None)
    });
    let long_job = (0..300_000).map(|it| Call {
        task: Some("long".into()),
        target: "mock/old".into(),
        ..job(it, yesterday, None)
    });
    let server =
        Server::start(&config, in_the_test.chain(unpriced).chain(long_job).map(Event::Call))
            .await?;
    server
        .ask(
            "/api/experiments/spare/promote",
            Some(json!({"force": true, "reason": "a benchmark"})),
        )
        .await?;

    let pause = async {
        sleep(Duration::from_secs(3)).await;
        Ok(())
    };
    let idle = Some(during(&server, "idle", None, pause).await?);
    ensure!(server.read("/api/jobs/long").await?["call_count"] == 300_000);
    let view = async {
        for _ in 0..5 {
            // Parsing the reply here would hold up this benchmark's own requests.
            server.ask("/api/jobs/long", None).await?;
        }
        Ok(())
    };
    during(&server, "five views of a job with 300,000 calls", idle, view).await?;
    let reload = async {
        server.reload(&format!("{config}prices.'mock/new' = {{ input = 1, output = 1 }}"))?;
        while server.read("/api/spend").await?["unpriced_calls"] != 0 {
            sleep(PAUSE).await;
        }
        Ok(())
    };
    during(&server, "a reload that prices 200,000 calls", idle, reload).await?;
    let reprice = async {
        for target in ["mock/large", "mock/small"] {
            server.ask("/api/reprice", Some(json!({"target": target}))).await?;
        }
        server.ask("/api/experiments/trial/record", None).await.map(drop)
    };
    during(&server, "repricing a test of 200,000 jobs, and then its record", idle, reprice).await?;

    server.reload(&config.replace("input = 2,", "input = 1,"))?;
    sleep(Duration::from_secs(1)).await;
    server.ask("/api/reprice", Some(json!({"target": "mock/large"}))).await?;
    let (took, _) = server.ask("/api/routes/trial/rollback", Some(json!({}))).await?;
    println!("the rollback of that test, straight after another repricing: {took:.0?}");
    Ok(())
}
