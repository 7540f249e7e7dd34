//! A request's JSON: read whole, checked, and indexed by its top-level fields. No tree is built.

mod rewrite;
mod skim;

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use compact_str::CompactString;
use holdgate_config::Server;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::timeout;

pub(crate) use self::rewrite::Pieces;
use self::skim::Flaw;
use crate::refusal::Refusal;
use crate::request_buffer::Share;

const MAX_FIELDS: usize = 1000;
/// Only fields this short are ever parsed, so a tree stays small.
const SMALL_FIELD_BYTES: usize = 64 << 10;
/// A declared length is only a claim, so it reserves no more than this.
const MOST_RESERVED: usize = 1 << 20;

pub(crate) async fn read_body(
    headers: &HeaderMap,
    mut body: Incoming,
    most_bytes: usize,
    server: &Server,
    share: &mut Share<'_>,
) -> Result<Bytes, Refusal> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::Compressed);
    }
    let most_bytes = most_bytes.min(server.request_buffer_bytes);
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > most_bytes {
        return Err(Refusal::TooLarge(most_bytes));
    }
    let mut whole = BytesMut::new();
    while let Some(frame) =
        timeout(server.header_timeout, body.frame()).await.or(Err(Refusal::SlowBody))?
    {
        let frame =
            frame.map_err(|_| Refusal::Invalid("the request's body was cut short".into()))?;
        let Ok(data) = frame.into_data() else { continue };
        if whole.len() + data.len() > most_bytes {
            return Err(Refusal::TooLarge(most_bytes));
        }
        share.grow(data.len(), declared, server.request_buffer_bytes)?;
        if whole.is_empty() {
            if body.is_end_stream() {
                return Ok(data);
            }
            whole.reserve(declared.min(MOST_RESERVED));
        }
        whole.extend_from_slice(&data);
        if body.is_end_stream() {
            break;
        }
    }
    Ok(whole.freeze())
}

#[derive(Debug)]
struct Field {
    name: CompactString,
    value: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct JsonBody {
    bytes: Bytes,
    fields: Vec<Field>,
}

/// Of a key in quotes. Few have escapes.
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

impl JsonBody {
    pub(crate) fn parse(bytes: Bytes, max_nesting: usize) -> Result<Self, Refusal> {
        let invalid =
            |why: &str| Refusal::Invalid(format!("the request's JSON is not usable: {why}"));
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

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| field.name == name)
    }

    /// A field's JSON text; `None` if it is absent or null.
    pub(crate) fn raw(&self, name: &str) -> Option<&[u8]> {
        Some(&self.bytes[self.field(name)?.value.clone()]).filter(|raw| raw != b"null")
    }

    pub(crate) fn small_field(&self, name: &str) -> Option<Value> {
        serde_json::from_slice(self.raw(name).filter(|raw| raw.len() <= SMALL_FIELD_BYTES)?).ok()
    }

    pub(crate) fn model(&self) -> Result<Option<CompactString>, Refusal> {
        let usable =
            |model: &CompactString| model.len() <= 256 && !model.contains(char::is_control);
        let invalid = || Refusal::Invalid("`model` must be a name of at most 256 bytes".into());
        let read = |raw| serde_json::from_slice(raw).ok().filter(usable).ok_or_else(invalid);
        self.raw("model").map(read).transpose()
    }

    pub(crate) fn asks_for_a_stream(&self) -> bool {
        self.raw("stream") == Some(b"true")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(json: &str, max_nesting: usize) -> Result<JsonBody, String> {
        JsonBody::parse(Bytes::copy_from_slice(json.as_bytes()), max_nesting)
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
