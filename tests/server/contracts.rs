//! Contracts and scorecards in a running server.

use holdgate_loadtest::{Reply, ScriptedProvider};
use http::Method;
use serde_json::{Value, json};

use crate::harness::{eventually, text};
use crate::scene::{Scene, number};
use crate::stage::{assert_has, assert_refused};

pub(crate) const CONTRACT: &str = "
[contracts.helper]
min_success_rate = 0.8
max_cost_per_success = 2
max_p95_job_cost = 8
min_net_value = 0
min_gain_over_baseline = 0
max_job_spend = 0.15
max_job_calls = 8
human_hourly_cost = 60
value_per_success = 8
baseline = { name = 'people', cost_per_attempt = 5, success_rate = 0.7 }
";
const CARD: &str = "/api/agents/helper/scorecard";
const TERMS: &str = "/api/agents/helper/contract";

async fn call_as(scene: &Scene, agent: &str, task: &str) -> holdgate_loadtest::Answer {
    let headers = [("x-holdgate-agent", agent), ("x-holdgate-task", task)];
    let body = json!({"model": "support", "messages": [{"role": "user", "content": "Hi"}]});
    scene.call("/chat/completions", &headers, &body).await
}

#[tokio::test]
async fn an_agent_is_graded_and_its_record_verifies() {
    let scene = Scene::start(CONTRACT).await;
    assert_eq!(scene.get(CARD).await["decision"], "INCOMPLETE");
    scene.work(0..30).await;
    let card = scene.run_json("scorecard helper --admin ADMIN --require scale").await;
    assert_has(&card, json!({"agent": "helper", "contract_version": 1, "decision": "SCALE"}));
    assert_eq!(card["figures"]["spend_usd"], scene.get("/api/spend").await["cost_usd"]);
    assert_eq!(
        scene.run("scorecard helper --admin ADMIN --require STOP").await.status.code(),
        Some(3)
    );
    assert!(
        scene
            .ask("/api/agents/helpr/scorecard", None)
            .await
            .text()
            .contains("did you mean `helper`")
    );

    let record = scene.run("record --agent helper --admin ADMIN").await.stdout;
    scene.write("record.json", &record);
    assert_eq!(scene.run_json("verify record.json --card card.html").await["decision"], "SCALE");
    assert!(std::fs::read_to_string(scene.path("card.html")).unwrap().contains("helper: SCALE"));
    scene.write(
        "forged.json",
        text(&record).replacen("_millionths\":1000000", "_millionths\":0", 1),
    );
    assert_eq!(scene.run("verify forged.json --card no.html").await.status.code(), Some(1));
    assert!(!scene.path("no.html").exists());
}

#[tokio::test]
async fn jobs_are_task_ids_and_calls_without_one() {
    let scene = Scene::start("").await;
    for task in ["one", "one", "one", "", ""] {
        call_as(&scene, "helper", task).await;
    }
    assert_has(
        &scene.get(CARD).await["figures"],
        json!({"jobs": 3, "calls": 5, "cost_per_outcome_usd": null}),
    );
}

#[tokio::test]
async fn every_change_is_a_version_and_a_past_window_keeps_its_own() {
    let mut scene = Scene::start(CONTRACT).await;
    scene.work(0..25).await;
    let before = jiff::Timestamp::now();
    let mut stricter = scene.get(TERMS).await["versions"][0]["contract"].clone();
    stricter["max_job_calls"] = 1.into();
    for _ in 0..2 {
        assert_eq!(scene.ask_by(Method::PUT, TERMS, Some(&stricter)).await.json()["version"], 2);
    }
    scene.restart().await;
    assert_has(&scene.get(CARD).await, json!({"contract_version": 2, "decision": "ASSIST"}));
    let past = scene.get(&format!("{CARD}?until={before}")).await;
    assert_has(&past, json!({"contract_version": 1, "decision": "SCALE"}));

    for (bad, complaint) in
        [(json!({"min_success_rate": 80}), "0 to 1"), (json!({"max_cost": 1}), "max_cost")]
    {
        let answer = scene.ask_by(Method::PUT, TERMS, Some(&bad)).await;
        assert!(answer.status == 422 && answer.text().contains(complaint), "{}", answer.text());
    }
    let weekly = format!("{CONTRACT}budget = {{ usd = 1, period = '3d' }}");
    assert!(scene.reload(&scene.config(&weekly)).await.unwrap_err().contains("24h, 7d or 30d"));
    scene.reload(&scene.config(&CONTRACT.replace("= 0.8", "= 0.9"))).await.unwrap();
    assert_eq!(scene.get(TERMS).await["version"], 3);
    scene.reload(&scene.config("")).await.unwrap();
    let ended = scene.get(TERMS).await;
    assert!(ended["version"].is_null() && ended["versions"].as_array().unwrap().len() == 3);
}

