//! The table of fields in `docs/translation.md` is what the code does.

use std::collections::BTreeSet;

use holdgate_protocol::Api;
use holdgate_protocol::translate::known_fields;
use serde_json::{Value, json};

use crate::harness::*;

const MANUAL: &str = include_str!("../../../docs/translation.md");

/// A value that asks for something, and that differs from what a plain request has.
fn value_of(api: Api, field: &str) -> Value {
    let schema = json!({"type": "json_schema", "schema": {"type": "object"}});
    match (field, api) {
        ("messages" | "input", _) => json!([{"role": "user", "content": "Other."}]),
        ("tools", Messages) => json!([{"name": "other"}]),
        ("tools", _) => json!([{"type": "function", "name": "other"}]),
        ("tool_choice", Messages) => json!({"type": "none"}),
        ("tool_choice", _) => json!("none"),
        ("parallel_tool_calls", _) => json!(false),
        ("stream", _) => json!(true),
        ("response_format" | "output_format", _) => schema,
        ("text" | "output_config", _) => json!({"format": schema}),
        ("reasoning", _) => json!({"effort": "low"}),
        ("thinking", _) => json!({"type": "disabled"}),
        ("stop" | "stop_sequences" | "modalities", _) => json!(["audio"]),
        ("system" | "instructions" | "reasoning_effort", _) => json!("low"),
        _ => json!(77),
    }
}

fn fate(from: Api, field: &str, to: Api, target: &str) -> &'static str {
    let tool = if from == Messages {
        json!({"name": "f"})
    } else {
        json!({"type": "function", "name": "f"})
    };
    let plain = asking(from, json!({"tools": [tool]}));
    let mut request = plain.clone();
    request[field] = value_of(from, field);
    // These say how to call and what to send back, and holdgate writes them itself.
    let is_ours = ["model", "stream_options", "include"].contains(&field);
    match fit(from, &request, to, target) {
        Err(why) if why.starts_with(&format!("`{field}`")) => "refused",
        Ok(fitted) if fitted.dropped == [field] => "dropped",
        Ok(_)
            if is_ours
                || sent_to(from, &request, to, target) != sent_to(from, &plain, to, target) =>
        {
            "carried"
        }
        _ => "lost",
    }
}

#[test]
fn each_field_has_the_fate_that_the_manual_gives_it() {
    for from in APIS {
        let mut listed = BTreeSet::new();
        for row in MANUAL.lines().filter(|line| line.starts_with(&format!("| {from} | `"))) {
            let cells: Vec<_> = row.split('|').map(str::trim).collect();
            for field in cells[2].split(' ').map(|name| name.trim_matches('`')) {
                listed.insert(field);
                for (to, stated) in APIS.into_iter().zip(&cells[3..]).filter(|(to, _)| *to != from)
                {
                    let found = ["p/m", "p/gpt-5.4"].map(|target| fate(from, field, to, target));
                    match *stated {
                        "carried to OpenAI" => assert_eq!(found, ["dropped", "carried"], "{field}"),
                        _ => assert_eq!(found[0], *stated, "`{field}` from {from} to {to}"),
                    }
                }
            }
        }
        assert_eq!(listed, known_fields(from).collect());
    }
}

#[test]
fn an_unknown_field_is_dropped_by_name_and_a_default_is_never_refused() {
    let request = asking(Chat, json!({"brand_new": 1, "n": 1, "logprobs": false, "seed": null}));
    let fitted = fit(Chat, &request, Messages, "p/m").unwrap();
    assert_eq!(fitted.dropped, ["brand_new"]);
    assert_eq!(fitted.translation.unwrap().unknown_fields, ["brand_new"]);
}

#[test]
fn a_reference_to_a_stored_item_is_refused_with_or_without_its_type() {
    let bare = json!({"id": "msg_1"});
    let with = |item: &Value| asking(Responses, json!({"input": [item]}));
    for to in [Chat, Messages] {
        for item in [
            &bare,
            &json!({"id": "msg_1", "type": null}),
            &json!({"id": "msg_1", "type": "item_reference"}),
        ] {
            let why = fit(Responses, &with(item), to, "p/m").unwrap_err();
            assert!(why.starts_with("`input.item_reference`"), "{item}: {why}");
        }
        let message = json!({"id": "msg_1", "role": "user", "content": "Mine."});
        assert!(sent(Responses, &with(&message), to).to_string().contains("Mine."));
    }
}
