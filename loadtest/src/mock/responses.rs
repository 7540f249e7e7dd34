//! OpenAI's Responses API, with the stored state that ties a follow-up to one provider.

use http::StatusCode;
use serde_json::{Value, json};

use super::THOUGHT;
use super::call::{CREATED, Call, Content, Tool, items, last};
use super::output::{Output, Refusal, halves, with};
use super::state::State;

/// One item of the reply's output, with the events that build it.
struct Item {
    opened: Value,
    progress: Vec<Value>,
    finished: Value,
}

pub(super) fn answer(call: &Call<'_>, state: &State) -> Output {
    let Call { request, tokens, .. } = call;
    let follows_result = last(&request["input"])["type"] == "function_call_output";
    let item = match call.content(read_tool, follows_result, &request["text"]["format"]) {
        Content::Text(text) => message(&call.id, &text),
        Content::ToolCall { name, arguments } => {
            function_call(&call.id, name, &arguments.to_string())
        }
    };
    let thought = request["reasoning"]["summary"].is_string().then(|| reasoning(&call.id));
    let output: Vec<Item> = thought.into_iter().chain([item]).collect();
    let id = format!("resp_{}", call.id);
    let opened = json!({
        "id": id, "object": "response", "created_at": CREATED, "status": "in_progress",
        "model": call.model, "output": [], "usage": null, "error": null,
        "incomplete_details": null, "instructions": request["instructions"],
        "previous_response_id": request["previous_response_id"], "parallel_tool_calls": true,
        "tools": items(&request["tools"]),
        "tool_choice": request.get("tool_choice").unwrap_or(&json!("auto")),
        "text": request.get("text").unwrap_or(&json!({"format": {"type": "text"}})),
    });
    let usage = json!({
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": 0},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.total(),
    });
    let done: Vec<&Value> = output.iter().map(|item| &item.finished).collect();
    let finished = with(&opened, json!({"status": "completed", "output": done, "usage": usage}));
    if request["store"] != false {
        state.store_response(id, &finished);
    }
    if call.is_streamed() { events(opened, &output, finished) } else { Output::Json(finished) }
}

pub(super) fn check_previous(state: &State, request: &Value) -> Result<(), Refusal> {
    let Some(id) = request["previous_response_id"].as_str() else { return Ok(()) };
    let (status, code) = (StatusCode::BAD_REQUEST, Some("previous_response_not_found"));
    stored(state, id).map(drop).map_err(|missing| Refusal { status, code, ..missing })
}

pub(super) fn stored(state: &State, id: &str) -> Result<Value, Refusal> {
    let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("no response has the id `{id}`"));
    state.stored_response(id).ok_or_else(missing)
}

fn read_tool(tool: &Value) -> Option<Tool<'_>> {
    let name = tool["name"].as_str().filter(|_| tool["type"] == "function")?;
    Some(Tool { name, schema: &tool["parameters"] })
}

fn message(id: &str, text: &str) -> Item {
    let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
    let delta = |it| json!({"type": "response.output_text.delta", "delta": it, "logprobs": []});
    let opened = json!({
        "id": format!("msg_{id}"), "type": "message", "status": "in_progress",
        "role": "assistant", "content": [],
    });
    let [start, end] = halves(text);
    let progress = [
        json!({"type": "response.content_part.added", "part": part("")}),
        delta(start),
        delta(end),
        json!({"type": "response.output_text.done", "text": text, "logprobs": []}),
        json!({"type": "response.content_part.done", "part": part(text)}),
    ];
    let progress = progress.map(|event| with(&event, json!({"content_index": 0}))).into();
    let finished = with(&opened, json!({"status": "completed", "content": [part(text)]}));
    Item { opened, progress, finished }
}

fn reasoning(id: &str) -> Item {
    let part = |text| json!({"type": "summary_text", "text": text});
    let opened = json!({"id": format!("rs_{id}"), "type": "reasoning", "summary": []});
    let progress = [
        json!({"type": "response.reasoning_summary_part.added", "part": part("")}),
        json!({"type": "response.reasoning_summary_text.delta", "delta": THOUGHT}),
        json!({"type": "response.reasoning_summary_text.done", "text": THOUGHT}),
        json!({"type": "response.reasoning_summary_part.done", "part": part(THOUGHT)}),
    ];
    let progress = progress.map(|event| with(&event, json!({"summary_index": 0}))).into();
    let finished = with(&opened, json!({"summary": [part(THOUGHT)]}));
    Item { opened, progress, finished }
}

fn function_call(id: &str, name: &str, arguments: &str) -> Item {
    let delta = |piece| json!({"type": "response.function_call_arguments.delta", "delta": piece});
    let opened = json!({
        "id": format!("fc_{id}"), "type": "function_call", "status": "in_progress",
        "call_id": format!("call_{id}"), "name": name, "arguments": "",
    });
    let [start, end] = halves(arguments);
    let done = json!({"type": "response.function_call_arguments.done", "name": name, "arguments": arguments});
    let finished = with(&opened, json!({"status": "completed", "arguments": arguments}));
    Item { opened, progress: vec![delta(start), delta(end), done], finished }
}

fn events(opened: Value, output: &[Item], finished: Value) -> Output {
    let mut events = vec![
        json!({"type": "response.created", "response": opened}),
        json!({"type": "response.in_progress", "response": opened}),
    ];
    for (index, item) in output.iter().enumerate() {
        let whole = |kind, item| json!({"type": kind, "output_index": index, "item": item});
        let position = json!({"item_id": item.opened["id"], "output_index": index});
        events.push(whole("response.output_item.added", &item.opened));
        events.extend(item.progress.iter().map(|event| with(event, position.clone())));
        events.push(whole("response.output_item.done", &item.finished));
    }
    events.push(json!({"type": "response.completed", "response": finished}));
    let numbered = events.iter().enumerate();
    Output::Events(numbered.map(|(n, event)| with(event, json!({"sequence_number": n}))).collect())
}
