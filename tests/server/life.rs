//! An experiment's states, and the traffic that each gives.

use serde_json::{Value, json};

use crate::harness::eventually;
use crate::scene::{PLAN, Scene};

fn causes(route: &Value) -> Vec<&str> {
    route["history"].as_array().unwrap().iter().map(|it| it["cause"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn an_adopted_candidate_is_promoted_and_rolled_back_for_good() {
    let mut scene = Scene::start(PLAN).await;
    let early = scene.ask("/api/experiments/trial/promote", Some(&json!({}))).await;
    assert_eq!(
        (early.status.as_u16(), &early.json()["error"]["code"]),
        (409, &json!("wrong_state"))
    );
    scene.work(0..200).await;
    let adopted = scene.ripe_verdict().await;
    assert_eq!([&adopted["verdict"], &adopted["state"]], ["adopt", "adopted"], "{adopted}");
    assert_eq!([&adopted["winner"], &adopted["label"]], ["candidate", "verified"]);
    assert_eq!(scene.served_by().await, ["large", "small"]);

    assert_eq!(scene.post("/api/experiments/trial/promote", json!({})).await["state"], "promoted");
    scene.crash_and_restart().await;
    assert_eq!(scene.served_by().await, ["small"]);
    scene.post("/api/experiments/trial/promote", json!({})).await;

    assert_eq!(scene.roll_back(json!({})).await["changed"], true);
    scene.crash_and_restart().await;
    assert_eq!(scene.served_by().await, ["large"]);
    let retried = scene.roll_back(json!({})).await;
    assert_eq!(retried["changed"], false);
    assert_eq!(causes(&retried), ["file", "experiment_started", "promotion", "rollback"]);
    let last = scene.verdict().await;
    assert_eq!([&last["state"], &last["end_reason"]], ["rolled_back", "rollback"]);
    assert_eq!([&last["verdict"], &last["arms"]], [&adopted["verdict"], &adopted["arms"]]);
}

#[tokio::test]
async fn a_rejected_candidate_loses_its_traffic_with_nobody_looking() {
    for (candidate, success_rate, verdict) in
        [("small", 0.2, "reject_quality"), ("huge", 1.0, "reject_cost")]
    {
        let mut scene = Scene::start(&PLAN.replace("small", candidate)).await;
        scene.set_success_rate(candidate, success_rate);
        scene.work(0..200).await;
        eventually("the split to end", async || {
            scene.get("/api/routes/support").await["experiment"].is_null().then_some(())
        })
        .await;
        scene.restart().await;
        assert_eq!(scene.served_by().await, ["large"]);
        let listed = &scene.get("/api/experiments").await[0];
        assert_eq!([&listed["verdict"], &listed["end_reason"]], [verdict; 2]);
        assert_eq!(listed["state"], "ended");
        for action in ["promote", "stop"] {
            let path = format!("/api/experiments/trial/{action}");
            let body = json!({"force": true, "reason": "anyway"});
            assert_eq!(scene.ask(&path, Some(&body)).await.status, 409);
        }
    }
}

#[tokio::test]
async fn a_stopped_test_keeps_its_verdict_as_it_stood() {
    for (jobs, verdict) in [(10, "insufficient_evidence"), (60, "inconclusive")] {
        let scene = Scene::start(&PLAN.replace("margin = 0.2", "margin = 0.02")).await;
        scene.work(0..jobs).await;
        let open = scene.ripe_verdict().await;
        assert_eq!(open["verdict"], "insufficient_evidence");
        assert!(open["more_units"].as_u64().unwrap() > 0 && open["final"] == false, "{open}");
        scene.post("/api/experiments/trial/stop", json!({})).await;
        let closed = scene.verdict().await;
        assert_eq!([&closed["verdict"], &closed["end_reason"]], [verdict, "stopped"]);
        assert!(closed["more_units"].is_null() && closed["final"] == true, "{closed}");
        assert_eq!(scene.served_by().await, ["large"]);
    }
}

#[tokio::test]
async fn an_undecided_test_ends_at_max_units() {
    let scene = Scene::start("").await;
    scene.plan(json!({"margin": 0.02, "max_units": 80})).await;
    scene.work(0..90).await;
    let verdict = scene.ripe_verdict().await;
    assert_eq!([&verdict["verdict"], &verdict["state"]], ["inconclusive", "ended"]);
}

#[tokio::test]
async fn nothing_is_adopted_before_min_duration() {
    let scene = Scene::start(&format!("{PLAN}min_duration = \"7d\"")).await;
    scene.work(0..200).await;
    let verdict = scene.ripe_verdict().await;
    assert_eq!(
        [&verdict["verdict"], &verdict["reason"]],
        ["insufficient_evidence", "min_duration"]
    );
}

#[tokio::test]
async fn a_forced_promotion_needs_a_reason_and_is_on_record() {
    let scene = Scene::start(PLAN).await;
    let bare = scene.ask("/api/experiments/trial/promote", Some(&json!({"force": true}))).await;
    assert_eq!(bare.status, 422);
    let step = &scene.force_promotion("trial").await["history"][1];
    assert_eq!([&step["state"], &step["reason"]], ["promoted", "the old model is being retired"]);
    assert_eq!(step["forced"], true);
    let verdict = scene.verdict().await;
    assert_eq!(verdict["verdict"], "insufficient_evidence");
    assert!(verdict["final"] == true && verdict["notes"][0].as_str().unwrap().contains("by force"));
    assert_eq!(scene.served_by().await, ["small"]);
}

#[tokio::test]
async fn stop_after_promotion_ends_only_the_retained_share() {
    let scene = Scene::start(&format!("{PLAN}retain = 0.5")).await;
    scene.force_promotion("trial").await;
    assert_eq!(scene.served_by().await, ["large", "small"]);
    assert_eq!(scene.post("/api/experiments/trial/stop", json!({})).await["state"], "promoted");
    assert_eq!(scene.served_by().await, ["small"]);
    assert_eq!(scene.roll_back(json!({})).await["target"], "mock/large");
}

#[tokio::test]
async fn rolling_back_a_later_test_leaves_an_earlier_promotion() {
    let scene = Scene::start(&format!("{PLAN}retain = 0.5")).await;
    scene.force_promotion("trial").await;
    let next = scene.plan(json!({"name": "next", "candidate": "mock/tiny"})).await;
    assert_eq!(next["plan"]["control"], "mock/small");
    assert_eq!(scene.served_by().await, ["small", "tiny"]);
    for changed in [true, false] {
        assert_eq!(scene.roll_back(json!({})).await["changed"], changed);
        assert_eq!(scene.served_by().await, ["small"]);
    }
    assert_eq!(scene.verdict().await["state"], "promoted");

    for (body, status) in [(json!({"to": 1, "if_revision": 2}), 409), (json!({"to": 99}), 422)] {
        assert_eq!(scene.ask("/api/routes/support/rollback", Some(&body)).await.status, status);
    }
    assert_eq!(scene.roll_back(json!({"to": 1, "if_revision": 5})).await["target"], "mock/large");
    assert_eq!(scene.verdict().await["state"], "rolled_back");
}

#[tokio::test]
async fn of_several_candidates_the_bad_one_is_dropped_and_the_good_one_wins() {
    let scene = Scene::start("").await;
    scene.set_success_rate("tiny", 0.1);
    let candidates = json!({"good": "mock/small", "poor": "mock/tiny"});
    scene.plan(json!({"candidate": null, "candidates": candidates, "margin": 0.1})).await;
    scene.work(0..120).await;
    let midway = scene.ripe_verdict().await;
    assert_eq!(
        [&midway["state"], &midway["arms"]["poor"]["verdict"]],
        ["running", "reject_quality"]
    );

    scene.work(120..520).await;
    let verdict = scene.ripe_verdict().await;
    assert_eq!([&verdict["verdict"], &verdict["winner"]], ["adopt", "good"], "{verdict}");
    assert_eq!(verdict["arms"]["poor"], midway["arms"]["poor"]);
    assert!(verdict["frontier"].as_array().unwrap().contains(&json!("good")));
    assert!(verdict["unenrolled"].as_u64().unwrap() > 0, "the dropped arm's units take no part");
    assert_eq!(scene.served_by().await, ["large", "small"]);

    std::fs::write(scene.path("record.json"), scene.run("record trial --admin ADMIN").await.stdout)
        .unwrap();
    let verified = scene.run("verify record.json").await;
    assert!(verified.status.success(), "{verified:?}");
    let poor = scene.ask("/api/experiments/trial/promote", Some(&json!({"arm": "poor"}))).await;
    assert_eq!(poor.status, 409);
}
