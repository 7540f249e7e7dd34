//! OpenAI's Chat Completions, and the two APIs that share its shapes: completions and embeddings.

use holdgate_pricing::Usage;
use serde_json::{Value, json};

use super::{Prompt, Spec};
use crate::json::Object;
use crate::reply::{EventKind, Progress, ReplyState, UsageRules};
use crate::usage::Counter;

pub(super) const CHAT: Spec = Spec {
    names: ("chat", "Chat"),
    paths: &["chat/completions"],
    free_paths: &[],
    headers: &[],
    has_usage_option: true,
    generates_text: true,
    previous_reply_field: None,
    storage_fields: &[],
    event_markers: &[r#""usage""#, r#""error""#, r#""finish_reason""#],
    is_completed_by_done: true,
    usage_rules: UsageRules { arrives_in_parts: false, counts_after_failure: false },
    read_document: ReplyState::absorb,
    read_event,
    read_usage: |counter, usage, state| Usage {
        web_searches: state.model.as_deref().map_or(0, Usage::searches_implied_by),
        ..read_usage(counter, usage, true)
    },
    write_prompt: Some(write_prompt),
};

pub(super) const COMPLETIONS: Spec = Spec {
    names: ("completions", "Completions"),
    paths: &["completions"],
    write_prompt: None,
    ..CHAT
};

pub(super) const EMBEDDINGS: Spec = Spec {
    names: ("embeddings", "Embeddings"),
    paths: &["embeddings"],
    has_usage_option: false,
    generates_text: false,
    read_usage: |counter, usage, _| read_usage(counter, usage, false),
    ..COMPLETIONS
};

fn read_event(state: &mut ReplyState, _kind: &str, fields: &Object<'_>) -> EventKind {
    let choices = || fields.get("choices").items();
    for choice in choices() {
        let choice = choice.object();
        // OpenAI allows at most 128 choices.
        let bit = 1 << (choice.get("index").as_u64().unwrap_or(0) % 128);
        state.begun_choices |= bit;
        if choice.get("finish_reason").as_str().is_some_and(|it| !it.is_empty()) {
            state.finished_choices |= bit;
        }
    }
    if state.finished_choices != 0 && !state.has_failed() {
        let is_whole = state.finished_choices == state.begun_choices;
        state.progress = if is_whole { Progress::Complete } else { Progress::Open };
    }
    state.absorb(fields);
    let is_only_usage = fields.get("usage").is_object() && choices().next().is_none();
    if is_only_usage { EventKind::OnlyUsage } else { EventKind::Content }
}

fn read_usage(counter: &Counter, usage: &Object<'_>, has_output: bool) -> Usage {
    let (prompt, completion) = (
        usage.get("prompt_tokens_details").object(),
        usage.get("completion_tokens_details").object(),
    );
    let total = counter.get(usage.get("total_tokens"));
    let input =
        counter.required(counter.get(usage.get("prompt_tokens")).or(total.filter(|_| !has_output)));
    // Some providers show reasoning only in the total.
    let output =
        counter.get(usage.get("completion_tokens")).max(total.map(|it| it.saturating_sub(input)));
    let cached = [
        prompt.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("num_cached_tokens"),
        usage.get("cached_tokens"),
    ];
    Usage {
        input,
        cache_read: cached.into_iter().find_map(|it| counter.get(it)).unwrap_or(0),
        cache_write: counter.or_zero(prompt.get("cache_write_tokens")),
        input_audio: counter.or_zero(prompt.get("audio_tokens")),
        output: if has_output { counter.required(output) } else { 0 },
        output_audio: counter.or_zero(completion.get("audio_tokens")),
        reasoning: counter.or_zero(completion.get("reasoning_tokens")),
        unrated_charge: counter
            .or_zero(prompt.get("cache_write_tokens_details").get("ttl_12h_tokens"))
            > 0,
        ..Usage::default()
    }
}

fn write_prompt(prompt: &Prompt<'_>) -> Value {
    let (name, schema) = prompt.schema;
    let mut body = json!({
        "model": "",
        "messages": [
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": prompt.user},
        ],
    });
    if prompt.enforces_schema {
        let schema = json!({"name": name, "strict": true, "schema": schema});
        body["response_format"] = json!({"type": "json_schema", "json_schema": schema});
    }
    body
}
