//! What each call is recorded to have used and cost.

mod background;
mod batches;
mod media;

use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};

use crate::scene::Scene;
use crate::stage::*;

/// Answers with the request's own `reply` field.
fn dictated(request: &Received) -> Reply {
    Reply::json(200, &request.json()["reply"])
}

#[tokio::test]
async fn every_endpoint_is_metered_plain_and_streamed() {
    let scene = Scene::start("").await;
    let tokens = json!({"large": {"input": 1000, "cached": 800, "output": 100, "reasoning": 60}});
    let messages = json!([{"role": "user", "content": "Name a colour."}]);
    for (path, endpoint, prompt) in [
        (CHAT, "chat", json!({"messages": messages})),
        ("/completions", "completions", json!({"prompt": "Name a colour."})),
        ("/responses", "responses", json!({"input": "Name a colour."})),
        ("/messages", "messages", json!({"messages": messages, "max_tokens": 100})),
    ] {
        for stream in [false, true] {
            let fields = json!({"model": "support", "stream": stream, "mock_usage": tokens});
            let answer = scene.call(path, &[], &with(prompt.clone(), fields)).await;
            assert_eq!(answer.header("x-holdgate-cost"), (!stream).then_some("0.0016"), "{path}");
            assert_eq!(answer.header("x-holdgate-task"), answer.header("x-holdgate-call"));
            assert_has(
                &scene.record_of(&answer).await,
                json!({"endpoint": endpoint, "streamed": stream, "ending": "complete",
                       "target": "mock/large", "input_tokens": 1000, "cache_read_tokens": 800,
                       "output_tokens": 100, "cost_usd": "0.0016"}),
            );
        }
    }
    let tokens = json!({"large": {"input": 1000, "output": 0}});
    let request = json!({"model": "support", "input": "teal", "mock_usage": tokens});
    let answer = scene.call("/embeddings", &[], &request).await;
    assert_eq!(answer.header("x-holdgate-cost"), Some("0.002"));
    assert_has(&scene.spend().await, json!({"calls": 9, "cost_usd": "0.0148"}));
}

#[tokio::test]
async fn every_provider_case_is_exact_and_reaches_the_client_unchanged() {
    let lines = include_str!("../../gateway/tests/data/provider-cases.jsonl").lines();
    let cases: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    let field = |case: &Value, name: &str| case[name].as_str().unwrap().to_owned();
    let replies = cases.iter().map(|case| {
        let reply = Reply::new(case["status"].as_u64().unwrap() as u16);
        let reply = reply.header("content-type", &field(case, "content_type"));
        field(case, "body").as_bytes().chunks(97).fold(reply, Reply::bytes)
    });
    let rates = cases.iter().flat_map(|case| {
        let rates = case["prices"].as_object().unwrap().iter();
        rates.map(|(name, rate)| format!("prices.{}.{name} = {rate}\n", case["name"]))
    });
    let stage = Stage::start(&rates.collect::<String>(), in_turn(Vec::from_iter(replies))).await;
    for case in &cases {
        let fields = json!({"model": case["name"], "stream_options": {"include_usage": true}});
        let path = field(case, "endpoint").replace("/v1", "");
        let answer = stage.call(&path, &[], &with(case["request"].clone(), fields)).await;
        assert_eq!(answer.status.as_u16(), case["status"], "{}", case["name"]);
        assert_eq!(answer.text(), case["body"], "{}", case["name"]);
        let record = stage.record_of(&answer).await;
        for (name, wanted) in case["expect"].as_object().unwrap() {
            let is_unreported = record[name].is_null() && wanted == 0;
            assert!(is_unreported || record[name] == *wanted, "{name}: {record}");
        }
    }
    assert_eq!(stage.spend().await["calls"], 44);
}

