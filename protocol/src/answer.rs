//! Reads a whole reply, in any API and streamed or not, as its text and its tool calls. Ids and
//! reasoning are left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a model answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// Whether the token limit ended it.
    #[serde(rename = "cut_off")]
    pub is_cut_off: bool,
    /// Whether it holds an image, which nothing here can read.
    #[serde(default)]
    pub has_image: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    pub name: String,
    /// The parsed arguments, or their text if that is not JSON.
    pub arguments: Value,
}

impl ToolCall {
    fn new(name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments.as_str().map(str::trim) {
            Some("") => Value::Object(Default::default()),
            Some(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            None => arguments.clone(),
        };
        Self { name: name.as_str().unwrap_or_default().into(), arguments }
    }
}

impl Answer {
    /// An answer that is only this text.
    pub fn of_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Reads a JSON document or a stream of server-sent events. Of several choices it takes the
    /// first.
    pub fn read(reply: &[u8]) -> Self {
        let mut answer = Self::default();
        match serde_json::from_slice(reply) {
            Ok(Value::Array(events)) => events.iter().for_each(|it| answer.add_candidate(it)),
            Ok(document) => answer.add_document(&document),
            Err(_) => answer.add_stream(reply),
        }
        // Some servers leave an open model's reasoning in its text.
        if let Some(thought) = answer.text.trim_start().strip_prefix("<think>") {
            let rest = thought.split_once("</think>").map_or("", |(_, rest)| rest);
            answer.text = rest.trim_start().into();
        }
        answer
    }

    /// The text, followed by a line for each tool call.
    pub fn to_text(&self) -> String {
        let calls = self.tool_calls.iter();
        let calls = calls.map(|call| format!("[calls {} with {}]", call.name, call.arguments));
        let text = Some(self.text.clone()).filter(|text| !text.is_empty());
        let image = self.has_image.then(|| "[an attachment]".into());
        text.into_iter().chain(image).chain(calls).collect::<Vec<_>>().join("\n")
    }

    fn add_document(&mut self, reply: &Value) {
        let choice = &reply["choices"][0];
        for part in [&choice["message"], &choice["text"], &reply["content"], &reply["output"]] {
            self.add_part(part);
        }
        self.note_ending(choice);
        self.note_ending(reply);
        self.add_candidate(reply);
    }

    /// Adds a reply of Gemini's own API, or one event of its stream.
    fn add_candidate(&mut self, reply: &Value) {
        let mut candidates = reply["candidates"].as_array().into_iter().flatten();
        let Some(first) = candidates.find(|it| it["index"].as_u64().unwrap_or(0) == 0) else {
            return;
        };
        let parts = first["content"]["parts"].as_array().into_iter().flatten();
        for part in parts.filter(|part| part["thought"] != true) {
            self.add_part(&part["text"]);
            self.has_image |= part["inlineData"].is_object();
            let call = Some(&part["functionCall"]).filter(|call| call.is_object());
            self.tool_calls.extend(call.map(|call| ToolCall::new(&call["name"], &call["args"])));
        }
        self.is_cut_off |= first["finishReason"] == "MAX_TOKENS";
    }

    fn note_ending(&mut self, fields: &Value) {
        self.is_cut_off |= fields["finish_reason"] == "length"
            || fields["stop_reason"] == "max_tokens"
            || fields["stop_reason"] == "model_context_window_exceeded"
            || fields["incomplete_details"]["reason"] == "max_output_tokens";
    }

