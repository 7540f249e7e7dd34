//! The admin listener's guard, errors and document.

use holdgate_loadtest::Client;
use serde_json::json;

use crate::harness::text;
use crate::scene::{PLAN, Scene, number};

#[tokio::test]
async fn every_documented_path_but_the_probes_needs_the_token() {
    let scene = Scene::start_with(PLAN, &[("HOLDGATE_ADMIN_TOKEN", "open sesame")]).await;
    let document = scene.client.get(&format!("{}/api/openapi.json", scene.admin)).await.unwrap();
    let (whole, document) = (document.text(), document.json());
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let url = format!("{}{}", scene.admin, path.replace(['{', '}'], ""));
            let wrong = [("authorization", "Bearer open sesame!")];
            let mut request = Client::json_request(&url, &wrong, &json!({})).unwrap();
            *request.method_mut() = method.to_uppercase().parse().unwrap();
            let status = scene.client.send(request).await.unwrap().status;
            assert_eq!(status, if path.ends_with('z') { 200 } else { 401 }, "{method} {path}");
        }
    }
    for reference in whole.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
    assert_eq!(scene.verdict().await["state"], "running");
    assert!(scene.run("experiments --admin ADMIN").await.status.success());
}

#[tokio::test]
async fn a_web_page_cannot_use_an_admin_listener_that_has_no_token() {
    let scene = Scene::start(PLAN).await;
    let url = format!("{}/api/experiments/trial/stop", scene.admin);
    for header in [("origin", "https://pages.example"), ("host", "pages.example")] {
        let request = Client::json_request(&url, &[header], &json!({})).unwrap();
        assert_eq!(scene.client.send(request).await.unwrap().status, 403);
    }
    assert_eq!(scene.verdict().await["state"], "running");
}

#[tokio::test]
async fn errors_have_a_fitting_status_and_name_the_cause() {
    let scene = Scene::start(PLAN).await;
    let mut answers = Vec::new();
    for (path, status, named) in [
        ("/api/experiments/trail/verdict", 404, "`trial`"),
        ("/api/routes/suport", 404, "`support`"),
        ("/api/calls/zz", 404, "zz"),
        ("/api/jobs/none", 404, "none"),
        ("/v1/models", 404, "admin listener"),
        ("/api/routes/support/rollback", 405, "GET"),
        ("/api/spend?by=colour", 422, "colour"),
        ("/api/spend?form=2026-01-01", 422, "form"),
        ("/api/plan?margin=wide&rate=0.5", 422, "in the query, margin: invalid float"),
        ("/api/spend?since=yesterday", 422, "yesterday"),
        ("/api/spend?since=2026-02-01&until=2026-01-01", 422, "later"),
        ("/api/plan?margin=NaN&rate=0.5", 422, "margin"),
    ] {
        answers.push((scene.ask(path, None).await, status, named));
    }
    for (changes, status, named) in [
        (json!({}), 409, "frozen"),
        (json!({"name": "b"}), 409, "already splits"),
        (json!({"name": null}), 422, "name"),
        (json!({"name": "a b"}), 422, "name"),
        (json!({"route": "none"}), 422, "route"),
        (json!({"margin": 5}), 422, "margin"),
        (json!({"margin": "wide"}), 422, "margin"),
        (json!({"outcome_window": null}), 422, "outcome_window"),
        (json!({"shair": 0.1}), 422, "shair"),
        (json!({"candidate": "mock/unknown"}), 422, "no price"),
        (json!({"agents": ["a".repeat(300_000)]}), 413, "limit"),
    ] {
        answers.push((scene.try_plan(changes).await, status, named));
    }
    for (answer, status, named) in answers {
        let error = &answer.json()["error"];
        assert_eq!(answer.status, status, "{error}");
        assert!(
            error["code"].is_string() && error["message"].to_string().contains(named),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_call_reads_back_as_its_reply_described_it_and_groups_add_up() {
    let scene = Scene::start(PLAN).await;
    let answer = scene.chat("support", "one").await;
    let call =
        scene.get(&format!("/api/calls/{}", answer.header("x-holdgate-call").unwrap())).await;
    for (field, header) in
        [("task", "task"), ("target", "target"), ("arm", "arm"), ("cost_usd", "cost")]
    {
        assert_eq!(call[field].as_str(), answer.header(&format!("x-holdgate-{header}")));
    }
    assert_eq!(call["input_tokens"], answer.json()["usage"]["prompt_tokens"]);
    scene.work(0..20).await;
    scene.chat("mock/unpriced", "two").await;
    for by in ["agent", "model", "provider", "route", "day"] {
        let spend = scene.get(&format!("/api/spend?since=&until=&by={by}")).await;
        for figure in ["calls", "unpriced_calls", "cost_usd"] {
            let sum: f64 =
                spend["groups"].as_array().unwrap().iter().map(|it| number(&it[figure])).sum();
            assert!(sum > 0.0 && (sum - number(&spend[figure])).abs() < 1e-12, "{by} {figure}");
        }
    }
    let shown = text(&scene.run("spend --by model --admin ADMIN").await.stdout);
    assert!(shown.contains("unknown") && shown.contains("real cost is higher"), "{shown}");
}
