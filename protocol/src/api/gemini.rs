//! Gemini's own API. Each event of a stream has the shape of a whole reply, with running totals.

use holdgate_pricing::{Tier, Usage};

use super::Spec;
use crate::json::{Json, Object};
use crate::reply::{EventKind, ReplyState, UsageRules, name};
use crate::usage::Counter;

/// Its paths are the actions that follow `models/MODEL:`.
pub(super) const GEMINI: Spec = Spec {
    names: ("gemini", "Gemini"),
    paths: &["generateContent", "streamGenerateContent"],
    free_paths: &["countTokens", "embedContent", "batchEmbedContents"],
    headers: &[],
    has_usage_option: false,
    generates_text: true,
    previous_reply_field: None,
    storage_fields: &["cachedContent", "cached_content"],
    event_markers: &[r#""usageMetadata""#, r#""finishReason""#, r#""error""#],
    is_completed_by_done: false,
    usage_rules: UsageRules { arrives_in_parts: false, counts_after_failure: false },
    read_document,
    read_event,
    read_usage,
    write_prompt: None,
};

fn read_document(state: &mut ReplyState, fields: &Object<'_>) {
    state.absorb(fields);
    state.id = state.id.take().or_else(|| name(fields.get("responseId")));
    state.model = name(fields.get("modelVersion")).or(state.model.take());
    state.absorb_usage(fields.get("usageMetadata"));
    // Grounding has a fee, which is by the prompt for some models and by the query for others.
    let has_searched =
        |it: Json<'_>| it.get("groundingMetadata").get("webSearchQueries").items().next().is_some();
    state.used_unrated_tool |= fields.get("candidates").items().any(has_searched);
}

fn read_event(state: &mut ReplyState, _kind: &str, fields: &Object<'_>) -> EventKind {
    read_document(state, fields);
    let has_finished = |candidate: Json<'_>| candidate.get("finishReason").is_string();
    if fields.get("candidates").items().any(has_finished)
        || fields.get("promptFeedback").get("blockReason").is_string()
    {
        state.complete();
    }
    // No event is marked as the last, and the final counts may follow the finish reason.
    EventKind::Content
}

fn read_usage(counter: &Counter, usage: &Object<'_>, state: &ReplyState) -> Usage {
    let count = |name| counter.or_zero(usage.get(name));
    let of_modality = |details, modality| {
        let mut counts = usage.get(details).items();
        let found = counts.find(|it| it.get("modality").is(modality));
        found.map_or(0, |it| counter.or_zero(it.get("tokenCount")))
    };
    let prompt = counter.required(counter.get(usage.get("promptTokenCount")));
    Usage {
        input: prompt.saturating_add(count("toolUsePromptTokenCount")),
        cache_read: count("cachedContentTokenCount"),
        input_audio: of_modality("promptTokensDetails", "AUDIO"),
        output: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
        output_audio: of_modality("candidatesTokensDetails", "AUDIO"),
        reasoning: count("thoughtsTokenCount"),
        tier: Tier::new(&usage.word("serviceTier").to_lowercase()),
        // Images and cached audio have rates of their own, which no price table holds.
        unrated_charge: state.used_unrated_tool
            || of_modality("candidatesTokensDetails", "IMAGE") > 0
            || of_modality("cacheTokensDetails", "AUDIO") > 0,
        ..Usage::default()
    }
}
