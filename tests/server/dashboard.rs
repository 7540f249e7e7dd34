//! The dashboard's pages, as far as they need no browser.

use holdgate_holdout::describe::{count, dollars};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::scene::{PLAN, Scene};
use crate::stage::assert_has;

const PAGES: &[&str] = &[
    "/",
    "/?period=24h&by=model",
    "/?period=7d",
    "/advice",
    "/experiments",
    "/experiments/trial",
    "/new-experiment",
    "/routes",
    "/routes/support",
    "/agents",
    "/agents/helper",
    "/spend",
    "/spend?by=month,tag:team,user&where=agent=helper",
    "/contract",
    "/contract?agent=helper",
    "/contract?agent=unheard-of",
    "/keys",
    "/new-key",
    "/new-route",
    "/changes",
    "/jobs",
    "/audit",
];

async fn page(scene: &Scene, path: &str) -> String {
    let answer = scene.ask(path, None).await;
    assert_eq!(answer.status, 200, "{path}: {}", answer.text());
    answer.text()
}

#[tokio::test]
async fn every_page_stands_with_and_without_data_and_loads_nothing_from_elsewhere() {
    let scene = Scene::start(&format!("{PLAN}\n[contracts.helper]\nmin_success_rate = 0.5")).await;
    assert!(page(&scene, "/").await.contains(&format!("OPENAI_BASE_URL={}", scene.gateway)));
    for jobs in [0..0, 0..1, 1..150] {
        scene.work(jobs).await;
        scene.ripe_verdict().await;
        for path in PAGES {
            let answer = scene.ask(path, None).await;
            let (html, policy) = (answer.text(), answer.header("content-security-policy").unwrap());
            assert_eq!(answer.status, 200, "{path}");
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
            for unwanted in ["NaN", "inf%", "synthetic", "style=", "<script>", "=\"http", "=\"//"] {
                assert!(!html.contains(unwanted), "{unwanted} in {path}: {html}");
            }
        }
    }
    assert!(!page(&scene, "/").await.contains("OPENAI_BASE_URL"));
    for asset in ["dashboard.css", "dashboard.js", "icon.svg"] {
        assert!(!page(&scene, &format!("/assets/{asset}")).await.is_empty());
    }
}

#[tokio::test]
async fn pages_show_the_figures_of_the_api_and_offer_what_the_state_allows() {
    let scene = Scene::start(PLAN).await;
    let offers = async |wanted: &[&str]| {
        let html = page(&scene, "/experiments/trial").await;
        let ids = html.split("data-opens=\"").skip(1).map(|it| it.split('"').next().unwrap());
        assert_eq!(ids.collect::<Vec<_>>(), wanted);
    };
    offers(&["stop", "promote-anyway"]).await;
    scene.work(0..400).await;
    let (verdict, spend) = (scene.ripe_verdict().await, scene.get("/api/spend").await);
    let (overview, html) = (page(&scene, "/").await, page(&scene, "/experiments/trial").await);
    let money = |amount: &serde_json::Value| dollars(amount.as_str().unwrap().parse().ok());
    assert!(overview.contains(&money(&spend["cost_usd"])));
    assert!(
        overview
            .contains(&format!("{} calls in 400 jobs", count(spend["calls"].as_u64().unwrap())))
    );
    assert!(
        overview.contains(&money(&scene.get("/api/routes/support/savings").await["saved_usd"]))
    );
    assert!(html.contains("Adopt mock/small") && html.contains(">verified<"));
    assert!(html.contains(verdict["summary"].as_str().unwrap().split('`').next().unwrap()));
    assert!(html.contains(&money(&verdict["arms"]["candidate"]["cost_per_success_usd"])));
    offers(&["promote", "stop"]).await;
    scene.post("/api/experiments/trial/promote", json!({})).await;
    offers(&["roll-back"]).await;
    scene.roll_back(json!({})).await;
    offers(&[]).await;
    assert!(page(&scene, "/experiments/trial").await.contains("adopted, then rolled back"));
}

#[tokio::test]
async fn an_unknown_cost_never_reads_as_zero() {
    let scene = Scene::start("").await;
    scene.chat("mock/unpriced", "one").await;
    for path in ["/", "/jobs?task=one"] {
        let html = page(&scene, path).await;
        assert!(html.contains("class=\"absent\">unknown") && !html.contains("$0.00"), "{html}");
    }
    scene.chat("support", "one").await;
    assert!(page(&scene, "/jobs?task=one").await.contains("≥\u{a0}$"));
}

