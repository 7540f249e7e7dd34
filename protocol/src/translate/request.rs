//! A request in no particular API's form. It borrows its text from the client's JSON.

use std::collections::HashMap;

pub(super) use super::content::{Arguments, Content, Marker, Part, Source};
use super::tools::Tools;
use crate::api::Api;
use crate::json::write::Text;
use crate::json::{Json, Object};
use crate::quirks::{Effort, Quirks};
use crate::sealed::Seal;

pub(super) const STORED: &str = "it needs something that one provider has stored";
pub(super) const NO_TWIN: &str = "that API has nothing like it, and the answer depends on it";
pub(super) const MALFORMED: &str = "it does not have the shape that its API defines";

/// OpenAI's Chat takes no longer id for a tool call.
const LONGEST_CALL_ID: usize = 40;
/// English text and code come to about this.
const BYTES_PER_TOKEN: u64 = 4;
/// A large image, or a page of a document, comes to about this.
const TOKENS_PER_ATTACHMENT: u64 = 1600;

/// Why a request cannot be translated. The text is meant for the client, and names the field.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
#[non_exhaustive]
pub struct Untranslatable(String);

impl Untranslatable {
    pub(crate) fn api(api: Api, path: &str) -> Self {
        let last = path.rsplit(['/', ':']).next().unwrap_or_default();
        Self(format!("it does not speak {api}, and a request to `{last}` is never translated"))
    }

    pub(crate) fn for_the_model(field: &str, why: &str) -> Self {
        Self(format!("`{field}` cannot be translated for this model: {why}"))
    }
}

/// A field that a reader or a writer cannot carry.
pub(super) struct Refused {
    field: String,
    why: &'static str,
}

impl Refused {
    pub(super) fn new(field: &str, why: &'static str) -> Self {
        Self { field: field.into(), why }
    }

    /// Refuses an object within `field` by its `type`.
    pub(super) fn kind(field: &str, object: &Object<'_>) -> Self {
        let kind: String = object.word("type").chars().take(64).collect();
        Self { field: format!("{field}.{kind}"), why: NO_TWIN }
    }

    pub(super) fn between(self, from: Api, to: Api) -> Untranslatable {
        let Self { field, why } = self;
        Untranslatable(format!("`{field}` cannot be translated from {from} to {to}: {why}"))
    }
}

/// Where a request is going.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) api: Api,
    /// Sealed state is carried only if it has this seal.
    pub(crate) seal: Seal,
    pub(crate) quirks: &'a Quirks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
}

pub(super) struct Turn<'a> {
    pub(super) role: Role,
    pub(super) parts: Vec<Part<'a>>,
    /// The results of this turn's tool calls. Every API wants them straight after it, wherever the
    /// client put them.
    pub(super) results: Vec<ToolResult<'a>>,
}

pub(super) struct ToolResult<'a> {
    pub(super) id: String,
    pub(super) parts: Vec<Part<'a>>,
    pub(super) marker: Option<Marker<'a>>,
}

pub(super) enum ToolChoice {
    Auto,
    None,
    Required,
    /// The tool's name as the provider knows it.
    Tool(String),
}

/// The shape that the answer must have.
pub(super) enum Format<'a> {
    /// Any JSON object. It holds the name of the field that asked for that.
    AnyObject(&'static str),
    Schema {
        name: Json<'a>,
        description: Json<'a>,
        schema: Json<'a>,
        is_strict: bool,
    },
}

pub(super) struct Request<'a> {
    pub(super) to: Destination<'a>,
    /// Whether the request only counts tokens, and so takes no settings for a reply.
    pub(super) is_a_count: bool,
    pub(super) is_streamed: bool,
    pub(super) turns: Vec<Turn<'a>>,
    pub(super) tools: Tools<'a>,
    pub(super) tool_choice: Option<ToolChoice>,
    pub(super) allows_parallel_calls: Option<bool>,
    pub(super) max_tokens: Option<u64>,
    pub(super) temperature: Option<Json<'a>>,
    pub(super) top_p: Option<Json<'a>>,
    /// The stop sequences, and the name of the field that gave them.
    pub(super) stop: (Vec<Json<'a>>, &'static str),
    pub(super) format: Option<Format<'a>>,
    pub(super) effort: Option<Effort>,
    /// How wordy the answer should be, and the name of the field that said so.
    pub(super) verbosity: Option<(Json<'a>, &'static str)>,
    /// A top-level `cache_control`, which asks for automatic caching.
    pub(super) automatic_caching: Option<Json<'a>>,
    /// Top-level fields that pass as they are.
    pub(super) hints: Vec<(&'a str, Json<'a>)>,
    pub(super) dropped: Vec<String>,
    /// The turn and the provider's id for the latest call with each of the client's ids.
    calls: HashMap<String, (usize, String)>,
}

impl<'a> Request<'a> {
    pub(super) fn new(to: Destination<'a>, is_a_count: bool) -> Self {
        Self {
            to,
            is_a_count,
            is_streamed: false,
            turns: Vec::new(),
            tools: Tools::default(),
            tool_choice: None,
            allows_parallel_calls: None,
            max_tokens: None,
            temperature: None,
            top_p: None,
            stop: (Vec::new(), "stop"),
            format: None,
            effort: None,
            verbosity: None,
            automatic_caching: None,
            hints: Vec::new(),
            dropped: Vec::new(),
            calls: HashMap::new(),
        }
    }

