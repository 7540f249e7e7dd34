//! The body that a provider gets: the client's own bytes, with its model's name spliced in.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde_json::json;
use smallvec::SmallVec;

use super::{Edits, InvalidRequest, RequestBody};
use crate::api::Api;

/// The parts of a body in order. Most of them share the client's buffer.
pub type Slices = SmallVec<[Bytes; 3]>;

impl RequestBody {
    /// Whether the reply will be a stream that reports usage only if the request asks for it.
    pub fn must_ask_for_usage(&self, api: Api) -> bool {
        api.spec().has_usage_option && self.asks_for_a_stream()
    }

    /// Whether the client itself asked its stream to report usage.
    pub fn asks_for_usage(&self) -> bool {
        self.small_field("stream_options").is_some_and(|options| options["include_usage"] == true)
    }

    /// The body with the JSON string `model_json` as its model. With `needs_usage`, it also asks
    /// its stream to report usage.
    pub fn spliced(&self, model_json: &str, needs_usage: bool) -> Slices {
        let mut splices = SmallVec::<[(Range<usize>, Bytes); 2]>::new();
        if let Some(model) = self.field("model").filter(|_| self.raw("model").is_some()) {
            splices.push((model.value.clone(), Bytes::copy_from_slice(model_json.as_bytes())));
        }
        splices.extend(needs_usage.then(|| self.usage_splice()).flatten());
        splices.sort_by_key(|(place, _)| place.start);
        let (mut rest, mut end) = (Slices::new(), self.bytes.len());
        for (place, replacement) in splices.into_iter().rev() {
            let after = self.bytes.slice(place.end..end);
            rest.extend([after, replacement].into_iter().filter(|piece| !piece.is_empty()));
            end = place.start;
        }
        rest.push(self.bytes.slice(..end));
        rest.reverse();
        rest
    }

    /// A copy that has a `model`, for a request whose path named it. Returns `None` if it has one.
    pub fn with_a_model(&self) -> Result<Option<Self>, InvalidRequest> {
        let set = || BTreeMap::from([("model".to_owned(), "".into())]);
        let add = || self.edited(Edits::new(&[], &BTreeMap::new(), &set()));
        self.raw("model").is_none().then(add).transpose()
    }

    /// Keeps the client's other stream options. If they are not an object, the provider may refuse
    /// them.
    fn usage_splice(&self) -> Option<(Range<usize>, Bytes)> {
        let Some(field) = self.field("stream_options") else {
            let end = self.fields.last()?.value.end;
            return Some((
                end..end,
                Bytes::from_static(br#","stream_options":{"include_usage":true}"#),
            ));
        };
        let mut options = self
            .raw("stream_options")
            .map_or(Some(json!({})), |_| self.small_field("stream_options"))?;
        let asked = options.as_object_mut()?.insert("include_usage".into(), true.into());
        (asked != Some(true.into())).then(|| (field.value.clone(), options.to_string().into()))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::Value;

    use super::*;

    fn sent(json: &'static str, edits: Value, needs_usage: bool) -> String {
        let remove: Vec<String> = Deserialize::deserialize(&edits["remove"]).unwrap_or_default();
        let rename = Deserialize::deserialize(&edits["rename"]).unwrap_or_default();
        let set = Deserialize::deserialize(&edits["set"]).unwrap_or_default();
        let mut body = RequestBody::parse(json.into(), 9).unwrap();
        if edits != json!({}) {
            body = body.edited(Edits::new(&remove, &rename, &set)).unwrap();
        }
        String::from_utf8(body.spliced("\"m\"", needs_usage).concat()).unwrap()
    }

    #[test]
    fn usage_is_asked_for_beside_the_client_s_options() {
        for (asked, want) in [
            (
                r#"{"z":1.50, "model" : "r" }"#,
                r#"{"z":1.50, "model" : "m","stream_options":{"include_usage":true} }"#,
            ),
            (
                r#"{"stream_options":null,"model":"r"}"#,
                r#"{"stream_options":{"include_usage":true},"model":"m"}"#,
            ),
            (
                r#"{"stream_options":{"x":1,"include_usage":false}}"#,
                r#"{"stream_options":{"x":1,"include_usage":true}}"#,
            ),
            (
                r#"{"stream_options": { "include_usage": true }}"#,
                r#"{"stream_options": { "include_usage": true }}"#,
            ),
            (r#"{"stream_options":7}"#, r#"{"stream_options":7}"#),
        ] {
            assert_eq!(sent(asked, json!({}), true), want);
        }
    }

    #[test]
    fn edits_remove_then_rename_then_set() {
        let edits = json!({"remove": ["top_p"], "rename": {"max_tokens": "most"}, "set": {"n": 2}});
        for (asked, want) in [
            (
                r#"{"model":"r","n":1,"max_tokens":1.50,"top_p":1,"t":{"b":1, "a":2}}"#,
                r#"{"model":"m","most":1.50,"t":{"b":1, "a":2},"n":2}"#,
            ),
            (r#"{"model":"r","max_tokens":1,"most":5}"#, r#"{"model":"m","most":5,"n":2}"#),
        ] {
            assert_eq!(sent(asked, edits.clone(), false), want);
        }
    }

    #[test]
    fn a_dotted_name_reaches_into_objects() {
        let asked = r#"{"a":{"b":1.50,"c":{"d":1}},"x.y":2,"s":"text"}"#;
        for (edits, want) in [
            (
                json!({"remove": ["a.b", "x.y", "s.t", "no.such"]}),
                r#"{"a":{"c":{"d":1}},"s":"text"}"#,
            ),
            (
                json!({"rename": {"a.b": "e.f", "x.y": "a.c.d"}}),
                r#"{"a":{"c":{"d":1}},"s":"text","e":{"f":1.50}}"#,
            ),
            (
                json!({"set": {"a.c.e": true, "s.t": 1}}),
                r#"{"a":{"b":1.50,"c":{"d":1,"e":true}},"x.y":2,"s":{"t":1}}"#,
            ),
        ] {
            assert_eq!(sent(asked, edits, false), want);
        }
    }
}
