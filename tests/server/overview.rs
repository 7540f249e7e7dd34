//! The API behind the dashboard's charts and lists.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::scene::{PLAN, Scene, both_arms, number};

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[tokio::test]
async fn the_gates_history_ends_in_the_verdict_and_survives_a_crash() {
    let mut scene = Scene::start(PLAN).await;
    scene.work(0..400).await;
    let verdict = scene.ripe_verdict().await;
    let progress = scene.get("/api/experiments/trial/progress").await;
    let candidate = &progress["candidates"]["candidate"];
    let judged: Vec<_> =
        items(&candidate["looks"]).iter().filter(|it| it["quality"].is_object()).collect();
    let (first, last) = (judged[0], judged[judged.len() - 1]);
    let width =
        |look: &Value| number(&look["quality"]["upper"]) - number(&look["quality"]["lower"]);
    assert!(width(first) > width(last), "{progress}");
    assert!(judged.is_sorted_by(|a, b| number(&a["units"]) < number(&b["units"])));
    assert_eq!(number(&last["units"]), both_arms(&verdict, "units"));
    for gate in ["quality", "cost"] {
        assert_eq!(last[gate], verdict["arms"]["candidate"][gate]);
    }
    assert_eq!(candidate["seconds_left"], Value::Null);
    scene.crash_and_restart().await;
    assert_eq!(scene.get("/api/experiments/trial/progress").await, progress);
}

#[tokio::test]
async fn time_left_is_unknown_without_jobs_and_waits_for_min_duration() {
    let scene = Scene::start("").await;
    scene.plan(json!({"margin": 0.05, "min_duration": "7d"})).await;
    let left = async || {
        let mut progress = scene.get("/api/experiments/trial/progress").await;
        progress["candidates"]["candidate"]["seconds_left"].take()
    };
    assert_eq!(left().await, Value::Null);
    scene.work(0..80).await;
    scene.ripe_verdict().await;
    assert_eq!((number(&left().await) / 86_400.0).round(), 7.0);
}

#[tokio::test]
async fn a_series_puts_each_call_in_its_step_and_group() {
    let scene = Scene::start("").await;
    let call = |agent: &str, days_ago: i64, cost: u32| {
        let at = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
        json!({
            "id": format!("{agent}{days_ago}"), "agent": agent, "model": "mock/large", "at": at,
            "cost_usd": cost,
        })
    };
    let calls =
        [call("a", 1, 1), call("a", 3, 2), call("b", 3, 4), call("c", 1, 8), call("d", 40, 16)];
    scene.post("/api/import", json!({"calls": calls})).await;
    let series = scene.get("/api/spend/series?groups=2").await;
    let spent = |trend: &Value| {
        items(&trend["steps_usd"]).iter().map(number).filter(|it| *it > 0.0).collect::<Vec<_>>()
    };
    assert_eq!((items(&series["starts"]).len(), number(&series["cost_usd"])), (30, 15.0));
    assert_eq!((spent(&series), spent(&series["other"])), (vec![6.0, 9.0], vec![2.0, 1.0]));
    let groups: Vec<_> =
        items(&series["groups"]).iter().map(|it| (it["key"].as_str(), spent(it))).collect();
    assert_eq!(groups, [(Some("c"), vec![8.0]), (Some("b"), vec![4.0])]);
    for bad in ["series?steps=0", "series?steps=101", "series?step=week", "jobs?days=31"] {
        assert_eq!(scene.ask(&format!("/api/spend/{bad}"), None).await.status, 422, "{bad}");
    }
}

