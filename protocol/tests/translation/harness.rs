//! Fits requests and translates replies as the gateway does, and one sample reply in each API.

use std::collections::BTreeMap;

use holdgate_protocol::path::Routed;
use holdgate_protocol::translate::{ReplyShape, Translator};
use holdgate_protocol::{Api, Edits, Fitted, Fitting, Quirks, RequestBody, Vendor};
use serde_json::{Value, json};

pub(crate) use holdgate_protocol::Api::{Chat, Messages, Responses};

pub(crate) const APIS: [Api; 3] = [Chat, Responses, Messages];

/// Each client's API with each other API.
pub(crate) fn directions() -> impl Iterator<Item = (Api, Api)> {
    APIS.into_iter().flat_map(|from| APIS.map(|to| (from, to))).filter(|(from, to)| from != to)
}

pub(crate) fn body(request: &Value) -> RequestBody {
    RequestBody::parse(request.to_string().into(), 128).unwrap()
}

/// Fits a request to `target`, which is `provider/model` at a provider that speaks only `to`.
pub(crate) fn fit(from: Api, request: &Value, to: Api, target: &str) -> Result<Fitted, String> {
    let (provider, model) = target.split_once('/').unwrap();
    let vendor = if provider == "mistral" { Vendor::Mistral } else { Vendor::Other };
    let (apis, quirks) = ([to], Quirks::of(vendor, model));
    let (rename, set) = (BTreeMap::new(), BTreeMap::new());
    let mut fitting = Fitting::new(provider, &apis, &quirks, Edits::new(&[], &rename, &set));
    fitting.adapts = true;
    let head = from.request_head().unwrap();
    fitting.fit(&body(request), Routed::Metered(from), head.uri.path()).map_err(|it| it.to_string())
}

/// What `target` gets.
pub(crate) fn sent_to(from: Api, request: &Value, to: Api, target: &str) -> Value {
    let fitted = fit(from, request, to, target).unwrap();
    fitted.body.map_or(request.clone(), |it| serde_json::from_slice(it.bytes()).unwrap())
}

pub(crate) fn sent(from: Api, request: &Value, to: Api) -> Value {
    sent_to(from, request, to, "p/m")
}

/// The simplest request of `api`, with further fields.
pub(crate) fn asking(api: Api, more: Value) -> Value {
    let turns = json!([{"role": "user", "content": "Hi."}]);
    let mut request =
        json!({"model": "m", if api == Responses { "input" } else { "messages" }: turns});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

pub(crate) fn translator(
    client: Api,
    request: &Value,
    provider: Api,
    shape: ReplyShape,
) -> Translator {
    let translation = fit(client, request, provider, "p/m").unwrap().translation.unwrap();
    let mut translator = translation.translator(7, 1, "m").unwrap();
    translator.expect(shape);
    translator
}

pub(crate) fn whole(client: Api, request: &Value, provider: Api, reply: &Value) -> Value {
    let mut translator = translator(client, request, provider, ReplyShape::Document);
    assert_eq!(translator.push(reply.to_string().as_bytes()), b"");
    serde_json::from_slice(&translator.finish()).unwrap()
}

pub(crate) fn wire(events: &[Value]) -> String {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), Into::into);
    events.iter().map(|event| format!("data: {}\r\n\r\n", data(event))).collect()
}

/// The stream that a client gets who asked for usage.
pub(crate) fn streamed(client: Api, provider: Api, events: &[Value]) -> Vec<u8> {
    let request = asking(client, json!({"stream_options": {"include_usage": true}}));
    let mut translator = translator(client, &request, provider, ReplyShape::Stream);
    [translator.push(wire(events).as_bytes()), translator.finish()].concat()
}

pub(crate) fn events_in(stream: &[u8]) -> Vec<Value> {
    let data = str::from_utf8(stream).unwrap().lines().filter_map(|it| it.strip_prefix("data: "));
    data.filter(|it| *it != "[DONE]").map(|it| serde_json::from_str(it).unwrap()).collect()
}

