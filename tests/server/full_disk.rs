//! A disk that stops taking writes under a running server, and takes them again.
#![cfg(target_os = "linux")]

use std::fs;

use holdgate_loadtest::Answer;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;

use crate::harness::{Holdgate, eventually, text};
use crate::scene::{PLAN, Scene};

const BUFFER_BYTES: u64 = 1 << 20;
/// Each call has four labels this long, so that about a thousand fill the buffer.
const LABEL_BYTES: usize = 250;
const CALLS_BEFORE: u64 = 20;

/// Off the route, so that it is no unit of the test.
async fn large_call(scene: &Scene, number: u64) -> Answer {
    let label = format!("{number:0LABEL_BYTES$}");
    let headers = ["x-holdgate-task", "x-holdgate-agent", "x-holdgate-user", "x-holdgate-stratum"];
    let body = json!({"model": "mock/large", "messages": [{"role": "user", "content": "hello"}]});
    scene.call("/chat/completions", &headers.map(|name| (name, label.as_str())), &body).await
}

/// A limit on file size lets a write through in part, as a disk that fills up does.
fn limit_files(scene: &Scene, bytes: Option<u64>) {
    let usual = getrlimit(Resource::Fsize);
    let limit = Rlimit { current: bytes.or(usual.current), ..usual };
    prlimit(Some(scene.pid()), Resource::Fsize, limit).unwrap();
}

async fn await_readiness(scene: &Scene, status: u16) -> Answer {
    let probe = async || Some(scene.ask("/readyz", None).await).filter(|it| it.status == status);
    eventually("/readyz to change", probe).await
}

async fn on_a_full_disk(server_keys: &str) -> Scene {
    let scene =
        Scene::start(&format!("{PLAN}[server]\nledger_buffer_mib = 1\n{server_keys}")).await;
    // The limit holds for the server's messages too, so the log must be the longer file.
    for number in 0..CALLS_BEFORE {
        large_call(&scene, number).await;
    }
    assert_eq!(scene.get("/api/spend").await["incomplete"], false);
    let log = fs::metadata(scene.path("holdgate-data/log/00000000000000000000.log")).unwrap();
    limit_files(&scene, Some(log.len() + 10));
    scene
}

async fn free_the_disk(scene: &Scene) {
    limit_files(scene, None);
    await_readiness(scene, 200).await;
}

async fn backlog(scene: &Scene) -> u64 {
    let metrics = scene.ask("/metrics", None).await.text();
    let value = metrics.lines().find_map(|it| it.strip_prefix("holdgate_ledger_backlog_bytes "));
    value.unwrap().parse().unwrap()
}

fn assert_refused(answer: &Answer) {
    let code = &answer.json()["error"]["code"];
    assert!(answer.status == 503 && code == "ledger_unavailable", "{}", answer.text());
}

fn provider_calls(scene: &Scene) -> u64 {
    scene.mock.totals().values().map(|model| model.calls).sum()
}

#[tokio::test]
async fn calls_wait_until_the_buffer_is_full_and_none_is_lost() {
    let mut scene = on_a_full_disk("threads = 1").await;
    let mut served = CALLS_BEFORE;
    while large_call(&scene, served).await.status == 200 {
        served += 1;
        assert!(served < 2 * BUFFER_BYTES / (4 * LABEL_BYTES as u64), "the buffer has no bound");
    }
    assert_refused(&large_call(&scene, served).await);
    assert!((BUFFER_BYTES..2 * BUFFER_BYTES).contains(&backlog(&scene).await));
    assert!(await_readiness(&scene, 503).await.text().contains("File too large"));
    assert_eq!(scene.log().matches("cannot be written: File too large").count(), 1);
    assert_eq!(scene.ask("/healthz", None).await.status, 200);
    assert_refused(&scene.call("/outcomes", &[], &json!({"task": "a", "success": true})).await);
    assert_refused(&scene.ask("/api/routes/support/rollback", Some(&json!({}))).await);
    let meanwhile = scene.get("/api/spend").await;
    assert!(meanwhile["calls"] == CALLS_BEFORE && meanwhile["incomplete"] == true, "{meanwhile}");

    free_the_disk(&scene).await;
    assert_eq!(backlog(&scene).await, 0);
    assert_eq!(large_call(&scene, served).await.status, 200);
    scene.restart().await;
    let spend = scene.get("/api/spend").await;
    assert!(spend["calls"] == served + 1 && spend["incomplete"] == false, "{spend}");
    assert_eq!(provider_calls(&scene), served + 1);
    assert_eq!(scene.ask("/api/jobs/a", None).await.status, 404);
    let verdict = scene.verdict().await;
    assert!(verdict["state"] == "running" && verdict["unrecorded_calls"] == 0, "{verdict}");
}