    pub(super) fn note_dropped(&mut self, name: &str) {
        if !self.dropped.iter().any(|known| known == name) {
            self.dropped.push(name.into());
        }
    }

    /// Reads the settings that have the same name in every API.
    pub(super) fn read_sampling(&mut self, body: &'a crate::RequestBody) {
        self.is_streamed = body.asks_for_a_stream();
        (self.temperature, self.top_p) =
            (body.get("temperature").given(), body.get("top_p").given());
    }

    /// An effort that no API knows is dropped.
    pub(super) fn read_effort(&mut self, value: Json<'_>, field: &str) {
        match value.as_str().map(|name| Effort::named(&name)) {
            Some(None) => self.note_dropped(field),
            effort => self.effort = effort.flatten().or(self.effort),
        }
    }

    /// Adds a message. What an assistant says and calls before any result is one turn.
    pub(super) fn add(&mut self, role: Role, parts: impl IntoIterator<Item = Part<'a>>) {
        let mut parts = parts.into_iter().peekable();
        match self.turns.last_mut() {
            _ if parts.peek().is_none() => {}
            Some(last)
                if role == Role::Assistant && last.role == role && last.results.is_empty() =>
            {
                last.parts.extend(parts);
            }
            _ => self.turns.push(Turn { role, parts: parts.collect(), results: Vec::new() }),
        }
    }

    /// Adds the provider's own item from a sealed value, if this is the provider that made it.
    pub(super) fn add_sealed(&mut self, value: Json<'_>) {
        let item = self.to.seal.unwrap(value).filter(|item| item != b"{}");
        self.add(Role::Assistant, item.map(|item| Content::Sealed(item).into()));
    }

    /// Adds a tool call. Its id is replaced if it is not unique, or breaks the provider's rules.
    pub(super) fn add_call(&mut self, id: &str, name: String, arguments: Arguments<'a>) {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        // Some servers for Chat need their own ids back, such as `functions.search:0`.
        let fits = (1..=LONGEST_CALL_ID).contains(&id.len())
            && (self.to.api == Api::Chat || id.bytes().all(is_allowed));
        let sent = match fits && !self.calls.contains_key(id) {
            true => id.to_owned(),
            false => {
                let place = self.turns.last().map_or(0, |turn| turn.parts.len());
                format!("call_{:08x}_{}_{place}", crc32fast::hash(id.as_bytes()), self.turns.len())
            }
        };
        self.add(Role::Assistant, [Content::Call { id: sent.clone(), name, arguments }.into()]);
        self.calls.insert(id.into(), (self.turns.len() - 1, sent));
    }

    /// A result whose call is not in the conversation, as after the client shortened it, is given
    /// as the user's text. Every API would refuse it otherwise.
    pub(super) fn add_result(
        &mut self,
        id: &str,
        parts: Vec<Part<'a>>,
        marker: Option<Marker<'a>>,
    ) {
        let call = self.calls.get(id).and_then(|(turn, id)| Some((self.turns.get_mut(*turn)?, id)));
        match call {
            Some((turn, id)) => turn.results.push(ToolResult { id: id.clone(), parts, marker }),
            None => self.add(Role::User, parts),
        }
    }

    /// The system messages that open the conversation, and the turns after them.
    pub(super) fn split_system(&self) -> (&[Turn<'a>], &[Turn<'a>]) {
        let opening = self.turns.iter().take_while(|turn| turn.role == Role::System).count();
        self.turns.split_at(opening)
    }

    /// Every part of every turn and tool result.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        let results = self.turns.iter().flat_map(|turn| &turn.results).flat_map(|it| &it.parts);
        self.turns.iter().flat_map(|turn| &turn.parts).chain(results)
    }

    /// The client's name for its cache markers, if it set any.
    pub(super) fn marker_name(&self) -> Option<&'static str> {
        let of_results = self.turns.iter().flat_map(|turn| &turn.results).map(|it| it.marker);
        let of_tools = self.tools.offered().map(|tool| tool.marker);
        let markers = self.parts().map(|part| part.marker).chain(of_results).chain(of_tools);
        markers.flatten().map(Marker::name).next()
    }

    pub(super) fn estimated_tokens(&self) -> u64 {
        let length = |text: &Text<'_>| text.escaped().len() as u64;
        let of_parts = self.parts().map(|part| match &part.content {
            Content::Text(text) => length(text),
            Content::Call { name, arguments, .. } => {
                name.len() as u64 + length(&arguments.as_text())
            }
            Content::Image { .. } | Content::Document { .. } => {
                TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN
            }
            Content::Sealed(_) => 0,
        });
        let of_tools = self.tools.offered().map(|tool| {
            (tool.name.len() + tool.parameters.text().len()) as u64 + length(&tool.description)
        });
        of_parts.chain(of_tools).sum::<u64>().div_ceil(BYTES_PER_TOKEN)
    }
}