#[tokio::test]
async fn tiers_long_prompts_and_reported_charges_set_the_cost() {
    let prices = r#"
prices.tiered.input = 2
prices.tiered.output = 8
prices.tiered.long_context = [{ above = 2000, prices = { input = 4, output = 12 } }]
prices.tiered.tiers.flex = { input = 1, output = 4 }"#;
    let stage = Stage::start(prices, dictated).await;
    let used = |input: u64| json!({"prompt_tokens": input, "completion_tokens": 10});
    let unknown = |why: &str| json!({"cost_usd": null, "unpriced_reason": why});
    for (reply, wanted) in [
        (json!({"usage": used(1999)}), json!({"cost_usd": "0.004078"})),
        (json!({"usage": used(2000)}), json!({"cost_usd": "0.00408"})),
        (json!({"usage": used(2001)}), json!({"cost_usd": "0.008124"})),
        (json!({"usage": used(1000), "service_tier": "flex"}), json!({"cost_usd": "0.00104"})),
        (json!({"usage": used(1000), "service_tier": "priority"}), unknown("no_tier_price")),
        (
            json!({"usage": used(1000), "model": "tiered-2027-01-01"}),
            json!({"cost_usd": "0.00208"}),
        ),
        (json!({"usage": used(1000), "model": "small"}), json!({"cost_usd": "0.000208"})),
        (
            json!({"usage": with(used(1000), json!({"cost": 0.5}))}),
            json!({"cost_usd": "0.5", "cost_source": "provider"}),
        ),
        (json!({"usage": {"prompt_tokens": -1, "completion_tokens": 1}}), unknown("bad_usage")),
        (json!({"choices": []}), unknown("no_usage")),
    ] {
        let answer = stage.call(CHAT, &[], &json!({"model": "tiered", "reply": reply})).await;
        assert_eq!(answer.header("x-holdgate-cost"), wanted["cost_usd"].as_str(), "{reply}");
        assert_has(&stage.record_of(&answer).await, wanted);
    }
    assert_has(&stage.spend().await, json!({"calls": 10, "unpriced_calls": 3}));
}

#[tokio::test]
async fn messages_count_cache_writes_beside_input_and_later_figures_replace_earlier() {
    let written =
        json!({"input_tokens": 3, "cache_creation_input_tokens": 1000, "output_tokens": 10});
    let last = json!({"input_tokens": 20, "cache_read_input_tokens": 980, "output_tokens": 10});
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last}),
        json!({"type": "message_stop"}),
    ];
    let replies = [Reply::json(200, json!({"usage": written})), Reply::sse(events.map(event))];
    let stage = Stage::start("", in_turn(replies)).await;
    for (request, wanted) in [
        (
            plain(),
            json!({"input_tokens": 1003, "cache_write_tokens": 1000, "cost_usd": "0.002586"}),
        ),
        (
            streamed(),
            json!({"input_tokens": 1000, "cache_read_tokens": 980, "cost_usd": "0.00061"}),
        ),
    ] {
        let answer = stage.call("/messages", &[], &request).await;
        assert_has(&stage.record_of(&answer).await, wanted);
    }
}

#[tokio::test]
async fn two_replies_with_one_id_are_two_calls_over_one_connection() {
    let stage = Stage::start("", healthy).await;
    for _ in 0..2 {
        stage.chat("support", "twice").await;
    }
    let calls = stage.calls_of("twice").await;
    assert_eq!(calls.len(), 2);
    assert_eq!(calls[0]["response_id"], calls[1]["response_id"]);
    assert_ne!(calls[0]["id"], calls[1]["id"]);
    assert_eq!(stage.spend().await["cost_usd"], "0.0032");
    assert_eq!(stage.main.connections(), 1);
}

#[tokio::test]
async fn a_reply_too_large_to_hold_arrives_whole_and_is_metered() {
    let vector = "0.25,".repeat(3_600_000);
    let body = format!(r#"{{"data":[[{vector}1]],"usage":{{"prompt_tokens":1000}}}}"#);
    let stage = Stage::start("", in_turn([Reply::json(200, &body)])).await;
    let answer = stage.call("/embeddings", &[], &json!({"model": "support", "input": "x"})).await;
    assert!(answer.body == body);
    assert_eq!(stage.record_of(&answer).await["cost_usd"], "0.002");
}
