//! A request's JSON: read whole, checked, and indexed by its top-level fields. No tree is built.

mod copy;
mod edits;
mod rewrite;
mod session;
mod stored_state;
mod structure;

use std::ops::Range;

use bytes::Bytes;
use compact_str::CompactString;
use serde::de::IgnoredAny;
use serde_json::Value;

pub use self::copy::Uncopyable;
pub use self::edits::Edits;
pub(crate) use self::edits::{OwnedEdits, top_level};
pub use self::rewrite::Slices;
pub(crate) use self::stored_state::is_a_reference;
use crate::json::Json;
use crate::json::skim::{self, Flaw};

const MAX_FIELDS: usize = 1000;
/// Only fields this short are ever parsed, so a tree stays small.
const SMALL_FIELD_BYTES: usize = 64 << 10;

#[derive(Debug)]
struct Field {
    name: CompactString,
    value: Range<usize>,
}

/// Why a request's body cannot be forwarded. The text is meant for the client.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct InvalidRequest(String);

impl InvalidRequest {
    pub(crate) fn new(problem: String) -> Self {
        Self(problem)
    }
}

/// The JSON object that a client sent, still in the client's own bytes.
#[derive(Debug)]
#[non_exhaustive]
pub struct RequestBody {
    bytes: Bytes,
    fields: Vec<Field>,
}

/// Unquotes a key. Few keys have escapes, so most need no parser.
fn name_of(key: &str) -> Result<CompactString, &'static str> {
    match key.contains('\\') {
        true => serde_json::from_str(key).or(Err("a field's name is not valid Unicode")),
        false => Ok(key[1..key.len() - 1].into()),
    }
}

fn add_field(fields: &mut Vec<Field>, key: &str, value: Range<usize>) -> Result<(), String> {
    let name = name_of(key)?;
    // A provider could act on another copy than the one we route and meter by.
    if matches!(name.as_str(), "model" | "stream" | "stream_options")
        && fields.iter().any(|field| field.name == name)
    {
        return Err(format!("`{name}` appears twice"));
    }
    if fields.len() == MAX_FIELDS {
        return Err("it has more than 1,000 top-level fields".into());
    }
    fields.push(Field { name, value });
    Ok(())
}

impl RequestBody {
    pub fn parse(bytes: Bytes, max_nesting: usize) -> Result<Self, InvalidRequest> {
        let invalid =
            |why: &str| InvalidRequest(format!("the request's JSON is not usable: {why}"));
        let text = simdutf8::basic::from_utf8(&bytes).map_err(|_| invalid("it is not UTF-8"))?;
        let mut fields = Vec::with_capacity(8);
        let skimmed = skim::fields(&bytes, max_nesting, |key, value| {
            add_field(&mut fields, &text[key], value)
        });
        let why = match skimmed {
            Ok(()) => return Ok(Self { fields, bytes }),
            Err(Flaw::Refused(why)) => why,
            Err(Flaw::TooDeep) => {
                format!("it nests deeper than `server.max_nesting`, {max_nesting}")
            }
            Err(Flaw::Syntax) => match serde_json::from_str::<IgnoredAny>(text) {
                Err(error) if text.trim_start().starts_with('{') => error.to_string(),
                _ => "it must be an object".into(),
            },
        };
        Err(invalid(&why))
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| field.name == name)
    }

    /// A field's JSON text, or `None` if it is absent or null.
    pub(crate) fn raw(&self, name: &str) -> Option<&[u8]> {
        Some(&self.bytes[self.field(name)?.value.clone()]).filter(|raw| raw != b"null")
    }

    /// A field's value, which is null if the field is absent.
    pub(crate) fn get(&self, name: &str) -> Json<'_> {
        self.raw(name).map_or(Json::NULL, Json::new)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, Json<'_>)> {
        self.fields.iter().map(|it| (it.name.as_str(), Json::new(&self.bytes[it.value.clone()])))
    }

    /// Indexes JSON that this crate wrote. Its depth was checked when the client sent it.
    pub(crate) fn rewritten(json: Vec<u8>) -> Result<Self, InvalidRequest> {
        Self::parse(json.into(), usize::MAX)
    }

    /// Parses a top-level field, unless it is absent, null or larger than 64 KiB.
    pub fn small_field(&self, name: &str) -> Option<Value> {
        serde_json::from_slice(self.raw(name).filter(|raw| raw.len() <= SMALL_FIELD_BYTES)?).ok()
    }

    pub fn model(&self) -> Result<Option<CompactString>, InvalidRequest> {
        let usable =
            |model: &CompactString| model.len() <= 256 && !model.contains(char::is_control);
        let invalid = || InvalidRequest("`model` must be a name of at most 256 bytes".into());
        let read = |raw| serde_json::from_slice(raw).ok().filter(usable).ok_or_else(invalid);
        self.raw("model").map(read).transpose()
    }

    /// How many replies the request asks for.
    pub(crate) fn choices(&self) -> u64 {
        let gemini = self.get("generationConfig").get("candidateCount");
        self.get("n").or(gemini).as_u64().unwrap_or(1).max(1)
    }

    pub fn asks_for_a_stream(&self) -> bool {
        self.raw("stream") == Some(b"true")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(json: &str, max_nesting: usize) -> Result<RequestBody, String> {
        RequestBody::parse(Bytes::copy_from_slice(json.as_bytes()), max_nesting)
            .map_err(|it| it.to_string())
    }

    #[test]
    fn only_top_level_fields_count() {
        let body =
            parsed(r#" {"x": {"model": "inner"}, "mo\u0064el" : "caf\u00e9", "stream": null}"#, 9);
        let body = body.unwrap();
        assert_eq!(body.model().unwrap().unwrap(), "café");
        assert!(!body.asks_for_a_stream());
    }

    #[test]
    fn brackets_in_text_are_no_nesting() {
        assert!(parsed(r#"{"a": [["[[[\"[[[\\", "{{{"]], "b": [[]]}"#, 3).is_ok());
        assert!(parsed(r#"{"a": ["\\", [[]]]}"#, 3).unwrap_err().contains("max_nesting"));
    }

    #[test]
    fn what_a_provider_could_read_otherwise_is_refused() {
        for (json, why) in [
            (r#"{"model": "a", "model": "b"}"#, "`model` appears twice"),
            (r#"{"model": "a"} {}"#, "trailing characters"),
            (r#""a prompt""#, "must be an object"),
            ("", "must be an object"),
        ] {
            assert!(parsed(json, 9).unwrap_err().contains(why), "{json}");
        }
    }
}
