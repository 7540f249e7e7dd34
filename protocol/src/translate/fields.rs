//! The fate of each top-level field of a request that is translated.

use super::request::{Refused, Request};
use crate::api::Api;
use crate::json::Json;
use crate::quirks::Vendor;
use crate::request::RequestBody;

#[derive(Clone, Copy)]
enum Fate {
    /// The API's reader takes it.
    Read,
    /// It is the same in both of OpenAI's APIs, and other vendors refuse it or have no twin.
    OpenAiOnly,
    Dropped,
    /// The answer depends on it. This says why it cannot be carried.
    Refused(&'static str),
}

use Fate::{Dropped, OpenAiOnly, Read};

const STORED: Fate = Fate::Refused(super::request::STORED);
const NO_TWIN: Fate = Fate::Refused(super::request::NO_TWIN);

type Fates = &'static [(Fate, &'static [&'static str])];

const OPENAI_HINTS: &[&str] = &[
    "service_tier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
    "safety_identifier",
    "user",
];

const CHAT: Fates = &[
    (Read, &["model", "stream", "stream_options", "messages", "tools", "tool_choice"]),
    (Read, &["parallel_tool_calls", "max_tokens", "max_completion_tokens", "temperature", "top_p"]),
    (Read, &["stop", "response_format", "reasoning_effort", "verbosity", "cache_control"]),
    (OpenAiOnly, OPENAI_HINTS),
    (Dropped, &["store", "metadata", "seed", "top_k", "frequency_penalty", "presence_penalty"]),
    (Dropped, &["logit_bias", "prediction"]),
    (NO_TWIN, &["n", "audio", "modalities", "logprobs", "top_logprobs", "web_search_options"]),
    (NO_TWIN, &["moderation"]),
    (Fate::Refused("it is the older form of `tools`"), &["functions", "function_call"]),
];

const RESPONSES: Fates = &[
    (Read, &["model", "stream", "input", "instructions", "tools", "tool_choice"]),
    (Read, &["parallel_tool_calls", "max_output_tokens", "temperature", "top_p", "text"]),
    (Read, &["reasoning", "include"]),
    (OpenAiOnly, OPENAI_HINTS),
    (Dropped, &["store", "metadata", "client_metadata", "stream_options", "truncation"]),
    (Dropped, &["max_tool_calls", "context_management", "frequency_penalty", "presence_penalty"]),
    (STORED, &["previous_response_id", "conversation", "prompt", "background"]),
    (NO_TWIN, &["top_logprobs", "moderation"]),
];

const MESSAGES: Fates = &[
    (Read, &["model", "stream", "messages", "system", "tools", "tool_choice", "max_tokens"]),
    (Read, &["temperature", "top_p", "stop_sequences", "thinking", "output_config"]),
    (Read, &["output_format", "cache_control"]),
    (Dropped, &["metadata", "service_tier", "speed", "top_k", "context_management"]),
    (Dropped, &["diagnostics"]),
    (STORED, &["container"]),
    (NO_TWIN, &["mcp_servers", "inference_geo"]),
];

fn fates(api: Api) -> Fates {
    match api {
        Api::Chat => CHAT,
        Api::Responses => RESPONSES,
        Api::Messages => MESSAGES,
        _ => &[],
    }
}

/// The top-level fields of `api` that translation knows.
pub fn known_fields(api: Api) -> impl Iterator<Item = &'static str> {
    fates(api).iter().flat_map(|(_, names)| names.iter().copied())
}

pub(crate) fn has_field(api: Api, name: &str) -> bool {
    known_fields(api).any(|known| known == name)
}

/// Whether a value only spells out the default, as many frameworks do.
fn asks_for_nothing(name: &str, value: Json<'_>) -> bool {
    match name {
        "n" => value.as_u64() == Some(1),
        "modalities" => value.items().all(|modality| modality.is("text")),
        "inference_geo" => value.is("global"),
        _ if value.is_array() => value.items().next().is_none(),
        _ => value.as_bool() == Some(false) || value.as_u64() == Some(0),
    }
}

/// Settles every field that the API's reader does not take. Returns those that are unknown.
pub(super) fn sort<'a>(
    body: &'a RequestBody,
    api: Api,
    request: &mut Request<'a>,
) -> Result<Vec<String>, Refused> {
    let to = request.to;
    let stays_at_openai = to.quirks.vendor == Vendor::OpenAi && to.api != Api::Messages;
    let mut unknown = Vec::new();
    for (name, value) in body.entries().filter(|(_, value)| !value.is_null()) {
        match fates(api).iter().find(|(_, names)| names.contains(&name)).map(|it| it.0) {
            Some(Read) => {}
            Some(OpenAiOnly) if stays_at_openai => request.hints.push((name, value)),
            Some(Fate::Refused(_)) if asks_for_nothing(name, value) => {}
            Some(Fate::Refused(why)) => return Err(Refused::new(name, why)),
            fate => {
                request.note_dropped(name);
                unknown.extend(fate.is_none().then(|| name.to_owned()));
            }
        }
    }
    Ok(unknown)
}
