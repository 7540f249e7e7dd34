//! Errors on the wire: how to write one that a client's SDK understands, and what a provider's
//! says.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use memchr::memmem::{self, Finder};
use serde_json::json;

use crate::json::has_value_after;

/// Providers use these words, in a code or in a message, to say that a prompt is too long.
const TOO_LONG: [&str; 6] = [
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "exceed_context_size_error",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
];

/// The shape of error that a client's SDK understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorShape {
    OpenAi,
    Anthropic,
}

impl ErrorShape {
    /// Tells the client's SDK from its request, which need not be valid.
    pub fn of(path: &str, headers: &HeaderMap) -> Self {
        let is_anthropic =
            path.starts_with("/v1/messages") || headers.contains_key("anthropic-version");
        if is_anthropic { Self::Anthropic } else { Self::OpenAi }
    }

    /// Writes an error of holdgate's own. The message gets a prefix that says so.
    pub fn response(self, status: StatusCode, code: &str, message: &str) -> Response<String> {
        let kind = match status.as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let message = format!("holdgate: {message}");
        let body = match self {
            Self::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
            }
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message, "code": code}})
            }
        };
        let mut response = Response::new(body.to_string());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

/// Whether the body of a provider's refusal says that the prompt is too long for the model.
pub fn says_prompt_is_too_long(body: &[u8]) -> bool {
    let body = body.to_ascii_lowercase();
    TOO_LONG.iter().any(|words| memmem::find(&body, words.as_bytes()).is_some())
}

/// Whether the start of a reply or an event, which is too incomplete to parse, shows an error.
/// Generated text cannot match, because its quotes are escaped.
pub fn may_be_an_error(start: &[u8]) -> bool {
    has_value_after(&Finder::new(r#""error""#), start)
}
