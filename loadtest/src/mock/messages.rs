//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::call::{Call, Content, Tool, items, last};
use super::output::{Output, halves, with};

pub(super) fn answer(call: &Call<'_>) -> Output {
    let Call { request, tokens, .. } = call;
    let blocks = items(&last(&request["messages"])["content"]);
    let follows_result = blocks.iter().any(|block| block["type"] == "tool_result");
    let format = request.get("output_format").unwrap_or(&request["output_config"]["format"]);
    let (block, emptied, deltas, stop_reason) = match call.content(
        read_tool,
        follows_result,
        format,
    ) {
        Content::Text(text) => (
            json!({"type": "text", "text": text}),
            json!({"text": ""}),
            halves(&text).map(|piece| json!({"type": "text_delta", "text": piece})),
            "end_turn",
        ),
        Content::ToolCall { name, arguments } => (
            json!({"type": "tool_use", "id": format!("toolu_{}", call.id), "name": name, "input": arguments}),
            json!({"input": {}}),
            halves(&arguments.to_string())
                .map(|piece| json!({"type": "input_json_delta", "partial_json": piece})),
            "tool_use",
        ),
    };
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
        let finished = json!({"content": [block], "stop_reason": stop_reason, "usage": usage});
        return Output::Json(with(&opened, finished));
    }
    let mut events = vec![
        json!({"type": "message_start", "message": opened}),
        json!({"type": "content_block_start", "index": 0, "content_block": with(&block, emptied)}),
        json!({"type": "ping"}),
    ];
    events.extend(deltas.map(|it| json!({"type": "content_block_delta", "index": 0, "delta": it})));
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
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
