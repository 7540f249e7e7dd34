//! Open calls count against keys, budgets and job caps before their cost is known.

use std::sync::Arc;

use futures_util::future::join_all;
use holdgate_loadtest::{Reply, StreamedAnswer};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::harness::eventually;
use crate::stage::*;

const APP: [(&str, &str); 1] = [("x-api-key", APP_KEY)];

fn key_limit(usd: f64) -> String {
    format!(
        "keys.batch.key_env = 'BATCH_KEY'\nkeys.app.key_env = 'APP_KEY'\n\
         keys.app.spend_limit = {{ usd = {usd}, period = '1d' }}"
    )
}

/// A stream's request of 4,000 bytes, which pass for 1,000 tokens.
fn request(fields: Value) -> Value {
    let request = with(with(streamed(), fields), json!({"pad": ""}));
    let pad = " ".repeat(4000 - request.to_string().len());
    with(request, json!({"pad": pad}))
}

/// Opens 20 streams at once, lets those that were admitted end, and returns how many they were.
async fn burst(stage: &Stage, release: &Notify, headers: &[(&str, &str)], body: &Value) -> usize {
    let answers = join_all((0..20).map(|_| stage.open(headers, body))).await;
    let (open, refused): (Vec<_>, Vec<StreamedAnswer>) =
        answers.into_iter().partition(|it| it.status == 200);
    for answer in refused {
        let answer = answer.rest().await.unwrap();
        assert_refused(&answer, 429, "spend_reserved");
        assert_eq!(answer.header("retry-after"), Some("2"));
        assert_eq!(answer.header("x-should-retry"), None);
    }
    let admitted = open.len();
    let mut ends = std::pin::pin!(join_all(open.into_iter().map(StreamedAnswer::rest)));
    loop {
        release.notify_waiters();
        tokio::select! {
            _ = &mut ends => return admitted,
            () = tokio::time::sleep(std::time::Duration::from_millis(5)) => {}
        }
    }
}

#[tokio::test]
async fn with_room_for_one_call_a_key_is_served_one_of_twenty() {
    let release = Arc::default();
    let stage = Stage::start(&key_limit(0.001), pausing(&release)).await;
    assert_eq!(burst(&stage, &release, &APP, &streamed()).await, 1);
    assert_has(&stage.spend().await, json!({"calls": 1, "cost_usd": "0.0016"}));
    assert_refused(&stage.call(CHAT, &APP, &plain()).await, 402, "spend_limit_reached");
    assert_eq!(burst(&stage, &release, &[("x-api-key", BATCH_KEY)], &streamed()).await, 20);
}

#[tokio::test]
async fn a_reservation_follows_the_token_limit_and_then_the_target_s_history() {
    let release = Arc::default();
    let stage = Stage::start(&key_limit(0.0155), pausing(&release)).await;
    // Each reserves 1,000 tokens at $2 a million and 500 at $8, or $0.006, and costs $0.0016.
    let body = request(json!({"max_tokens": 500}));
    assert_eq!(burst(&stage, &release, &APP, &body).await, 3);
    assert_eq!(stage.spend().await["cost_usd"], "0.0048");
    // The $0.0107 that is left has room for six more calls and part of a seventh.
    assert_eq!(burst(&stage, &release, &APP, &body).await, 7);
    assert_eq!(stage.spend().await["cost_usd"], "0.016");
}

#[tokio::test]
async fn a_budget_and_a_job_s_cap_hold_against_a_burst() {
    let release = Arc::default();
    let more = format!(
        "contracts.helper.budget = {{ usd = 0.001, period = '24h', enforce = true }}\n\
         {TRIAL}max_job_cost = 0.001"
    );
    let stage = Stage::start(&more, pausing(&release)).await;
    let job = stage.job_in("control").await;
    for (header, code) in [
        (("x-holdgate-agent", "helper"), "budget_reached"),
        (("x-holdgate-task", &job), "job_cost_limit_reached"),
    ] {
        assert_eq!(burst(&stage, &release, &[header], &streamed()).await, 1, "{code}");
        assert_refused(&stage.call(CHAT, &[header], &plain()).await, 402, code);
    }
    assert_has(&stage.spend().await, json!({"calls": 2, "cost_usd": "0.0032"}));
}

#[tokio::test]
async fn a_reservation_is_given_back_however_its_call_is_refused() {
    let more = format!(
        "{}\nkeys.app.rate_limit = {{ calls = 3, period = '1d' }}\n\
         routes.support.fallbacks = ['other/small']",
        key_limit(0.001)
    );
    let refusals = [Reply::json(400, "{}"), Reply::json(429, "{}"), Reply::json(400, "{}")];
    let stage = Stage::start(&more, in_turn(refusals)).await;
    for status in [400, 200, 400] {
        assert_eq!(stage.call(CHAT, &APP, &plain()).await.status, status);
    }
    for _ in 0..2 {
        assert_refused(&stage.call(CHAT, &APP, &plain()).await, 429, "rate_limit_exceeded");
    }
    assert_eq!(stage.spend().await["cost_usd"], "0.00016");
}

#[tokio::test]
async fn abandoned_streams_count_against_a_limit_on_a_target_with_no_history() {
    let mut stage = Stage::start(&key_limit(0.1), |_| Reply::sse([delta("Teal.")]).stall()).await;
    let body = request(json!({"stream_options": {"include_usage": true}}));
    let mut admitted = 0;
    for _ in 0..500 {
        let mut answer = stage.open(&APP, &body).await;
        if answer.status != 200 {
            assert_refused(&answer.rest().await.unwrap(), 402, "spend_limit_reached");
            continue;
        }
        answer.frame().await.unwrap();
        drop(answer);
        admitted += 1;
        let is_recorded = async || (stage.spend().await["calls"] == admitted).then_some(());
        eventually("the call's record", is_recorded).await;
    }
    // Each counts as 1,000 tokens at $2 a million and 500 at $8, or $0.006.
    assert_has(&stage.spend().await, json!({"calls": 17, "estimate_usd": "0.102"}));
    stage.restart().await;
    assert_refused(&stage.call(CHAT, &APP, &plain()).await, 402, "spend_limit_reached");
}
