//! Who may call, what, and how much.

use futures_util::future::join_all;
use holdgate_loadtest::{Answer, Reply};
use serde_json::json;

use crate::stage::*;

const KEYS: &str = "keys.app.key_env = 'APP_KEY'\nkeys.batch.key_env = 'BATCH_KEY'\n";

async fn chat_as(stage: &Stage, key: &str) -> Answer {
    stage.call(CHAT, &[("x-api-key", key)], &plain()).await
}

#[track_caller]
fn assert_out_of_budget(answer: &Answer, code: &str) {
    assert_refused(answer, 402, code);
    assert_eq!(answer.header("x-should-retry"), Some("false"));
}

#[tokio::test]
async fn a_key_is_taken_from_any_usual_header_and_sets_the_agent() {
    let stage = Stage::start(&format!("{KEYS}keys.app.agent = 'support'"), healthy).await;
    let bearer = format!("Bearer {APP_KEY}");
    for key in [("authorization", bearer.as_str()), ("x-api-key", APP_KEY), ("api-key", APP_KEY)] {
        let answer = stage.call(CHAT, &[key, ("x-holdgate-agent", "other")], &plain()).await;
        assert_has(&stage.record_of(&answer).await, json!({"key": "app", "agent": "support"}));
    }
    for line in ["POST /chat/completions", "POST /outcomes", "GET /models", "GET /files"] {
        for headers in [&[][..], &[("authorization", "Bearer wrong")], &[("api-key", "")]] {
            assert_refused(&stage.send(line, headers, "{}").await, 401, "invalid_api_key");
        }
    }
    assert_eq!(stage.main.received().len(), 3);
}

#[tokio::test]
async fn a_key_with_routes_reaches_nothing_else() {
    let more = format!("{KEYS}keys.app.routes = ['support']\nroutes.dear.model = 'main/large'");
    let (stage, key) = (Stage::start(&more, healthy).await, [("x-api-key", APP_KEY)]);
    for model in [json!("dear"), json!("main/large"), json!("large"), json!(null)] {
        let answer = stage.call(CHAT, &key, &json!({"model": model})).await;
        assert_refused(&answer, 403, "route_not_allowed");
    }
    assert_refused(&stage.send("POST /batches", &key, "{}").await, 403, "route_not_allowed");
    let list = stage.send("GET /models", &key, "").await.text();
    assert!(list.contains("support") && !list.contains("dear"), "{list}");
    assert!(stage.main.received().is_empty());
    assert_eq!(chat_as(&stage, APP_KEY).await.status, 200);
}

#[tokio::test]
async fn a_rate_limit_says_when_to_return_and_outlasts_a_reload() {
    let more = format!("{KEYS}keys.app.rate_limit = {{ calls = 3, period = '1d' }}");
    let stage = Stage::start(&more, healthy).await;
    let burst = join_all((0..20).map(|_| chat_as(&stage, APP_KEY))).await;
    assert_eq!(burst.iter().filter(|answer| answer.status == 200).count(), 3);
    stage.reload(&stage.config(&more)).await.unwrap();

    let refused = chat_as(&stage, APP_KEY).await;
    assert_refused(&refused, 429, "rate_limit_exceeded");
    let wait: u64 = refused.header("retry-after").unwrap().parse().unwrap();
    assert!((7 * 3600..=8 * 3600 + 1).contains(&wait), "{wait}");
    assert_eq!(refused.header("x-should-retry"), None);
    assert_eq!(chat_as(&stage, BATCH_KEY).await.status, 200);
}

#[tokio::test]
async fn a_spend_limit_stops_one_key_through_restarts_until_it_is_raised() {
    let limit = |usd| format!("{KEYS}keys.app.spend_limit = {{ usd = {usd}, period = '1d' }}");
    let mut stage = Stage::start(&limit(0.004), healthy).await;
    for _ in 0..3 {
        assert_eq!(chat_as(&stage, APP_KEY).await.status, 200);
    }
    assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
    assert_eq!(stage.spend().await["cost_usd"], "0.0048");
    assert_eq!(chat_as(&stage, BATCH_KEY).await.status, 200);
    let outcome = json!({"task": "job", "success": true});
    assert_eq!(stage.call("/outcomes", &[("x-api-key", APP_KEY)], &outcome).await.status, 200);

    stage.crash_and_restart().await;
    assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
    stage.restart().await;
    assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
    stage.reload(&stage.config(&limit(0.005))).await.unwrap();
    assert_eq!(chat_as(&stage, APP_KEY).await.status, 200);
    assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
}

#[tokio::test]
async fn calls_that_are_cut_off_count_against_a_limit_by_their_estimate() {
    let more = format!("{KEYS}keys.app.spend_limit = {{ usd = 0.001, period = '1d' }}");
    let replies = [Reply::json(200, completion()), Reply::close_without_reply()];
    let stage = Stage::start(&more, in_turn(replies)).await;
    chat_as(&stage, BATCH_KEY).await;
    // The estimate learns from calls that the ledger has folded, which a read waits for.
    stage.spend().await;
    assert_eq!(chat_as(&stage, APP_KEY).await.status, 502);
    assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
}

#[tokio::test]
async fn a_call_in_a_tier_with_no_rate_counts_against_a_limit_by_its_tokens() {
    let more = format!("{KEYS}keys.app.spend_limit = {{ usd = 0.001, period = '1d' }}");
    let reply = Reply::json(200, with(completion(), json!({"service_tier": "priority"})));
    let mut stage = Stage::start(&more, in_turn([reply])).await;
    assert_eq!(chat_as(&stage, APP_KEY).await.status, 200);
    for _ in 0..2 {
        assert_out_of_budget(&chat_as(&stage, APP_KEY).await, "spend_limit_reached");
        stage.restart().await;
    }
    let spend = json!({"cost_usd": "0", "estimate_usd": "0", "unpriced_calls": 1});
    assert_has(&stage.spend().await, spend);
}

#[tokio::test]
async fn max_job_cost_stops_a_runaway_job_on_any_route_and_no_other_job() {
    let plan = TRIAL.replace("1h", "1ms") + "max_job_cost = 0.0032";
    let mut stage = Stage::start(&plan, healthy).await;
    let job = stage.job_in("control").await;
    for _ in 0..2 {
        assert_eq!(stage.chat("support", &job).await.status, 200);
    }
    for _ in 0..2 {
        for model in ["support", "other/small"] {
            assert_out_of_budget(&stage.chat(model, &job).await, "job_cost_limit_reached");
        }
        stage.restart().await;
    }
    let arm = stage.arm_with_a_unit("control").await;
    assert_has(&arm, json!({"units": 1, "capped": 1, "cost_usd": "0.0032"}));
    assert_eq!(stage.chat("support", "another").await.status, 200);

    stage.post("/api/experiments/trial/stop", json!({})).await;
    assert_eq!(stage.chat("support", &job).await.status, 200);
}
