//! What clients notice when every call is mirrored to a slow candidate, and what a candidate that
//! never answers does to memory.
//!
//! With `HOLDGATE_BASELINE` set to another release's executable, that runs too, with no test.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdgate_loadtest::{Behaviour, Client, MockProvider};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::server::Server;

const OWN: &str = env!("CARGO_BIN_EXE_holdgate");
const CALLS_A_SECOND: u32 = 500;
const SECONDS: u32 = 10;
const ROUNDS: usize = 3;
const CANDIDATE_LATENCY: Duration = Duration::from_secs(1);
const TEST: &str = "experiments.copy = { mode = 'shadow', route = 'r', candidate = 'slow/small', \
    margin = 0.001, min_saving = 0.2, differences = 'repeat', spend_limit_usd = 10000, \
    min_duration = '1d' }\n";

/// Sends calls at a fixed rate, and returns their 99th percentile in milliseconds. A call's time
/// runs from when it was sent.
async fn send_calls(server: &Server, calls: u32, prompt_bytes: usize) -> Result<f64> {
    let (client, url) = (Arc::new(Client::new()), format!("{}/chat/completions", server.gateway));
    let body =
        json!({"model": "r", "messages": [{"role": "user", "content": "x".repeat(prompt_bytes)}]});
    let (start, mut open) = (Instant::now(), JoinSet::new());
    for number in 0..calls {
        sleep_until(start + Duration::from_secs(1) * number / CALLS_A_SECOND).await;
        let (client, request) = (Arc::clone(&client), Client::json_request(&url, &[], &body)?);
        open.spawn(async move {
            let sent = Instant::now();
            ensure!(client.send(request).await?.status.is_success(), "a call failed");
            Ok(sent.elapsed())
        });
    }
    let mut times = open.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[times.len() * 99 / 100].as_secs_f64() * 1000.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) async fn measure() -> Result<()> {
    let loopback = (Ipv4Addr::LOCALHOST, 0).into();
    let (control, candidate) =
        (MockProvider::start(loopback).await?, MockProvider::start(loopback).await?);
    let config = format!(
        "providers.mock.base_url = '{}'\nproviders.slow.base_url = '{}'\nroutes.r.model = 'mock/large'\n\
         prices.large = {{ input = 2, cache_read = 1, output = 8 }}\n\
         prices.small = {{ input = 0.2, cache_read = 0.1, output = 0.8 }}\n",
        control.base_url(),
        candidate.base_url()
    );
    let taking = |latency| Behaviour { latency, ..Behaviour::default() };
    candidate.set_model("small", taking(CANDIDATE_LATENCY));
    let (mirrored, baseline) = (
        format!("{config}{TEST}server.shadow_concurrency = 2048"),
        std::env::var("HOLDGATE_BASELINE"),
    );
    let mut arms = vec![("no test", OWN, &config), ("all mirrored", OWN, &mirrored)];
    arms.extend(baseline.as_deref().map(|executable| ("baseline", executable, &config)));
    let calls = CALLS_A_SECOND * SECONDS;
    for millis in [20, 0] {
        control.set_model("large", taking(Duration::from_millis(millis)));
        let mut results = vec![[vec![], vec![], vec![]]; arms.len()];
        for _ in 0..ROUNDS {
            for ((_, executable, config), [p99, cpu, peak]) in arms.iter().zip(&mut results) {
                let copies = || candidate.totals().get("small").map_or(0, |it| it.calls);
                let (server, copied) = (Server::start_empty(executable, config)?, copies());
                let idle = server.cpu()?;
                p99.push(send_calls(&server, calls, 1000).await?);
                sleep(CANDIDATE_LATENCY * 3 / 2).await;
                cpu.push((server.cpu()? - idle).as_secs_f64() * 1e6 / f64::from(calls));
                peak.push(server.mib("VmHWM")?);
                let wanted = if config.contains("shadow") { calls.into() } else { 0 };
                ensure!(
                    copies() - copied == wanted,
                    "{} of {wanted} calls were copied",
                    copies() - copied
                );
            }
        }
        let medians: Vec<_> = results.into_iter().map(|figures| figures.map(median)).collect();
        for ((name, ..), [p99, cpu, peak]) in arms.iter().zip(&medians) {
            let [slower, dearer] = [p99 / medians[0][0], cpu / medians[0][1]];
            println!(
                "control takes {millis} ms, {name}: p99 {p99:.2} ms ({slower:.2}×), {cpu:.0} µs of CPU \
                 a call ({dearer:.2}×), peak {peak:.0} MiB"
            );
        }
    }
    candidate.set_model("small", taking(Duration::from_secs(3600)));
    let server = Server::start_empty(OWN, &format!("{config}{TEST}"))?;
    for round in 1..=3 {
        send_calls(&server, calls, 100_000).await?;
        let (sent, peak) = (round * calls / 10, server.mib("VmHWM")?);
        println!("a candidate that never answers, after {sent} MB of prompts: peak {peak:.0} MiB");
    }
    Ok(())
}
