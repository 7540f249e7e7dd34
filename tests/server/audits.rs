//! From a judge's labels, through people's, to a verdict and a scorecard.

use serde_json::{Value, json};

use crate::contracts::CONTRACT;
use crate::harness::text;
use crate::scene::Scene;
use crate::stage::assert_has;

const LINK: &str = "[server]\ntask_url = 'https://desk.example/#/t/{task}'\n";

/// Runs jobs with ids that a spreadsheet would run, and has a judge label each.
async fn judged_work(scene: &Scene, jobs: u32, judge: impl Fn(u32) -> bool) -> Vec<bool> {
    let mut is_control = Vec::new();
    for job in 0..jobs {
        let task = format!("=job {job}");
        // Before the call, so that no label is late on a slow machine.
        scene.report(json!({"task": task, "success": judge(job), "source": "judge"})).await;
        let body = json!({"model": "support", "messages": [{"role": "user", "content": task}]});
        let headers = [("x-holdgate-task", task.as_str()), ("x-holdgate-agent", "helper")];
        let answer = scene.call("/chat/completions", &headers, &body).await;
        is_control.push(answer.header("x-holdgate-arm") != Some("candidate"));
    }
    is_control
}

/// Out as CSV and back in, as a spreadsheet saves it.
async fn label_all(scene: &Scene, truth: impl Fn(usize) -> bool) -> Value {
    scene.run_json("audit --out audit.csv --admin ADMIN").await;
    let mut filled = String::from("Task;Success\r\n");
    for row in std::fs::read_to_string(scene.path("audit.csv")).unwrap().lines().skip(1) {
        let task = row.split(',').next().unwrap();
        let job = task.strip_prefix("'=job ").unwrap().parse().unwrap();
        filled += &format!("{task};{}\r\n", if truth(job) { "TRUE" } else { "no" });
    }
    scene.write("filled.csv", filled);
    scene.run_json("audit --in filled.csv --admin ADMIN").await
}

#[tokio::test]
async fn an_audit_turns_a_judges_adopt_into_a_rejection() {
    let mut scene = Scene::start(LINK).await;
    scene.plan(json!({"outcome_source": "judge", "audit_rate": 0.4})).await;
    let is_control = judged_work(&scene, 300, |_| true).await;
    let waiting = scene.ripe_verdict().await;
    assert_has(&waiting, json!({"verdict": "incomplete", "reason": "judge_not_audited"}));
    scene.restart().await;
    let next = scene.get("/api/audits/next?limit=300").await;
    assert!(
        next["waiting"] == waiting["labels_needed"]
            && (90..150).contains(&next["waiting"].as_u64().unwrap())
    );
    let task = next["tasks"][0]["task"].as_str().unwrap();
    let link = format!("https://desk.example/#/t/%3Djob%20{}", &task[5..]);
    assert_eq!(next["tasks"][0], json!({"task": task, "link": link}));

    let is_drawn =
        |task: &String| next["tasks"].as_array().unwrap().iter().any(|it| it["task"] == *task);
    let others = (0..300).map(|job| format!("=job {job}")).filter(|task| !is_drawn(task));
    scene
        .post("/api/outcomes", others.map(|task| json!({"task": task, "success": true})).collect())
        .await;
    assert_eq!(scene.verdict().await["arms"], waiting["arms"], "volunteered labels change nothing");

    assert_eq!(label_all(&scene, |job| is_control[job] || job % 4 == 0).await["waiting"], 0);
    let verdict = scene.verdict().await;
    assert_has(&verdict, json!({"verdict": "reject_quality", "label": "verified"}));
    assert_has(&verdict["arms"]["candidate"], json!({"late": 0}));
    assert_eq!(verdict["arms"]["candidate"]["judge"]["judged_rate"], 1.0);
    assert!(text(&scene.run("verdict trial --admin ADMIN").await.stdout).contains("judge's bias"));
    scene.write("record.json", scene.get("/api/experiments/trial/record").await.to_string());
    assert_eq!(scene.run_json("verify record.json").await["verdict"], "reject_quality");
}

#[tokio::test]
async fn a_trusted_judge_gives_only_an_estimate() {
    let scene = Scene::start("").await;
    scene.plan(json!({"outcome_source": "judge", "trust_judge": true})).await;
    judged_work(&scene, 200, |_| true).await;
    assert_has(&scene.ripe_verdict().await, json!({"verdict": "adopt", "label": "estimate"}));
    scene.write("record.json", scene.get("/api/experiments/trial/record").await.to_string());
    assert_eq!(scene.run_json("verify record.json").await["label"], "estimate");
}

#[tokio::test]
async fn a_scorecard_waits_for_its_audit_and_then_corrects_the_judge() {
    let scene = Scene::start(&format!("{CONTRACT}audit_rate = 0.6")).await;
    judged_work(&scene, 300, |job| job % 10 < 8).await;
    let card = scene.get("/api/agents/helper/scorecard").await;
    assert_eq!(
        (&card["decision"], &card["figures"]["success_rate"]),
        (&json!("INCOMPLETE"), &Value::Null)
    );
    assert_eq!(card["judge"]["waiting"], scene.get("/api/audits/next").await["waiting"]);

    scene.write("wrong.csv", "task,success\n'=job 1,yes\n1E+17,yes\n");
    let refused = scene.run("audit --in wrong.csv --admin ADMIN").await;
    assert!(text(&refused.stderr).contains("no job `1E+17`") && refused.status.code() == Some(2));
    assert_eq!(scene.get("/api/agents/helper/scorecard").await["judge"], card["judge"]);

    label_all(&scene, |job| job % 10 < 5).await;
    assert!(!scene.run("audit --out audit.csv --admin ADMIN").await.status.success());
    let card = scene.get("/api/agents/helper/scorecard").await;
    assert_has(
        &card["judge"],
        json!({"judged_rate": 0.8, "direction": "lenient", "sensitivity": 1.0}),
    );
    assert_has(&card["terms"][0], json!({"term": "min_success_rate", "grade": "misses"}));
    scene.write("record.json", scene.get("/api/agents/helper/record").await.to_string());
    assert_eq!(scene.run_json("verify record.json").await["decision"], card["decision"]);
}
