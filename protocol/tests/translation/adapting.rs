//! No model gets a parameter that it is known to refuse.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn each_model_gets_parameters_that_it_takes() {
    let sampled = json!({"max_tokens": 200_000, "temperature": 0.5, "top_p": 0.9});
    let (effort, tools) = (
        |it: &str| json!({"reasoning_effort": it}),
        json!([{"type": "function", "function": {"name": "f"}}]),
    );
    let budget = json!({"thinking": {"type": "enabled", "budget_tokens": 9000}});
    for (from, asked, to, model, wanted) in [
        (Chat, &sampled, Chat, "gpt-6-luna", json!({"max_completion_tokens": 128_000})),
        (Chat, &sampled, Chat, "o4-mini", json!({"max_completion_tokens": 100_000})),
        (
            Chat,
            &sampled,
            Chat,
            "gpt-5.4-mini",
            json!({"temperature": 0.5, "top_p": 0.9, "max_completion_tokens": 128_000}),
        ),
        (
            Chat,
            &sampled,
            Chat,
            "gpt-4.1-2025-04-14",
            json!({"temperature": 0.5, "top_p": 0.9, "max_tokens": 32_768}),
        ),
        (Chat, &sampled, Chat, "gpt-oss-20b", sampled.clone()),
        (Messages, &sampled, Responses, "gpt-6-luna", json!({"max_output_tokens": 128_000})),
        (Chat, &sampled, Messages, "claude-haiku-5-5", json!({"max_tokens": 128_000})),
        (
            Chat,
            &sampled,
            Messages,
            "claude-haiku-4-5-20251001",
            json!({"temperature": 0.5, "max_tokens": 64_000}),
        ),
        (Chat, &json!({}), Messages, "claude-sonnet-4-20250514", json!({"max_tokens": 64_000})),
        (Chat, &effort("minimal"), Chat, "gpt-6-luna", effort("low")),
        (Chat, &effort("none"), Chat, "gpt-5-mini", effort("minimal")),
        (Chat, &effort("high"), Chat, "gpt-4o", json!({})),
        (Chat, &json!({"tools": tools}), Chat, "gpt-6-luna", effort("none")),
        (
            Chat,
            &effort("none"),
            Messages,
            "claude-sonnet-5-5",
            json!({"max_tokens": 128_000, "output_config": {"effort": "low"}}),
        ),
        (
            Chat,
            &effort("high"),
            Messages,
            "claude-haiku-4-5",
            json!({"max_tokens": 64_000, "output_config": {}, "thinking": {"type": "enabled", "budget_tokens": 16_384}}),
        ),
        (
            Messages,
            &budget,
            Messages,
            "claude-haiku-5-5",
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "medium"}}),
        ),
        (Messages, &budget, Chat, "m", effort("medium")),
    ] {
        let mut sent = sent_to(from, &asking(from, asked.clone()), to, &format!("p/{model}"));
        let others = ["model", "messages", "input", "tools", "store", "include", "cache_control"];
        sent.as_object_mut().unwrap().retain(|name, _| !others.contains(&name.as_str()));
        assert_eq!(sent, wanted, "{asked} to {model}");
    }
}

#[test]
fn another_model_s_tool_calls_are_made_acceptable() {
    let call = json!({"id": "toolu_01A", "function": {"name": "f", "arguments": "{}"}});
    let turns = json!([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "toolu_01A"}]);
    let request = asking(Chat, json!({"messages": turns}));
    let first_call = |sent: &Value| sent["messages"][0]["tool_calls"][0].clone();
    let gemini = first_call(&sent_to(Chat, &request, Chat, "p/gemini-3.5-flash"));
    assert_eq!(
        gemini["extra_content"]["google"]["thought_signature"],
        "skip_thought_signature_validator"
    );
    let mistral = sent_to(Chat, &request, Chat, "mistral/m");
    assert_eq!(first_call(&mistral)["id"].as_str().unwrap().len(), 9);
    assert_eq!(first_call(&mistral)["id"], mistral["messages"][1]["tool_call_id"]);
}

#[test]
fn a_stop_sequence_or_a_forced_call_that_the_model_refuses_is_refused_by_name() {
    let stop = |it: Value| json!({"stop": it});
    let (end, plain) = (stop(json!("END")), json!({"stop": "END", "reasoning_effort": "none"}));
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let choosing = |choice: &str| json!({"tools": tools, "tool_choice": choice});
    let named = json!({"tools": [{"name": "f"}], "tool_choice": {"type": "tool", "name": "f"}});
    for (from, asked, to, model, refused) in [
        (Chat, &end, Chat, "o4-mini", Some("stop")),
        (Chat, &end, Chat, "gpt-6-luna", Some("stop")),
        (Chat, &plain, Chat, "gpt-5-mini", Some("stop")),
        (Messages, &json!({"stop_sequences": ["END"]}), Chat, "gpt-5", Some("stop_sequences")),
        (Chat, &plain, Chat, "gpt-6-luna", None),
        (Chat, &end, Chat, "o3-mini", None),
        (Chat, &end, Chat, "gpt-4.1", None),
        (Chat, &stop(json!([])), Chat, "o4-mini", None),
        (Chat, &stop(json!(["END", "\n\n"])), Messages, "claude-haiku-4-5", Some("stop")),
        (Chat, &stop(json!(["\nEND"])), Messages, "claude-haiku-4-5", None),
        (Chat, &stop(json!(["\n"])), Messages, "m", None),
        (Chat, &choosing("required"), Messages, "claude-sonnet-5-5", Some("tool_choice")),
        (Messages, &named, Messages, "claude-fable-5-1", Some("tool_choice")),
        (Messages, &named, Messages, "claude-fable-5", None),
        (Chat, &choosing("auto"), Messages, "claude-opus-5-5", None),
        (Chat, &choosing("required"), Messages, "claude-haiku-4-5", None),
    ] {
        let why = fit(from, &asking(from, asked.clone()), to, &format!("p/{model}")).err();
        let field = why.as_deref().and_then(|why| why.split('`').nth(1));
        assert_eq!((field, why.is_some()), (refused, refused.is_some()), "{asked} to {model}");
    }
}
