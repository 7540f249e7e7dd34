//! Finds what a request needs that only one provider holds: a stored reply, a file, a container.

use memchr::memmem;

use super::RequestBody;
use crate::api::Api;
use crate::json::Object;

/// Whether an item of a Responses request only names a stored item. Its `type` is optional.
pub(crate) fn is_a_reference(item: &Object<'_>) -> bool {
    let is_bare = || item.get("role").is_null() && item.get("id").is_string();
    item.get("type").is("item_reference") || (item.get("type").is_null() && is_bare())
}

/// Whether `field`, which begins with its name, is a list of uploaded files.
fn lists_a_file(field: &[u8]) -> bool {
    let bytes = field.iter().take(256).copied().filter(|byte| !byte.is_ascii_whitespace());
    let start: Vec<u8> = bytes.take(32).collect();
    let first = start.strip_prefix(br#""file_ids":[""#);
    first.is_some_and(|id| id.starts_with(b"file") || id.starts_with(b"assistant-"))
}

impl RequestBody {
    /// The id of the stored reply that the request continues. Every API's field is tried, because
    /// a request that counts tokens for a follow-up has no API of its own.
    pub fn previous_reply(&self) -> Option<String> {
        let mut fields = Api::ALL.iter().filter_map(|api| api.spec().previous_reply_field);
        fields.find_map(|name| self.small_field(name)?.as_str().map(String::from))
    }

    /// Whether the request names something that the client stored with its own provider.
    pub fn uses_client_storage(&self, api: Option<Api>) -> bool {
        let stored_fields = api.map_or(&[][..], |api| api.spec().storage_fields);
        let json = &self.bytes[..];
        // Within a string these quotes would be escaped, so prose cannot match.
        let has = |name: &[u8], value_starts: &[&[u8]]| {
            memmem::find_iter(json, name).any(|at| {
                let value = json[at + name.len()..].trim_ascii_start().strip_prefix(b":");
                value.is_some_and(|value| {
                    value_starts.iter().any(|it| value.trim_ascii_start().starts_with(it))
                })
            })
        };
        stored_fields.iter().any(|name| self.raw(name).is_some())
            || has(br#""file_id""#, &[br#""file"#, br#""assistant-"#])
            || has(br#""vector_store_ids""#, &[b"["])
            || has(br#""container""#, &[br#""cntr_"#, br#""container_"#])
            || has(br#""container_id""#, &[br#""cntr_"#])
            || has(br#""fileUri""#, &[br#""https://generativelanguage."#, br#""gs://"#])
            || memmem::find(json, br#""container_reference""#).is_some()
            || memmem::find_iter(json, br#""file_ids""#).any(|at| lists_a_file(&json[at..]))
    }

    /// Whether a Responses request refers to a stored item in place of its content.
    pub(crate) fn refers_to_an_item(&self) -> bool {
        self.get("input").items().any(|item| is_a_reference(&item.object()))
    }
}
