//! What must never reach a provider, or be recorded as a success, when models are exchanged.

use holdgate_loadtest::Reply;
use serde_json::json;

use crate::harness::assert_says;
use crate::stage::*;

#[tokio::test]
async fn one_vendor_never_gets_the_key_of_another() {
    let stage = Stage::start(
        "providers.other.preset = 'openai'\nroutes.cheap.model = 'other/gpt-6-luna'",
        healthy,
    )
    .await;
    let request = with(plain(), json!({"model": "cheap"}));
    let answer = stage.call("/messages", &[("x-api-key", "sk-ant-secret")], &request).await;
    assert_eq!(answer.status, 400);
    assert_says(answer.text(), "set `providers.other.api_key_env`");
    assert!(stage.other.received().is_empty());
}

#[tokio::test]
async fn a_target_s_token_limit_holds_for_every_client() {
    let more = "providers.main.apis = ['chat']\nroutes.short.model = { model = 'main/gpt-6-luna', set = { max_tokens = 500 } }";
    let stage = Stage::start(more, healthy).await;
    for (path, request) in [
        ("/messages", with(plain(), json!({"model": "short", "max_tokens": 32_000}))),
        ("/responses", json!({"model": "short", "input": "Hi.", "max_output_tokens": 32_000})),
    ] {
        stage.call(path, &[], &request).await;
        let sent = stage.main.received().pop().unwrap().json();
        let limits = ["max_tokens", "max_completion_tokens"].map(|name| sent[name].as_u64());
        assert_eq!(limits.into_iter().flatten().collect::<Vec<_>>(), [500], "{path}");
    }
}

#[tokio::test]
async fn a_thinking_budget_stays_below_a_lowered_limit_and_a_blank_reply_block_is_left_out() {
    let more =
        "providers.other.preset = 'anthropic'\nroutes.cheap.model = 'other/claude-haiku-4-5'";
    let stage = Stage::start(more, healthy).await;
    let text = |text| json!({"type": "text", "text": text});
    let messages = json!([{"role": "user", "content": "Hi."},
        {"role": "assistant", "content": [text("\n\n"), text("Hello.")]}, {"role": "user", "content": "More."}]);
    let thinking = json!({"type": "enabled", "budget_tokens": 100_000});
    let request = json!({"model": "cheap", "max_tokens": 128_000, "thinking": thinking, "messages": messages});
    stage.call("/messages", &[], &request).await;
    let sent = stage.other.received().pop().unwrap().json();
    assert_eq!([&sent["max_tokens"], &sent["thinking"]["budget_tokens"]], [64_000, 48_000]);
    assert_eq!(sent["messages"][1]["content"], json!([text("Hello.")]));
}

#[tokio::test]
async fn a_name_or_path_that_only_resembles_a_known_one_passes_unchanged() {
    let stage = Stage::start("providers.other.preset = 'openai'", healthy).await;
    stage.call(CHAT, &[], &with(plain(), json!({"model": "other/gpt-5-prod"}))).await;
    assert_eq!(stage.other.received()[0].path, "/v1/chat/completions");
    let vertex = "/projects/p/locations/l/publishers/google/models/m:generateContent";
    stage.call(vertex, &[], &json!({"contents": []})).await;
    assert_eq!(stage.main.received()[0].path, format!("/v1{vertex}"));
}