#[tokio::test]
async fn spend_with_no_contract_and_with_no_agent_stand_apart() {
    let scene = Scene::start(CONTRACT).await;
    let mut costs = Vec::new();
    for agent in ["helper", "stray", ""] {
        costs.push(
            call_as(&scene, agent, agent).await.header("x-holdgate-cost").unwrap().to_owned(),
        );
    }
    scene.report(json!({"task": "stray", "success": true, "value_usd": 1})).await;
    let all = scene.run_json("agents --admin ADMIN").await;
    assert_eq!(
        [&all["no_contract"]["spend_usd"], &all["no_agent"]["spend_usd"]],
        [&costs[1], &costs[2]]
    );
    let stray = all["agents"].as_array().unwrap().iter().find(|it| it["agent"] == "stray").unwrap();
    assert!(
        (number(&stray["figures"]["profit_usd"]) + number(&json!(costs[1])) - 1.0).abs() < 1e-12
    );
    assert_eq!(stray["labels"]["profit_usd"], "attributed");

    let before = jiff::Timestamp::now();
    scene.ask_by(Method::DELETE, TERMS, None).await;
    assert_eq!(scene.get("/api/agents").await["no_contract"]["calls"], 2);
    assert_eq!(scene.get(&format!("/api/agents?until={before}")).await["no_contract"]["calls"], 1);
}

#[tokio::test]
async fn only_an_enforced_budget_stops_calls() {
    let terms = |enforce| {
        format!(
            "[contracts.helper]\nmax_job_calls = 1\nmax_job_spend = 0\nbudget = {{ usd = 0.0001, period = '24h', enforce = {enforce} }}"
        )
    };
    let mut scene = Scene::start(&terms(true)).await;
    assert_eq!(call_as(&scene, "helper", "job").await.status, 200);
    assert_refused(&call_as(&scene, "helper", "job").await, 402, "budget_reached");
    assert_eq!(call_as(&scene, "other", "job").await.status, 200);
    scene.restart().await;
    assert_eq!(call_as(&scene, "helper", "job").await.status, 402);
    scene.reload(&scene.config(&terms(false))).await.unwrap();
    assert_eq!(call_as(&scene, "helper", "job").await.status, 200);
}

#[tokio::test]
async fn a_changed_decision_and_a_missed_budget_are_announced_once() {
    let receiver = ScriptedProvider::start(|_| Reply::new(200)).await.unwrap();
    let more = format!(
        "{CONTRACT}budget = {{ usd = 5, period = '7d' }}\n[webhooks.team]\nurl = '{}'\nsecret_env = 'SECRET'",
        receiver.base_url()
    );
    let mut scene =
        Scene::start_with(&more, &[("SECRET", "whsec_YSBzaWduaW5nIGtleSBvZiBlbm91Z2ggbGVuZ3Ro")])
            .await;
    let heard = async |count: usize| {
        let messages = || receiver.received().iter().map(|it| it.json()).collect::<Vec<Value>>();
        eventually("a webhook", async || Some(messages()).filter(|it| it.len() >= count)).await
    };
    scene.work(0..25).await;
    assert_has(
        &heard(1).await[0]["data"],
        json!({"agent": "helper", "decision": "SCALE", "previous": "INCOMPLETE"}),
    );
    let charge = json!({"id": "1", "task": "job-0", "name": "search", "cost_usd": 6});
    assert_eq!(scene.call("/costs", &[], &charge).await.status, 200);
    let mut kinds: Vec<_> =
        heard(3).await.iter().map(|it| it["type"].as_str().unwrap().to_owned()).collect();
    kinds.sort();
    assert_eq!(kinds, ["budget", "decision", "decision"]);
    scene.restart().await;
    let decisions = scene.get(TERMS).await["decisions"].clone();
    assert_eq!(decisions.as_array().unwrap().len(), 2);
    assert_has(&decisions[1], json!({"decision": "ASSIST", "over_budget": true}));
}

#[tokio::test]
async fn the_export_adds_up_to_spend_and_keeps_names_as_text() {
    let scene = Scene::start("").await;
    scene.work(0..10).await;
    for agent in ["=1+1", "a;@SUM(1)", ""] {
        call_as(&scene, agent, "shared").await;
    }
    scene.chat("mock/unlisted", "unpriced").await;
    let charge = json!({"id": "1", "task": "job-0", "name": "-x", "cost_usd": "0.000000000001", "at": "2026-01-01T23:59:59Z"});
    scene.call("/costs", &[], &charge).await;
    let (csv, spend) =
        (text(&scene.run("export --admin ADMIN").await.stdout), scene.get("/api/spend").await);
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    for (column, name) in rows[0].iter().enumerate().filter(|(_, name)| spend.get(name).is_some()) {
        let cells = rows[1..].iter().map(|row| row[column]).filter(|cell| !cell.is_empty());
        let sum: holdgate_pricing::Usd =
            cells.map(|cell| cell.parse::<holdgate_pricing::Usd>().unwrap()).sum();
        assert_eq!(sum.to_string(), spend[name].to_string().trim_matches('"'), "{name}");
    }
    assert_eq!(rows[1][..3], ["2026-01-01", "helper", "charge/-x"]);
    assert!(csv.contains(",'=1+1,") && csv.contains(",a;'@SUM(1),"), "{csv}");
    let unpriced = rows.iter().find(|row| row[2] == "mock/unlisted").unwrap();
    assert_eq!(unpriced[10..12], ["", "measured"]);
}
