//! Which arm a call goes to, and which calls take no part.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::eventually;
use crate::scene::{PLAN, Scene, both_arms};

fn hello() -> serde_json::Value {
    json!({"model": "support", "messages": [{"role": "user", "content": "hello"}]})
}

#[tokio::test]
async fn a_job_keeps_its_arm_in_parallel_and_across_a_restart() {
    // The draws of these two tasks are pinned in the assignment's own vectors.
    let plan = PLAN.replace("trial", "try-mini").replace("seed = 7", "seed = 42");
    let mut scene = Scene::start(&plan).await;
    for _ in 0..2 {
        for (task, arm, target) in
            [("ticket-1", "candidate", "mock/small"), ("ticket-2", "control", "mock/large")]
        {
            for answer in join_all((0..5).map(|_| scene.chat("support", task))).await {
                assert_eq!(answer.header("x-holdgate-arm"), Some(arm));
                assert_eq!(answer.header("x-holdgate-target"), Some(target));
            }
        }
        scene.restart().await;
    }
    let job = scene.get("/api/jobs/ticket-1").await;
    assert_eq!(job["calls"].as_array().unwrap().len(), 10);
    assert_eq!(
        job["arms"],
        json!([{"experiment": "try-mini", "stage": "test", "arm": "candidate"}])
    );
}

#[tokio::test]
async fn a_drawn_seed_is_frozen_with_the_plan() {
    let mut scene = Scene::start(&PLAN.replace("seed = 7", "")).await;
    let before = scene.get("/api/experiments/trial").await;
    scene.restart().await;
    let after = scene.get("/api/experiments/trial").await;
    assert!(before["plan"]["seed"].is_u64());
    assert_eq!([&after["plan"], &after["plan_digest"]], [&before["plan"], &before["plan_digest"]]);
}

#[tokio::test]
async fn untagged_calls_other_agents_and_earlier_jobs_are_left_out() {
    let scene = Scene::start("").await;
    let tagged = |task| [("x-holdgate-task", task), ("x-holdgate-agent", "helper")];
    scene.call("/chat/completions", &tagged("early"), &hello()).await;
    scene.plan(json!({"agents": ["helper"], "share": 0.99})).await;
    for headers in [&[("x-holdgate-agent", "helper")], &[("x-holdgate-task", "other")]] {
        let answer = scene.call("/chat/completions", headers, &hello()).await;
        assert_eq!(answer.header("x-holdgate-target"), Some("mock/large"));
    }
    for task in ["early", "new"] {
        scene.call("/chat/completions", &tagged(task), &hello()).await;
    }
    let verdict = scene.ripe_verdict().await;
    assert_eq!([&verdict["unenrolled"], &verdict["arms"]["candidate"]["units"]], [3, 1]);
}

#[tokio::test]
async fn enrol_untagged_makes_each_call_a_unit() {
    let scene = Scene::start(&format!("{PLAN}enrol_untagged = true")).await;
    let mut arms = BTreeSet::new();
    for _ in 0..40 {
        let answer = scene.call("/chat/completions", &[], &hello()).await;
        arms.insert(answer.header("x-holdgate-arm").unwrap().to_owned());
    }
    assert_eq!((arms.len(), &scene.verdict().await["unenrolled"]), (2, &json!(0)));
}

#[tokio::test]
async fn a_user_s_jobs_share_one_arm_and_are_one_unit() {
    let scene = Scene::start(&format!("{PLAN}unit = \"user\"")).await;
    let mut pairs = BTreeSet::new();
    for job in 0..60 {
        let (task, user) = (format!("job-{job}"), format!("user-{}", job % 12));
        let headers = [("x-holdgate-task", task.as_str()), ("x-holdgate-user", &user)];
        let answer = scene.call("/chat/completions", &headers, &hello()).await;
        pairs.insert((user, answer.header("x-holdgate-arm").unwrap().to_owned()));
    }
    assert_eq!(pairs.len(), 12);
    let jobs = eventually("every job to mature", async || {
        let verdict = scene.verdict().await;
        (both_arms(&verdict, "jobs") == 60.0).then_some(verdict)
    });
    assert_eq!(both_arms(&jobs.await, "units"), 12.0);
}