#[tokio::test]
async fn serving_on_makes_spend_and_the_running_test_incomplete() {
    let mut scene = on_a_full_disk("when_ledger_full = \"serve\"").await;
    let served = 1200;
    for number in CALLS_BEFORE..served {
        assert_eq!(large_call(&scene, number).await.status, 200);
    }
    await_readiness(&scene, 503).await;
    free_the_disk(&scene).await;
    let spend = scene.get("/api/spend").await;
    let unrecorded = served - spend["calls"].as_u64().unwrap();
    assert!(unrecorded > 0 && spend["incomplete"] == true, "{spend}");
    assert_eq!(spend["gaps"][0]["unrecorded_calls"], unrecorded);
    let printed = text(&scene.run("spend --admin ADMIN").await.stdout);
    assert!(printed.contains("incomplete: calls were served unrecorded"), "{printed}");

    // As many jobs as would otherwise adopt the candidate.
    let recovered = jiff::Timestamp::now();
    scene.work(0..200).await;
    scene.restart().await;
    assert_eq!(scene.get(&format!("/api/spend?since={recovered}")).await["incomplete"], false);
    let verdict = scene.ripe_verdict().await;
    assert_eq!([&verdict["verdict"], &verdict["reason"]], ["incomplete", "unrecorded_calls"]);
    assert_eq!(verdict["unrecorded_calls"], unrecorded);
    assert_eq!(scene.ask("/api/experiments/trial/promote", Some(&json!({}))).await.status, 409);
    let record = scene.get("/api/experiments/trial/record").await;
    fs::write(scene.path("record.json"), record.to_string()).unwrap();
    assert!(scene.run("verify record.json").await.status.success());

    scene.roll_back(json!({})).await;
    scene.plan(json!({"name": "again"})).await;
    assert_eq!(scene.get("/api/experiments/again/verdict").await["reason"], "too_few_outcomes");
}

#[tokio::test]
async fn confirmed_pays_for_no_more_replies_that_it_cannot_release() {
    let scene = on_a_full_disk("durability = \"confirmed\"").await;
    for number in 0..10 {
        assert_refused(&large_call(&scene, CALLS_BEFORE + number).await);
    }
    assert_eq!(provider_calls(&scene), CALLS_BEFORE + 1);
    free_the_disk(&scene).await;
    assert_eq!(scene.get("/api/spend").await["calls"], CALLS_BEFORE + 1);
    assert_eq!(scene.chat("support", "after").await.status, 200);
}

#[tokio::test]
async fn a_stop_on_a_full_disk_fails_and_leaves_a_gap() {
    let mut scene = on_a_full_disk("").await;
    for number in 0..3 {
        large_call(&scene, CALLS_BEFORE + number).await;
    }
    scene.signal(rustix::process::Signal::TERM);
    assert_eq!(scene.exit_status().await.code(), Some(1));
    assert!(scene.log().contains("3 calls were not recorded"), "{}", scene.log());
    scene.launch().await;
    let spend = scene.get("/api/spend").await;
    assert!(spend["calls"] == CALLS_BEFORE && spend["gaps"][0]["crashes"] == 1, "{spend}");
}

#[tokio::test]
async fn confirmed_cannot_be_told_to_serve_unrecorded() {
    let config = "[server]\ndurability = \"confirmed\"\nwhen_ledger_full = \"serve\"";
    let output = Holdgate::new(config, &[]).run("check").await;
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("remove one of the two keys"), "{output:?}");
}
