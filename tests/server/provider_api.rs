//! A judge asks its model in the API that the provider's settings name.

use holdgate_loadtest::{Received, Reply};
use serde_json::json;

use crate::harness::eventually;
use crate::stage::*;

const JUDGE: &str = "providers.other.api_key_env = 'OTHER_KEY'
[judges.grader]
model = 'other/small'
rubric = 'Is it right?'
routes = ['support']
quiet = '10ms'
spend_limit = { usd = 5, period = '1d' }";

fn passes(request: &Received) -> Reply {
    let body = match request.json()["system"].is_string() {
        true => json!({"content": [{"type": "text", "text": "pass"}]}),
        false => json!({"choices": [{"message": {"content": "pass"}}]}),
    };
    Reply::json(200, body)
}

#[tokio::test]
async fn the_api_comes_from_the_key_api_then_the_preset_then_the_key_s_header() {
    for (keys, path) in [
        ("api = 'messages'", "/v1/messages"),
        ("api = 'chat'\nauth = 'x-api-key'", "/v1/chat/completions"),
        ("preset = 'anthropic'\nauth = 'bearer'", "/v1/messages"),
        ("preset = 'openai'\nauth = 'x-api-key'", "/v1/chat/completions"),
        ("auth = 'x-api-key'", "/v1/messages"),
    ] {
        let provider: String = keys.lines().map(|key| format!("providers.other.{key}\n")).collect();
        let stage = Stage::start_both(&(provider + JUDGE), healthy, passes).await;
        assert_eq!(stage.call(CHAT, &task("job"), &plain()).await.status, 200);
        eventually("the label", async || {
            (stage.get("/api/jobs/job").await["outcomes"][0]["success"] == true).then_some(())
        })
        .await;
        let asked = &stage.other.received()[0];
        assert_eq!(asked.path, path, "{keys}");
        assert_eq!(asked.header("anthropic-version").is_some(), path == "/v1/messages", "{keys}");
    }
}

#[tokio::test]
async fn an_api_that_cannot_carry_a_question_is_refused() {
    let stage = Stage::start("", healthy).await;
    let refused = stage.reload(&stage.config("providers.other.api = 'embeddings'")).await;
    assert!(refused.unwrap_err().contains("`api` must be `chat` or `messages`"));
}
