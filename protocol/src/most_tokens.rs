//! The most tokens that a request can be billed for, told from the request alone.
//!
//! No tokenizer makes more than one token of a byte, so a prompt of text has at most as many tokens
//! as its request has bytes. Files, images and stored turns can fill the whole context instead.

use std::sync::LazyLock;

use holdgate_pricing::{MostTokens, Usage};
use memchr::memmem::{self, Finder};

use crate::api::Api;
use crate::json::Json;
use crate::path::Routed;
use crate::quirks::Quirks;
use crate::request::RequestBody;

/// Room for the text that a provider or a chat template adds to a prompt.
const ADDED_TOKENS: u64 = 1000;
/// The same with tools, whose instructions and built-in definitions are added too.
const ADDED_TOKENS_WITH_TOOLS: u64 = 5000;
/// The starts of the types of the tools that the client runs. The provider runs any other, in a
/// loop and for fees that the request does not limit.
const CLIENT_TOOLS: [&str; 9] = [
    "function",
    "custom",
    "namespace",
    "bash_",
    "text_editor_",
    "computer",
    "memory_",
    "apply_patch",
    "local_shell",
];
/// Fields that have the provider do billed work beyond one reply of one model to one prompt.
const FURTHER_WORK: [&str; 7] = [
    "web_search_options",
    "search_parameters",
    "plugins",
    "mcp_servers",
    "best_of",
    "prediction",
    "models",
];
/// Words in the type of a part whose bytes say nothing of its tokens.
const OPAQUE_PARTS: [&str; 8] =
    ["image", "audio", "video", "file", "document", "screenshot", "compaction", "reasoning"];

static TYPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br#""type""#));

impl RequestBody {
    /// The most tokens that `model` can bill for this request, or `None` if nothing limits what it
    /// may cost.
    pub fn most_tokens(&self, api: Api, model: &str, quirks: &Quirks) -> Option<MostTokens> {
        if self.asks_for_further_work(api, model) {
            return None;
        }
        let added = match self.get("tools").is_null() {
            true => ADDED_TOKENS,
            false => ADDED_TOKENS_WITH_TOOLS,
        };
        let mut input = self.bytes().len() as u64 + added;
        if self.has_opaque_input(api) {
            input = input.max(MostTokens::OF_ANY_CALL.input);
        }
        // xAI's limit leaves out reasoning, which is billed too.
        let asked = Routed::Metered(api).most_output(self).filter(|_| !model.contains("grok"));
        let output = asked.unwrap_or_else(|| {
            let longest = quirks.longest_reply.unwrap_or(MostTokens::OF_ANY_CALL.output);
            longest.saturating_mul(self.choices())
        });
        Some(MostTokens::new(input, output))
    }

    fn asks_for_further_work(&self, api: Api, model: &str) -> bool {
        let searches = Usage::searches_implied_by(model) > 0
            || model.ends_with(":online")
            || model.contains("sonar");
        searches
            || FURTHER_WORK.iter().any(|name| self.raw(name).is_some())
            || self.raw("context_management").is_some_and(|it| holds(it, "compact"))
            // These two are billed above the rates that most price tables have.
            || self.get("speed").is("fast")
            || self.get("inference_geo").is("us")
            // A stored prompt may bring tools, and a list of prompts gets a reply to each.
            || self.get("prompt").is_object()
            || self.get("prompt").is_array()
            || !self.get("tools").items().all(|tool| is_run_by_the_client(tool, api))
    }

    fn has_opaque_input(&self, api: Api) -> bool {
        let spec = api.spec();
        let mut stored = spec.previous_reply_field.iter().chain(spec.storage_fields);
        let has_media = |turns: &[u8]| match api {
            Api::Gemini => holds(turns, "Data\"") || holds(turns, "_data\""),
            // An earlier spoken reply is named by its id, in a field with no type.
            Api::Chat if self.raw("modalities").is_some() && holds(turns, "\"audio\"") => true,
            _ => TYPE.find_iter(turns).any(|at| is_an_opaque_type(&turns[at..])),
        };
        let turns = ["messages", "input", "contents"].into_iter().filter_map(|it| self.raw(it));
        stored.any(|name| self.raw(name).is_some())
            || turns.into_iter().any(has_media)
            || (api == Api::Responses && self.refers_to_an_item())
    }
}

