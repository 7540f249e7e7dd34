//! What follows a shadow test's verdict, and what ends one early.

use futures_util::future::join_all;
use holdgate_loadtest::{Received, Reply, ScriptedProvider};
use serde_json::json;

use super::{TEST, open_plan, plan, question, saying};
use crate::harness::{assert_says, eventually};
use crate::stage::{CHAT, Stage, assert_has, assert_refused, healthy, task};

impl Stage {
    async fn target(&self) -> String {
        self.chat("support", "probe").await.header("x-holdgate-target").unwrap().into()
    }
}

#[tokio::test]
async fn an_adopt_is_announced_verified_promoted_and_rolled_back() {
    let hook = ScriptedProvider::start(|_| Reply::json(200, "{}")).await.unwrap();
    let stage = Stage::start(
        &format!("webhooks.chat = {{ url = \"{}\", secret_env = \"TEXT_KEY\" }}", hook.base_url()),
        healthy,
    )
    .await;
    stage.begin(plan(json!({}))).await;
    assert_eq!(stage.get("/api/routes/support").await["revision"], 1);
    stage.riddles(0..30).await;
    assert_has(
        &stage.final_verdict().await,
        json!({"verdict": "adopt", "state": "adopted", "scope": "job"}),
    );
    assert_has(&stage.verified().await, json!({"verdict": "adopt", "final": true, "holds": true}));
    let announced = eventually("the webhook", async || hook.received().pop()).await.json();
    assert_has(&announced["data"], json!({"verdict": "adopt", "mode": "shadow", "scope": "job"}));
    assert_says(stage.page_text("/experiments/copy").await, "A shadow test on route");
    assert_says(stage.printed("verdict copy --admin ADMIN").await, "The test has spent $0.00480.");
    assert_eq!((stage.target().await, stage.other.received().len()), ("main/large".into(), 30));
    stage.post(&format!("{TEST}/promote"), json!({})).await;
    assert_eq!(stage.target().await, "other/small");
    stage.riddles(30..32).await;
    let savings = stage.get("/api/routes/support/savings").await;
    assert_has(&savings, json!({"label": "estimate", "testing_cost_usd": "0.0048"}));
    assert_has(&savings, json!({"jobs": 2, "saved_usd": "0.00288"}));
    stage.post("/api/routes/support/rollback", json!({})).await;
    assert_eq!(stage.target().await, "main/large");
}

#[tokio::test]
async fn a_rejected_candidate_gets_no_more_copies_and_the_winner_is_promoted() {
    let other =
        |it: &Received| saying(if it.json()["model"] == "odd" { "Marigold." } else { "Teal." });
    let stage =
        Stage::start_both("prices.odd = { input = 0.1, output = 0.1 }", healthy, other).await;
    let candidates = json!({"candidate": "other/small", "odd": "other/odd"});
    stage.begin(plan(json!({"candidate": null, "candidates": candidates, "on_adopt": "promote", "retain": 0}))).await;
    stage.riddles(0..20).await;
    stage.verdict_when(|it| it["arms"]["odd"]["verdict"] == "reject_quality").await;
    stage.riddles(20..45).await;
    assert_has(&stage.final_verdict().await, json!({"winner": "candidate"}));
    assert_eq!(stage.other.received().iter().filter(|it| it.json()["model"] == "odd").count(), 20);
    stage.verdict_when(|it| it["state"] == "promoted").await;
    assert_eq!(
        (stage.target().await, stage.verified().await["holds"].take()),
        ("other/small".into(), json!(true))
    );
}

#[tokio::test]
async fn a_verdict_on_single_calls_promotes_only_by_force() {
    let stage = Stage::start("", healthy).await;
    stage.begin(plan(json!({"on_adopt": "promote", "retain": 0}))).await;
    stage.call(CHAT, &task("job-0"), &question(0)).await;
    stage.riddles(0..30).await;
    let verdict = stage.final_verdict().await;
    assert_has(&verdict, json!({"verdict": "adopt", "scope": "call"}));
    assert_says(&verdict["summary"], "A live test must confirm it");
    assert_refused(
        &stage.ask(&format!("{TEST}/promote"), Some(&json!({}))).await,
        409,
        "wrong_state",
    );
    let promoted = stage
        .post(&format!("{TEST}/promote"), json!({"force": true, "reason": "Short talks."}))
        .await;
    assert_eq!(promoted["history"].as_array().unwrap().last().unwrap()["forced"], true);
    assert_eq!(stage.target().await, "other/small");
}

#[tokio::test]
async fn then_starts_a_live_test_of_the_winner_once() {
    let table = r#"
experiments.copy = { mode = "shadow", route = "support", candidate = "other/small", margin = 0.25, min_saving = 0.3, differences = "repeat", spend_limit_usd = 1, outcome_window = "1s", then = { outcome_window = "1h", share = 0.1 } }
"#;
    let mut stage = Stage::start(table, healthy).await;
    stage.riddles(0..30).await;
    stage.final_verdict().await;
    stage.restart().await;
    let live = stage.get("/api/experiments/copy-live").await;
    assert_has(&live, json!({"state": "running", "mode": "live"}));
    let keys = json!({"candidates": {"candidate": "other/small"}, "share": 0.1, "margin": 0.25, "min_saving": 0.3});
    assert_has(&live["plan"], keys);
    assert_refused(
        &stage.ask(&format!("{TEST}/promote"), Some(&json!({}))).await,
        409,
        "wrong_state",
    );
    stage.post("/api/experiments/copy-live/promote", json!({"force": true, "reason": "r"})).await;
    assert_has(&stage.get(TEST).await, json!({"state": "ended", "verdict": "adopt"}));
}

