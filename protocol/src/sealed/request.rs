//! Leaves a provider only the sealed state that it can open, in a request that is not translated.

use memchr::memmem;

use super::{MARK, SEAL_LENGTH, Seal, markers, sealed_value, within};
use crate::api::Api;
use crate::json::patch::Patch;
use crate::json::{Json, Object};
use crate::request::{RequestBody, is_a_reference};

/// Says who made a value that has no seal. Such a value is usually from the client's own provider.
pub type Origin<'a> = &'a dyn Fn(&[u8]) -> Seal;

/// How a text block begins that may hold only white space, as open models write before a tool call.
const BLANK_TEXT: [&str; 4] = [r#""text":"\n"#, r#""text": "\n"#, r#""text":" "#, r#""text": " "#];

/// Whether the request is worth reading for sealed state. With `only_with_seals`, values without a
/// seal are known to be the provider's own.
pub(crate) fn may_hold_any(body: &RequestBody, api: Api, only_with_seals: bool) -> bool {
    let holds = |marker: &&str| memmem::find(body.bytes(), marker.as_bytes()).is_some();
    match only_with_seals {
        true => !markers(api).is_empty() && holds(&MARK),
        false if api == Api::Messages => markers(api).iter().chain(&BLANK_TEXT).any(holds),
        false => markers(api).iter().any(holds) || (api == Api::Responses && holds(&MARK)),
    }
}

/// What a Responses request needs from one provider, beside a reply: the id of a stored item, or a
/// summary that the conversation was compacted into, which unlike reasoning cannot be left out. It
/// is given as that provider made it, with its seal if it has one.
pub fn needed_item(body: &RequestBody) -> Option<(&[u8], Option<Seal>)> {
    let markers = [r#""id""#, r#""compaction""#];
    markers.iter().find(|it| memmem::find(body.bytes(), it.as_bytes()).is_some())?;
    let needed =
        body.get("input").items().map(Json::object).filter_map(|item| match &*item.word("type") {
            "compaction" => within(item.get("encrypted_content")),
            _ if is_a_reference(&item) => within(item.get("id")),
            _ => None,
        });
    let value = needed.last()?;
    let seal = Seal::on(value);
    Some((value.get(if seal.is_some() { SEAL_LENGTH } else { 0 }..)?, seal))
}

/// The body for the provider with `seal`, or `None` if it needs no change.
pub(crate) fn for_provider(
    body: &RequestBody,
    api: Api,
    seal: Seal,
    origin: Origin<'_>,
) -> Option<Vec<u8>> {
    let mut sorter = Sorter { api, seal, origin, patch: Patch::new(body.bytes()) };
    match api {
        Api::Responses => sorter.items(body.get("input")),
        Api::Messages => body.get("messages").items().for_each(|it| sorter.blocks(it)),
        Api::Chat => body.get("messages").items().for_each(|it| sorter.chat_message(&it.object())),
        Api::Gemini => body.get("contents").items().for_each(|it| sorter.parts(it.get("parts"))),
        Api::Completions | Api::Embeddings => {}
    }
    sorter.patch.applied()
}

struct Sorter<'a> {
    api: Api,
    seal: Seal,
    origin: Origin<'a>,
    patch: Patch<'a>,
}

impl Sorter<'_> {
    /// Whether another provider made the value. The provider's own value loses its seal.
    fn is_foreign(&mut self, value: Json<'_>) -> bool {
        let Some(text) = within(value) else { return false };
        let Some(seal) = Seal::on(text) else { return (self.origin)(text) != self.seal };
        if seal == self.seal {
            self.patch.replace_start(value, SEAL_LENGTH, b"");
        }
        seal != self.seal
    }

    fn holds_foreign(&mut self, object: &Object<'_>) -> bool {
        self.is_foreign(sealed_value(self.api, object))
    }

    fn items(&mut self, input: Json<'_>) {
        // OpenAI looks up an item's id, and then demands the reasoning that came before the item.
        let mut has_lost_its_reasoning = false;
        for value in input.items() {
            let item = value.object();
            let is_made_up = item.word("id").contains(MARK);
            match &*item.word("type") {
                "reasoning" => {
                    let sealed = item.get("encrypted_content").or(item.get("id"));
                    has_lost_its_reasoning = self.is_foreign(sealed) || is_made_up;
                    if has_lost_its_reasoning {
                        self.patch.remove_item(value);
                    }
                }
                "compaction" => _ = self.holds_foreign(&item),
                _ if item.get("role").is("user") => has_lost_its_reasoning = false,
                "message" | "function_call" | "custom_tool_call" | "tool_search_call"
                    if has_lost_its_reasoning || is_made_up =>
                {
                    self.patch.remove_field(&item, "id");
                }
                _ => {}
            }
        }
    }

    fn blocks(&mut self, message: Json<'_>) {
        let (mut count, mut removed, is_a_reply) = (0, 0, message.get("role").is("assistant"));
        for block in message.get("content").items() {
            let object = block.object();
            // Anthropic refuses a thinking block that has no signature.
            let is_unsigned = object.get("type").is("thinking") && object.get("signature").is("");
            // It also refuses a blank text block, which another provider's reply may have had.
            let is_blank =
                is_a_reply && object.get("text").as_str().is_some_and(|it| it.trim().is_empty());
            if self.holds_foreign(&object)
                || is_blank
                || (is_unsigned && (self.origin)(b"") != self.seal)
            {
                self.patch.remove_item(block);
                removed += 1;
            }
            count += 1;
        }
        if removed > 0 && removed == count {
            self.patch.remove_item(message);
        }
    }

    fn chat_message(&mut self, message: &Object<'_>) {
        let details = message.get("reasoning_details").items();
        if details.filter(|detail| self.holds_foreign(&detail.object())).count() > 0 {
            for name in ["reasoning_details", "reasoning_content", "reasoning"] {
                self.patch.remove_field(message, name);
            }
        }
        let calls = message.get("tool_calls").items().map(Json::object);
        for object in calls.chain([message.clone()]) {
            if self.holds_foreign(&object) {
                self.patch.remove_field(&object, "extra_content");
            }
        }
    }

    fn parts(&mut self, parts: Json<'_>) {
        for part in parts.items().map(Json::object) {
            if self.holds_foreign(&part) {
                self.patch.remove_field(&part, "thoughtSignature");
                self.patch.remove_field(&part, "thought_signature");
            }
        }
    }
}
