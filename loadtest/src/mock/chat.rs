//! Chat completions, and the legacy completions that share their envelope.

use serde_json::{Value, json};

use super::call::{CREATED, Call, Content, Tool, last};
use super::output::{Output, halves, with};

pub(super) fn answer(call: &Call<'_>) -> Output {
    let follows_result = last(&call.request["messages"])["role"] == "tool";
    let content = call.content(read_tool, follows_result, &call.request["response_format"]);
    let tool_call = |name: &str, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"id": format!("call_{}", call.id), "type": "function", "function": function})
    };
    let finish = if matches!(content, Content::Text(_)) { "stop" } else { "tool_calls" };
    let assistant = json!({"role": "assistant", "content": null, "refusal": null});

    if !call.is_streamed() {
        let said = match content {
            Content::Text(text) => json!({"content": text}),
            Content::ToolCall { name, arguments } => {
                json!({"tool_calls": [tool_call(name, &arguments.to_string())]})
            }
        };
        let choice = choice("message", with(&assistant, said), Some(finish));
        return whole(call, &envelope(call, "chatcmpl", "chat.completion"), choice);
    }
    let (opening, pieces) = match content {
        Content::Text(text) => {
            (json!({"content": ""}), halves(&text).map(|piece| json!({"content": piece})))
        }
        Content::ToolCall { name, arguments } => (
            json!({"tool_calls": [with(&json!({"index": 0}), tool_call(name, ""))]}),
            halves(&arguments.to_string()).map(
                |piece| json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}),
            ),
        ),
    };
    let deltas = [with(&assistant, opening)].into_iter().chain(pieces);
    let choices = deltas.map(|delta| choice("delta", delta, None));
    let choices = choices.chain([choice("delta", json!({}), Some(finish))]);
    streamed(call, &envelope(call, "chatcmpl", "chat.completion.chunk"), choices)
}

pub(super) fn answer_legacy(call: &Call<'_>) -> Output {
    let (envelope, text) = (envelope(call, "cmpl", "text_completion"), call.text(&Value::Null));
    if !call.is_streamed() {
        return whole(call, &envelope, choice("text", json!(text), Some("stop")));
    }
    let [start, end] = halves(&text);
    let choices = [choice("text", json!(start), None), choice("text", json!(end), Some("stop"))];
    streamed(call, &envelope, choices.into_iter())
}

fn read_tool(tool: &Value) -> Option<Tool<'_>> {
    let function = &tool["function"];
    Some(Tool { name: function["name"].as_str()?, schema: &function["parameters"] })
}

fn envelope(call: &Call<'_>, id_prefix: &str, object: &str) -> Value {
    let id = format!("{id_prefix}-{}", call.id);
    let mut envelope = json!({"id": id, "object": object, "created": CREATED, "model": call.model});
    if let Some(tier) = call.request.get("service_tier") {
        envelope["service_tier"] = tier.clone();
    }
    envelope
}

fn choice(field: &str, content: Value, finish_reason: Option<&str>) -> Value {
    json!({"index": 0, field: content, "logprobs": null, "finish_reason": finish_reason})
}

fn whole(call: &Call<'_>, envelope: &Value, choice: Value) -> Output {
    Output::Json(with(envelope, json!({"choices": [choice], "usage": usage(call)})))
}

fn streamed(call: &Call<'_>, envelope: &Value, choices: impl Iterator<Item = Value>) -> Output {
    let chunks = choices.map(|choice| with(envelope, json!({"choices": [choice]})));
    if call.request["stream_options"]["include_usage"] != true {
        return Output::Chunks(chunks.collect());
    }
    let closing = with(envelope, json!({"choices": [], "usage": usage(call)}));
    let chunks = chunks.map(|chunk| with(&chunk, json!({"usage": null})));
    Output::Chunks(chunks.chain([closing]).collect())
}

fn usage(Call { tokens, .. }: &Call<'_>) -> Value {
    json!({
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.total(),
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    })
}