pub(crate) fn chunk(delta: Value) -> Value {
    json!({"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta}]})
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(crate) fn block(index: u32, content: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": content})
}

pub(crate) fn delta(index: u32, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

/// What [`sample`] says.
pub(crate) const SAID: &str = "Caf\u{e9} \"x\".\n[calls find with {\"q\":1}]\n[calls now with {}]";

/// A reply, whole and as a stream, that reasons under a seal, says something and makes two calls.
/// It takes 100 tokens in, of which 60 are read from the cache and 10 written to it, and 9 out.
pub(crate) fn sample(api: Api) -> (Value, Vec<Value>) {
    let text = "Caf\u{e9} \"x\".";
    match api {
        Chat => {
            let details = json!({"cached_tokens": 60, "cache_write_tokens": 10});
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": details});
            let calls = json!([
                {"index": 0, "id": "a", "function": {"name": "find", "arguments": "{\"q\":1}"},
                 "extra_content": {"google": {"thought_signature": "SEALED"}}},
                {"index": 1, "id": "b", "function": {"name": "now", "arguments": ""}},
            ]);
            let message = json!({"reasoning_content": "Hm.", "content": text, "tool_calls": calls});
            let choice = json!({"message": message, "finish_reason": "tool_calls"});
            let mut last = finish("tool_calls");
            last["usage"] = usage.clone();
            let events = vec![
                chunk(json!({"reasoning_content": "Hm."})),
                chunk(json!({"content": text, "tool_calls": []})),
                chunk(json!({"tool_calls": calls})),
                last,
                "[DONE]".into(),
            ];
            (json!({"id": "c", "choices": [choice], "usage": usage}), events)
        }
        Responses => {
            let details = json!({"cached_tokens": 60, "cache_write_tokens": 10});
            let usage =
                json!({"input_tokens": 100, "output_tokens": 9, "input_tokens_details": details});
            let output = json!([
                {"type": "reasoning", "id": "rs_1", "encrypted_content": "SEALED", "summary": [{"text": "Hm."}]},
                {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}]},
                {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "find", "arguments": "{\"q\":1}"},
                {"type": "function_call", "id": "fc_2", "call_id": "b", "name": "now", "arguments": "{}"},
            ]);
            let reply = json!({"id": "r", "status": "completed", "output": output, "usage": usage});
            let done = |index: usize| json!({"type": "response.output_item.done", "output_index": index, "item": output[index]});
            let mut events = Vec::from_iter((0..4).map(done));
            events.insert(1, json!({"type": "response.output_text.delta", "output_index": 1, "item_id": "msg_1", "delta": text}));
            events.push(json!({"type": "response.completed", "response": reply}));
            (reply, events)
        }
        _ => {
            let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 9});
            let content = json!([
                {"type": "thinking", "thinking": "Hm.", "signature": "SEALED"},
                {"type": "text", "text": text},
                {"type": "tool_use", "id": "a", "name": "find", "input": {"q": 1}},
                {"type": "tool_use", "id": "b", "name": "now", "input": {}},
            ]);
            let mut opening = usage.clone();
            opening["output_tokens"] = 2.into();
            let events = vec![
                json!({"type": "message_start", "message": {"id": "m", "usage": opening}}),
                block(0, json!({"type": "thinking", "thinking": "Hm."})),
                delta(0, json!({"type": "signature_delta", "signature": "SEALED"})),
                block(1, json!({"type": "text", "text": "Caf"})),
                delta(1, json!({"type": "text_delta", "text": "\u{e9} \"x\"."})),
                block(2, json!({"type": "tool_use", "id": "a", "name": "find", "input": {}})),
                delta(2, json!({"type": "input_json_delta", "partial_json": "{\"q\""})),
                delta(2, json!({"type": "input_json_delta", "partial_json": ":1}"})),
                block(3, content[3].clone()),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}),
                json!({"type": "message_stop"}),
            ];
            (
                json!({"id": "m", "content": content, "stop_reason": "tool_use", "usage": usage}),
                events,
            )
        }
    }
}

/// The request that follows `reply`, with a result for each call of [`sample`].
pub(crate) fn next_turn(api: Api, reply: &Value) -> Value {
    let mut turns = vec![json!({"role": "user", "content": "Hi."})];
    let ids = ["a", "b"].into_iter();
    match api {
        Chat => {
            let mut message = reply["choices"][0]["message"].clone();
            message["role"] = "assistant".into();
            turns.push(message);
            turns
                .extend(ids.map(|id| json!({"role": "tool", "tool_call_id": id, "content": "ok"})));
        }
        Responses => {
            turns.extend(reply["output"].as_array().unwrap().clone());
            turns
                .iter_mut()
                .filter(|it| it["type"] == "message")
                .for_each(|it| it["role"] = "assistant".into());
            turns.extend(
                ids.map(
                    |id| json!({"type": "function_call_output", "call_id": id, "output": "ok"}),
                ),
            );
        }
        _ => {
            let results =
                ids.map(|id| json!({"type": "tool_result", "tool_use_id": id, "content": "ok"}));
            turns.push(json!({"role": "assistant", "content": reply["content"]}));
            turns.push(json!({"role": "user", "content": Value::from_iter(results)}));
        }
    }
    asking(api, json!({if api == Responses { "input" } else { "messages" }: turns}))
}
