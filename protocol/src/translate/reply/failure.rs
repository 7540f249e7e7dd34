//! A provider's error, in no particular API's form.

use serde_json::Value;

use crate::api::Api;
use crate::error::{ErrorShape, says_prompt_is_too_long};
use crate::json::{Json, Object};

/// An error page from a proxy can be long, and only its start says anything.
const LONGEST_MESSAGE: usize = 4000;

#[derive(Debug, PartialEq)]
pub(in crate::translate) struct Failure {
    pub(in crate::translate) status: u16,
    pub(in crate::translate) code: Option<String>,
    pub(in crate::translate) message: String,
    is_too_long: bool,
}

impl Failure {
    /// A reply that holdgate cannot make sense of.
    pub(in crate::translate) fn of_translation(problem: &str) -> Self {
        let (code, message) = (Some("provider_failed".into()), format!("holdgate: {problem}"));
        Self { status: 502, code, message, is_too_long: false }
    }

    /// Reads the body of a reply with an error's status, which need not be JSON.
    pub(in crate::translate) fn of_body(body: &[u8], status: u16) -> Self {
        let whole = Json::new(body.trim_ascii());
        // Gemini puts its error in a list.
        let whole = whole.items().next().unwrap_or(whole);
        match Object::parse(whole.text()) {
            Some(fields) => Self::read(fields.get("error").or(whole), Some(status)),
            None => Self::read(
                Json::new(Value::from(String::from_utf8_lossy(body)).to_string().as_bytes()),
                Some(status),
            ),
        }
    }

    /// Reads an `error` object or string. Within a stream it has no status, so its kind gives one.
    pub(in crate::translate) fn read(error: Json<'_>, status: Option<u16>) -> Self {
        let fields = error.object();
        let message = fields.get("message").or(fields.get("detail")).or(error);
        let message = message.as_str().unwrap_or_else(|| String::from_utf8_lossy(message.text()));
        let code = ["code", "type"].iter().find_map(|name| fields.get(name).as_str());
        let is_too_long = status.is_none_or(|it| it < 429) && says_prompt_is_too_long(error.text());
        let stated = fields.get("code").as_u64().filter(|it| (400..600).contains(it));
        let implied = match code.as_deref().unwrap_or_default() {
            "overloaded_error" | "server_is_overloaded" => 529,
            "rate_limit_error" | "rate_limit_exceeded" => 429,
            "invalid_request_error" | "invalid_prompt" => 400,
            _ if is_too_long => 400,
            _ => 502,
        };
        Self {
            status: status.or(stated.map(|it| it as u16)).unwrap_or(implied),
            code: code.map(Into::into),
            message: message.chars().take(LONGEST_MESSAGE).collect(),
            is_too_long,
        }
    }

    /// Coding agents shorten their conversation when they see their own vendor's words for a prompt
    /// that is too long.
    pub(in crate::translate) fn body(&self, client: Api) -> Value {
        const TOO_LONG: &str = "prompt is too long";
        let (mut code, mut message) = (self.code.as_deref(), self.message.clone());
        if self.is_too_long {
            code = Some("context_length_exceeded");
            if client == Api::Messages && !message.contains(TOO_LONG) {
                message = format!("{TOO_LONG}: {message}");
            }
        }
        let shape =
            if client == Api::Messages { ErrorShape::Anthropic } else { ErrorShape::OpenAi };
        shape.body(self.status, code, &message)
    }
}
