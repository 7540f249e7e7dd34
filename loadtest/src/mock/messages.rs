//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::THOUGHT;
use super::call::{Call, Content, Tool, items, last};
use super::output::{Output, halves, with};

/// One block of the reply's content.
struct Block {
    finished: Value,
    /// The fields that a stream starts empty, for `deltas` to fill.
    emptied: Value,
    deltas: [Value; 2],
}

pub(super) fn answer(call: &Call<'_>) -> Output {
    let Call { request, tokens, .. } = call;
    let blocks = items(&last(&request["messages"])["content"]);
    let follows_result = blocks.iter().any(|block| block["type"] == "tool_result");
    let format = request.get("output_format").unwrap_or(&request["output_config"]["format"]);
    let (said, stop_reason) = match call.content(read_tool, follows_result, format) {
        Content::Text(answer) => (text(&answer), "end_turn"),
        Content::ToolCall { name, arguments } => (tool_use(&call.id, name, arguments), "tool_use"),
    };
    let thinks = request["thinking"]["type"].as_str().is_some_and(|mode| mode != "disabled");
    let content: Vec<Block> = thinks.then(thinking).into_iter().chain([said]).collect();
    // Unlike OpenAI's, this `input_tokens` leaves out the cached ones.
    let usage = json!({
        "input_tokens": tokens.input - tokens.cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": tokens.cached,
        "output_tokens": tokens.output,
        "service_tier": "standard",
    });
    let opened = json!({
        "id": format!("msg_{}", call.id), "type": "message", "role": "assistant",
        "model": call.model, "content": [], "stop_reason": null, "stop_sequence": null,
        "usage": with(&usage, json!({"output_tokens": tokens.output.min(1)})),
    });
    if !call.is_streamed() {
        let content: Value = content.into_iter().map(|block| block.finished).collect();
        let finished = json!({"content": content, "stop_reason": stop_reason, "usage": usage});
        return Output::Json(with(&opened, finished));
    }
    let mut events =
        vec![json!({"type": "message_start", "message": opened}), json!({"type": "ping"})];
    for (index, Block { finished, emptied, deltas }) in content.into_iter().enumerate() {
        let started = with(&finished, emptied);
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events
            .push(json!({"type": "content_block_start", "index": index, "content_block": started}));
        events.extend(deltas.map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.extend([
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason, "stop_sequence": null},
            "usage": {"output_tokens": tokens.output},
        }),
        json!({"type": "message_stop"}),
    ]);
    Output::Events(events)
}

fn read_tool(tool: &Value) -> Option<Tool<'_>> {
    Some(Tool { name: tool["name"].as_str()?, schema: tool.get("input_schema")? })
}

fn text(text: &str) -> Block {
    Block {
        finished: json!({"type": "text", "text": text}),
        emptied: json!({"text": ""}),
        deltas: halves(text).map(|piece| json!({"type": "text_delta", "text": piece})),
    }
}

fn tool_use(id: &str, name: &str, input: Value) -> Block {
    let id = format!("toolu_{id}");
    Block {
        finished: json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        emptied: json!({"input": {}}),
        deltas: halves(&input.to_string())
            .map(|piece| json!({"type": "input_json_delta", "partial_json": piece})),
    }
}

fn thinking() -> Block {
    let signature = "c3ludGhldGlj";
    Block {
        finished: json!({"type": "thinking", "thinking": THOUGHT, "signature": signature}),
        emptied: json!({"thinking": "", "signature": ""}),
        deltas: [
            json!({"type": "thinking_delta", "thinking": THOUGHT}),
            json!({"type": "signature_delta", "signature": signature}),
        ],
    }
}
