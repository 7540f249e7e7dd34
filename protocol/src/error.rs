//! Errors on the wire: how to write one that a client's SDK understands, and what a provider's
//! says.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use memchr::memmem::{self, Finder};
use serde_json::{Value, json};

use crate::api::Api;
use crate::json::has_value_after;

/// Providers use these words, in a code or in a message, to say that a prompt is too long.
const TOO_LONG: [&str; 9] = [
    "exceeds the context window",
    "exceed context limit",
    "too large for model with",
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "exceed_context_size_error",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
];

/// And these, to say that they cannot open the sealed state in a request.
const NOT_OURS_TO_OPEN: [&str; 8] = [
    "encrypted content",
    "encrypted_content",
    "`signature` in `thinking`",
    "`data` in `redacted_thinking`",
    "invalid signature",
    "invalid thought signature",
    "corrupted thought signature",
    "item with id 'rs_",
];

/// The shape of error that a client's SDK understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorShape {
    OpenAi,
    Anthropic,
    Google,
}

impl ErrorShape {
    /// Tells the client's SDK from its request, which need not be valid.
    pub fn of(path: &str, headers: &HeaderMap) -> Self {
        if path.starts_with("/v1/messages") || headers.contains_key("anthropic-version") {
            Self::Anthropic
        } else if path.starts_with("/v1beta/") || headers.contains_key("x-goog-api-key") {
            Self::Google
        } else {
            Self::OpenAi
        }
    }

    /// The API that such a client most likely speaks.
    pub fn api(self) -> Api {
        match self {
            Self::OpenAi => Api::Chat,
            Self::Anthropic => Api::Messages,
            Self::Google => Api::Gemini,
        }
    }

    pub(crate) fn body(self, status: u16, code: Option<&str>, message: &str) -> Value {
        let (kind, google_status) = match status {
            401 => ("authentication_error", "UNAUTHENTICATED"),
            402 => ("billing_error", "RESOURCE_EXHAUSTED"),
            403 => ("permission_error", "PERMISSION_DENIED"),
            404 => ("not_found_error", "NOT_FOUND"),
            413 => ("request_too_large", "INVALID_ARGUMENT"),
            429 => ("rate_limit_error", "RESOURCE_EXHAUSTED"),
            529 => ("overloaded_error", "UNAVAILABLE"),
            500.. => ("api_error", "UNAVAILABLE"),
            _ => ("invalid_request_error", "INVALID_ARGUMENT"),
        };
        match self {
            Self::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
            }
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message, "code": code}})
            }
            Self::Google => {
                let cause =
                    json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code});
                json!({"error": {
                    "code": status, "message": message, "status": google_status, "details": [cause],
                }})
            }
        }
    }

    /// Writes an error of holdgate's own. The message gets a prefix that says so.
    pub fn response(self, status: StatusCode, code: &str, message: &str) -> Response<String> {
        let body = self.body(status.as_u16(), Some(code), &format!("holdgate: {message}"));
        let mut response = Response::new(body.to_string());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

/// Whether the body of a provider's refusal says that the prompt is too long for the model.
pub fn says_prompt_is_too_long(body: &[u8]) -> bool {
    says_any(body, &TOO_LONG)
}

/// Whether the body of a provider's refusal says that another provider sealed part of the request.
pub fn says_sealed_state_is_foreign(body: &[u8]) -> bool {
    says_any(body, &NOT_OURS_TO_OPEN)
}

fn says_any(body: &[u8], phrases: &[&str]) -> bool {
    let body = body.to_ascii_lowercase();
    phrases.iter().any(|words| memmem::find(&body, words.as_bytes()).is_some())
}

/// Whether the start of a reply or an event, which is too incomplete to parse, shows an error.
/// Generated text cannot match, because its quotes are escaped.
pub fn may_be_an_error(start: &[u8]) -> bool {
    has_value_after(&Finder::new(r#""error""#), start)
}