    /// Adds a message, a part of one, or a list of either.
    fn add_part(&mut self, part: &Value) {
        let mut call = |name, arguments| self.tool_calls.push(ToolCall::new(name, arguments));
        match (part, part["type"].as_str()) {
            (Value::String(text), _) => self.text += text,
            (Value::Array(parts), _) => parts.iter().for_each(|part| self.add_part(part)),
            (_, Some("tool_use" | "custom_tool_call")) => call(&part["name"], &part["input"]),
            (_, Some("function_call")) => call(&part["name"], &part["arguments"]),
            (_, Some("custom")) => call(&part["custom"]["name"], &part["custom"]["input"]),
            (_, Some(kind)) if kind.contains("image") => self.has_image = true,
            (_, Some("apply_patch_call")) => call(&part["type"], &part["operation"]),
            (_, Some("function") | None) if part["function"].is_object() => {
                call(&part["function"]["name"], &part["function"]["arguments"]);
            }
            (Value::Object(_), Some("message" | "text" | "output_text" | "refusal") | None) => {
                let older = &part["function_call"];
                older.is_object().then(|| call(&older["name"], &older["arguments"]));
                for key in ["text", "content", "refusal", "tool_calls", "images"] {
                    self.add_part(&part[key]);
                }
                self.add_part(&part["audio"]["transcript"]);
            }
            _ => {}
        }
    }

    fn add_stream(&mut self, stream: &[u8]) {
        let mut calls = StreamedCalls::default();
        let lines = stream.split(|byte| b"\r\n".contains(byte));
        let data = lines.filter_map(|line| line.strip_prefix(b"data:"));
        for event in data.filter_map(|data| serde_json::from_slice::<Value>(data).ok()) {
            match event["type"].as_str() {
                Some("response.completed" | "response.incomplete") => {
                    return self.add_document(&event["response"]);
                }
                _ if event["candidates"].is_array() => self.add_candidate(&event),
                _ if event["content_block"].is_object() => {
                    let block = &event["content_block"];
                    match block["type"] == "tool_use" {
                        true => calls.add(&event["index"], &block["name"], &Value::Null),
                        false => self.add_part(block),
                    }
                }
                _ if event["delta"].is_object() => {
                    self.note_ending(&event["delta"]);
                    self.add_part(&event["delta"]["text"]);
                    calls.add(&event["index"], &Value::Null, &event["delta"]["partial_json"]);
                }
                _ => self.add_chunk(&event, &mut calls),
            }
        }
        let whole = |(name, text): (Value, String)| ToolCall::new(&name, &text.into());
        self.tool_calls.extend(calls.all.into_iter().map(whole));
    }