#[tokio::test]
async fn a_refused_call_among_unpriced_ones_does_not_make_the_spend_known() {
    let scene = Scene::start("").await;
    scene.chat("mock/unpriced", "one").await;
    let refused = json!({"id": "a", "task": "two", "model": "mock/unpriced", "status": 429});
    scene.post("/api/import", json!({"calls": [refused]})).await;
    assert_has(&scene.get("/api/spend").await, json!({"calls": 2, "unpriced_calls": 1}));
    let html = page(&scene, "/").await;
    assert!(html.contains("class=\"absent\">unknown") && !html.contains("$0.00"), "{html}");
}

#[tokio::test]
async fn names_and_task_ids_stay_text() {
    let name = "\"'><i>`&/?#%=";
    let scene =
        Scene::start(&format!("{PLAN}\n[routes.{}]\nmodel = 'mock/large'", json!(name))).await;
    let call = |id: &str, model: &str| {
        json!({
            "id": id, "task": name, "agent": name, "model": model, "input_tokens": 9,
            "output_tokens": 9,
        })
    };
    let calls = [call("a", "mock/large"), call("b", &format!("mock/{name}"))];
    scene.post("/api/import", json!({"calls": calls})).await;
    scene.post("/api/experiments/trial/promote", json!({"force": true, "reason": name})).await;
    let escaped = utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
    let own = ["/agents/", "/routes/", "/jobs?task=", "/contract?agent=", "/audit?labelled="]
        .map(|it| format!("{it}{escaped}"));
    let listing =
        ["/", "/?by=model", "/agents", "/routes", "/jobs", "/new-experiment", "/experiments/trial"];
    for path in own.iter().map(String::as_str).chain(listing) {
        let html = page(&scene, path).await;
        assert!(html.contains("&#60;i&#62;") && !html.contains("<i>"), "{path}: {html}");
    }
    assert!(page(&scene, "/jobs").await.contains(&format!("href=\"/jobs?task={escaped}\"")));
    let missing = scene.ask(&format!("/experiments/{escaped}"), None).await;
    assert!(missing.status == 404 && !missing.text().contains("<i>"));
}

#[tokio::test]
async fn a_bad_address_gets_a_page_that_says_why() {
    let scene = Scene::start(PLAN).await;
    for (path, status, named) in [
        ("/experiments/trail", 404, "<code>trial</code>"),
        ("/routes/none", 404, "<code>none</code>"),
        ("/agents/none", 404, "<code>none</code>"),
        ("/jobs?task=none", 404, "There is no job"),
        ("/?period=year", 422, "year"),
        ("/audit?skip=-1", 422, "skip"),
    ] {
        let answer = scene.ask(path, None).await;
        assert_eq!(answer.status, status, "{path}");
        assert!(
            answer.text().starts_with("<!doctype html>") && answer.text().contains(named),
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_forecast_is_the_planners_or_says_what_it_lacks() {
    let scene = Scene::start("").await;
    let forecast = async |query| page(&scene, &format!("/new-experiment/forecast?{query}")).await;
    let plan = scene.get("/api/plan?margin=0.05&rate=0.8").await;
    let units = format!("{} jobs", count(plan["expected_units"].as_u64().unwrap()));
    assert!(
        forecast("margin=0.05&rate=0.8&route=support&candidate=mock/sm").await.contains(&units)
    );
    assert!(forecast("margin=0.05&route=support").await.contains("<code>base_rate</code>"));
    assert!(forecast("margin=&rate=0.8").await.contains("Give a margin"));
}

#[tokio::test]
async fn a_mistyped_path_gets_a_page_in_a_browser_and_a_trailing_slash_is_dropped() {
    let scene = Scene::start(PLAN).await;
    let open = async |path: &str, accept| {
        let request = http::Request::get(format!("{}{path}", scene.admin)).header("accept", accept);
        scene.client.send(request.body(Default::default()).unwrap()).await.unwrap()
    };
    for (path, accept, start) in [
        ("/experimnets", "text/html,*/*", "<!doctype html>"),
        ("/experimnets", "*/*", "{"),
        ("/api/experimnets/", "text/html,*/*", "{"),
        ("//pages.example/", "text/html", "<!doctype html>"),
    ] {
        let answer = open(path, accept).await;
        assert!(
            answer.status == 404 && answer.text().starts_with(start),
            "{path}: {}",
            answer.text()
        );
    }
    assert_eq!(open("/jobs/?task=a", "text/html").await.header("location"), Some("/jobs?task=a"));
}
