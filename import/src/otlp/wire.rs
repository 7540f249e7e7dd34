//! The few fields of OTLP's trace messages that are read, for both of its encodings.
//!
//! The full generated types would decode events and nested values, which hold prompts, and their
//! JSON reader refuses enums written by name, as many exporters write them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

#[derive(prost::Message, Deserialize)]
pub(super) struct Export {
    #[prost(message, repeated, tag = "1")]
    #[serde(default, rename = "resourceSpans", alias = "resource_spans", alias = "batches")]
    pub(super) resources: Vec<ResourceSpans>,
}

#[derive(prost::Message, Deserialize)]
pub(super) struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    pub(super) resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    #[serde(default, rename = "scopeSpans", alias = "scope_spans")]
    #[serde(alias = "instrumentationLibrarySpans")]
    pub(super) scopes: Vec<ScopeSpans>,
}

#[derive(prost::Message, Deserialize)]
pub(super) struct Resource {
    #[prost(message, repeated, tag = "1")]
    #[serde(default)]
    pub(super) attributes: Vec<Attribute>,
}

#[derive(prost::Message, Deserialize)]
pub(super) struct ScopeSpans {
    #[prost(message, repeated, tag = "2")]
    #[serde(default)]
    pub(super) spans: Vec<Span>,
}

#[derive(prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Span {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "id", alias = "trace_id")]
    pub(super) trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "id", alias = "span_id")]
    pub(super) span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    #[serde(deserialize_with = "id", alias = "parent_span_id")]
    pub(super) parent_span_id: Vec<u8>,
    #[prost(fixed64, tag = "7")]
    #[serde(deserialize_with = "integer", alias = "start_time_unix_nano")]
    pub(super) start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    #[serde(deserialize_with = "integer", alias = "end_time_unix_nano")]
    pub(super) end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub(super) attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    pub(super) status: Option<Status>,
}

#[derive(prost::Message, Deserialize)]
pub(super) struct Status {
    /// It may quote a prompt, so nothing but an HTTP status is taken from it.
    #[prost(bytes = "vec", tag = "2")]
    #[serde(default, deserialize_with = "message")]
    pub(super) message: Vec<u8>,
    #[prost(int32, tag = "3")]
    #[serde(default, deserialize_with = "status_code")]
    pub(super) code: i32,
}

pub(super) const STATUS_ERROR: i32 = 2;

#[derive(prost::Message, Deserialize)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub(super) key: String,
    #[prost(message, optional, tag = "2")]
    pub(super) value: Option<Scalar>,
}

#[derive(prost::Message, Deserialize)]
#[serde(default)]
pub(super) struct Scalar {
    #[prost(string, optional, tag = "1")]
    #[serde(rename = "stringValue", alias = "string_value")]
    text: Option<String>,
    #[prost(int64, optional, tag = "3")]
    #[serde(rename = "intValue", alias = "int_value", deserialize_with = "optional_integer")]
    integer: Option<i64>,
    #[prost(double, optional, tag = "4")]
    #[serde(rename = "doubleValue", alias = "double_value", deserialize_with = "double")]
    double: Option<f64>,
}

impl Scalar {
    pub(super) fn as_str(&self) -> Option<&str> {
        self.text.as_deref().filter(|text| !text.is_empty())
    }

    pub(super) fn as_text(&self) -> Option<String> {
        let number =
            || self.integer.map(|it| it.to_string()).or(self.double.map(|it| it.to_string()));
        self.text.clone().or_else(number).filter(|text| !text.is_empty())
    }
}

#[derive(prost::Message)]
pub(super) struct Answer {
    #[prost(message, optional, tag = "1")]
    pub(super) partial_success: Option<PartialSuccess>,
}

#[derive(prost::Message)]
pub(super) struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub(super) rejected_spans: i64,
    #[prost(string, tag = "2")]
    pub(super) error_message: String,
}

fn id<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    let text = Option::<String>::deserialize(json)?.unwrap_or_default();
    // Tempo writes base64, which is always padded at the length of an id.
    let id = match text.ends_with('=') {
        true => BASE64_STANDARD.decode(text).ok(),
        false => hex::decode(text).ok(),
    };
    id.ok_or_else(|| de::Error::custom("trace and span ids must be in hex or base64"))
}

fn message<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    Ok(serde_json::from_str::<String>(unparsed(json)?).unwrap_or_default().into())
}

/// Takes any value as its text. Parsing it into a tree would let a list in place of a number take
/// dozens of times its length in memory.
fn unparsed<'de, D: Deserializer<'de>>(json: D) -> Result<&'de str, D::Error> {
    <&RawValue>::deserialize(json).map(RawValue::get)
}

/// Reads a 64-bit integer, which JSON holds as a number or as a string.
fn integer<'de, D: Deserializer<'de>, T: std::str::FromStr>(json: D) -> Result<T, D::Error> {
    let text = unparsed(json)?;
    text.trim_matches('"').parse().map_err(|_| de::Error::custom("expected a whole number"))
}

fn optional_integer<'de, D: Deserializer<'de>>(json: D) -> Result<Option<i64>, D::Error> {
    integer(json).map(Some)
}

/// Reads a double. `"NaN"` and the like are valid in any attribute, but mean nothing in ours, so
/// they give `None`.
fn double<'de, D: Deserializer<'de>>(json: D) -> Result<Option<f64>, D::Error> {
    Ok(unparsed(json)?.parse().ok())
}

fn status_code<'de, D: Deserializer<'de>>(json: D) -> Result<i32, D::Error> {
    let code = unparsed(json)?;
    Ok(if matches!(code, "2" | "\"STATUS_CODE_ERROR\"") { STATUS_ERROR } else { 0 })
}
