//! An item's plan starts as it is, and gets traffic with no change to a client.

use holdgate_loadtest::{Behaviour, MockProvider};
use serde_json::{Value, json};

use super::{chat, dollars};
use crate::harness::{Holdgate, assert_says, eventually, mock};
use crate::stage::{assert_has, with};

const TEXT_KEY: (&str, &str) = ("HOLDGATE_TEXT_KEY", "a secret of at least thirty-two bytes");

async fn without_routes(env: &[(&str, &str)]) -> (Holdgate, MockProvider) {
    let mock = mock().await;
    let config = format!(
        "providers.mock.base_url = '{}'
         prices.large = {{ input = 20, output = 80 }}
         prices.small = {{ input = 2, output = 8 }}",
        mock.base_url()
    );
    (Holdgate::start_with(&config, env).await, mock)
}

#[tokio::test]
async fn a_plan_makes_the_route_under_the_name_that_clients_send() {
    for name in ["large", "mock/large"] {
        let (mut holdgate, mock) = without_routes(&[]).await;
        let body = chat(name, "", 200, 5);
        holdgate.ask_often("Ticket tagger <b>", 30, &body).await;
        holdgate.restart().await;
        let item = holdgate.only_advice().await;
        let wanted = json!({
            "name": "Ticket-tagger-b-cheaper", "route": name, "route_target": "mock/large",
            "agents": ["Ticket tagger <b>"], "candidates": {"small": "mock/small"},
            "differences": "repeat",
        });
        assert_has(&item["plan"], wanted);
        assert_has(&item["test"], json!({"recipients": ["mock (127.0.0.1)"], "labels": 0}));
        assert!(dollars(&item["test"]["cost_usd"]) < dollars(&item["plan"]["spend_limit_usd"]));
        let page = holdgate.ask("/advice", None).await.text();
        assert_says(&page, "with their prompts, will go to mock (127.0.0.1)");
        assert!(page.contains("Start shadow test") && !page.contains("<b>"), "{page}");

        holdgate.post("/api/experiments", item["plan"].clone()).await;
        holdgate.ask_often("Ticket tagger <b>", 35, &body).await;
        eventually("35 copies", async || {
            mock.totals().get("small").filter(|it| it.calls == 35).copied()
        })
        .await;
        // The copies are no workload, and the calls before and after the route are one.
        let answer = holdgate.get("/api/advice").await;
        let [workload] = answer["workloads"].as_array().unwrap().clone().try_into().unwrap();
        assert_eq!(workload["calls"], 65);
        let wanted = json!({"plan": null, "experiment": "Ticket-tagger-b-cheaper"});
        assert_has(&answer["advice"][0], wanted);

        holdgate.run_json("stop Ticket-tagger-b-cheaper --admin ADMIN").await;
        let again = holdgate.only_advice().await["plan"].take();
        assert_eq!(
            (&again["name"], again.get("route_target")),
            (&json!("Ticket-tagger-b-cheaper-2"), None)
        );
        holdgate.run_json("advise --start Ticket-tagger-b-cheaper-2 --admin ADMIN").await;
        let unknown = holdgate.run("advise --start nothing --admin ADMIN").await;
        assert_eq!(unknown.status.code(), Some(2));
    }
}

