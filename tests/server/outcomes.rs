//! Outcomes, and what a verdict makes of them.

use holdgate_loadtest::Behaviour;
use serde_json::{Value, json};

use crate::harness::{Holdgate, eventually, text};
use crate::retention::aged;
use crate::scene::{PLAN, Scene, both_arms, number};

/// Runs jobs without posting their outcomes, and returns their ids.
async fn unreported(scene: &Scene, jobs: u32) -> Vec<String> {
    let tasks: Vec<_> = (0..jobs).map(|job| format!("job-{job}")).collect();
    for task in &tasks {
        scene.chat("support", task).await;
    }
    tasks
}

#[tokio::test]
async fn every_outcome_posted_under_load_joins_its_job_and_counts_once() {
    let plan = PLAN.replace("margin = 0.2", "margin = 0.01").replace("1500ms", "1h");
    let mut scene = Scene::start(&plan).await;
    scene.work(0..300).await;
    let again = (0..300).map(|job| json!({"task": format!("job-{job}"), "success": true}));
    scene.report(again.collect()).await;
    let calls = number(&scene.get("/api/spend").await["calls"]);

    // No run overruns an hour's window, and moving the log into the past closes it.
    let log = text(&scene.run("export --log --admin ADMIN").await.stdout);
    scene.holdgate = Holdgate::new(&scene.config(&plan), &[]);
    scene.write("log.jsonl", aged(&log));
    scene.run_json("import log.jsonl").await;
    scene.launch().await;
    let verdict = scene.ripe_verdict().await;
    for (figure, total) in
        [("units", 300.0), ("outcomes", 300.0), ("successes", 300.0), ("late", 0.0)]
    {
        assert_eq!(both_arms(&verdict, figure), total, "{figure}");
    }
    assert_eq!(both_arms(&verdict, "calls"), calls);
    assert_eq!(verdict["unmatched_outcomes"], 0);
}

#[tokio::test]
async fn the_latest_outcome_counts_and_a_person_s_outranks_a_system_s() {
    let scene = Scene::start("").await;
    let reply = scene.chat("support", "a/b c").await.json();
    for (outcome, score) in [
        (json!({"task": "a/b c", "success": true, "at": "2025-01-02T00:00:00Z"}), 1.0),
        (json!({"task": "a/b c", "success": false, "at": "2025-01-01T00:00:00Z"}), 1.0),
        (json!({"response_id": reply["id"], "score": 0.25}), 0.25),
        (json!({"task": "a/b c", "success": true, "source": "judge"}), 0.25),
        (json!({"task": "a/b c", "success": false, "source": "human"}), 0.0),
        (json!({"task": "a/b c", "success": true}), 0.0),
    ] {
        scene.report(outcome.clone()).await;
        assert_eq!(scene.get("/api/jobs/a%2Fb%20c").await["outcome"]["score"], score, "{outcome}");
    }
}

#[tokio::test]
async fn an_early_outcome_is_unmatched_until_its_job_comes() {
    let mut scene = Scene::start(&PLAN.replace("1500ms", "1h")).await;
    scene.report(json!({"task": "soon", "success": true})).await;
    scene.crash_and_restart().await;
    assert_eq!(scene.verdict().await["unmatched_outcomes"], 1);
    scene.chat("support", "soon").await;
    let verdict = scene.verdict().await;
    assert_eq!(verdict["unmatched_outcomes"], 0);
    assert_eq!([both_arms(&verdict, "pending"), both_arms(&verdict, "units")], [1.0, 0.0]);
}

#[tokio::test]
async fn a_list_with_one_bad_outcome_records_none() {
    let scene = Scene::start("").await;
    for (bad, named) in [
        (json!({"task": "b"}), "success"),
        (json!({"task": "b", "success": "yes"}), "success"),
        (json!({"task": "b", "score": 1.5}), "score"),
        (json!({"success": true}), "task"),
        (json!({"task": "b", "success": true, "value_usd": "-1"}), "value_usd"),
        (json!({"task": "b", "success": true, "sucess": true}), "sucess"),
        (json!(7), "object"),
    ] {
        let answer =
            scene.call("/outcomes", &[], &json!([{"task": "a", "success": true}, bad])).await;
        let message = answer.json()["error"]["message"].to_string();
        assert_eq!(answer.status, 422, "{message}");
        assert!(message.contains("index 1") && message.contains(named), "{message}");
    }
    assert_eq!(scene.ask("/api/jobs/a", None).await.status, 404);
}

