//! `server.retention`, on a ledger whose traffic has been moved into the past.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Holdgate, eventually, text};
use crate::scene::{PLAN, Scene};

const HUNDRED_DAYS: i64 = 100 * 86_400_000_000;
const RETENTION: &str = "[server]\nretention = '30d'";
const FIGURES: [&str; 5] = [
    "/api/experiments",
    "/api/experiments/trial/verdict",
    "/api/experiments/trial/record",
    "/api/routes/support/savings",
    "/api/routes",
];

/// Moves an exported log 100 days into the past. The times keep their length, so every event keeps
/// its position.
pub(crate) fn aged(export: &str) -> String {
    let mut lines = String::new();
    for line in export.lines().filter(|line| !line.starts_with(r#"{"sha256""#)) {
        let mut line: Value = serde_json::from_str(line).unwrap();
        for time in ["call/started", "outcome/at", "outcome/received", "trial_opened/opened"] {
            if let Some(at) = line.pointer_mut(&format!("/event/{time}")) {
                *at = json!(at.as_i64().unwrap() - HUNDRED_DAYS);
            }
        }
        if let Some(Value::String(decision)) = line.pointer_mut("/event/decision")
            && let Some(at) =
                decision.parse::<Value>().unwrap().pointer("/judged/judgement/mature_before")
        {
            let earlier = at.as_i64().unwrap() - HUNDRED_DAYS;
            *decision = decision.replace(&at.to_string(), &earlier.to_string());
        }
        lines += &format!("{line}\n");
    }
    let digest: String = Sha256::digest(&lines).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{lines}{}\n", json!({"sha256": digest}))
}

async fn figures(holdgate: &Holdgate) -> Vec<Value> {
    let mut figures = Vec::new();
    for path in FIGURES {
        figures.push(holdgate.get(path).await);
    }
    figures.push(holdgate.get("/api/spend?by=model").await["groups"].take());
    figures.push(text(&holdgate.run("export --admin ADMIN").await.stdout).into());
    figures
}

#[tokio::test]
async fn old_calls_go_and_spend_savings_verdicts_and_records_stay() {
    let scene = Scene::start(PLAN).await;
    scene.work(0..200).await;
    scene.ripe_verdict().await;
    scene.force_promotion("trial").await;
    scene.work(200..400).await;
    let log = text(&scene.run("export --log --admin ADMIN").await.stdout);
    let mut old = Holdgate::new(&scene.config(PLAN), &[]);
    old.write("log.jsonl", aged(&log));
    old.run_json("import log.jsonl").await;
    old.launch().await;
    let (before, dropped_job) = (figures(&old).await, old.get("/api/jobs/job-300").await);
    assert_eq!(old.get("/api/spend").await["rolled_up_before"], Value::Null);

    old.write_config(&scene.config(&format!("{RETENTION}\n{PLAN}")));
    old.restart().await;
    eventually("the round", async || old.log().contains("dropped old calls").then_some(())).await;
    assert_eq!(figures(&old).await, before);
    assert!(old.get("/api/spend").await["rolled_up_before"].is_string());
    old.get("/api/jobs/job-7").await;
    let gone = old.ask("/api/jobs/job-300", None).await;
    assert!(gone.status == 404 && gone.text().contains("retention"), "{}", gone.text());
    old.write("record.json", old.get("/api/experiments/trial/record").await.to_string());
    assert!(old.run("verify record.json").await.status.success());

    let call = &dropped_job["calls"][0];
    let row =
        json!({"id": call["id"], "model": "mock/large", "at": call["started_at"], "cost_usd": 1});
    old.write("again.jsonl", row.to_string());
    let imported = old.run("import again.jsonl --agent helper --admin ADMIN").await;
    assert!(text(&imported.stdout).contains("Left out, as retention"), "{imported:?}");
    old.crash_and_restart().await;
    assert_eq!(figures(&old).await[..6], before[..6]);
    assert!(old.run("check").await.status.success());
}

#[tokio::test]
async fn a_contract_s_window_is_kept_and_a_scorecard_of_dropped_jobs_is_refused() {
    let now = jiff::Timestamp::now();
    let days_ago = |days: i64| (now - jiff::SignedDuration::from_hours(24 * days)).to_string();
    let row = |(number, days)| {
        format!(
            "{}\n",
            json!({"id": format!("call-{number}"), "model": "m/x", "at": days_ago(days), "cost_usd": 1})
        )
    };
    let rows: String = (0..).zip([100; 50].into_iter().chain([50, 1])).map(row).collect();
    let config =
        "[server]\nretention = '2d'\nadmin = '127.0.0.1:0'\n[contracts.helper]\nwindow = '60d'";
    let mut holdgate = Holdgate::new(config, &[]);
    holdgate.write("calls.jsonl", rows);
    holdgate.run_json("import calls.jsonl --agent helper").await;
    holdgate.launch().await;
    eventually("the round", async || holdgate.log().contains("dropped old").then_some(())).await;
    assert_eq!(holdgate.get("/api/spend").await["cost_usd"], "52");
    assert_eq!(holdgate.get("/api/agents/helper/scorecard").await["figures"]["spend_usd"], "2");
    let path = format!("/api/agents/helper/scorecard?since={}", days_ago(120));
    let refused = holdgate.ask(&path, None).await;
    assert!(refused.status == 422 && refused.text().contains("retention"), "{}", refused.text());
    let too_short = holdgate.reload(&config.replace("2d", "2h")).await.unwrap_err();
    assert!(too_short.contains("at least `1d`"), "{too_short}");
}
