//! A test that makes its own route, under a name that clients already send, changes nothing for them.

use holdgate_loadtest::{Answer, Received, Reply};
use serde_json::{Value, json};

use crate::harness::{Holdgate, assert_says};
use crate::stage::*;

const OWN_KEY: (&str, &str) = ("authorization", "Bearer sk-the-clients-own");

async fn try_on(holdgate: &Holdgate, route: &str, target: &str, changes: Value) -> Answer {
    let plan = json!({
        "name": "advised", "mode": "shadow", "route": route, "route_target": target,
        "candidate": "other/small", "margin": 0.1, "min_saving": 0.2, "differences": "repeat",
        "spend_limit_usd": 5, "agents": ["tested"],
    });
    holdgate.ask("/api/experiments", Some(&with(plan, changes))).await
}

/// What each provider gets when a client calls `model` in every way, and what the client gets.
async fn exchanges(stage: &Stage, model: &str, key: (&str, &str)) -> Vec<String> {
    let known = [stage.main.received().len(), stage.other.received().len()];
    let body = with(plain(), json!({"model": model, "max_tokens": 9}));
    let mut answers = Vec::new();
    for path in [CHAT, "/messages", "/responses", "/embeddings", "/messages/count_tokens"] {
        answers.push(stage.call(path, &[key], &body).await);
    }
    answers.push(stage.send("GET /models", &[key], "").await);
    answers.push(stage.send(&format!("GET /models/{model}"), &[key], "").await);
    let mut seen: Vec<_> =
        answers.iter().map(|it| format!("{} {}", it.status, it.text())).collect();
    for (provider, known) in [&stage.main, &stage.other].into_iter().zip(known) {
        seen.extend(provider.received()[known..].iter().map(|it| {
            format!("{} {} {:?} {}", provider.address(), it.path, it.headers, it.text())
        }));
    }
    seen
}

#[tokio::test]
async fn clients_and_providers_see_the_same_bytes_before_and_after() {
    let limited = "keys.app.key_env = 'APP_KEY'\nkeys.app.routes = ['support']";
    // With these, `claude-large` means one provider in Chat and the other in Messages.
    let by_api = "providers.main.apis = ['chat']\nproviders.other.preset = 'anthropic'\n\
                  prices.claude-large = { input = 2, output = 8 }";
    for (more, model, target, key) in [
        ("", "large", "main/large", OWN_KEY),
        ("", "other/large", "other/large", OWN_KEY),
        (by_api, "claude-large", "main/claude-large", OWN_KEY),
        (by_api, "claude-large", "other/claude-large", OWN_KEY),
        (limited, "large", "main/large", ("x-api-key", APP_KEY)),
    ] {
        let mut stage = Stage::start(more, healthy).await;
        let before = exchanges(&stage, model, key).await;
        let started = try_on(&stage, model, target, json!({})).await;
        assert_eq!(started.status, 201, "{}", started.text());
        assert_eq!(started.json()["plan"]["control"], target);
        stage.restart().await;
        assert_eq!(exchanges(&stage, model, key).await, before, "{model} on {target}");
    }
}

#[tokio::test]
async fn the_test_gets_the_calls_and_can_be_promoted_and_rolled_back() {
    let stage = Stage::start("", healthy).await;
    try_on(&stage, "main/large", "main/large", json!({"agents": null})).await;
    let answer = stage.chat("main/large", "job").await;
    assert_eq!(stage.record_of(&answer).await["route"], "main/large");
    let by_force = json!({"force": true, "reason": "it is cheaper"});
    stage.post("/api/experiments/advised/promote", by_force).await;
    stage.post("/api/experiments/advised/stop", json!({})).await;
    assert_eq!(stage.target_of("main/large").await, "other/small");
    stage.post("/api/routes/main%2Flarge/rollback", json!({})).await;
    assert_eq!(stage.target_of("main/large").await, "main/large");
}

#[tokio::test]
async fn nothing_is_made_unless_the_plan_starts_and_no_call_moves() {
    let stage = Stage::start("", healthy).await;
    for (route, target, changes, status, named) in [
        ("large", "main/large", json!({"margin": 7}), 422, "margin"),
        ("large", "main/large", json!({"candidate": "main/free"}), 422, "no price"),
        ("large", "large", json!({}), 422, "route_target"),
        ("fresh", "nobody/large", json!({}), 422, "no provider `nobody`"),
        ("large", "other/large", json!({}), 409, "would move them all"),
        ("support", "other/large", json!({}), 409, "goes to `main/large`"),
    ] {
        let answer = try_on(&stage, route, target, changes).await;
        assert_eq!(answer.status, status, "{}", answer.text());
        assert_says(answer.text(), named);
    }
    assert_eq!(stage.changes("").await, ["file: Set to `main/large`."]);
    assert_eq!(try_on(&stage, "support", "main/large", json!({})).await.status, 201);
    assert_eq!(try_on(&stage, "fresh", "other/large", json!({"name": "b"})).await.status, 201);
    assert_eq!(stage.target_of("fresh").await, "other/large");
    assert_says(stage.page_text("/routes/fresh/edit").await, "clients send go on to that provider");
}

#[tokio::test]
async fn a_client_of_another_provider_still_fetches_its_stored_reply_with_its_own_key() {
    let stored = |_: &Received| {
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        Reply::json(200, json!({"id": "resp_1", "status": "completed", "usage": usage}))
    };
    let stage = Stage::start_both("", healthy, stored).await;
    let bare = stage.config("").replace("server.default_provider = \"main\"", "");
    stage.reload(&bare.replace("routes.support.model = \"main/large\"", "")).await.unwrap();
    assert_eq!(try_on(&stage, "main/large", "main/large", json!({})).await.status, 201);
    stage.call("/responses", &[OWN_KEY], &json!({"model": "other/large", "input": "Hi"})).await;
    assert_eq!(stage.send("GET /responses/resp_1", &[OWN_KEY], "").await.status, 200);
    assert_eq!(stage.other.received()[1].header(OWN_KEY.0), Some(OWN_KEY.1));
}

#[tokio::test]
async fn a_route_that_would_edit_or_move_calls_is_not_made_by_a_test() {
    let stage = Stage::start("", healthy).await;
    let edited = json!({"route_target": {"model": "main/large", "set": {"temperature": 0}}});
    for (route, changes, cause) in [
        ("large", edited, "would change every call"),
        ("other/unpriced", json!({}), "would move them all"),
    ] {
        let refused = try_on(&stage, route, "main/large", changes).await;
        assert_eq!(refused.status, 409, "{}", refused.text());
        assert_says(refused.text(), cause);
    }
    assert_eq!(stage.get("/api/routes").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_table_in_the_file_makes_it_an_ordinary_route() {
    let stage = Stage::start("", healthy).await;
    assert_eq!(try_on(&stage, "large", "main/large", json!({})).await.status, 201);
    let is_listed = async || stage.send("GET /models", &[], "").await.text().contains("\"large\"");
    assert!(!is_listed().await);
    let table = "routes.large = { model = 'main/large', fallbacks = ['other/small'] }";
    stage.reload(&stage.config(table)).await.unwrap();
    assert!(is_listed().await);
}
