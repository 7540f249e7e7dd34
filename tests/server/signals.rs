//! Reloads, stops and crashes lose no call.

use std::sync::Arc;

use futures_util::future::join_all;
use holdgate_loadtest::Reply;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::eventually;
use crate::stage::*;

async fn begin_to_stop(stage: &Stage) {
    stage.signal(Signal::TERM);
    eventually("the stop", async || stage.log().contains("stopping").then_some(())).await;
}

#[tokio::test]
async fn a_reload_changes_new_calls_and_lets_an_open_stream_end_as_it_began() {
    let release = Arc::default();
    let stage = Stage::start("", pausing(&release)).await;
    let open = stage.open(&[], &streamed()).await;
    let changed = stage.config("").replace("main/large", "other/small");
    stage.reload(&changed.replace("output = 8", "output = 80")).await.unwrap();
    assert_eq!(stage.chat("support", "new").await.header("x-holdgate-target"), Some("other/small"));

    release.notify_one();
    let answer = open.rest().await.unwrap();
    assert!(answer.text().ends_with("[DONE]\n\n"));
    assert_has(
        &stage.record_of(&answer).await,
        json!({"target": "main/large", "cost_usd": "0.0016"}),
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_applied_leaves_the_running_settings() {
    let stage = Stage::start("keys.app.key_env = 'APP_KEY'", healthy).await;
    for (more, cause) in [
        ("routes.support.fallback = []", "holdgate.toml:9: unknown key `fallback`"),
        ("server.data_dir = 'elsewhere'", "changing `data_dir` needs a restart"),
    ] {
        let logged = stage.reload(&stage.config(more)).await.unwrap_err();
        assert!(logged.contains(cause), "{logged}");
    }
    std::fs::remove_file(stage.path("holdgate.toml")).unwrap();
    stage.signal(Signal::HUP);
    eventually("the reload", async || stage.log().contains("cannot be read").then_some(())).await;
    assert_eq!(stage.call(CHAT, &[], &plain()).await.status, 401);
    assert_eq!(stage.call(CHAT, &[("api-key", APP_KEY)], &plain()).await.status, 200);
}

#[tokio::test]
async fn a_stop_after_a_burst_waits_for_an_open_stream_and_keeps_every_call_once() {
    let release = Arc::default();
    let mut stage = Stage::start("", pausing(&release)).await;
    let open = stage.open(&task("open"), &streamed()).await;
    let _idle = stage.connect("").await;
    join_all((0..100).map(|_| stage.chat("support", "burst"))).await;
    begin_to_stop(&stage).await;
    release.notify_one();
    assert!(open.rest().await.unwrap().text().ends_with("[DONE]\n\n"));
    assert!(stage.exit_status().await.success());

    stage.launch().await;
    assert_has(&stage.spend().await, json!({"calls": 101, "jobs": 2, "cost_usd": "0.1616"}));
}

#[tokio::test]
async fn a_stream_that_outlasts_the_stop_is_broken_and_recorded() {
    for (more, signals_again) in [("server.drain_timeout = '50ms'", false), ("", true)] {
        let mut stage = Stage::start(more, pausing(&Arc::default())).await;
        let open = stage.open(&task("endless"), &streamed()).await;
        begin_to_stop(&stage).await;
        if signals_again {
            stage.signal(Signal::INT);
        }
        assert!(open.rest().await.is_err());
        assert!(stage.exit_status().await.success());
        stage.launch().await;
        let wanted = json!({"ending": "interrupted", "cost_usd": null});
        assert_has(&stage.only_call_of("endless").await, wanted);
    }
}

#[tokio::test]
async fn a_confirmed_call_is_on_disk_before_its_reply_ends() {
    let script = |request: &holdgate_loadtest::Received| match request.json()["fault"].as_str() {
        Some("hang-up") => Reply::close_without_reply(),
        Some("status") => Reply::json(500, "{}"),
        _ => healthy(request),
    };
    let mut stage = Stage::start("server.durability = 'confirmed'", script).await;
    let fault = |name| with(plain(), json!({"fault": name}));
    let requests = [plain(), streamed(), fault("status"), fault("hang-up")];
    for (number, request) in requests.iter().cycle().take(12).enumerate() {
        let job = format!("confirmed-{number:02}");
        stage.call(CHAT, &task(&job), request).await;
        assert!(stage.stored_bytes().contains(&job), "{request}");
    }
    stage.crash_and_restart().await;
    assert_has(&stage.spend().await, json!({"calls": 12, "cost_usd": "0.0096"}));
}