#[tokio::test]
async fn mirroring_ends_with_a_stop_a_rollback_or_another_target() {
    // The three run side by side, so that they wait out one window together.
    join_all(["stop", "rollback", "file"].map(|ending| async move {
        let stage = Stage::start("", healthy).await;
        stage.begin(open_plan(json!({}))).await;
        let second = stage.ask("/api/experiments", Some(&plan(json!({"name": "again"})))).await;
        assert_says(&second.json()["error"]["message"], "already mirrors route `support`");
        stage.riddles(0..2).await;
        stage.verdict_on(2).await;
        match ending {
            "stop" => _ = stage.post(&format!("{TEST}/stop"), json!({})).await,
            "rollback" => _ = stage.post("/api/routes/support/rollback", json!({})).await,
            _ => stage.reload(&stage.config("").replace("main/large", "main/small")).await.unwrap(),
        }
        stage.riddles(2..4).await;
        assert_has(
            &stage.final_verdict().await,
            json!({"state": "ended", "verdict": "insufficient_evidence"}),
        );
        assert_eq!(
            (stage.other.received().len(), stage.verified().await["final"].take()),
            (2, json!(true)),
            "{ending}"
        );
    }))
    .await;
}

#[tokio::test]
async fn a_corrected_price_reaches_the_pairs() {
    let stage = Stage::start("", healthy).await;
    stage.begin(open_plan(json!({}))).await;
    stage.riddles(0..2).await;
    stage.verdict_on(2).await;
    stage.reload(&stage.config("").replace("output = 0.8", "output = 1.8")).await.unwrap();
    stage.printed("reprice other/small --admin ADMIN").await;
    let verdict = stage.verdict_on(2).await;
    assert_eq!(
        [&verdict["test_cost_usd"], &verdict["arms"]["candidate"]["cost_usd"]],
        [&json!("0.00052"); 2]
    );
}

#[tokio::test]
async fn the_planner_forecasts_pairs_labels_days_and_cost() {
    let stage = Stage::start("", healthy).await;
    let same = stage.run_json("plan --mode shadow --margin 0.05 --difference-rate 0").await;
    assert_has(&same, json!({"expected_units": 108, "max_units": 4000, "expected_labels": 0}));
    stage.riddles(0..30).await;
    let query = "route=support&margin=0.05&differences=review&difference_rate=0&candidate=other/small&per_day=54&saving=0.9";
    let forecast = stage.get(&format!("/api/plan?{query}")).await;
    assert_eq!(
        (forecast["days"].as_f64().unwrap().round(), &forecast["testing_cost_usd"]),
        (2.0, &json!("0.01728"))
    );
    assert_says(
        stage.printed("plan --differences review --margin 0.05 --per-day 300").await,
        "People label about",
    );
}

#[tokio::test]
async fn a_rollback_ends_a_later_shadow_test_before_it_moves_any_traffic() {
    let stage = Stage::start("", healthy).await;
    stage.reload(&stage.config("").replace("main/large", "other/large")).await.unwrap();
    stage.begin(open_plan(json!({}))).await;
    for target in ["other/large", "main/large"] {
        assert_eq!(stage.post("/api/routes/support/rollback", json!({})).await["changed"], true);
        assert_eq!(
            (stage.target().await, stage.get(TEST).await["state"].take()),
            (target.into(), json!("ended"))
        );
    }
}

#[tokio::test]
async fn a_winner_that_its_live_test_rejects_cannot_be_promoted() {
    let stage = Stage::start("", healthy).await;
    stage.begin(plan(json!({"then": {"outcome_window": "2s"}}))).await;
    stage.riddles(0..30).await;
    stage.final_verdict().await;
    for job in (0..120).map(|number| format!("live-{number}")) {
        let success = stage.chat("support", &job).await.header("x-holdgate-arm") == Some("control");
        stage.call("/outcomes", &[], &json!({"task": job, "success": success})).await;
    }
    let ended = stage.verdict_when(|it| it["state"] == "ended").await;
    assert_says(&ended["notes"], "`copy-live` rejected its winner");
    assert_refused(
        &stage.ask(&format!("{TEST}/promote"), Some(&json!({}))).await,
        409,
        "wrong_state",
    );
}

#[tokio::test]
async fn savings_carry_from_one_promoted_shadow_test_into_the_next() {
    let stage =
        Stage::start("prices.tiny = { input = 0.02, cache_read = 0.005, output = 0.08 }", healthy)
            .await;
    for (name, candidate, first) in [("first", "other/small", 0), ("copy", "other/tiny", 30)] {
        stage
            .begin(plan(
                json!({"name": name, "candidate": candidate, "on_adopt": "promote", "retain": 0}),
            ))
            .await;
        stage.riddles(first..first + 30).await;
        let path = format!("/api/experiments/{name}");
        eventually("the promotion", async || {
            (stage.get(&path).await["state"] == "promoted").then_some(())
        })
        .await;
    }
    stage.riddles(60..70).await;
    // The first promotion saves $0.00144 on each of 40 jobs, and the second $0.000144 on each of 10.
    assert_has(
        &stage.get("/api/routes/support/savings").await,
        json!({"jobs": 40, "saved_usd": "0.05904"}),
    );
    assert_says(stage.page_text("/").await, "other/tiny");
}