fn holds(json: &[u8], text: &str) -> bool {
    memmem::find(json, text.as_bytes()).is_some()
}

/// `field` begins with `"type"`. Within a string those quotes would be escaped, so it is no prose.
fn is_an_opaque_type(field: &[u8]) -> bool {
    let value = field[..field.len().min(80)].split(|byte| *byte == b'"').nth(3);
    match value.and_then(|it| str::from_utf8(it).ok()) {
        Some("text" | "function" | "message" | "tool_use" | "tool_result") | None => false,
        Some(kind) => OPAQUE_PARTS.iter().any(|word| kind.contains(word)),
    }
}

fn is_run_by_the_client(tool: Json<'_>, api: Api) -> bool {
    let tool = tool.object();
    if api == Api::Gemini {
        let is_function =
            |name: Json<'_>| name.as_str().is_some_and(|it| it.starts_with("function"));
        return tool.entries().all(|(name, _)| is_function(name));
    }
    let kind = tool.word("type");
    kind.is_empty() || CLIENT_TOOLS.iter().any(|start| kind.starts_with(start))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Vendor;

    /// The input beyond the request's own bytes, and the output.
    fn most(api: Api, model: &str, body: &Value) -> Option<(u64, u64)> {
        let text = format!("{body:#}");
        let body = RequestBody::parse(text.clone().into(), 99).unwrap();
        let most = body.most_tokens(api, model, &Quirks::of(Vendor::Other, model))?;
        let is_full = most.input == MostTokens::OF_ANY_CALL.input;
        Some((if is_full { most.input } else { most.input - text.len() as u64 }, most.output))
    }

    #[test]
    fn text_is_limited_by_its_bytes_and_a_reply_by_its_limit_or_its_model() {
        let prose = json!([{"role": "user", "content": r#"Is "type": "image" right?"#}]);
        let tool = json!([{"name": "web_search", "input_schema": {"type": "file"}}]);
        for (api, model, body, want) in [
            (Api::Chat, "any", json!({"messages": prose, "max_tokens": 50, "n": 3}), (1000, 150)),
            (Api::Chat, "gpt-4o", json!({"n": 2}), (1000, 32_768)),
            (Api::Chat, "any", json!({}), (1000, 1 << 20)),
            (Api::Chat, "grok-4", json!({"max_tokens": 50}), (1000, 1 << 20)),
            (Api::Messages, "any", json!({"max_tokens": 9, "tools": tool}), (5000, 9)),
            (Api::Embeddings, "any", json!({"input": ["a"]}), (1000, 0)),
        ] {
            assert_eq!(most(api, model, &body), Some(want), "{body}");
        }
    }

    #[test]
    fn media_and_stored_turns_can_fill_the_context() {
        for (api, body) in [
            (Api::Chat, json!({"messages": [{"content": [{"type": "image_url"}]}]})),
            (Api::Messages, json!({"messages": [{"content": [{"type": "document"}]}]})),
            (Api::Responses, json!({"previous_response_id": "resp_1"})),
            (Api::Responses, json!({"conversation": "conv_1"})),
            (Api::Responses, json!({"input": [{"id": "msg_1"}]})),
            (Api::Gemini, json!({"contents": [{"parts": [{"fileData": {}}]}]})),
            (Api::Gemini, json!({"cachedContent": "cachedContents/1"})),
        ] {
            assert_eq!(most(api, "any", &body).unwrap().0, 1 << 21, "{body}");
        }
    }

    #[test]
    fn work_that_the_provider_repeats_has_no_limit() {
        for (api, model, body) in [
            (Api::Responses, "any", json!({"tools": [{"type": "function"}, {"type": "mcp"}]})),
            (Api::Messages, "any", json!({"tools": [{"type": "web_search_20250305"}]})),
            (Api::Gemini, "any", json!({"tools": [{"googleSearch": {}}]})),
            (Api::Chat, "gpt-4o-search-preview", json!({})),
            (Api::Completions, "any", json!({"prompt": ["a", "b"]})),
        ] {
            assert_eq!(most(api, model, &body), None, "{body}");
        }
    }
}
