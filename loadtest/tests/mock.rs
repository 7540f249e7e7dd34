//! What tests of the gateway take for granted about the mock provider.

#![cfg(test)]

use holdgate_loadtest::{Behaviour, Client, ClientError, MockProvider, ModelTotals};
use serde_json::{Value, json};

async fn start() -> (MockProvider, String) {
    let mock = MockProvider::start(([127, 0, 0, 1], 0).into()).await.unwrap();
    let chat = format!("{}/chat/completions", mock.base_url());
    (mock, chat)
}

fn ask(prompt: impl ToString) -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": prompt.to_string()}]})
}

#[tokio::test]
async fn exact_counts_are_reported_in_each_shape_and_totalled() {
    let (mock, _) = start().await;
    let mut request = ask("hello");
    request["input"] = json!("hello");
    request["mock_usage"] = json!({"m": {"input": 10, "cached": 4, "output": 3}});
    for (path, input_field, input, output_field) in [
        ("chat/completions", "prompt_tokens", 10, "completion_tokens"),
        ("responses", "input_tokens", 10, "output_tokens"),
        ("messages", "input_tokens", 6, "output_tokens"),
    ] {
        let url = format!("{}/{path}", mock.base_url());
        let reply = Client::new().post(&url, &request).await.unwrap().json();
        assert_eq!(reply["usage"][input_field], input, "{path}");
        assert_eq!(reply["usage"][output_field], 3, "{path}");
    }
    let want = ModelTotals {
        calls: 3,
        abandoned: 0,
        input_tokens: 30,
        cached_tokens: 12,
        output_tokens: 9,
    };
    assert_eq!(mock.totals()["m"], want);
}

#[tokio::test]
async fn rates_hold_over_many_prompts_and_each_prompt_repeats() {
    let (mock, chat) = start().await;
    mock.set_model("m", Behaviour { success_rate: 0.75, error_rate: 0.2, ..Behaviour::default() });
    let (client, mut failed, mut right) = (Client::new(), 0, 0);
    for prompt in 0..500 {
        let first = client.post(&chat, &ask(prompt)).await.unwrap();
        let again = client.post(&chat, &ask(prompt)).await.unwrap().json();
        assert_eq!(first.json()["choices"], again["choices"]);
        assert_eq!(first.json()["usage"], again["usage"]);
        failed += u64::from(first.status == 500);
        right += u64::from(again["choices"][0]["message"]["content"] == "right");
    }
    assert!((70..=130).contains(&failed), "{failed} failed");
    assert!((265..=335).contains(&right), "{right} right");
    assert_eq!(mock.totals()["m"].calls, 2 * (500 - failed));
}

#[tokio::test]
async fn a_chat_stream_has_usage_only_when_asked() {
    let (_mock, chat) = start().await;
    for asked in [false, true] {
        let mut request = ask("hello");
        request["stream"] = json!(true);
        request["stream_options"] = json!({"include_usage": asked});
        let chunks = Client::new().post(&chat, &request).await.unwrap().events();
        let with_usage = chunks.iter().filter(|chunk| chunk["usage"].is_object());
        assert_eq!(with_usage.count(), usize::from(asked));
    }
}

#[tokio::test]
async fn a_broken_stream_delivers_its_first_events_and_then_fails() {
    let (_mock, chat) = start().await;
    let mut request = ask("hello");
    request["stream"] = json!(true);
    request["mock_break_after"] = json!(2);
    let request = Client::json_request(&chat, &[], &request).unwrap();
    let mut reply = Client::new().open(request).await.unwrap();
    let mut received = Vec::new();
    let error = loop {
        match reply.frame().await {
            Ok(frame) => received.extend(frame.expect("the stream ended cleanly")),
            Err(error) => break error,
        }
    };
    assert!(matches!(error, ClientError::BrokenBody(_)), "{error}");
    assert_eq!(String::from_utf8(received).unwrap().matches("data: ").count(), 2);
}

#[tokio::test]
async fn the_last_call_can_be_read_back() {
    let (mock, chat) = start().await;
    let (client, last) = (Client::new(), format!("http://{}/mock/last", mock.address()));
    assert_eq!(client.get(&last).await.unwrap().status, 404);
    let request = Client::json_request(&chat, &[("x-mark", "7")], &ask("hello")).unwrap();
    client.send(request).await.unwrap();
    let seen = client.get(&last).await.unwrap().json();
    assert_eq!(seen["headers"]["x-mark"], "7");
    assert_eq!(seen["body"], ask("hello").to_string());
}

#[tokio::test]
async fn a_stored_response_is_known_only_to_the_mock_that_made_it() {
    let [holder, other] = [start().await.0, start().await.0];
    let [at_holder, at_other] = [&holder, &other].map(|it| format!("{}/responses", it.base_url()));
    let (client, mut request) = (Client::new(), json!({"model": "m", "input": "hello"}));
    let first = client.post(&at_holder, &request).await.unwrap().json();
    request["previous_response_id"] = first["id"].clone();
    assert_eq!(client.post(&at_holder, &request).await.unwrap().status, 200);
    let refusal = client.post(&at_other, &request).await.unwrap().json();
    assert_eq!(refusal["error"]["code"], "previous_response_not_found");
}
