//! What a new user sees: the checklist, and pages that use words where the API has keys.

use holdgate_loadtest::Reply;
use http::Method;
use serde_json::json;

use crate::harness::{Holdgate, assert_says};
use crate::scene::{PLAN, Scene};
use crate::stage::{APP_KEY, CHAT, Stage, in_turn, plain};

const STEPS: [&str; 4] =
    ["Make a first call", "Name the agent behind each call", "Get advice", "Start a test"];
const FAILED: &str = "The latest call failed.";

/// How each step stands. The list is empty once the checklist has gone.
async fn steps(holdgate: &Holdgate) -> Vec<String> {
    let page = holdgate.page_text("/").await;
    let standing = |step| Some(page.split_once(step)?.1.lines().next()?.trim().to_owned());
    STEPS.into_iter().filter_map(standing).collect()
}

#[tokio::test]
async fn the_checklist_stays_until_it_is_done_and_through_restarts() {
    let refusal = Reply::json(401, json!({"error": {"message": "Incorrect API key"}}));
    let mut stage = Stage::start("", in_turn([refusal])).await;
    assert_eq!(steps(&stage).await, ["Next", "To do", "To do", "To do"]);
    let named = [("x-holdgate-agent", "helper")];
    assert_eq!(stage.call(CHAT, &named, &plain()).await.status, 401);
    for _ in 0..2 {
        assert_eq!(steps(&stage).await, ["Next", "To do", "To do", "To do"]);
        let page = stage.page_text("/").await;
        assert_says(&page, "Provider main answered 401 for large. It did not accept the key");
        assert!(!page.contains("Nothing does"), "{page}");
        stage.restart().await;
    }
    stage.call(CHAT, &[], &plain()).await;
    assert_eq!(steps(&stage).await, ["Done", "Next", "To do", "To do"]);
    assert!(!stage.page_text("/").await.contains(FAILED));
    stage.call(CHAT, &named, &plain()).await;
    stage.restart().await;
    assert_eq!(steps(&stage).await, ["Done", "Done", "Next", "To do"]);
    assert_says(stage.page_text("/").await, "the most so far is 1");
    for _ in 1..30 {
        stage.call(CHAT, &named, &plain()).await;
    }
    assert_eq!(steps(&stage).await, ["Done", "Done", "Done", "Next"]);
    assert_says(stage.page_text("/").await, "What to try first");
    let plan = json!({
        "name": "first", "route": "support", "candidate": "other/small", "margin": 0.1,
        "min_saving": 0.2, "outcome_window": "1h",
    });
    stage.post("/api/experiments", plan).await;
    stage.post("/api/experiments/first/stop", json!({})).await;
    stage.restart().await;
    assert_eq!(steps(&stage).await, [""; 0]);
}

#[tokio::test]
async fn the_checklist_explains_a_call_that_reached_no_provider() {
    let limited = "keys.app = { key_env = 'APP_KEY', routes = ['support'] }";
    let stage = Stage::start(limited, in_turn([])).await;
    let key = [("x-api-key", APP_KEY)];
    for (headers, body, wanted) in [
        (&[("x-api-key", "a-wrong-secret")], plain(), "401: the API key is missing or unknown"),
        (&key, json!({"model": "main/large"}), "403: key app may use only the routes"),
        (&key, json!({"model": ["a-wrong-secret"]}), "400: it cannot be used as it is written"),
    ] {
        stage.call(CHAT, headers, &body).await;
        let page = stage.page_text("/").await;
        assert_says(&page, &format!("{FAILED} holdgate answered {wanted}"));
        assert!(!page.contains("a-wrong-secret") && !page.contains(APP_KEY), "{page}");
    }
    stage.call(CHAT, &key, &plain()).await;
    assert!(!stage.page_text("/").await.contains(FAILED));
}