#[tokio::test]
async fn free_text_is_reviewed_and_says_first_that_it_needs_a_key() {
    for env in [&[][..], &[TEXT_KEY]] {
        let (holdgate, _mock) = without_routes(env).await;
        let prose = chat("large", "", 200, 150);
        holdgate.ask_often("writer", 40, &prose).await;
        let json = with(prose, json!({"response_format": {"type": "json_object"}}));
        holdgate.ask_often("", 30, &json).await;
        let [writer, extractor] = holdgate.advice().await.try_into().unwrap();
        assert_eq!(
            [&writer, &extractor].map(|it| &it["plan"]["differences"]),
            ["review", "repeat"]
        );
        assert_says(&extractor["test"]["notices"], "cover every agent that calls `large`");
        assert!(writer["test"]["labels"].as_u64().unwrap() > 100, "{writer}");

        let page = holdgate.page_text("/advice").await;
        assert_eq!(page.contains("Set HOLDGATE_TEXT_KEY"), env.is_empty(), "{page}");
        assert_eq!(page.matches("Start shadow test?").count(), 1 + env.len());
        let started = holdgate.ask("/api/experiments", Some(&writer["plan"])).await;
        assert_eq!(
            started.status == 201,
            writer["test"]["refusal"].is_null(),
            "{}",
            started.text()
        );
    }
}

#[tokio::test]
async fn a_model_that_lost_its_test_is_not_suggested_there_again() {
    let (holdgate, mock) = without_routes(&[]).await;
    mock.set_model("small", Behaviour { success_rate: 0.0, ..Behaviour::default() });
    let body = chat("large", "", 200, 5);
    holdgate.ask_often("tagger", 40, &body).await;
    holdgate.ask_often("sorter", 30, &body).await;
    let plan = holdgate.advice().await[0]["plan"].take();
    holdgate.post("/api/experiments", with(plan, json!({"outcome_window": "2s"}))).await;
    eventually("the verdict", async || {
        holdgate.ask_often("tagger", 5, &body).await;
        let verdict = holdgate.get("/api/experiments/tagger-cheaper/verdict").await;
        (verdict["verdict"] == "reject_quality").then_some(())
    })
    .await;
    assert_eq!(holdgate.only_advice().await["workload"]["agent"], "sorter");
}

#[tokio::test]
async fn a_lower_effort_is_tested_on_the_same_model() {
    let (holdgate, mock) = without_routes(&[]).await;
    let counted = json!({"mock_counted": {"answer": 5, "reasoning": 1000}});
    let body = with(chat("small", "", 200, 0), counted);
    holdgate.ask_often("thinker", 30, &body).await;
    let plan = holdgate.only_advice().await["plan"].take();
    let lowered = json!({"model": "mock/small", "set": {"reasoning_effort": "low"}});
    assert_eq!(plan["candidates"], json!({"low-effort": lowered}));
    holdgate.post("/api/experiments", plan).await;
    holdgate.ask_often("thinker", 1, &body).await;
    let output = eventually("the copy", async || {
        mock.totals().get("small").filter(|it| it.calls == 32).map(|it| it.output_tokens)
    });
    assert_eq!(output.await, 31 * 1005 + 505);
}

#[tokio::test]
async fn a_live_test_that_cannot_finish_in_time_is_offered_the_ways_that_can() {
    let (holdgate, _mock) = without_routes(&[]).await;
    let ways = async |more: &str| -> Vec<Value> {
        let forecast = holdgate.run_json(&format!("plan --margin 0.05 --rate 0.8 {more}")).await;
        forecast["alternatives"].as_array().unwrap().clone()
    };
    assert_eq!(ways("--per-day 500").await, [] as [Value; 0]);
    assert_eq!(ways("--per-day 1").await, [] as [Value; 0]);
    let offered = ways("--per-day 300 --reporting-rate 0.02").await;
    let kinds: Vec<_> = offered.iter().map(|it| [&it["mode"], &it["differences"]]).collect();
    let wanted =
        json!([["shadow", "repeat"], ["shadow", "review"], ["shadow", "judge"], ["live", null]]);
    assert_eq!(json!(kinds), wanted);
    let alone = holdgate.run_json("plan --margin 0.05 --differences review --per-day 300").await;
    let wanted =
        json!({"days": alone["days"], "labels": alone["expected_labels"], "cost_usd": null});
    assert_has(&offered[1], wanted);
    let printed = holdgate.printed("plan --margin 0.05 --rate 0.8 --per-day 40").await;
    assert_says(printed, "Plan it with `--differences review`");
}
