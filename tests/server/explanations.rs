//! A verdict names the real reason that it is what it is, and promises nothing else.

use serde_json::{Value, json};

use crate::harness::{assert_says, eventually};
use crate::scene::{PLAN, Scene};
use crate::stage::assert_has;

async fn chats(scene: &Scene, jobs: u32) -> Vec<String> {
    let tasks: Vec<_> = (0..jobs).map(|number| format!("job-{number}")).collect();
    for task in &tasks {
        scene.chat("support", task).await;
    }
    tasks
}

fn successes(tasks: &[String], source: &str) -> Value {
    tasks.iter().map(|task| json!({"task": task, "success": true, "source": source})).collect()
}

#[tokio::test]
async fn missing_and_late_outcomes_are_told_apart_and_neither_gets_a_time_left() {
    let scene = Scene::start(PLAN).await;
    let tasks = chats(&scene, 50).await;
    let seconds_left = async || {
        scene.get("/api/experiments/trial/progress").await["candidates"]["candidate"]["seconds_left"].take()
    };
    assert_eq!(seconds_left().await, Value::Null);
    assert_says(&scene.ripe_verdict().await["summary"], "check that outcomes are reported");
    scene.report(json!({"task": "job_0", "success": true})).await;
    assert_says(&scene.verdict().await["summary"], "name no known job");
    scene.report(successes(&tasks, "system")).await;
    assert_says(&scene.verdict().await["summary"], "came after `outcome_window`");
    assert_eq!(seconds_left().await, Value::Null);
}

#[tokio::test]
async fn calls_that_cannot_take_part_are_named_and_an_open_test_is_not_called_verified() {
    for (keys, agent, wanted) in [
        ("", "", "5 of the route's jobs had no task id"),
        ("agents = ['helper']", "Helper", "the test is for agent `helper`"),
    ] {
        let scene = Scene::start(&format!("{PLAN}{keys}")).await;
        for _ in 0..5 {
            let body = json!({"model": "support", "messages": []});
            scene.call("/chat/completions", &[("x-holdgate-agent", agent)], &body).await;
        }
        assert_says(&scene.verdict().await["summary"], wanted);
        for shown in [
            scene.printed("verdict trial --admin ADMIN").await,
            scene.printed("experiments --admin ADMIN").await,
            scene.page_text("/experiments/trial").await,
            scene.page_text("/experiments").await,
        ] {
            assert!(shown.contains("randomised") && !shown.contains("verified"), "{shown}");
        }
    }
}

#[tokio::test]
async fn a_rejected_arm_is_not_unbeaten_and_its_share_is_not_jobs_with_no_id() {
    let scene = Scene::start("").await;
    scene.set_success_rate("tiny", 0.1);
    let candidates = json!({"good": "mock/small", "poor": "mock/tiny"});
    scene.plan(json!({"candidate": null, "candidates": candidates, "margin": 0.02})).await;
    scene.work(0..120).await;
    assert_eq!(scene.ripe_verdict().await["arms"]["poor"]["verdict"], "reject_quality");
    scene.work(120..150).await;
    let verdict = scene.verdict().await;
    assert_eq!(verdict["frontier"], json!(["good"]));
    assert_has(&verdict["left_out"], json!({"no_id": 0, "dropped_arms": verdict["unenrolled"]}));
    let printed = scene.printed("verdict trial --admin ADMIN").await;
    assert!(
        printed.contains("drew a dropped candidate") && !printed.contains("no id"),
        "{printed}"
    );
}

#[tokio::test]
async fn a_fresh_audit_label_shows_before_its_job_is_mature() {
    let scene = Scene::start("").await;
    scene.plan(json!({"outcome_source": "judge", "audit_rate": 1, "outcome_window": "1h"})).await;
    let tasks = chats(&scene, 1).await;
    scene.report(successes(&tasks, "judge")).await;
    scene.report(successes(&tasks, "human")).await;
    assert_says(scene.page_text("/experiments/trial").await, "1 1 not counted yet");
    assert_says(scene.printed("verdict trial --admin ADMIN").await, "past the outcome window: 1.");
}

#[tokio::test]
async fn a_cap_below_the_mean_job_is_warned_of_and_its_jobs_are_shown() {
    let scene = Scene::start("").await;
    scene.work(100..130).await;
    let warning = "gets 402 for its further calls, in every arm";
    let form = "/new-experiment/forecast?margin=0.1&route=support&max_job_cost=0.00001";
    assert_says(scene.page_text(form).await, warning);
    assert_says(&scene.plan(json!({"max_job_cost": 0.00001})).await["warnings"][0], warning);
    assert_eq!(scene.get("/api/attention").await[0]["kind"], "capped_jobs");
    for task in chats(&scene, 10).await {
        assert_eq!(scene.chat("support", &task).await.status, 402);
    }
    let control = scene.ripe_verdict().await["arms"]["control"].take();
    let page = scene.page_text("/experiments/trial").await;
    assert_says(
        &page,
        &format!("In control, {0} of {0} jobs reached max_job_cost", control["jobs"]),
    );
    assert_says(&page, "Each counts as a success");
}

#[tokio::test]
async fn silence_counts_only_as_far_as_failures_are_reported_and_the_assumption_is_said() {
    let assumption = "assumes that every failure is reported";
    let scene = Scene::start(&format!("{PLAN}missing_outcome = 'success'")).await;
    for line in [
        "check",
        "verdict trial --admin ADMIN",
        "plan --margin 0.05 --rate 0.86 --missing-outcome success",
    ] {
        assert_says(scene.printed(line).await, assumption);
    }
    let plan = "plan --margin 0.05 --rate 0.86 --missing-outcome success";
    let [all, few] = [
        scene.run_json(plan).await,
        scene.run_json(&format!("{plan} --reporting-rate 0.08")).await,
    ];
    assert!(few["expected_units"].as_u64() > all["expected_units"].as_u64().map(|it| 10 * it));
    assert_eq!(few["warnings"], json!([]));

    let scene = Scene::start("").await;
    let keys = json!({"missing_outcome": "success", "reporting_rate": 0.2, "outcome_window": "1h"});
    assert_eq!(scene.plan(keys).await["plan"]["method"], "holdgate/2");
    assert_says(
        &scene.verdict().await["summary"],
        "20 points in true outcomes is 4 in reported ones",
    );
}

#[tokio::test]
async fn sparse_feedback_does_not_pass_a_much_worse_candidate() {
    let scene = Scene::start("").await;
    let keys = json!({"missing_outcome": "success", "reporting_rate": 0.2, "outcome_window": "3s", "max_units": 5000});
    scene.plan(keys).await;
    // The candidate fails half of its jobs and a fifth of those are reported: a drop of 10 points
    // as reported, well inside the stated margin of 20.
    let mut of_candidate = 0;
    for task in (0..800).map(|number| format!("job-{number}")) {
        let answer = scene.chat("support", &task).await;
        let is_candidate = answer.header("x-holdgate-arm") == Some("candidate");
        of_candidate += u32::from(is_candidate);
        if is_candidate && of_candidate % 10 == 0 {
            scene.report(json!({"task": task, "success": false})).await;
        }
    }
    let decided = async || Some(scene.verdict().await).filter(|it| it["final"] == true);
    assert_eq!(eventually("a verdict", decided).await["verdict"], "reject_quality");
}
