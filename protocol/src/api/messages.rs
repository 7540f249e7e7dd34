//! Anthropic's Messages, whose streams report usage in parts and whose input count omits the cache.

use holdgate_pricing::{Tier, Usage};
use serde_json::{Value, json};

use super::{Prompt, Spec};
use crate::json::{Json, Object};
use crate::reply::{EventKind, Progress, ReplyState, UsageRules};
use crate::usage::{Counter, is_free_refusal};

/// The API requires a limit, and a reasoning model spends most of it before it answers.
const ROOM_TO_THINK: u32 = 8192;

pub(super) const MESSAGES: Spec = Spec {
    names: ("messages", "Messages"),
    paths: &["messages"],
    free_paths: &["messages/count_tokens"],
    headers: &[("anthropic-version", "2023-06-01")],
    has_usage_option: false,
    generates_text: true,
    previous_reply_field: None,
    storage_fields: &["container"],
    event_markers: &[r#""usage""#, r#""error""#, r#""message_"#],
    is_completed_by_done: false,
    usage_rules: UsageRules { arrives_in_parts: true, counts_after_failure: false },
    read_document,
    read_event,
    read_usage,
    write_prompt: Some(write_prompt),
};

fn read_document(state: &mut ReplyState, fields: &Object<'_>) {
    state.absorb(fields);
    if fields.get("stop_reason").is("refusal") {
        let category = fields.get("stop_details").get("category").as_str();
        state.is_free_refusal = is_free_refusal(category.as_deref());
    }
}

fn read_event(state: &mut ReplyState, kind: &str, fields: &Object<'_>) -> EventKind {
    match kind {
        "message_start" => read_document(state, &fields.get("message").object()),
        "message_delta" => {
            let delta = fields.get("delta").object();
            if !delta.get("stop_reason").is_null() {
                state.complete();
            }
            read_document(state, &delta);
            state.absorb_usage(fields.get("usage"));
        }
        "message_stop" => return EventKind::Last,
        "" if !fields.get("error").is_null() => state.progress = Progress::Failed,
        _ => {}
    }
    EventKind::Content
}

fn read_usage(counter: &Counter, usage: &Object<'_>, _: &ReplyState) -> Usage {
    let iterations = || usage.get("iterations").items();
    // Compaction is outside the top-level counts; `message` entries are inside them.
    let compactions: Vec<_> = iterations().filter(|it| it.get("type").is("compaction")).collect();
    let sum = |path: &[&str]| {
        let (first, rest) = path.split_first()?;
        let parts = compactions.iter().map(|part| part.get(first)).chain([usage.get(first)]);
        let counts =
            parts.filter_map(|part| counter.get(rest.iter().fold(part, |it, name| it.get(name))));
        counts.reduce(u64::saturating_add)
    };
    let cache_read = sum(&["cache_read_input_tokens"]).unwrap_or(0);
    let cache_write = sum(&["cache_creation_input_tokens"]).unwrap_or(0);
    let speed = usage.get("speed").as_str().filter(|it| it == "fast");
    let has_own_model = |it: Json<'_>| {
        matches!(it.get("type").as_str().as_deref(), Some("advisor_message" | "fallback_message"))
    };
    Usage {
        input: counter
            .required(sum(&["input_tokens"]))
            .saturating_add(cache_read)
            .saturating_add(cache_write),
        cache_read,
        cache_write,
        cache_write_1h: sum(&["cache_creation", "ephemeral_1h_input_tokens"]).unwrap_or(0),
        output: counter.required(sum(&["output_tokens"])),
        reasoning: counter.or_zero(usage.get("output_tokens_details").get("thinking_tokens")),
        web_searches: counter.or_zero(usage.get("server_tool_use").get("web_search_requests")),
        tier: Tier::new(&speed.or(usage.get("service_tier").as_str()).unwrap_or_default()),
        unrated_charge: usage.get("inference_geo").is("us") || iterations().any(has_own_model),
        ..Usage::default()
    }
}

fn write_prompt(prompt: &Prompt<'_>) -> Value {
    let user = json!({"role": "user", "content": prompt.user});
    json!({"model": "", "max_tokens": ROOM_TO_THINK, "system": prompt.system, "messages": [user]})
}
