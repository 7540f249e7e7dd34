//! Reads a request and its reply, in any API, as plain turns of a conversation.
//!
//! Ids, parameters and reasoning are left out, since their shapes would tell a judge which model
//! answered.

use memchr::memmem;
use serde::Serialize;
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::api::Api;

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// One of `system`, `user`, `assistant` and `tool`.
    pub role: &'static str,
    pub text: String,
}

impl Turn {
    pub fn new(role: &'static str, text: impl Into<String>) -> Self {
        Self { role, text: text.into() }
    }
}

/// An earlier call of the same job, whose reply the provider has stored under `id`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StoredReply<'a> {
    pub id: &'a str,
    pub request: &'a [u8],
    pub reply: &'a [u8],
}

impl<'a> StoredReply<'a> {
    pub fn new(id: &'a str, request: &'a [u8], reply: &'a [u8]) -> Self {
        Self { id, request, reply }
    }
}

/// Whether a request may continue a stored reply. This only searches, so the request path can ask.
pub fn may_continue_a_reply(api: Api, request: &[u8]) -> bool {
    let field = api.spec().previous_reply_field;
    field.is_some_and(|name| memmem::find(request, name.as_bytes()).is_some())
}

fn lines(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn tool_call(name: &Value, arguments: &Value) -> String {
    let parsed = arguments.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    format!(
        "[calls {} with {}]",
        name.as_str().unwrap_or_default(),
        parsed.as_ref().unwrap_or(arguments)
    )
}

/// The text of a message, of a part of one, or of a list of either.
fn text_of(value: &Value) -> String {
    match (value, value["type"].as_str()) {
        (Value::String(text), _) => text.clone(),
        (Value::Array(parts), _) => lines(parts.iter().map(text_of)),
        (_, Some("thinking" | "redacted_thinking" | "reasoning")) => String::new(),
        (_, Some("tool_use")) => tool_call(&value["name"], &value["input"]),
        (_, Some("function_call")) => tool_call(&value["name"], &value["arguments"]),
        (_, Some(kind))
            if ["image", "audio", "file", "document"].iter().any(|it| kind.contains(it)) =>
        {
            "[an attachment]".into()
        }
        (Value::Object(_), _) if value["function"].is_object() => {
            tool_call(&value["function"]["name"], &value["function"]["arguments"])
        }
        // The next four are parts in Gemini's own API.
        _ if value["thought"] == true => String::new(),
        _ if value["inlineData"].is_object() || value["fileData"].is_object() => {
            "[an attachment]".into()
        }
        _ if value["functionCall"].is_object() => {
            tool_call(&value["functionCall"]["name"], &value["functionCall"]["args"])
        }
        _ if value["functionResponse"].is_object() => {
            value["functionResponse"]["response"].to_string()
        }
        (Value::Object(_), _) => lines(
            ["text", "content", "parts", "refusal", "output", "tool_calls"]
                .map(|key| text_of(&value[key])),
        ),
        _ => String::new(),
    }
}

/// All that the model had been told when it answered `request`, given the job's `earlier` calls
/// with the newest first. Returns `None` if part of that is stored at the provider and is not among
/// them.
pub fn question<'a>(
    request: &[u8],
    mut earlier: impl Iterator<Item = StoredReply<'a>>,
) -> Option<Vec<Turn>> {
    let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
    let mut request = parse(request);
    let mut parts = vec![conversation(&request)];
    while let Some(id) = request["previous_response_id"].as_str() {
        let previous = earlier.find(|it| it.id == id)?;
        request = parse(previous.request);
        // The provider does not carry an earlier turn's instructions on.
        request.as_object_mut()?.remove("instructions");
        parts.push(vec![Turn { role: "assistant", text: answer(previous.reply) }]);
        parts.push(conversation(&request));
    }
    let turns: Vec<Turn> = parts.into_iter().rev().flatten().collect();
    (request["conversation"].is_null() && !turns.is_empty()).then_some(turns)
}

/// Whether a reply only says that the work goes on in the background.
pub fn is_unfinished(reply: &[u8]) -> bool {
    let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
    matches!(reply["status"].as_str(), Some("queued" | "in_progress"))
}

