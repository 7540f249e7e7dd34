//! A `background` call is settled once, by the first poll that shows it finished.

use futures_util::future::join_all;
use holdgate_loadtest::{Answer, Received, Reply};
use serde_json::{Value, json};

use crate::stage::*;

const APP: [(&str, &str); 2] = [("x-api-key", APP_KEY), ("x-holdgate-task", "report")];

fn limited(usd: f64) -> String {
    format!("keys.app = {{ key_env = 'APP_KEY', spend_limit = {{ usd = {usd}, period = '1d' }} }}")
}

/// $2.80 on the model `large`.
fn response(status: &str) -> Value {
    let usage = json!({"input_tokens": 1_000_000, "output_tokens": 100_000});
    json!({"id": "resp_1", "object": "response", "background": true, "status": status,
           "output": [], "usage": (status != "queued").then_some(usage)})
}

/// A poll's query dictates the status that it gets.
fn provider(request: &Received) -> Reply {
    match request.path.split_once('?').map(|(_, query)| query) {
        None => Reply::json(200, response("queued")),
        Some("stream=true") => {
            let done = json!({"type": "response.completed", "response": response("completed")});
            Reply::sse([event(done)])
        }
        Some(status) => Reply::json(200, response(status)),
    }
}

async fn begin(stage: &Stage, model: &str) -> Answer {
    let request = json!({"model": model, "input": "Think.", "background": true});
    stage.call("/responses", &APP, &request).await
}

async fn poll(stage: &Stage, query: &str) -> Answer {
    stage.send(&format!("GET /responses/resp_1?{query}"), &APP[..1], "").await
}

#[tokio::test]
async fn the_first_poll_that_shows_the_end_settles_the_call_once_and_for_its_limit() {
    let mut stage = Stage::start(&limited(2.85), provider).await;
    let begun = begin(&stage, "support").await;
    for status in ["queued", "in_progress"] {
        poll(&stage, status).await;
        let unknown = json!({"cost_usd": null, "unpriced_reason": "no_usage"});
        assert_has(&stage.record_of(&begun).await, unknown);
    }
    stage.restart().await;
    for _ in 0..2 {
        for answer in join_all((0..8).map(|_| poll(&stage, "completed"))).await {
            assert_eq!(answer.json(), response("completed"));
        }
        let settled = json!({"cost_usd": "2.8", "input_tokens": 1_000_000, "task": "report"});
        assert_has(&stage.record_of(&begun).await, settled);
        let spend =
            json!({"calls": 1, "cost_usd": "2.8", "unpriced_calls": 0, "estimate_usd": "0"});
        assert_has(&stage.spend().await, spend);
        assert_eq!(stage.spend().await["input_tokens"], 1_000_000);
        assert_says_used(&stage, "98%").await;
        stage.restart().await;
    }
    stage.reload(&stage.config(&limited(2.8))).await.unwrap();
    assert_refused(&begin(&stage, "support").await, 402, "spend_limit_reached");
    let repriced = stage.post("/api/reprice", json!({"target": "main/large"})).await;
    assert_eq!(repriced["calls"], 0);
}

async fn assert_says_used(stage: &Stage, share: &str) {
    crate::harness::assert_says(stage.get("/api/attention").await, &format!("has used {share}"));
}

#[tokio::test]
async fn every_way_of_ending_settles_the_call() {
    for query in ["incomplete", "failed", "cancelled", "stream=true"] {
        let stage = Stage::start("", provider).await;
        begin(&stage, "support").await;
        poll(&stage, query).await;
        assert_has(&stage.spend().await, json!({"calls": 1, "cost_usd": "2.8"}));
    }
}

#[tokio::test]
async fn an_unpolled_call_counts_by_its_estimate_and_a_spent_key_may_still_poll() {
    let stage = Stage::start(&limited(0.005), provider).await;
    assert_eq!(begin(&stage, "support").await.status, 200);
    // That is 13 tokens at $2 a million, and 1,000 at $8.
    assert_has(&stage.spend().await, json!({"unpriced_calls": 1, "estimate_usd": "0.008026"}));
    assert_refused(&begin(&stage, "support").await, 402, "spend_limit_reached");
    assert_eq!(poll(&stage, "completed").await.status, 200);
    assert_has(&stage.spend().await, json!({"cost_usd": "2.8", "estimate_usd": "0"}));
}

#[tokio::test]
async fn a_poll_prices_nothing_that_has_no_rate_or_that_holdgate_did_not_begin() {
    let stage = Stage::start("", provider).await;
    poll(&stage, "completed").await;
    assert_has(&stage.spend().await, json!({"calls": 0, "unmetered_calls": 1}));
    let begun = begin(&stage, "main/unlisted").await;
    poll(&stage, "completed").await;
    let unknown =
        json!({"cost_usd": null, "unpriced_reason": "no_price", "output_tokens": 100_000});
    assert_has(&stage.record_of(&begun).await, unknown);
    stage.reload(&stage.config("prices.unlisted = { input = 1, output = 4 }")).await.unwrap();
    assert_has(&stage.spend().await, json!({"cost_usd": "1.4", "output_tokens": 100_000}));
}
