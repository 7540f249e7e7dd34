//! The APIs that holdgate meters. Each child module describes one family of them in a [`Spec`].

mod chat;
mod gemini;
mod messages;
mod responses;

use http::Request;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use holdgate_pricing::Usage;

use crate::json::Object;
use crate::reply::{EventKind, ReplyState, UsageRules};
use crate::usage::Counter;

/// A wire format for calling a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions, which most other providers copy.
    Chat,
    /// OpenAI's older text completions.
    Completions,
    Embeddings,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// Google's own API for Gemini, whose paths name the model.
    Gemini,
}

/// What sets one API apart from the others.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// The name in settings and headers, and the one in sentences.
    names: (&'static str, &'static str),
    /// The metered paths below `/v1/`. holdgate sends its own calls to the first.
    pub(crate) paths: &'static [&'static str],
    /// The paths that are routed by their `model` but cost nothing, such as token counting.
    pub(crate) free_paths: &'static [&'static str],
    /// The headers that the API requires of every request, beside a key.
    headers: &'static [(&'static str, &'static str)],
    /// Whether a stream reports usage only when `stream_options.include_usage` asks for it.
    pub(crate) has_usage_option: bool,
    /// Whether a reply holds an answer that a judge could grade.
    generates_text: bool,
    /// The request field that names an earlier reply, where the provider stores replies.
    pub(crate) previous_reply_field: Option<&'static str>,
    /// The request fields that name something else which the client stored with its provider.
    pub(crate) storage_fields: &'static [&'static str],
    /// An event is parsed only if it holds one of these, followed by anything but `: null`.
    pub(crate) event_markers: &'static [&'static str],
    /// Whether `[DONE]` means that the reply is complete, and not merely that the stream is over.
    pub(crate) is_completed_by_done: bool,
    pub(crate) usage_rules: UsageRules,
    pub(crate) read_document: fn(&mut ReplyState, &Object<'_>),
    /// Reads one event of a stream, given its `type`.
    pub(crate) read_event: fn(&mut ReplyState, &str, &Object<'_>) -> EventKind,
    /// Turns the reply's `usage` object into counts.
    pub(crate) read_usage: fn(&Counter, &Object<'_>, &ReplyState) -> Usage,
    /// Writes the body for a question of holdgate's own, where the API can carry one.
    write_prompt: Option<fn(&Prompt<'_>) -> Value>,
}

/// A single question that holdgate asks a model, in no particular API's form.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub user: &'a str,
    /// The name and JSON schema of the answer, for the APIs that can enforce one.
    pub schema: (&'a str, &'a Value),
    /// Whether the provider is asked to enforce the schema. Some refuse such a request.
    pub enforces_schema: bool,
}

impl<'a> Prompt<'a> {
    pub fn new(system: &'a str, user: &'a str, schema: (&'a str, &'a Value)) -> Self {
        Self { system, user, schema, enforces_schema: true }
    }
}

impl Api {
    /// Every API, in the order of its declaration.
    pub const ALL: &[Self] = &[
        Self::Chat,
        Self::Completions,
        Self::Embeddings,
        Self::Responses,
        Self::Messages,
        Self::Gemini,
    ];

    #[inline]
    pub(crate) fn spec(self) -> &'static Spec {
        match self {
            Self::Chat => &chat::CHAT,
            Self::Completions => &chat::COMPLETIONS,
            Self::Embeddings => &chat::EMBEDDINGS,
            Self::Responses => &responses::RESPONSES,
            Self::Messages => &messages::MESSAGES,
            Self::Gemini => &gemini::GEMINI,
        }
    }

    /// The API's name in settings and headers, such as `chat`.
    pub fn name(self) -> &'static str {
        self.spec().names.0
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|api| api.name() == name)
    }

    /// The headers that the API requires of every request, beside a key.
    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        self.spec().headers
    }

    /// Whether the model is named in the request's path, and not in its body.
    pub fn names_model_in_path(self) -> bool {
        self == Self::Gemini
    }

    /// Whether a reply holds an answer that a judge could grade.
    pub fn generates_text(self) -> bool {
        self.spec().generates_text
    }

    /// Whether a later request can continue a reply by naming its id.
    pub fn stores_replies(self) -> bool {
        self.spec().previous_reply_field.is_some()
    }

    /// Whether [`Self::prompt_body`] can write a request for this API.
    pub fn takes_prompts(self) -> bool {
        self.spec().write_prompt.is_some()
    }

    /// The JSON body that asks `prompt`. Its `model` is empty, for the gateway to fill in.
    pub fn prompt_body(self, prompt: &Prompt<'_>) -> Option<Vec<u8>> {
        self.spec().write_prompt.map(|write| write(prompt).to_string().into())
    }

    /// Whether `path` asks for an answer, and not for something else that the API offers.
    pub fn answers_at(self, path: &str) -> bool {
        let path = path.trim_end_matches('/');
        // Gemini has a second path for the same answer as a stream.
        let paths = self.spec().paths.iter().take(if self == Self::Gemini { 2 } else { 1 });
        paths.into_iter().any(|it| path.ends_with(it))
    }

    /// The method, path and headers that a client of this API sends, apart from its key.
    pub fn request_head(self) -> Option<http::request::Parts> {
        let above = if self.names_model_in_path() { "/v1beta/models/model:" } else { "/v1/" };
        let request = Request::post(format!("{above}{}", self.spec().paths.first()?))
            .header(CONTENT_TYPE, "application/json");
        let request = self.spec().headers.iter().fold(request, |it, &(k, v)| it.header(k, v));
        Some(request.body(()).ok()?.into_parts().0)
    }
}

impl std::fmt::Display for Api {
    /// Writes the name that a sentence uses, such as `Responses`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.spec().names.1)
    }
}