#[tokio::test]
async fn the_lines_follow_keys_that_are_made_while_it_runs() {
    let scene = Scene::start("").await;
    assert!(!scene.page_text("/").await.contains("HOLDGATE_KEY"));
    scene.post("/api/keys", json!({"name": "ana"})).await;
    assert_says(scene.page_text("/").await, "Set HOLDGATE_KEY to this server's client key ana.");
    scene.ask_by(Method::DELETE, "/api/keys/ana", None).await;
    assert_says(scene.page_text("/").await, "Calls need a client key, and none reaches a model.");
}

#[tokio::test]
async fn imported_calls_count_as_first_calls_and_charges_do_not() {
    let scene = Scene::start("").await;
    let charge =
        json!({"id": "c", "task": "one", "agent": "helper", "name": "search", "cost_usd": 1});
    assert_eq!(scene.call("/costs", &[], &charge).await.status, 200);
    assert_eq!(steps(&scene).await, ["Next", "To do", "To do", "To do"]);
    let call = json!({"id": "a", "agent": "helper", "model": "mock/large", "cost_usd": 1});
    scene.post("/api/import", json!({"calls": [call]})).await;
    assert_eq!(steps(&scene).await[..2], ["Done", "Done"]);
}

#[tokio::test]
async fn terms_and_decisions_read_as_words() {
    let contract = "[contracts.helper]
        min_success_rate = 0.5
        max_cost_per_success = 1
        max_p95_job_cost = 1200
        min_net_value = -0.5
        min_gain_over_baseline = 0
        max_job_spend = 0.00001
        max_job_calls = 100
        value_per_success = 8
        baseline = { cost_per_attempt = 5, success_rate = 0.7 }";
    let scene = Scene::start(&format!("{PLAN}\n{contract}\n[contracts.idle]")).await;
    scene.work(0..30).await;
    assert_eq!(scene.get("/api/agents/helper/scorecard").await["decision"], "ASSIST");
    for path in ["/", "/agents", "/agents/helper", "/agents/idle"] {
        let page = scene.page_text(path).await;
        for code in ["min_", "max_", "_per_", "SCALE", "ASSIST", "STOP", "INCOMPLETE"] {
            assert!(!page.contains(code), "{code} in {path}: {page}");
        }
    }
    for (path, wanted) in [
        ("/", "Keep it, with oversight: it misses “most spend in one job”."),
        ("/agents", "No decision yet"),
        ("/agents/helper", "Lowest success rate50%"),
        ("/agents/helper", "Most spend in one job$0.00001"),
        ("/agents/helper", "percentile job$1,200.00"),
        ("/agents/helper", "Lowest net value per job-$0.50"),
        ("/experiments/trial", "Most that quality may drop20 points"),
        ("/experiments/trial", "Cost comparedper success"),
    ] {
        assert_says(scene.page_text(path).await, wanted);
    }
}

#[tokio::test]
async fn the_amounts_of_a_column_share_their_decimals() {
    let scene = Scene::start("").await;
    let call = |task: &str, cost: &str| json!({"id": task, "task": task, "model": "mock/large", "cost_usd": cost});
    let amounts = async |calls| {
        scene.post("/api/import", json!({"calls": calls})).await;
        let page = scene.page_text("/jobs").await.replace("&#60;\u{a0}", "<");
        let rows = page.lines().filter(|row| row.contains('$'));
        rows.map(|row| row[row.find(['<', '$']).unwrap()..].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        amounts(vec![call("a", "0.25"), call("b", "0.00125")]).await,
        ["$0.25000", "$0.00125"]
    );
    assert_eq!(amounts(vec![call("c", "1500")]).await, ["$1,500.00", "$0.25", "<$0.01"]);
    let small = json!({"id": "d", "agent": "helper", "model": "mock/large", "cost_usd": "0.123"});
    scene.post("/api/import", json!({"calls": [small]})).await;
    for path in ["/", "/spend"] {
        let page = scene.ask(path, None).await.text();
        assert!(page.contains(">$1,500.25<") && page.contains(">$0.12<"), "{path}: {page}");
    }
}