#[tokio::test]
async fn the_costliest_jobs_follow_later_calls_and_new_prices() {
    let mut scene = Scene::start("").await;
    let call = |id: &str, task: &str, cost: u32| {
        json!({
            "id": id, "task": task, "model": "mock/large", "cost_usd": cost,
        })
    };
    let mut calls: Vec<_> =
        (1..=200).map(|nth| call("first", &format!("job-{nth}"), nth)).collect();
    calls.push(call("second", "job-1", 300));
    calls.push(json!({
        "id": "first", "task": "listed", "model": "mock/huge", "input_tokens": 100_000_000,
        "output_tokens": 0,
    }));
    scene.post("/api/import", json!({"calls": calls})).await;
    let dearest = async |scene: &Scene| {
        let list = scene.get("/api/spend/jobs").await;
        let line =
            |job: &Value| (job["task"].as_str().unwrap().to_owned(), number(&job["cost_usd"]));
        items(&list["jobs"]).iter().map(line).collect::<Vec<_>>()
    };
    let rest = (177..=200).rev().map(|nth| (format!("job-{nth}"), f64::from(nth)));
    let after: Vec<_> = [("job-1".to_owned(), 301.0)].into_iter().chain(rest).collect();
    assert_eq!(dearest(&scene).await, [&[("listed".to_owned(), 600.0)], &after[..24]].concat());
    scene.reload(&scene.config("").replace("input = 6,", "input = 0.01,")).await.unwrap();
    scene.post("/api/reprice", json!({"target": "mock/huge"})).await;
    assert_eq!(dearest(&scene).await, after);
    scene.restart().await;
    assert_eq!(dearest(&scene).await, after);
}

#[tokio::test]
async fn attention_lists_each_concern_until_it_is_dealt_with() {
    let scene = Scene::start(PLAN).await;
    let concerns = async || {
        let line = |it: &Value| {
            format!("{} {} {}", it["kind"], it["subject"], it["count"]).replace('"', "")
        };
        items(&scene.get("/api/attention").await).iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(concerns().await, [""; 0]);
    scene.work(0..400).await;
    scene.ripe_verdict().await;
    scene.chat("mock/novel", "one").await;
    scene.report(json!({"task": "early", "success": true})).await;
    scene
        .reload(&scene.config(&format!("{PLAN}[contracts.helper]\nmax_job_calls = 1")))
        .await
        .unwrap();
    assert_eq!(
        concerns().await,
        [
            "ready_to_promote trial null",
            "missed_terms helper 1",
            "unpriced_model mock/novel 1",
            "unmatched_outcomes null 1",
        ]
    );
    scene.post("/api/experiments/trial/promote", json!({})).await;
    scene.chat("support", "early").await;
    scene
        .reload(&scene.config(&format!("{PLAN}[prices.novel]\ninput = 1\noutput = 1")))
        .await
        .unwrap();
    assert_eq!(concerns().await, [""; 0]);
    let (total, own) =
        (scene.get("/api/savings").await, scene.get("/api/routes/support/savings").await);
    assert!(number(&total["saved_usd"]) > 0.0);
    assert_eq!((&total["saved_usd"], &total["routes"]), (&own["saved_usd"], &json!([own])));
}

#[tokio::test]
async fn under_a_judge_the_history_holds_each_finished_audit() {
    let scene = Scene::start("").await;
    scene.plan(json!({"margin": 0.01, "outcome_source": "judge", "audit_rate": 1})).await;
    for batch in [0..60, 60..120] {
        let tasks: Vec<_> = batch.map(|nth| format!("job-{nth}")).collect();
        let labels = |source| {
            tasks
                .iter()
                .map(|task| json!({"task": task, "success": true, "source": source}))
                .collect()
        };
        // Before their jobs, so that none can be late.
        scene.report(labels("judge")).await;
        for task in &tasks {
            scene.chat("support", task).await;
        }
        scene.ripe_verdict().await;
        scene.report(labels("human")).await;
        scene.verdict().await;
    }
    let progress = scene.get("/api/experiments/trial/progress").await;
    let looks = items(&progress["candidates"]["candidate"]["looks"]).iter();
    let judged: Vec<_> =
        looks.map(|it| (number(&it["labels"]), it["quality"].is_object())).collect();
    assert_eq!(judged, [(60.0, true), (120.0, true)], "{progress}");
}
