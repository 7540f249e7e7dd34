//! OpenAI's Responses, whose replies the provider stores and whose built-in tools have fees.

use holdgate_pricing::Usage;

use super::Spec;
use crate::json::{Json, Object};
use crate::reply::{EventKind, Progress, ReplyState, UsageRules};
use crate::usage::Counter;

pub(super) const RESPONSES: Spec = Spec {
    names: ("responses", "Responses"),
    paths: &["responses", "responses/compact"],
    free_paths: &["responses/input_tokens"],
    headers: &[],
    has_usage_option: false,
    generates_text: true,
    previous_reply_field: Some("previous_response_id"),
    storage_fields: &["conversation", "prompt"],
    event_markers: &[r#""response""#, r#""error""#],
    is_completed_by_done: false,
    usage_rules: UsageRules { arrives_in_parts: false, counts_after_failure: true },
    read_document,
    read_event,
    read_usage,
    write_prompt: None,
};

fn read_document(state: &mut ReplyState, fields: &Object<'_>) {
    state.absorb(fields);
    if fields.get("output").is_array() {
        read_tools(state, fields);
    }
}

fn read_event(state: &mut ReplyState, kind: &str, fields: &Object<'_>) -> EventKind {
    read_document(state, &fields.get("response").object());
    match kind {
        "response.completed" | "response.incomplete" => state.complete(),
        "response.failed" => state.fail(),
        "" if !fields.get("error").is_null() => state.progress = Progress::Failed,
        _ => return EventKind::Content,
    }
    EventKind::Last
}

/// Finds the tool calls that have a fee. The provider's own count, in `tool_usage`, outranks ours.
fn read_tools(state: &mut ReplyState, fields: &Object<'_>) {
    let stated = fields.get("tool_usage");
    let (mut searches, image_tokens) = (0, stated.get("image_gen").get("total_tokens"));
    state.used_unrated_tool = image_tokens.as_u64().is_some_and(|it| it > 0);
    for item in fields.get("output").items().map(Json::object) {
        let action = || item.get("action").get("type").as_str();
        match item.get("type").as_str().as_deref() {
            // Only searching has a fee.
            Some("web_search_call") => {
                searches += u64::from(action().is_none_or(|it| it == "search"));
            }
            Some("shell_call") => {
                let mut shells = tools(fields, "shell");
                state.used_unrated_tool |= is_hosted(item.get("environment"))
                    || shells.any(|tool| is_hosted(tool.get("environment")));
            }
            // A client's own shell sends its output in the next request, never in this reply.
            Some(
                "file_search_call"
                | "code_interpreter_call"
                | "image_generation_call"
                | "shell_call_output",
            ) => state.used_unrated_tool = true,
            _ => {}
        }
    }
    state.searches = stated.get("web_search").get("num_requests").as_u64().unwrap_or(searches);
    // The preview tool has the usual fee only on reasoning models. On others it has a higher one,
    // which no price table holds.
    state.used_unrated_tool |= state.searches > 0
        && tools(fields, "web_search_preview").next().is_some()
        && !is_by_a_reasoning_model(fields);
}

/// The request's tools whose type begins with `kind`, as the reply repeats them.
fn tools<'a>(fields: &Object<'a>, kind: &'static str) -> impl Iterator<Item = Json<'a>> {
    let is_of_kind =
        move |tool: &Json<'_>| tool.get("type").as_str().is_some_and(|it| it.starts_with(kind));
    fields.get("tools").items().filter(is_of_kind)
}

/// Whether a shell runs in the provider's container, which is billed by its size and its time.
fn is_hosted(environment: Json<'_>) -> bool {
    environment.is_object() && !environment.get("type").is("local")
}

fn is_by_a_reasoning_model(fields: &Object<'_>) -> bool {
    let tokens = fields.get("usage").get("output_tokens_details").get("reasoning_tokens");
    tokens.as_u64().is_some_and(|it| it > 0) || !fields.get("reasoning").get("effort").is_null()
}

fn read_usage(counter: &Counter, usage: &Object<'_>, state: &ReplyState) -> Usage {
    let details = usage.get("input_tokens_details").object();
    Usage {
        input: counter.required(counter.get(usage.get("input_tokens"))),
        cache_read: counter.or_zero(details.get("cached_tokens")),
        cache_write: counter.or_zero(details.get("cache_write_tokens")),
        output: counter.required(counter.get(usage.get("output_tokens"))),
        reasoning: counter.or_zero(usage.get("output_tokens_details").get("reasoning_tokens")),
        unrated_charge: counter
            .or_zero(details.get("cache_write_tokens_details").get("ttl_12h_tokens"))
            > 0
            || state.used_unrated_tool
            || state.is_outline,
        web_searches: state.searches,
        ..Usage::default()
    }
}
