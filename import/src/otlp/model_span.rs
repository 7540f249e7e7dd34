//! The model and the usage of a call's span, under the names of OpenTelemetry's GenAI conventions,
//! OpenInference, the Vercel AI SDK and Anthropic's SDK.

use compact_str::CompactString;
use holdgate_ledger::CallReport;
use holdgate_protocol::{Api, SavedReply, is_free_refusal};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::attributes::Attributes;
use crate::reply;

/// Each list has the conventions' current name first.
pub(super) const MODEL: &[&str] = &[
    "gen_ai.request.model",
    "gen_ai.response.model",
    "llm.request.model_name",
    "llm.model_name",
    "embedding.model_name",
    "ai.model.id",
];
const REPLY_MODEL: &[&str] =
    &["gen_ai.response.model", "llm.response.model_name", "llm.model_name", "ai.response.model"];
const PROVIDER: &[&str] =
    &["gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider"];
pub(super) const INPUT: &[&str] = &[
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
    "ai.usage.tokens",
];
pub(super) const OUTPUT: &[&str] = &[
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
];
const TOTAL: &[&str] = &[
    "gen_ai.usage.total_tokens",
    "llm.usage.total_tokens",
    "llm.token_count.total",
    "ai.usage.totalTokens",
];
const CACHE_READ: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
];
const CACHE_WRITE: &[&str] = &[
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
];
const CACHE_WRITE_1H: &[&str] = &["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"];
const REASONING: &[&str] = &[
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
];
const SERVICE_TIER: &[&str] = &[
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
];

/// The request's settings, which OpenInference keeps even when no reply names a model.
#[derive(Deserialize)]
struct Invocation {
    model: Option<CompactString>,
}

/// What the Vercel AI SDK keeps of a provider's reply.
#[derive(Default, Deserialize)]
struct ProviderMetadata<'a> {
    #[serde(borrow)]
    anthropic: Option<&'a RawValue>,
    openai: Option<OpenAiMetadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenAiMetadata {
    service_tier: Option<CompactString>,
}

/// The span's calls, and whether their usage comes from the provider's own reply. `common` has what
/// every kind of span says.
pub(super) fn calls(
    attributes: Attributes<'_>,
    is_embedding: bool,
    common: CallReport,
) -> Result<(Vec<CallReport>, bool), String> {
    let json = |name| attributes.borrowed(name).unwrap_or_default();
    let asked = ["llm.invocation_parameters", "embedding.invocation_parameters"]
        .into_iter()
        .find_map(|name| serde_json::from_str::<Invocation>(json(name)).ok()?.model);
    let metadata: ProviderMetadata =
        serde_json::from_str(json("ai.response.providerMetadata")).unwrap_or_default();
    let mut call = CallReport {
        model: attributes.text(&MODEL[..1]).or(asked).or(attributes.text(MODEL)),
        provider: attributes.text(PROVIDER).map(provider),
        reply_model: attributes.text(REPLY_MODEL),
        response_id: attributes.text(&["gen_ai.response.id", "ai.response.id"]),
        service_tier: attributes
            .text(SERVICE_TIER)
            .or(metadata.openai.and_then(|it| it.service_tier)),
        ..with_counts(attributes, is_embedding, common)?
    };
    call.model.get_or_insert("unknown".into());
    call.unbilled = json("anthropic.message.stop_reason") == "refusal"
        && call.output_tokens == Some(0)
        && is_free_refusal(attributes.borrowed("anthropic.message.stop_details.category"));
    // The reply shows what no attribute does, such as its id, its tier and the fees of its tools.
    let saved = match metadata.anthropic {
        Some(it) => Some(SavedReply::read(Api::Messages, &[it.get().as_bytes()])),
        None => SavedReply::of_any_api(json("output.value").as_bytes()).filter(|reply| {
            // Some libraries put the model's text there, which may look like a reply.
            let named = reply.models.iter().filter_map(|it| it.model.as_ref());
            named
                .into_iter()
                .any(|it| [&call.model, &call.reply_model].contains(&&Some(it.clone())))
        }),
    };
    Ok(match saved.filter(|reply| has_all_counts_of(reply, &call)) {
        Some(reply) => (reply::calls(call, &reply), true),
        None => (vec![call], false),
    })
}

/// A copy from the start of a stream lacks most of the output.
fn has_all_counts_of(reply: &SavedReply, call: &CallReport) -> bool {
    call.has_usage()
        && reply.models.first().is_some_and(|it| {
            let usage = &it.counted.usage;
            !it.counted.is_malformed
                && Some(usage.input) >= call.input_tokens
                && Some(usage.output) >= call.output_tokens
        })
}

fn with_counts(
    attributes: Attributes<'_>,
    is_embedding: bool,
    call: CallReport,
) -> Result<CallReport, String> {
    let count = |names| attributes.count(names);
    let (cache_read_tokens, cache_write_tokens) = (count(CACHE_READ)?, count(CACHE_WRITE)?);
    let cached = cache_read_tokens.unwrap_or(0).saturating_add(cache_write_tokens.unwrap_or(0));
    let (total, reasoning_tokens) = (count(TOTAL)?, count(REASONING)?);
    let input = count(INPUT)?.or(total.filter(|_| is_embedding));
    let output = count(OUTPUT)?.or(is_embedding.then_some(0));
    let in_total_only = total
        .zip(input.zip(output))
        .and_then(|(total, (input, output))| total.checked_sub(input)?.checked_sub(output));
    // The conventions count cached tokens as input; older libraries for Anthropic do not.
    let omits_cache = input < Some(cached)
        || (cached > 0 && in_total_only == Some(cached))
        || input == count(&["ai.usage.inputTokenDetails.noCacheTokens"])?;
    // Some providers show reasoning only in the total.
    let hidden =
        in_total_only.filter(|it| !omits_cache || cached == 0 || Some(*it) == reasoning_tokens);
    let hidden = hidden.filter(|it| reasoning_tokens.is_none_or(|reasoning| reasoning == *it));
    Ok(CallReport {
        input_tokens: input.map(|it| if omits_cache { it.saturating_add(cached) } else { it }),
        cache_read_tokens,
        cache_write_tokens,
        cache_write_1h_tokens: count(CACHE_WRITE_1H)?,
        input_audio_tokens: count(&["llm.token_count.prompt_details.audio"])?,
        output_tokens: output.map(|it| it + hidden.unwrap_or(0)),
        output_audio_tokens: count(&["llm.token_count.completion_details.audio"])?,
        reasoning_tokens,
        ..call
    })
}

/// Turns the conventions' name for a provider into holdgate's.
fn provider(name: CompactString) -> CompactString {
    let name = name.to_lowercase();
    match name.split(['.', '/']).next().unwrap_or_default() {
        "az" => "azure",
        "gcp" | "google" | "vertex_ai" => "gemini",
        "mistral_ai" => "mistral",
        "x_ai" => "xai",
        first => first,
    }
    .into()
}