#[tokio::test]
async fn outcomes_after_the_window_are_late_and_decide_nothing() {
    let scene = Scene::start(&PLAN.replace("1500ms", "1ms")).await;
    let tasks = unreported(&scene, 60).await;
    scene.ripe_verdict().await;
    scene.report(tasks.iter().map(|task| json!({"task": task, "success": true})).collect()).await;
    let verdict = scene.verdict().await;
    assert_eq!([both_arms(&verdict, "late"), both_arms(&verdict, "outcomes")], [60.0, 0.0]);
    assert_eq!(
        [&verdict["verdict"], &verdict["reason"]],
        ["insufficient_evidence", "too_few_outcomes"]
    );
    assert!(verdict["arms"]["control"]["cost_per_success_usd"].is_null());
}

#[tokio::test]
async fn a_cheap_model_that_sends_cases_to_people_is_not_cheap() {
    let scene = Scene::start("").await;
    scene.plan(json!({"cost_basis": "effective", "human_hourly_cost": 60})).await;
    let assigner = holdgate_holdout::Assigner::new("trial", 7, 0.5, 1);
    let outcome = |task: String| -> Value {
        let minutes = if assigner.arm(task.as_bytes()) == 1 { 3 } else { 1 };
        json!({"task": task, "score": 0.9, "human_minutes": minutes})
    };
    // The outcomes come before their jobs, so that none can be late.
    scene.report((0..120).map(|job| outcome(format!("job-{job}"))).collect()).await;
    unreported(&scene, 120).await;
    let verdict = scene.ripe_verdict().await;
    assert_eq!([&verdict["verdict"], &verdict["cost_basis"]], ["reject_cost", "effective"]);
    assert!((number(&verdict["arms"]["candidate"]["cost_per_job_usd"]) - 3.0).abs() < 0.01);
}

#[tokio::test]
async fn interrupted_calls_get_estimates_apart_from_cost_and_do_not_block_the_verdict() {
    let scene = Scene::start(PLAN).await;
    for task in (0..20).map(|job| format!("job-{job}")) {
        // The job's other calls come much later, and its window may have closed by then.
        scene.report(json!({"task": task, "success": true})).await;
        let messages = json!([{"role": "user", "content": task}]);
        let cut = json!({"model": "support", "messages": messages, "stream": true, "mock_break_after": 1});
        let url = format!("{}/chat/completions", scene.gateway);
        let request =
            holdgate_loadtest::Client::json_request(&url, &[("x-holdgate-task", &task)], &cut);
        assert!(scene.client.send(request.unwrap()).await.is_err());
    }
    let before = scene.get("/api/spend").await;
    assert_eq!([&before["unpriced_calls"], &before["estimated_calls"]], [20, 0]);
    assert_eq!(before["cost_usd"], "0");
    scene.work(0..240).await;
    let spend = eventually("the estimates", async || {
        Some(scene.get("/api/spend").await).filter(|spend| spend["estimated_calls"] == 20)
    });
    assert!(number(&spend.await["estimate_usd"]) > 0.0);
    let verdict = scene.ripe_verdict().await;
    assert_eq!(verdict["verdict"], "adopt", "{verdict}");
    assert_eq!(both_arms(&verdict, "unpriced_calls"), 20.0);
}

#[tokio::test]
async fn a_failing_candidate_loses_its_traffic_with_no_statistical_result() {
    let scene = Scene::start(&PLAN.replace("1500ms", "1h")).await;
    scene.mock.set_model("small", Behaviour { error_rate: 1.0, ..Behaviour::default() });
    unreported(&scene, 60).await;
    let verdict = scene.verdict().await;
    assert_eq!([&verdict["state"], &verdict["end_reason"]], ["ended", "candidate_failing"]);
    assert_eq!(verdict["verdict"], "insufficient_evidence");
    assert!(verdict["notes"][0].as_str().unwrap().contains("not a statistical result"));
    let errors = ["control", "candidate"].map(|arm| number(&verdict["arms"][arm]["error_rate"]));
    assert_eq!(errors, [0.0, 1.0]);
    assert!(verdict["arms"]["control"]["latency_p95_ms"].is_number());
    assert_eq!(scene.served_by().await, ["large"]);
}
