//! Which models advice suggests, and what it says that they cost.

use serde_json::{Value, json};

use super::{chat, reported};
use crate::harness::{Holdgate, assert_says, mock};
use crate::stage::{assert_has, with};

fn models(item: &Value) -> Vec<&str> {
    item["candidates"].as_array().unwrap().iter().map(|it| it["model"].as_str().unwrap()).collect()
}

/// The advice on 100 imported calls with these counts, under `config`. Nothing is sent anywhere.
async fn advice_on(config: &str, call: Value) -> Vec<Value> {
    let holdgate = Holdgate::start_with(config, &[("KEY", "never-sent-anywhere")]).await;
    let call = reported(0, 1, call);
    let calls = (0..100).map(|nth| with(call.clone(), json!({"id": nth.to_string()})));
    holdgate.import_calls(calls).await;
    holdgate.advice().await.into_iter().filter(|it| it["kind"] == "cheaper_model").collect()
}

#[tokio::test]
async fn only_current_models_of_providers_that_would_get_a_key_are_suggested() {
    let call = json!({"model": "anthropic/claude-opus-4-1"});
    let alone = advice_on("", call.clone()).await;
    let wanted = ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"];
    assert_eq!(models(&alone[0]), wanted.map(|it| format!("anthropic/{it}")));

    let two = "providers.anthropic = {}\nproviders.openai.api_key_env = 'KEY'";
    let beside = advice_on(two, call).await;
    assert!(models(&beside[0]).contains(&"openai/gpt-6-luna"), "{beside:?}");
    assert_eq!(models(&beside[0]).len(), 3);
}

#[tokio::test]
async fn a_model_must_hold_the_longest_prompt_and_is_priced_at_its_length() {
    let config = "providers.anthropic = {}\nproviders.groq.api_key_env = 'KEY'";
    let call = |input: u64| json!({"model": "anthropic/claude-sonnet-5-6", "input_tokens": input});
    let short = advice_on(config, call(50_000)).await;
    assert!(models(&short[0]).contains(&"groq/openai/gpt-oss-120b"), "{short:?}");
    let long = advice_on(config, call(150_000)).await;
    assert_eq!(models(&long[0]), ["anthropic/claude-haiku-5-5"]);
    assert_says(
        &short[0]["arithmetic"],
        "`anthropic/claude-haiku-5-5` charges $0.10 for a million",
    );
    assert_says(&long[0]["arithmetic"], "`anthropic/claude-haiku-5-5` charges $0.50 for a million");
}

#[tokio::test]
async fn cache_hits_are_counted_on_only_at_the_same_provider() {
    let config = "
        providers.mock.base_url = 'http://127.0.0.1:1/v1'
        providers.away.base_url = 'http://127.0.0.1:1/v1'
        prices.'mock/large' = { input = 100, cache_read = 10, output = 100 }
        prices.'mock/small' = { input = 10, cache_read = 1, output = 10 }
        prices.'away/small' = { input = 10, cache_read = 1, output = 10 }";
    let [item] = advice_on(config, json!({"cache_read_tokens": 400})).await.try_into().unwrap();
    let costs = json!({
        "monthly_cost_with_cache_hits_usd": "7.2", "monthly_cost_without_cache_hits_usd": "18",
    });
    let wanted = [("mock/small", "64.8"), ("away/small", "54")].map(|(model, saving)| {
        with(costs.clone(), json!({"model": model, "monthly_saving_usd": saving}))
    });
    assert_has(&item, json!({"candidates": wanted, "monthly_saving_usd": "64.8"}));
}

#[tokio::test]
async fn a_model_that_cannot_take_the_api_is_left_out() {
    let mock = mock().await;
    let config = format!(
        "server.default_provider = 'mock'
         providers.mock.base_url = '{0}'
         providers.away = {{ base_url = '{0}', apis = ['gemini'] }}
         prices.'mock/large' = {{ input = 100, output = 100 }}
         prices.'mock/small' = {{ input = 10, output = 10 }}
         prices.'away/tiny' = {{ input = 1, output = 1 }}",
        mock.base_url()
    );
    let holdgate = Holdgate::start(&config).await;
    holdgate.ask_often("tagger", 30, &chat("large", "", 200, 5)).await;
    for _ in 0..30 {
        holdgate.call("/embeddings", &[], &json!({"model": "large", "input": "word"})).await;
    }
    assert_eq!(models(&holdgate.only_advice().await), ["mock/small"]);
}
