//! A file of requests to replay: JSON Lines of request bodies, or of OpenAI's or Anthropic's batch
//! format.

use std::collections::HashMap;

use holdgate_ledger::MAX_ID_BYTES;
use holdgate_protocol::Api;
use serde_json::{Map, Value};

/// A test takes no more pairs than this.
const MOST_REQUESTS: usize = 1_000_000;
/// The top-level keys, and the types of content, that only one of Chat and Messages has.
const ONLY_MESSAGES: [&str; 3] = ["system", "stop_sequences", "output_config"];
const ONLY_CHAT: [&str; 4] =
    ["response_format", "max_completion_tokens", "stop", "reasoning_effort"];
const MESSAGES_BLOCKS: [&str; 5] = ["tool_use", "tool_result", "image", "document", "thinking"];

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Its `custom_id`, or else `request-N` for the file's Nth request.
    pub id: String,
    /// The API, or `None` for a body that suits both Chat and Messages.
    pub api: Option<Api>,
    /// The JSON body, without `expected`. It has a `model`, though that may be empty.
    pub body: Vec<u8>,
    pub expected: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct BadRequests(String);

/// Reads every request, or names the first that is not usable. A JSON array of them is read too.
pub fn read(text: &[u8]) -> Result<Vec<Request>, BadRequests> {
    let (mut requests, mut places) = (Vec::new(), HashMap::new());
    let mut add = |place: String, value: Result<Value, String>| {
        let bad = |problem: String| BadRequests(format!("{place} {problem}"));
        if requests.len() == MOST_REQUESTS {
            return Err(bad("is past the limit of 1,000,000 requests".into()));
        }
        let request = value.and_then(|it| request(it, requests.len() + 1)).map_err(bad)?;
        if let Some(first) = places.insert(request.id.clone(), place.clone()) {
            return Err(bad(format!("has the same `custom_id` as {first}")));
        }
        requests.push(request);
        Ok(())
    };
    if text.trim_ascii_start().starts_with(b"[") {
        let list: Vec<&serde_json::value::RawValue> = serde_json::from_slice(text)
            .map_err(|error| BadRequests(format!("it is not a JSON list of requests: {error}")))?;
        for (number, item) in (1..).zip(list) {
            add(format!("item {number}"), parse(item.get().as_bytes()))?;
        }
    } else {
        for (number, line) in (1..).zip(text.split(|byte| *byte == b'\n')) {
            // JSON has no raw carriage return, so each one ends a line too.
            let parts = line.split(|byte| *byte == b'\r').filter(|it| !it.trim_ascii().is_empty());
            for part in parts {
                add(format!("line {number}"), parse(part))?;
            }
        }
    }
    match requests.is_empty() {
        true => Err(BadRequests("it holds no request".into())),
        false => Ok(requests),
    }
}

fn parse(line: &[u8]) -> Result<Value, String> {
    let line = str::from_utf8(line).or(Err("is not UTF-8; save the file in that encoding"))?;
    // Files that are joined end to end keep each one's byte order mark.
    serde_json::from_str(line.trim_start_matches('\u{feff}')).map_err(|error| {
        match error.is_eof() {
            true => "ends before its JSON does; each request must be whole on one line".into(),
            false => {
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                format!("is not JSON: {cause} at column {}", error.column())
            }
        }
    })
}

/// Removes one of the file's own keys, in any letter case, so that no provider gets it.
fn take(fields: &mut Map<String, Value>, name: &str) -> Option<Value> {
    let key = fields.keys().find(|key| key.trim().eq_ignore_ascii_case(name))?.clone();
    fields.shift_remove(&key).filter(|value| !value.is_null())
}

fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn request(line: Value, number: usize) -> Result<Request, String> {
    let Value::Object(mut line) = line else { return Err("is not a JSON object".into()) };
    let (id, expected) = (take(&mut line, "custom_id").map(as_text), take(&mut line, "expected"));
    let id = id.unwrap_or_else(|| format!("request-{number}"));
    if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains(char::is_control) {
        return Err(format!(
            "has a `custom_id` that is not 1 to {MAX_ID_BYTES} bytes of printable text"
        ));
    }
    let (stated, body) = match (take(&mut line, "body"), take(&mut line, "params")) {
        (Some(body), _) => (take(&mut line, "url").map(api_at).transpose()?, body),
        (None, Some(params)) => (Some(Api::Messages), params),
        (None, None) => (None, Value::Object(line)),
    };
    let Value::Object(mut body) = body else {
        return Err("has a `body` or `params` that is not a JSON object".into());
    };
    let expected = take(&mut body, "expected").into_iter().chain(expected).next_back().map(as_text);
    let api = stated.map_or_else(|| api_of(&body), |api| Ok(Some(api)))?;
    let asked = if api == Some(Api::Responses) { "input" } else { "messages" };
    let has_content = match body.get(asked) {
        Some(Value::Array(turns)) => !turns.is_empty(),
        other => asked == "input" && other.is_some_and(Value::is_string),
    };
    if !has_content {
        return Err(format!("has no list of `{asked}`"));
    }
    body.insert("model".into(), "".into());
    let expected = expected.filter(|text| !text.trim().is_empty());
    Ok(Request { id, api, body: Value::Object(body).to_string().into(), expected })
}