    fn add_chunk(&mut self, chunk: &Value, calls: &mut StreamedCalls) {
        let mut choices = chunk["choices"].as_array().into_iter().flatten();
        let Some(choice) = choices.find(|it| it["index"].as_u64().unwrap_or(0) == 0) else {
            return;
        };
        let delta = &choice["delta"];
        for part in [&delta["content"], &delta["refusal"], &delta["images"], &choice["text"]] {
            self.add_part(part);
        }
        let older = &delta["function_call"];
        calls.add(&Value::Null, &older["name"], &older["arguments"]);
        for call in delta["tool_calls"].as_array().into_iter().flatten() {
            let (function, custom) = (&call["function"], &call["custom"]);
            calls.add(&call["index"], &function["name"], &function["arguments"]);
            calls.add(&call["index"], &custom["name"], &custom["input"]);
        }
        self.note_ending(choice);
    }
}

/// Tool calls whose arguments arrive in pieces, which may be interleaved.
#[derive(Default)]
struct StreamedCalls {
    all: Vec<(Value, String)>,
    /// The place in `all` of the latest call with each index.
    places: BTreeMap<Option<u64>, usize>,
}

impl StreamedCalls {
    fn add(&mut self, index: &Value, name: &Value, arguments: &Value) {
        let index = index.as_u64();
        let open = self.places.get(&index).and_then(|place| self.all.get(*place));
        // Some providers repeat the name in every piece, and others give every call index 0.
        let goes_on = |(known, text): &(Value, String)| {
            known == name && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
        };
        if name.as_str().is_some_and(|name| !name.is_empty()) && !open.is_some_and(goes_on) {
            self.places.insert(index, self.all.len());
            self.all.push((name.clone(), String::new()));
        }
        if let Some((_, text)) = self.places.get(&index).and_then(|place| self.all.get_mut(*place))
        {
            text.extend(arguments.as_str());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn streamed(events: &[Value]) -> Answer {
        let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        Answer::read(stream.as_bytes())
    }

    #[test]
    fn every_api_gives_the_same_answer() {
        let chunk = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
        let piece = |index: u32, function: Value| {
            chunk(json!({"tool_calls": [{"index": index, "function": function}]}))
        };
        let block = |index: u32, it: Value| json!({"type": "content_block_start", "index": index, "content_block": it});
        let delta = |index: u32, it: Value| json!({"type": "content_block_delta", "index": index, "delta": it});
        let response = json!({"output": [
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]},
            {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]},
            {"type": "function_call", "call_id": "c", "name": "a", "arguments": "{\"x\": 1}"},
            {"type": "function_call", "name": "b", "arguments": ""},
        ]});
        let documents = [
            json!({"choices": [{"message": {"content": "Hi.", "reasoning_content": "hm", "tool_calls": [
                {"id": "c", "type": "function", "function": {"name": "a", "arguments": "{\"x\":1}"}},
                {"function": {"name": "b", "arguments": "{}"}},
            ]}}]}),
            json!({"content": [
                {"type": "thinking", "thinking": "hm"},
                {"type": "text", "text": "<think>hm</think>\nHi."},
                {"type": "tool_use", "name": "a", "input": {"x": 1}},
                {"type": "tool_use", "name": "b", "input": {}},
            ]}),
            response.clone(),
            json!({"candidates": [{"content": {"parts": [
                {"text": "hm", "thought": true},
                {"text": "Hi."},
                {"functionCall": {"name": "a", "args": {"x": 1}}, "thoughtSignature": "c2ln"},
                {"functionCall": {"name": "b", "args": {}}},
            ]}}]}),
        ];
        let streams = [
            streamed(&[
                chunk(json!({"content": "Hi"})),
                chunk(json!({"content": "."})),
                piece(0, json!({"name": "a", "arguments": "{\"x\""})),
                piece(1, json!({"name": "b", "arguments": "{}"})),
                piece(0, json!({"name": "a", "arguments": ":1}"})),
            ]),
            streamed(&[
                block(0, json!({"type": "text", "text": ""})),
                delta(0, json!({"type": "text_delta", "text": "Hi."})),
                block(1, json!({"type": "server_tool_use", "name": "web_search"})),
                delta(1, json!({"partial_json": "{\"query\": \"q\"}"})),
                block(2, json!({"type": "tool_use", "name": "a", "input": {}})),
                delta(2, json!({"partial_json": "{\"x\": 1}"})),
                block(3, json!({"type": "tool_use", "name": "b", "input": {}})),
            ]),
            streamed(&[
                json!({"type": "response.output_text.delta", "delta": "Hi."}),
                json!({"type": "response.completed", "response": response}),
            ]),
        ];
        let whole = documents.map(|document| Answer::read(document.to_string().as_bytes()));
        for answer in whole.iter().chain(&streams) {
            assert_eq!(answer.to_text(), "Hi.\n[calls a with {\"x\":1}]\n[calls b with {}]");
            assert!(!answer.is_cut_off);
        }
    }

    #[test]
    fn the_token_limit_is_noticed() {
        for document in [
            json!({"choices": [{"finish_reason": "length", "message": {"content": "a"}}]}),
            json!({"stop_reason": "max_tokens", "content": []}),
            json!({"incomplete_details": {"reason": "max_output_tokens"}, "output": []}),
        ] {
            assert!(Answer::read(document.to_string().as_bytes()).is_cut_off, "{document}");
        }
        assert!(streamed(&[json!({"choices": [{"finish_reason": "length"}]})]).is_cut_off);
        let end = json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}});
        assert!(streamed(&[end]).is_cut_off);
    }
}