fn conversation(request: &Value) -> Vec<Turn> {
    let system = ["system", "instructions", "systemInstruction", "system_instruction"]
        .map(|key| Turn { role: "system", text: text_of(&request[key]) });
    let messages = ["messages", "input", "prompt", "contents"].into_iter().flat_map(|key| {
        match &request[key] {
            Value::Array(messages) => &messages[..],
            single => std::slice::from_ref(single),
        }
    });
    let turns = messages.map(|message| {
        let role = match message["role"].as_str().or(message["type"].as_str()) {
            Some("system" | "developer") => "system",
            Some("assistant" | "model" | "function_call") => "assistant",
            Some("tool" | "function" | "function_call_output") => "tool",
            _ => "user",
        };
        Turn { role, text: text_of(message) }
    });
    system.into_iter().chain(turns).filter(|turn| !turn.text.is_empty()).collect()
}

/// The model's answer in a whole reply, streamed or not.
pub fn answer(reply: &[u8]) -> String {
    Answer::read(reply).to_text()
}

/// The tools that a request offers, each as its `name`, `description` and `parameters`.
pub fn tools(request: &[u8]) -> Vec<Value> {
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    let offered = ["tools", "functions"].into_iter().filter_map(|key| request[key].as_array());
    let offered = offered.flatten().flat_map(|tool| {
        tool["functionDeclarations"].as_array().map_or(std::slice::from_ref(tool), Vec::as_slice)
    });
    let described = offered.map(|tool| {
        let own = [&tool["function"], &tool["custom"]].into_iter().find(|it| it.is_object());
        let first = |keys: &[&str]| {
            keys.iter().map(|key| &own.unwrap_or(tool)[key]).find(|it| !it.is_null()).cloned()
        };
        json!({
            "name": first(&["name", "type"]),
            "description": first(&["description"]),
            "parameters": first(&["parameters", "input_schema", "parametersJsonSchema"]),
        })
    });
    described.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(events: &[Value]) -> String {
        events.iter().map(|event| format!("event: x\r\ndata: {event}\r\n\r\n")).collect()
    }

    #[test]
    fn one_answer_reads_the_same_in_every_protocol() {
        let chat = |delta: Value| json!({"model": "m", "choices": [{"index": 0, "delta": delta}]});
        let function = json!({"name": "find", "arguments": "{\"q\": 1}"});
        let output = json!([
            {"type": "reasoning", "content": [{"text": "hm"}]},
            {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]},
            {"type": "function_call", "call_id": "call_1", "name": "find", "arguments": "{\"q\":1}"},
        ]);
        let message = json!({"content": "Hello", "reasoning_content": "hm", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]});
        let blocks = json!([
            {"type": "thinking", "thinking": "hm"},
            {"type": "text", "text": "Hello"},
            {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"q": 1}},
        ]);
        for reply in [
            json!({"choices": [{"message": message}]}).to_string(),
            json!({"content": blocks}).to_string(),
            json!({"output": output}).to_string(),
            stream(&[
                json!({"delta": "Hel"}),
                json!({"type": "response.completed", "response": {"output": output}}),
            ]),
            stream(&[
                chat(json!({"content": "Hel"})),
                chat(
                    json!({"content": "lo", "tool_calls": [{"function": {"name": "find", "arguments": "{\"q\""}}]}),
                ),
                chat(json!({"tool_calls": [{"function": {"arguments": ":1}"}}]})),
            ]),
            stream(&[
                json!({"delta": {"thinking": "hm"}}),
                json!({"delta": {"text": "Hello"}}),
                json!({"content_block": {"type": "tool_use", "name": "find"}}),
                json!({"delta": {"partial_json": "{\"q\": 1}"}}),
            ]),
        ] {
            assert_eq!(answer(reply.as_bytes()), "Hello\n[calls find with {\"q\":1}]", "{reply}");
        }
    }

    #[test]
    fn one_question_reads_the_same_in_every_protocol() {
        let parts = json!([{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "x"}}]);
        let user = json!({"role": "user", "content": parts});
        for request in [
            json!({"model": "m", "messages": [{"role": "developer", "content": "Be kind"}, user]}),
            json!({"system": [{"type": "text", "text": "Be kind"}], "messages": [user]}),
            json!({"instructions": "Be kind", "input": "Hi\n[an attachment]"}),
            json!({"systemInstruction": {"parts": [{"text": "Be kind"}]},
                   "contents": [{"parts": [{"text": "Hi"}, {"inlineData": {"data": "x"}}]}]}),
        ] {
            let expected = json!([{"role": "system", "text": "Be kind"}, {"role": "user", "text": "Hi\n[an attachment]"}]);
            assert_eq!(json!(conversation(&request)), expected);
        }
    }
}
