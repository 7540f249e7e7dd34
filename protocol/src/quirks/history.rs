//! Makes the tool calls that another model wrote acceptable in a conversation's history.

use super::{Family, Quirks, Vendor};
use crate::api::Api;
use crate::json::Json;
use crate::json::patch::Patch;
use crate::request::RequestBody;

/// Gemini 3 refuses a tool call without its signature, and takes this for one that it did not make.
const NO_SIGNATURE: &str = r#""skip_thought_signature_validator""#;

/// The changed body, or `None` if the model takes it as it is.
pub(super) fn fitted(body: &RequestBody, api: Api, quirks: &Quirks) -> Option<Vec<u8>> {
    let needs_signatures = matches!(quirks.family, Family::Gemini(version) if version >= (3, 0));
    let mut patch = Patch::new(body.bytes());
    match api {
        Api::Chat if needs_signatures => {
            let field =
                format!(r#""extra_content":{{"google":{{"thought_signature":{NO_SIGNATURE}}}}},"#);
            // Of parallel calls, only the first has a signature.
            let messages = body.get("messages").items();
            for call in messages.filter_map(|it| it.get("tool_calls").items().next()) {
                if call.get("function").is_object() && call.get("extra_content").is_null() {
                    patch.replace_start(call, 0, field.as_bytes());
                }
            }
        }
        Api::Gemini if needs_signatures => {
            let is_a_call = |part: &Json<'_>| part.get("functionCall").is_object();
            let turns = body.get("contents").items();
            for part in turns.filter_map(|turn| turn.get("parts").items().find(is_a_call)) {
                if part.get("thoughtSignature").or(part.get("thought_signature")).is_null() {
                    let field = format!(r#""thoughtSignature":{NO_SIGNATURE},"#);
                    patch.replace_start(part, 0, field.as_bytes());
                }
            }
        }
        Api::Chat if quirks.vendor == Vendor::Mistral => {
            for message in body.get("messages").items().map(Json::object) {
                let calls = message.get("tool_calls").items().map(|call| call.get("id"));
                for id in calls.chain([message.get("tool_call_id")]) {
                    fit_id_for_mistral(&mut patch, id);
                }
            }
        }
        _ => {}
    }
    patch.applied()
}

/// Mistral takes only ids of exactly nine letters and digits.
fn fit_id_for_mistral(patch: &mut Patch<'_>, id: Json<'_>) {
    let fits = |id: &str| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if let Some(text) = id.as_str().filter(|text| !fits(text)) {
        patch.replace(id, format!(r#""h{:08x}""#, crc32fast::hash(text.as_bytes())));
    }
}

/// Whether a Messages request goes on with tool calls that did not begin with a thinking block.
/// Anthropic refuses to think within a budget then.
pub(crate) fn lacks_its_thinking(body: &RequestBody) -> bool {
    let (mut begins_with_thinking, mut is_in_a_tool_loop) = (None, false);
    for message in body.get("messages").items().map(Json::object) {
        let first = message.get("content").items().next().map_or(Json::NULL, |it| it.get("type"));
        match &*message.word("role") {
            "assistant" => {
                begins_with_thinking
                    .get_or_insert(first.is("thinking") || first.is("redacted_thinking"));
            }
            "user" if first.is("tool_result") => is_in_a_tool_loop = true,
            "user" => (begins_with_thinking, is_in_a_tool_loop) = (None, false),
            _ => {}
        }
    }
    is_in_a_tool_loop && begins_with_thinking == Some(false)
}
