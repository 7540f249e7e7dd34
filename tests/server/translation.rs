//! Translation in routes, fallbacks, tests and judges. `other` speaks only Messages here.

mod conversations;
mod safeguards;

use holdgate_loadtest::{Received, Reply};
use serde_json::{Value, json};

use crate::harness::{assert_says, eventually};
use crate::stage::*;

const OTHER: &str = "providers.other.apis = ['messages']\n";

/// Its reply costs $0.00016 on the model `small`.
fn anthropic(request: &Received) -> Reply {
    let usage = json!({"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100});
    let content = json!([{"type": "text", "text": "Teal."}]);
    match &*request.path {
        "/v1/messages" => {
            Reply::json(200, json!({"content": content, "stop_reason": "end_turn", "usage": usage}))
        }
        _ => Reply::json(200, json!({"input_tokens": 12})),
    }
}

fn direct(more: Value) -> Value {
    with(with(plain(), json!({"model": "other/small"})), more)
}

fn plan(more: Value) -> Value {
    let usual = json!({"name": "trial", "route": "support", "candidate": "other/small", "margin": 0.2,
                       "min_saving": 0.2, "outcome_window": "1ms", "seed": 7});
    with(usual, more)
}

#[tokio::test]
async fn a_translated_call_is_metered_from_the_provider_s_reply_and_names_what_it_left_out() {
    let route = "providers.other.auth = 'x-api-key'\nroutes.edited.model = { model = 'other/small', \
                 remove = ['quiet', 'cache_control'], remove_headers = ['X-Debug'], set = { reasoning_effort = 'low', top_k = 5 } }";
    let stage = Stage::start_both(&format!("{OTHER}{route}"), healthy, anthropic).await;
    let headers = [("authorization", "Bearer own-key"), ("x-debug", "1"), ("openai-beta", "x")];
    let request = with(plain(), json!({"model": "edited", "seed": 1, "brand_new": 1, "quiet": 1}));
    let answer = stage.call(CHAT, &headers, &request).await;
    assert_eq!(answer.json()["choices"][0]["message"]["content"], "Teal.");
    let shown = ["api", "dropped", "cost"]
        .map(|name| answer.header(&format!("x-holdgate-{name}")).unwrap());
    assert_eq!(shown, ["messages", "seed, brand_new", "0.00016"]);
    assert_has(&stage.record_of(&answer).await, json!({"endpoint": "chat", "input_tokens": 1000}));

    let [received] = stage.other.received().try_into().unwrap();
    let sent = ["x-api-key", "anthropic-version", "authorization", "x-debug", "openai-beta"];
    assert_eq!(
        sent.map(|it| received.header(it)),
        [Some("own-key"), Some("2023-06-01"), None, None, None]
    );
    assert_has(
        &received.json(),
        json!({"model": "small", "top_k": 5, "output_config": {"effort": "low"}}),
    );
    assert!(received.json()["cache_control"].is_null());
    let concerns = stage.get("/api/attention").await;
    assert_has(&concerns[0], json!({"kind": "unknown_field", "subject": "other/small"}));
    assert_says(&concerns[0]["summary"], ": `brand_new`.");
}

#[tokio::test]
async fn an_error_keeps_its_status_and_its_wait_in_the_client_s_shape() {
    let error = |status, message| Reply::json(status, json!({"error": {"message": message}}));
    let replies = [
        error(429, "Slow down.").header("retry-after", "7"),
        error(400, "The maximum context length is 8."),
        error(200, "The model fell over."),
        Reply::json(200, "not JSON"),
    ];
    let stage = Stage::start("providers.main.apis = ['chat']", in_turn(replies)).await;
    for (status, kind, start, wait) in [
        (429, "rate_limit_error", "Slow down.", Some("7")),
        (400, "invalid_request_error", "prompt is too long: The", None),
        (502, "api_error", "The model fell over.", None),
        (502, "api_error", "holdgate: the provider's reply", None),
    ] {
        let answer = stage.call("/messages", &[], &plain()).await;
        assert_eq!((answer.status.as_u16(), answer.header("retry-after")), (status, wait));
        let body = answer.json();
        assert_eq!((&body["type"], &body["error"]["type"]), (&json!("error"), &json!(kind)));
        assert!(body["error"]["message"].as_str().unwrap().starts_with(start), "{body}");
    }
}

#[tokio::test]
async fn tokens_are_counted_by_the_provider_or_else_estimated_and_marked() {
    let stage =
        Stage::start_both(&format!("{OTHER}providers.main.apis = ['chat']"), healthy, anthropic)
            .await;
    let counted = stage
        .call("/responses/input_tokens", &[], &json!({"model": "other/small", "input": "Hi."}))
        .await;
    assert_eq!(counted.json(), json!({"object": "response.input_tokens", "input_tokens": 12}));
    assert_eq!(stage.other.received()[0].path, "/v1/messages/count_tokens");
    let estimated = stage.call("/messages/count_tokens", &[], &plain()).await;
    assert_eq!(
        (estimated.json(), estimated.header("x-holdgate-estimated")),
        (json!({"input_tokens": 4}), Some("true"))
    );
    assert!(stage.main.received().is_empty());
}

#[tokio::test]
async fn a_fallback_is_translated_and_one_that_cannot_be_hides_no_outage() {
    let more = format!(
        "{OTHER}routes.support.fallbacks = ['other/small']\nroutes.back = {{ model = 'other/small', fallbacks = ['main/large'] }}"
    );
    let stage =
        Stage::start_both(&more, in_turn([(); 2].map(|()| Reply::json(503, "{}"))), anthropic)
            .await;
    assert_eq!(stage.chat("support", "job").await.header("x-holdgate-target"), Some("other/small"));
    assert_eq!(stage.call(CHAT, &[], &with(plain(), json!({"n": 2}))).await.status, 503);
    let answer = stage.call(CHAT, &[], &with(plain(), json!({"model": "back", "n": 2}))).await;
    assert_eq!(answer.header("x-holdgate-cost"), Some("0.0016"));
    let refused = stage.call(CHAT, &[], &direct(json!({"n": 2}))).await;
    assert_refused(&refused, 400, "untranslatable");
    assert_says(refused.text(), "`n` cannot be translated from Chat to Messages");
    assert_eq!(stage.other.received().len(), 1);
}

#[tokio::test]
async fn control_answers_what_cannot_be_translated_and_a_test_keeps_the_way_of_its_arms() {
    let stage = Stage::start_both(OTHER, healthy, anthropic).await;
    stage.post("/api/experiments", plan(json!({}))).await;
    let job = stage.job_in("candidate").await;
    stage.reload(&stage.config("")).await.unwrap();
    let two = with(plain(), json!({"n": 2}));
    let answer = stage.call(CHAT, &task(&job), &two).await;
    assert_eq!(
        (answer.header("x-holdgate-arm"), answer.header("x-holdgate-target")),
        (Some("candidate"), Some("main/large"))
    );
    let arm = stage.arm_with_a_unit("candidate").await;
    assert_has(
        &arm,
        json!({"cost_usd": "0.0016", "refused_requests": 1, "last_error": {"status": 400, "code": "untranslatable"}}),
    );
    assert_eq!(stage.chat("support", &job).await.header("x-holdgate-api"), Some("messages"));

    stage.reload(&stage.config(OTHER)).await.unwrap();
    stage.post("/api/experiments/trial/promote", json!({"force": true, "reason": "To see."})).await;
    assert_eq!(stage.call(CHAT, &[], &two).await.header("x-holdgate-target"), Some("main/large"));
}

#[tokio::test]
async fn copies_are_translated_and_one_that_cannot_be_counts_as_refused() {
    let stage = Stage::start_both(OTHER, healthy, anthropic).await;
    let shadow = json!({"mode": "shadow", "differences": "repeat", "spend_limit_usd": 5, "outcome_window": "3s"});
    stage.post("/api/experiments", plan(shadow)).await;
    stage.chat("support", "same").await;
    stage.call(CHAT, &task("refused"), &with(plain(), json!({"logprobs": true}))).await;
    let arm = eventually("both pairs", async || {
        Some(stage.get("/api/experiments/trial/verdict").await["arms"]["candidate"].take())
            .filter(|it| it["pairs"] == 2)
    });
    assert_has(&arm.await, json!({"same": 1, "worse": 1}));
}

#[tokio::test]
async fn a_judge_reaches_a_provider_that_speaks_only_responses() {
    let more = "providers.other.apis = ['responses']
        judges.grader = { model = 'other/small', rubric = 'Right?', routes = ['support'], quiet = '10ms', spend_limit = { usd = 5, period = '1d' } }";
    let part = json!({"type": "output_text", "text": json!({"reason": "Yes.", "verdict": "pass"}).to_string()});
    let reply = json!({"output": [{"type": "message", "content": [part]}], "usage": {"input_tokens": 9, "output_tokens": 9}});
    let stage = Stage::start_both(more, healthy, move |_| Reply::json(200, &reply)).await;
    stage.chat("support", "job").await;
    let label = eventually("a label", async || {
        stage.get("/api/jobs/job").await["outcomes"].get(0).cloned()
    });
    assert_has(&label.await, json!({"source": "judge", "success": true}));
    assert_eq!(stage.other.received()[0].json()["text"]["format"]["type"], "json_schema");
}

#[tokio::test]
async fn a_target_is_checked_against_the_apis_of_recent_calls() {
    let stage = Stage::start_both(OTHER, healthy, anthropic).await;
    stage.call("/embeddings", &task("first"), &json!({"model": "support", "input": "x"})).await;
    stage.calls_of("first").await;
    let refused = stage.ask("/api/experiments", Some(&plan(json!({})))).await;
    assert_eq!(refused.status, 422);
    assert_says(
        refused.text(),
        "had `embeddings` calls in the last week, which `other/small` would fail",
    );
    assert_says(
        stage.get("/api/plan?route=support&candidate=other/small&margin=0.1&rate=0.9").await,
        "`embeddings` calls",
    );

    stage.chat("support", "second").await;
    stage.calls_of("second").await;
    assert_says(
        &stage.post("/api/experiments", plan(json!({}))).await["warnings"][0],
        "`embeddings` calls",
    );
    let refused = stage.ask("/api/experiments/trial/promote", Some(&json!({}))).await;
    assert_eq!(refused.status, 409);
    assert_says(refused.text(), "`embeddings` calls");
}

#[tokio::test]
async fn a_preset_adapts_a_request_unless_the_client_asked_for_that_very_model() {
    let more = "providers.other.preset = 'openai'\nroutes.cheap.model = 'other/gpt-6-luna'\nroutes.gpt-6-luna.model = 'other/gpt-6-luna'";
    let stage = Stage::start(more, healthy).await;
    let asked = json!({"max_tokens": 9, "temperature": 0});
    for (route, wanted, dropped) in [
        ("cheap", json!({"max_completion_tokens": 9}), Some("temperature")),
        ("gpt-6-luna", asked.clone(), None),
    ] {
        let answer = stage.call(CHAT, &[], &with(asked.clone(), json!({"model": route}))).await;
        assert_eq!(answer.header("x-holdgate-dropped"), dropped);
        assert_eq!(
            stage.other.received().pop().unwrap().json(),
            with(wanted, json!({"model": "gpt-6-luna"}))
        );
    }
}

#[tokio::test]
async fn a_prompt_that_is_too_long_for_a_translated_candidate_goes_to_the_fallback_in_its_arm() {
    let more = format!(
        "{OTHER}routes.support.fallbacks = ['main/large']\nroutes.support.fallback_on = ['context_length']"
    );
    let too_long = |_: &_| {
        Reply::json(
            400,
            json!({"type": "error", "error": {"message": "prompt is too long: 9 > 8"}}),
        )
    };
    let stage = Stage::start_both(&more, healthy, too_long).await;
    stage.post("/api/experiments", plan(json!({}))).await;
    let job = stage.job_in("candidate").await;
    assert_eq!(stage.chat("support", &job).await.header("x-holdgate-target"), Some("main/large"));
    assert_has(
        &stage.arm_with_a_unit("candidate").await,
        json!({"cost_usd": "0.0016", "fell_back": 1}),
    );
}
