//! The bounds on a shadow test: rate limits, concurrency, memory, spend and size.

use std::time::Duration;

use holdgate_loadtest::Reply;
use serde_json::json;

use super::{TEXT_KEY, differing, open_plan, plan, question};
use crate::harness::{assert_says, eventually};
use crate::stage::{CHAT, Stage, assert_has, completion, healthy, in_turn, with};

#[tokio::test]
async fn the_first_429_stops_all_copies_for_as_long_as_the_provider_asks() {
    let limited = Reply::json(429, json!({"error": {}})).header("retry-after", "300");
    let stage = Stage::start_both("providers.other.retries = 3", healthy, in_turn([limited])).await;
    stage.begin(open_plan(json!({}))).await;
    stage.riddles(0..1).await;
    let verdict = stage.verdict_on(1).await;
    stage.riddles(1..10).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(stage.other.received().len(), 1);
    assert_says(&verdict["summary"], "got status 429, its rate limit");
}

#[tokio::test]
async fn a_passing_failure_is_tried_again_and_costs_the_arm_nothing() {
    let failures = [Reply::json(429, "{}"), Reply::json(500, "{}"), Reply::close_without_reply()];
    let stage = Stage::start_both("", healthy, in_turn(failures)).await;
    stage.begin(open_plan(json!({"outcome_window": "3s"}))).await;
    stage.riddles(0..1).await;
    let arm = stage.verdict_on(1).await["arms"]["candidate"].take();
    assert_has(&arm, json!({"same": 1, "calls": 1, "unpriced_calls": 0, "cost_usd": "0.00016"}));
    assert_eq!(stage.other.received().len(), 4);
}

#[tokio::test]
async fn a_candidate_that_refuses_or_never_answers_is_worse() {
    let other = |request: &holdgate_loadtest::Received| match super::number_in(request) % 2 {
        0 => Reply::json(400, json!({"error": {"message": "no"}})),
        _ => Reply::never(),
    };
    let stage = Stage::start_both("", healthy, other).await;
    stage.begin(plan(json!({}))).await;
    stage.riddles(0..20).await;
    let verdict = stage.final_verdict().await;
    assert_has(&verdict, json!({"verdict": "reject_quality", "state": "ended"}));
    assert_has(
        &verdict["arms"]["candidate"],
        json!({"worse": 20, "refused": 10, "unanswered": 10}),
    );
    assert_says(&verdict["summary"], "got status 400, so look for a parameter");
}

#[tokio::test]
async fn a_slow_candidate_fills_the_queue_and_no_more() {
    let more = "server.shadow_queue_mib = 1\nserver.shadow_concurrency = 2";
    let stage = Stage::start_both(more, healthy, |_| Reply::never()).await;
    stage.begin(open_plan(json!({"outcome_window": "1m"}))).await;
    for number in 0..30 {
        let large = with(question(number), json!({"padding": "x".repeat(100_000)}));
        assert!(stage.call(CHAT, &[], &large).await.status.is_success());
    }
    let verdict = stage
        .verdict_when(|it| {
            it["skipped"]["queue_full"] == 20 && it["arms"]["control"]["pending"] == 2
        })
        .await;
    assert_says(&verdict["summary"], "copies could not keep up");
    eventually("two copies", async || (stage.other.received().len() == 2).then_some(())).await;
}

#[tokio::test]
async fn the_spend_limit_holds_under_a_burst_and_ends_the_test() {
    let stage = Stage::start_both("", healthy, differing(|number| number % 20 == 0)).await;
    stage.begin(plan(json!({"margin": 0.05, "spend_limit_usd": "0.012"}))).await;
    stage.riddles_at_once(0..120).await;
    let verdict = stage.final_verdict().await;
    let spent: f64 = verdict["test_cost_usd"].as_str().unwrap().parse().unwrap();
    assert!((0.008..=0.012).contains(&spent), "{spent}");
    assert_has(&verdict, json!({"verdict": "inconclusive", "state": "ended"}));
    assert_says(&verdict["summary"], "could go over the spend limit");
    assert_eq!(stage.verified().await["verdict"], "inconclusive");
}

#[tokio::test]
async fn mirroring_ends_at_exactly_max_units() {
    let stage = Stage::start("", healthy).await;
    stage.begin(plan(json!({"margin": 0.05, "max_units": 25}))).await;
    stage.riddles_at_once(0..60).await;
    assert_has(
        &stage.final_verdict().await,
        json!({"verdict": "inconclusive", "reason": "quality_open"}),
    );
    assert_eq!(stage.other.received().len(), 25);
}

#[tokio::test]
async fn no_job_is_drawn_while_a_hundred_pairs_wait() {
    let stage = Stage::start_both(TEXT_KEY, healthy, differing(|_| true)).await;
    stage.begin(plan(json!({"differences": "review"}))).await;
    stage.riddles_at_once(0..130).await;
    let verdict = stage.verdict_on(100).await;
    assert_has(&verdict, json!({"reason": "labels_waiting", "skipped": {}}));
    assert_says(&verdict["summary"], "No job is drawn while 100 pairs wait");
    assert_eq!(stage.other.received().len(), 100);
    stage.label(&stage.waiting_pairs().await[0], &["Teal."]).await;
    stage.riddles(130..131).await;
    stage.verdict_on(101).await;
}

#[tokio::test]
async fn a_candidate_that_thinks_at_length_or_reports_no_usage_keeps_to_the_limit_too() {
    // At 20,000 tokens a copy costs $0.016, and one with no usage is taken to cost $0.00308.
    for (usage, copies) in
        [(json!({"prompt_tokens": 0, "completion_tokens": 20_000}), 3), (json!(null), 16)]
    {
        let reply = Reply::json(200, with(completion(), json!({"usage": usage})));
        let stage = Stage::start_both("", healthy, move |_| reply.clone()).await;
        stage.begin(plan(json!({"margin": 0.01, "spend_limit_usd": "0.05"}))).await;
        stage.riddles_at_once(0..60).await;
        stage.final_verdict().await;
        assert_eq!(stage.other.received().len(), copies);
    }
}

#[tokio::test]
async fn a_stop_ends_the_retries() {
    let stage =
        Stage::start_both("", healthy, |_| Reply::json(500, "{}").header("retry-after", "2")).await;
    stage.begin(open_plan(json!({"outcome_window": "1m"}))).await;
    stage.riddles(0..1).await;
    eventually("a copy", async || stage.other.received().pop()).await;
    stage.post("/api/experiments/copy/stop", json!({})).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let sent = stage.other.received().len();
    tokio::time::sleep(Duration::from_millis(2500)).await;
    assert_eq!(stage.other.received().len(), sent);
}
