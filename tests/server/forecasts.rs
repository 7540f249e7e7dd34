//! The planner's figures are the ones that a plan then has.

use serde_json::json;

use crate::harness::assert_says;
use crate::scene::{Scene, number};

#[tokio::test]
async fn a_time_includes_the_outcome_window_and_the_shortest_run() {
    let scene = Scene::start("").await;
    let days = async |more: &str| {
        number(
            &scene.run_json(&format!("plan --margin 0.05 --rate 0.8 --per-day 1623 {more}")).await
                ["days"],
        )
    };
    assert_eq!(
        [days("").await, days("--outcome-window 12h").await, days("--min-duration 7d").await],
        [1.0, 1.5, 7.0]
    );
    let form = "/new-experiment/forecast?margin=0.2&rate=0.8&route=support&outcome_window=1h&min_duration=7d";
    assert_says(scene.page_text(form).await, "Timeat least 7 days");
    scene.work(0..30).await;
    assert_says(scene.page_text(form).await, "Time7 days");
}

#[tokio::test]
async fn a_saving_that_needs_cache_hits_at_another_provider_is_a_range() {
    let more = "[providers.other]\nbase_url = 'http://127.0.0.1:1/v1'\n\
                [prices.'other/small']\ninput = 1\ncache_read = 0.1\noutput = 4";
    let scene = Scene::start(more).await;
    scene.work(0..60).await;
    let plan = "/api/plan?margin=0.05&route=support&candidate=";
    let [away, home] = [
        scene.get(&format!("{plan}other/small")).await,
        scene.get(&format!("{plan}mock/small")).await,
    ];
    let [without_hits, with_hits] = [0, 1].map(|end| number(&away["saving_range"][end]));
    assert!(without_hits < 0.5 && with_hits > 0.5, "{away}");
    assert_eq!(
        [&away["expected_saving"], &home["expected_saving"]],
        [&away["saving_range"][0], &home["saving_range"][1]]
    );
    let form = "/new-experiment/forecast?margin=0.05&route=support&candidate=other/small";
    assert_says(scene.page_text(form).await, "if cache hits carry over");
}

#[tokio::test]
async fn where_silence_is_success_the_rate_comes_from_the_reported_failures() {
    let scene = Scene::start("").await;
    for job in 0..200 {
        scene.chat("support", &format!("job-{job}")).await;
    }
    scene
        .report(
            (0..20).map(|job| json!({"task": format!("job-{job}"), "success": false})).collect(),
        )
        .await;
    let plan = "/api/plan?margin=0.05&route=support&missing_outcome=success";
    for (more, wanted) in [("", [0.9, 1.0]), ("&reporting_rate=0.5", [0.8, 0.5])] {
        let forecast = scene.get(&format!("{plan}{more}")).await;
        assert_eq!(["rate", "reporting_rate"].map(|key| number(&forecast[key])), wanted);
    }
}

#[tokio::test]
async fn a_test_of_some_agents_is_planned_from_their_own_jobs_and_target() {
    let scene = Scene::start("").await;
    scene.work(0..100).await;
    scene.serving("billing").await;
    let plan = "plan --route support --margin 0.05 --rate 0.8 --admin ADMIN";
    for (agents, jobs) in [("", 140), ("--agents billing", 40), ("--agents billing,helper", 140)] {
        assert_eq!(scene.run_json(&format!("{plan} {agents}")).await["history"]["jobs"], jobs);
    }

    scene.plan(json!({"agents": ["billing"]})).await;
    scene.force_promotion("trial").await;
    let form = "/new-experiment/forecast?margin=0.05&rate=0.8&route=support&candidate=mock/small";
    for (agents, wanted) in [
        ("billing", "is the route's target already"),
        ("helper", "90.0% if cache hits carry over"),
        ("", "must name agents that share one target"),
    ] {
        assert_says(scene.page_text(&format!("{form}&agents={agents}")).await, wanted);
    }
}
