//! Each library's names for usage, providers and errors give the cost that the gateway would.

use serde_json::{Value, json};

use super::{export, span};
use crate::scene::Scene;
use crate::stage::{assert_has, with};

const PRICES: &str = "
[prices.m]
input = 2
cache_read = 0.2
cache_write = 2.5
cache_write_1h = 4
output = 10
per_web_search = 0.01
tiers.priority = { input = 4, output = 20 }
";

/// Sends each span as a job of its own, and checks that job's one call.
async fn assert_calls(cases: Vec<(Value, Value, Value)>) {
    let mut scene = Scene::start(PRICES).await;
    for (trace, (attributes, fields, wanted)) in (1..).zip(cases) {
        let sent = with(span(trace, 1, attributes), fields);
        assert_eq!(scene.call("/traces", &[], &export(&[sent])).await.json(), json!({}));
        let job = scene.get(&format!("/api/jobs/{trace:032x}")).await;
        assert_eq!(job["calls"].as_array().unwrap().len(), 1, "{job}");
        assert_has(&job["calls"][0], wanted);
    }
    scene.terminate().await;
    assert!(!scene.stored_bytes().contains("SENTINEL"));
}

fn chat(more: Value) -> Value {
    let counts = json!({"gen_ai.usage.input_tokens": 2200, "gen_ai.usage.output_tokens": 100});
    with(with(json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}), counts), more)
}

fn openinference(more: Value) -> Value {
    let usual = json!({
        "openinference.span.kind": "LLM", "llm.system": "openai", "llm.model_name": "m",
        "llm.token_count.prompt": 2200, "llm.token_count.completion": 100,
    });
    with(usual, more)
}

#[tokio::test]
async fn usage_under_every_name() {
    let searched = json!({
        "id": "resp_1", "model": "m", "service_tier": "priority",
        "output": [{"type": "web_search_call"}, {"type": "message", "content": "SENTINEL"}],
        "usage": {"input_tokens": 2200, "output_tokens": 100},
    });
    let lookalike = json!({
        "id": "SENTINEL", "model": "m", "choices": [],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1},
    });
    let hour = json!({"anthropic": {"usage": {
        "input_tokens": 200, "cache_creation_input_tokens": 2000, "output_tokens": 100,
        "cache_creation": {"ephemeral_1h_input_tokens": 2000},
    }}});
    let cases = [
        (chat(json!({})), "0.0054"),
        (chat(json!({"ai.usage.cachedInputTokens": 2000})), "0.0018"),
        (chat(json!({"ai.usage.inputTokenDetails.cacheReadTokens": 2000})), "0.0018"),
        (chat(json!({"ai.usage.inputTokenDetails.cacheWriteTokens": 2000})), "0.0064"),
        (chat(json!({"ai.response.providerMetadata": hour.to_string()})), "0.0094"),
        (chat(json!({"ai.usage.cachedInputTokens": 2000, "ai.usage.totalTokens": 4300})), "0.0058"),
        (chat(json!({"ai.usage.reasoningTokens": 50, "ai.usage.totalTokens": 2350})), "0.0059"),
        (
            chat(json!({
                "gen_ai.usage.cache_write.input_tokens": 2000,
                "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 2000,
            })),
            "0.0094",
        ),
        (chat(json!({"anthropic.response.service_tier": "priority"})), "0.0108"),
        (
            chat(
                json!({"anthropic.message.stop_reason": "refusal", "gen_ai.usage.output_tokens": 0}),
            ),
            "0",
        ),
        (openinference(json!({"llm.token_count.prompt_details.cache_read": 2000})), "0.0018"),
        (openinference(json!({"output.value": searched.to_string()})), "0.0208"),
        (openinference(json!({"output.value": lookalike.to_string()})), "0.0054"),
        (
            json!({"openinference.span.kind": "EMBEDDING", "embedding.model_name": "m", "llm.token_count.total": 500}),
            "0.001",
        ),
        (
            json!({"ai.operationId": "ai.embed.doEmbed", "ai.model.id": "m", "ai.usage.tokens": 500}),
            "0.001",
        ),
    ];
    let mut cases = cases.map(|(span, cost)| (span, json!({}), json!({"cost_usd": cost}))).to_vec();
    let zeros = chat(json!({"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0}));
    cases.push((zeros, json!({}), json!({"cost_usd": null})));
    assert_calls(cases).await;
}

#[tokio::test]
async fn a_refused_call_is_free_and_any_other_failure_unknown() {
    let asked = json!({"openinference.span.kind": "LLM", "llm.invocation_parameters": r#"{"model": "mock/m"}"#});
    let cases = [
        (json!({"http.response.status_code": 429}), "SENTINEL", json!(429), json!("0")),
        (json!({"error.type": "429"}), "", json!(429), json!("0")),
        (json!({"error.type": "openai.RateLimitError"}), "", json!(429), json!("0")),
        (json!({}), "APIStatusError: Error code: 529 - SENTINEL", json!(529), json!("0")),
        (json!({}), "ClientError: 429 RESOURCE_EXHAUSTED. SENTINEL", json!(429), json!("0")),
        (json!({}), "InternalServerError: Error code: 500 - SENTINEL", json!(500), json!(null)),
        (json!({"http.response.status_code": 408}), "", json!(408), json!(null)),
        (json!({}), "BadRequestError: Error code: 400 - content_filter", json!(null), json!(null)),
        (
            json!({"error.type": "overloaded_error", "http.status_code": 200}),
            "",
            json!(200),
            json!(null),
        ),
        (json!({}), "APITimeoutError: SENTINEL", json!(null), json!(null)),
    ];
    let cases = cases.map(|(more, message, status, cost)| {
        let wanted =
            json!({"target": "mock/m", "ending": "failed", "status": status, "cost_usd": cost});
        (with(asked.clone(), more), json!({"status": {"code": 2, "message": message}}), wanted)
    });
    assert_calls(cases.into()).await;
}

#[tokio::test]
async fn providers_and_models_under_every_spelling() {
    let cases = [
        ("amazon-bedrock", "amazon.nova-pro-v1:0", "aws/amazon.nova-pro-v1:0", "0.00208"),
        ("aws.bedrock", "amazon.nova-pro-v1:0", "aws/amazon.nova-pro-v1:0", "0.00208"),
        ("MistralAI", "mistral-large-2411", "mistral/mistral-large-2411", "0.005"),
        ("Google", "models/gemini-2.5-flash", "gemini/gemini-2.5-flash", "0.00091"),
        (
            "vertex_ai",
            "publishers/google/models/gemini-2.5-flash",
            "gemini/gemini-2.5-flash",
            "0.00091",
        ),
        ("", "models/gemini-2.5-flash", "google/gemini-2.5-flash", "0.00091"),
        ("bedrock", " m ", "bedrock/m", "0.0054"),
    ];
    let cases = cases.map(|(provider, model, target, cost)| {
        let span = chat(json!({"gen_ai.system": provider, "gen_ai.request.model": model}));
        (span, json!({}), json!({"target": target, "cost_usd": cost}))
    });
    assert_calls(cases.into()).await;
}
