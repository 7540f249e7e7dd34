//! What a route saved: through a chain of promotions, and not by failing.

use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};

use crate::harness::eventually;
use crate::scene::{PLAN, Scene, number};
use crate::stage::{CHAT, Stage, TRIAL, healthy, plain, task};

#[tokio::test]
async fn an_earlier_promotion_goes_on_saving_under_a_later_one() {
    let scene = Scene::start(PLAN).await;
    scene.work(0..200).await;
    scene.force_promotion("trial").await;
    scene.plan(json!({"name": "next", "candidate": "mock/tiny"})).await;
    scene.work(200..400).await;
    scene.force_promotion("next").await;
    scene.work(400..600).await;

    // `large` costs 10 times as much as `small`, and 20 times as much as `tiny`.
    let spend = scene.get("/api/spend?by=model").await;
    let spent = |model: &str| {
        let group = spend["groups"].as_array().unwrap().iter().find(|it| it["key"] == model);
        number(&group.unwrap()["cost_usd"])
    };
    let truth = 9.0 * spent("mock/small") + 19.0 * spent("mock/tiny");
    let savings = scene.get("/api/routes/support/savings").await;
    assert!(
        (number(&savings["lower_usd"])..number(&savings["upper_usd"])).contains(&truth),
        "{truth}: {savings}"
    );
    assert!((number(&savings["saved_usd"]) / truth - 1.0).abs() < 0.15, "{truth}: {savings}");
    let periods = savings["periods"].as_array().unwrap();
    let carried: Vec<_> = periods.iter().filter(|it| it["stage"] == "carried").collect();
    assert_eq!(
        json!(
            carried
                .iter()
                .map(|it| [&it["experiment"], &it["jobs"], &it["label"]])
                .collect::<Vec<_>>()
        ),
        json!([["trial", 400, "estimate"]])
    );
    assert_eq!(
        number(&savings["jobs"]),
        number(&periods[0]["jobs"]) + 400.0,
        "each job counts once"
    );
}

async fn carried_period(scene: &Scene) -> Value {
    scene.plan(json!({"name": "next", "candidate": "mock/tiny"})).await;
    scene.work(100..160).await;
    let periods = scene.get("/api/routes/support/savings").await["periods"].take();
    periods.as_array().unwrap().iter().find(|it| it["stage"] == "carried").unwrap().clone()
}

#[tokio::test]
async fn a_change_of_the_file_that_was_rolled_back_does_not_end_a_promotion_s_saving() {
    let scene = Scene::start(PLAN).await;
    scene.work(0..100).await;
    scene.force_promotion("trial").await;
    let edited = scene.config(PLAN).replace("model = \"mock/large\"", "model = 'mock/huge'");
    scene.reload(&edited).await.unwrap();
    scene.roll_back(json!({})).await;
    let carried = carried_period(&scene).await;
    assert!(carried["jobs"] == 60 && number(&carried["saved_usd"]) > 0.0, "{carried}");
}

#[tokio::test]
async fn a_saving_on_agents_that_were_never_tested_is_listed_as_unknown() {
    let scene = Scene::start(&format!("{PLAN}agents = ['helper']")).await;
    scene.work(0..100).await;
    scene.force_promotion("trial").await;
    scene.post("/api/experiments/trial/promote", json!({"all_agents": true})).await;
    let carried = carried_period(&scene).await;
    assert!(carried["jobs"] == 60 && carried["saved_usd"].is_null(), "{carried}");
}

async fn work(stage: &Stage, jobs: std::ops::Range<u32>) {
    for job in jobs {
        stage.call(CHAT, &task(&format!("job-{job}")), &plain()).await;
    }
}

/// The candidate answers this many calls, and then only with 503.
async fn failing_after(good_calls: usize) -> Stage {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let other = move |request: &Received| match calls
        .fetch_add(1, std::sync::atomic::Ordering::SeqCst)
        < good_calls
    {
        true => healthy(request),
        false => Reply::new(503),
    };
    Stage::start_both(TRIAL, healthy, other).await
}

async fn savings(stage: &Stage) -> Value {
    stage.get("/api/routes/support/savings").await
}

#[tokio::test]
async fn a_test_that_ended_on_failing_calls_saves_nothing() {
    for good_calls in [0, 25] {
        let stage = failing_after(good_calls).await;
        work(&stage, 0..120).await;
        let ended = async || {
            Some(savings(&stage).await)
                .filter(|it| it["periods"][0]["ended_on_failing_calls"] == true)
        };
        let savings = eventually("the drop", ended).await;
        assert_eq!([&savings["saved_usd"], &savings["upper_usd"]], ["0", "0"], "{savings}");
    }
}

#[tokio::test]
async fn a_promoted_target_saves_nothing_on_jobs_that_it_does_not_serve() {
    let stage = failing_after(60).await;
    work(&stage, 0..60).await;
    stage.post("/api/experiments/trial/promote", json!({"force": true, "reason": "a test"})).await;
    work(&stage, 60..160).await;
    let savings = savings(&stage).await;
    assert_eq!(savings["jobs"], 60, "{savings}");
    assert!((number(&savings["saved_usd"]) - 60.0 * 0.00144).abs() < 1e-9, "{savings}");
}
