//! Tokens and cache markers come through whole.

use holdgate_protocol::ReplyReader;
use serde_json::json;

use crate::harness::*;

/// The samples have usage beside the last choice in Chat, and running totals in Messages.
#[test]
fn cached_tokens_are_counted_once_in_every_api() {
    for (client, provider) in directions() {
        let ((reply, events), request) = (sample(provider), asking(client, json!({})));
        let [mut of_whole, mut of_stream] = [(); 2].map(|()| ReplyReader::new(Some(client)));
        of_whole.document(whole(client, &request, provider, &reply).to_string().as_bytes());
        for event in events_in(&streamed(client, provider, &events)) {
            of_stream.event(event.to_string().as_bytes());
        }
        for reader in [of_whole, of_stream] {
            let usage = reader.counted().unwrap().usage;
            let counts = [usage.input, usage.cache_read, usage.cache_write, usage.output];
            assert_eq!(counts, [100, 60, 10, 9], "{provider} to {client}");
        }
    }
}

#[test]
fn cache_markers_are_carried_and_caching_is_asked_for_without_any() {
    let (hour, usual) = (json!({"type": "ephemeral", "ttl": "1h"}), json!({"type": "ephemeral"}));
    let marked = |kind: &str, name: &str, marker| json!([{"role": "user", "content": [{"type": kind, "text": "Long.", name: marker}]}]);
    let breakpoint = json!({"mode": "explicit"});
    for (client, request, wanted) in [
        (Chat, json!({"messages": marked("text", "cache_control", &hour)}), &hour),
        (
            Responses,
            json!({"input": marked("input_text", "prompt_cache_breakpoint", &breakpoint)}),
            &usual,
        ),
    ] {
        let sent_marked = sent(client, &asking(client, request), Messages);
        assert_eq!(&sent_marked["messages"][0]["content"][0]["cache_control"], wanted);
        assert!(sent_marked["cache_control"].is_null());
        assert_eq!(sent(client, &asking(client, json!({})), Messages)["cache_control"], usual);
    }
    let request = asking(Messages, json!({"messages": marked("text", "cache_control", &hour)}));
    let at_openai = sent_to(Messages, &request, Responses, "p/gpt-6-luna");
    assert_eq!(at_openai["input"][0]["content"][0]["prompt_cache_breakpoint"], breakpoint);
    assert_eq!(fit(Messages, &request, Chat, "p/m").unwrap().dropped, ["cache_control"]);
}

#[test]
fn a_cache_marker_on_a_tool_result_is_named_where_it_cannot_be_carried() {
    let marker = json!({"type": "ephemeral"});
    let text = json!({"type": "text", "text": "ok", "cache_control": marker});
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "ok"});
    for (content, dropped) in [
        (
            json!([{"type": "tool_result", "tool_use_id": "a", "content": "ok", "cache_control": marker}]),
            &["cache_control"][..],
        ),
        (
            json!([{"type": "tool_result", "tool_use_id": "a", "content": [text]}]),
            &["cache_control"],
        ),
        (json!([result, text]), &[]),
    ] {
        let request =
            asking(Messages, json!({"messages": [call, {"role": "user", "content": content}]}));
        for api in [Chat, Responses] {
            assert_eq!(
                fit(Messages, &request, api, "p/gpt-6-luna").unwrap().dropped,
                dropped,
                "{content}"
            );
        }
    }
}