#[tokio::test]
async fn a_reply_that_cannot_be_translated_is_a_failure_with_its_cost() {
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{\"a\":"}});
    let choice = json!({"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
    let reply =
        json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    let stage =
        Stage::start("providers.main.apis = ['chat']", in_turn([Reply::json(200, reply)])).await;
    let answer = stage.call("/messages", &[], &plain()).await;
    assert_eq!(answer.status, 502);
    let record = stage.record_of(&answer).await;
    assert_has(&record, json!({"ending": "failed", "output_tokens": 5}));
    assert!(answer.header("x-holdgate-cost").is_some_and(|cost| cost.starts_with("0.0")));
}

#[tokio::test]
async fn a_responses_stream_that_opens_with_an_overflow_falls_back() {
    let stream = |last: serde_json::Value| {
        let created = json!({"type": "response.created", "response": {"id": "r"}});
        let text = format!("data: {created}\n\ndata: {last}\n\n");
        (text.clone(), Reply::sse([text]))
    };
    let error = json!({"code": "context_length_exceeded", "message": "Too long."});
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    let (_, overflow) = stream(json!({"type": "response.failed", "response": {"error": error}}));
    let (whole, answer) =
        stream(json!({"type": "response.completed", "response": {"usage": usage}}));
    let more = "routes.wide = { model = 'main/small', fallbacks = ['main/large', 'other/small'], fallback_on = ['context_length'] }";
    let stage = Stage::start(more, in_turn([overflow, answer])).await;
    let answer = stage
        .call("/responses", &[], &json!({"model": "wide", "input": "Hi.", "stream": true}))
        .await;
    assert_eq!(answer.header("x-holdgate-target"), Some("main/large"));
    assert_eq!(answer.text(), whole);
}

#[tokio::test]
async fn a_stream_with_a_broken_tool_call_is_a_failure_with_its_cost() {
    let call = json!({"index": 0, "id": "c", "function": {"name": "f", "arguments": "{\"a\":"}});
    let first = event(json!({"choices": [{"delta": {"tool_calls": [call]}}]}));
    let broken = Reply::sse([first].into_iter().chain(last_events()));
    let stage = Stage::start("providers.main.apis = ['chat']", in_turn([broken])).await;
    let stream = stage.call("/messages", &task("job"), &streamed()).await.text();
    assert_says(&stream, "arguments are no JSON object");
    assert!(!stream.contains("content_block_stop"), "{stream}");
    assert_has(&stage.only_call_of("job").await, json!({"ending": "failed", "cost_usd": "0.0016"}));
}

#[tokio::test]
async fn a_model_that_refuses_stop_sequences_is_passed_over() {
    let more = "providers.other.preset = 'openai'
        routes.first = { model = 'other/o4-mini', fallbacks = ['main/large'] }
        routes.second = { model = 'main/large', fallbacks = ['other/o4-mini'] }
        routes.edited.model = { model = 'other/o4-mini', remove = ['stop'] }
        routes.meant.model = { model = 'other/o4-mini', set = { stop = 'MINE' } }";
    let stage = Stage::start(more, in_turn([Reply::json(500, json!({}))])).await;
    for (route, status, target) in [
        ("second", 500, "main/large"),
        ("first", 200, "main/large"),
        ("edited", 200, "other/o4-mini"),
        ("meant", 200, "other/o4-mini"),
    ] {
        let answer =
            stage.call(CHAT, &[], &with(plain(), json!({"model": route, "stop": "END"}))).await;
        let got = (answer.status.as_u16(), answer.header("x-holdgate-target"));
        assert_eq!(got, (status, Some(target)), "{route}");
    }
    assert_eq!(stage.other.received().len(), 2);
}

#[tokio::test]
async fn remove_headers_drops_a_client_s_key_and_spares_the_provider_s_own() {
    let more = "providers.other.api_key_env = 'OTHER_KEY'
        routes.keyed.model = { model = 'other/small', remove_headers = ['Authorization'] }
        routes.keyless.model = { model = 'main/small', remove_headers = ['Authorization'] }";
    let stage = Stage::start(more, healthy).await;
    for route in ["keyed", "keyless"] {
        let request = with(plain(), json!({"model": route}));
        stage.call(CHAT, &[("authorization", "Bearer own-key")], &request).await;
    }
    assert_eq!(
        stage.other.received()[0].header("authorization"),
        Some(&*format!("Bearer {OTHER_KEY}"))
    );
    assert_eq!(stage.main.received()[0].header("authorization"), None);
}