fn api_at(url: Value) -> Result<Api, String> {
    let url = as_text(url);
    let found =
        [Api::Chat, Api::Responses, Api::Messages].into_iter().find(|it| it.answers_at(&url));
    found.ok_or_else(|| "has a `url` that is not that of Chat, Responses or Messages".into())
}

fn api_of(body: &Map<String, Value>) -> Result<Option<Api>, String> {
    let items = |key: &str| body.get(key).and_then(Value::as_array).into_iter().flatten();
    if !body.contains_key("messages") {
        return match body.contains_key("input") {
            true => Ok(Some(Api::Responses)),
            false => {
                Err("has no `messages`, `input`, `body` or `params`, so it is no request".into())
            }
        };
    }
    let mut blocks = items("messages").filter_map(|it| it["content"].as_array()).flatten();
    let is_messages = ONLY_MESSAGES.iter().any(|key| body.contains_key(*key))
        || items("tools").any(|tool| !tool["input_schema"].is_null())
        || blocks.any(|block| MESSAGES_BLOCKS.iter().any(|kind| block["type"] == *kind));
    let is_chat = !body.contains_key("max_tokens")
        || ONLY_CHAT.iter().any(|key| body.contains_key(*key))
        || items("tools").any(|tool| !tool["function"].is_null())
        || items("messages").any(|it| it["role"] != "user" && it["role"] != "assistant");
    Ok(if is_messages { Some(Api::Messages) } else { is_chat.then_some(Api::Chat) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_format_gives_its_api_and_never_sends_the_expected_answer() {
        let turns = json!([{"role": "user", "content": "q"}]);
        for (line, api) in [
            (json!({"messages": turns, "Expected": "7"}), Some(Api::Chat)),
            (json!({"messages": turns, "max_tokens": 9, "expected": 7}), None),
            (json!({"messages": turns, "system": "s", "expected": "7"}), Some(Api::Messages)),
            (json!({"input": "q", "expected": "7"}), Some(Api::Responses)),
            (json!({"params": {"messages": turns}, "expected": "7"}), Some(Api::Messages)),
            (
                json!({"method": "POST", "url": "/v1/responses", "body": {"input": "q", "expected": "7"}}),
                Some(Api::Responses),
            ),
        ] {
            let [request] = &read(line.to_string().as_bytes()).unwrap()[..] else { panic!() };
            assert_eq!((request.api, request.expected.as_deref()), (api, Some("7")), "{line}");
            assert!(!String::from_utf8_lossy(&request.body).contains("xpected"), "{line}");
        }
    }

    #[test]
    fn the_layout_of_a_file_makes_no_difference() {
        let (a, b) = (r#"{"input": "a"}"#, r#"{"input": "b"}"#);
        let clean = read(format!("{a}\n{b}\n").as_bytes());
        for text in [
            format!("\r\n{a}\r\n \r\n{b}"),
            format!("{a}\r{b}\r"),
            format!("{a}\n\u{feff}{b}"),
            format!("[\n  {a},\n  {b}\n]"),
        ] {
            assert_eq!(read(text.as_bytes()), clean, "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_never_quoted() {
        for (line, problem) in [
            (r#"{"input": "secret"#, "ends before its JSON does"),
            ("secret", "is not JSON"),
            (r#""secret""#, "is not a JSON object"),
            (r#"{"prompt": "secret"}"#, "has no `messages`"),
            (r#"{"messages": "secret"}"#, "has no list of `messages`"),
            (r#"{"url": "/v1/embeddings", "body": {"input": "secret"}}"#, "has a `url`"),
            (r#"{"custom_id": "a", "input": "secret"}"#, "has the same `custom_id` as line 1"),
        ] {
            let text = format!("{{\"custom_id\": \"a\", \"input\": \"q\"}}\n\n{line}");
            let error = read(text.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("line 3 {problem}")), "{error}");
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
