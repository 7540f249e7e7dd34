//! What a reply has said so far about its usage and its end. It keeps no generated text.

use std::sync::LazyLock;

use compact_str::CompactString;
use holdgate_ledger::{Endpoint, MAX_ID_BYTES};
use holdgate_pricing::Tier;
use memchr::memmem::Finder;

use super::usage::{self, Counted};
use crate::json::{Json, Object};

/// The events that may still name the reply's id and model.
const OPENING_EVENTS: u32 = 4;
/// Far above any real one. It keeps a stream of ever new fields from growing it.
const MOST_USAGE_BYTES: usize = 64 << 10;

/// Each shape's words that make an event worth parsing, unless `: null` follows them.
static SIGNS: LazyLock<[Vec<Finder<'static>>; 3]> = LazyLock::new(|| {
    [
        &[r#""usage""#, r#""error""#, r#""finish_reason""#][..],
        &[r#""response""#, r#""error""#],
        &[r#""usage""#, r#""error""#, r#""message_"#],
    ]
    .map(|words| words.iter().map(Finder::new).collect())
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    Open,
    Complete,
    Failed,
    /// A failed response that still says what it used.
    FailedWithUsage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Content,
    /// A chat chunk with usage and no choices.
    OnlyUsage,
    /// After it a client stops reading.
    Last,
}

#[derive(Debug, Default)]
pub(crate) struct Reading {
    endpoint: Endpoint,
    pub(crate) events: u32,
    pub(crate) progress: Progress,
    pub(crate) id: Option<CompactString>,
    pub(crate) model: Option<CompactString>,
    pub(super) error_code: Option<CompactString>,
    /// Azure may bill a prompt that its filter refused.
    pub(super) is_filtered: bool,
    pub(super) is_free_refusal: bool,
    /// The text of an object, or empty.
    usage: Vec<u8>,
    tier: Tier,
    searches: u64,
    used_unrated_tool: bool,
    choices: Choices,
}

/// A chat stream's choices, a bit for each index. OpenAI allows 128.
#[derive(Debug, Default)]
struct Choices {
    begun: u128,
    finished: u128,
}

impl Choices {
    fn note(&mut self, choice: &Object<'_>) {
        let bit = 1 << (choice.get("index").as_u64().unwrap_or(0) % 128);
        self.begun |= bit;
        if choice.get("finish_reason").as_str().is_some_and(|it| !it.is_empty()) {
            self.finished |= bit;
        }
    }
}

fn name(value: Json<'_>) -> Option<CompactString> {
    value.as_str().filter(|text| (1..=MAX_ID_BYTES).contains(&text.len())).map(Into::into)
}

/// The provider's name for an error. Only a short identifier is taken, as a message may quote the
/// prompt.
fn error_code(error: Json<'_>) -> Option<CompactString> {
    let is_identifier = |text: &CompactString| {
        text.len() <= 64
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it))
    };
    ["code", "type", "status"]
        .into_iter()
        .find_map(|key| name(error.get(key)).filter(is_identifier))
}

impl Reading {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, ..Self::default() }
    }

    /// A reply that is no stream.
    pub(crate) fn document(&mut self, json: &[u8]) {
        if let Some(fields) = Object::parse(json)
            && self.endpoint != Endpoint::Other
        {
            self.progress = Progress::Complete;
            self.absorb(&fields);
        }
    }

    /// A reply without the contents of its arrays, where any tool's charge would have shown.
    pub(crate) fn outline(&mut self, json: &[u8]) {
        self.document(json);
        self.used_unrated_tool = true;
    }

    /// One event's data.
    pub(crate) fn event(&mut self, data: &[u8]) -> EventKind {
        self.events = self.events.saturating_add(1);
        if data.trim_ascii_end() == b"[DONE]" {
            // It ends a Responses stream too at some providers, but completes none.
            if !matches!(self.endpoint, Endpoint::Responses | Endpoint::Messages) {
                self.complete();
            }
            return EventKind::Last;
        }
        let fields = self.is_worth_parsing(data).then(|| Object::parse(data));
        let Some(Some(fields)) = &fields else { return EventKind::Content };
        let kind = match (self.endpoint, fields.get("type").as_str().as_deref()) {
            (_, Some("error")) => {
                self.error_code = error_code(fields.get("error"));
                self.progress = Progress::Failed;
                EventKind::Last
            }
            (Endpoint::Responses, kind) => self.responses_event(kind.unwrap_or_default(), fields),
            (Endpoint::Messages, kind) => self.messages_event(kind.unwrap_or_default(), fields),
            _ => self.chat_chunk(fields),
        };
        if self.has_failed() { EventKind::Last } else { kind }
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed | Progress::FailedWithUsage)
    }

    pub(crate) fn complete(&mut self) {
        if self.progress == Progress::Open {
            self.progress = Progress::Complete;
        }
    }

    fn is_worth_parsing(&self, data: &[u8]) -> bool {
        let signs = match self.endpoint {
            Endpoint::Responses => &SIGNS[1],
            Endpoint::Messages => &SIGNS[2],
            _ => &SIGNS[0],
        };
        let is_null = |after: &[u8]| {
            after
                .trim_ascii_start()
                .strip_prefix(b":")
                .is_some_and(|it| it.trim_ascii_start().starts_with(b"null"))
        };
        let shows = |sign: &Finder<'_>| {
            let mut rest = data;
            while let Some(at) = sign.find(rest) {
                rest = &rest[at + sign.needle().len()..];
                if !is_null(rest) {
                    return true;
                }
            }
            false
        };
        (self.model.is_none() && self.events <= OPENING_EVENTS)
            // Another choice may go on after the first has finished.
            || self.choices.finished != 0
            || signs.iter().any(shows)
    }

    fn chat_chunk(&mut self, fields: &Object<'_>) -> EventKind {
        let choices = || fields.get("choices").items();
        choices().for_each(|choice| self.choices.note(&choice.object()));
        if self.choices.finished != 0 && !self.has_failed() {
            let is_whole = self.choices.finished == self.choices.begun;
            self.progress = if is_whole { Progress::Complete } else { Progress::Open };
        }
        self.absorb(fields);
        let is_only_usage = fields.get("usage").is_object() && choices().next().is_none();
        if is_only_usage { EventKind::OnlyUsage } else { EventKind::Content }
    }

    fn responses_event(&mut self, kind: &str, fields: &Object<'_>) -> EventKind {
        self.absorb(&fields.get("response").object());
        match kind {
            "response.completed" | "response.incomplete" => self.complete(),
            "response.failed" => self.fail(),
            "" if !fields.get("error").is_null() => self.progress = Progress::Failed,
            _ => return EventKind::Content,
        }
        EventKind::Last
    }

    fn messages_event(&mut self, kind: &str, fields: &Object<'_>) -> EventKind {
        match kind {
            "message_start" => self.absorb(&fields.get("message").object()),
            "message_delta" => {
                let delta = fields.get("delta").object();
                if !delta.get("stop_reason").is_null() {
                    self.complete();
                }
                self.absorb(&delta);
                self.absorb_usage(fields.get("usage"));
            }
            "message_stop" => return EventKind::Last,
            "" if !fields.get("error").is_null() => self.progress = Progress::Failed,
            _ => {}
        }
        EventKind::Content
    }

    fn fail(&mut self) {
        let is_counted = self.endpoint == Endpoint::Responses && !self.usage.is_empty();
        self.progress = if is_counted { Progress::FailedWithUsage } else { Progress::Failed };
    }

    fn absorb_usage(&mut self, usage: Json<'_>) {
        if !usage.is_object() {
            return;
        }
        let is_partial = self.endpoint == Endpoint::Messages && self.usage.len() < MOST_USAGE_BYTES;
        let known = is_partial.then(|| Object::parse(&self.usage)).flatten();
        self.usage =
            known.map_or_else(|| usage.text().into(), |it| it.updated_with(&usage.object()));
    }

    /// From a whole reply, or an event of any shape.
    fn absorb(&mut self, fields: &Object<'_>) {
        self.id = self.id.take().or_else(|| name(fields.get("id")));
        self.model = name(fields.get("model")).or(self.model.take());
        let (usage, groq) = (fields.get("usage"), fields.get("x_groq"));
        self.absorb_usage(if usage.is_null() { groq.get("usage") } else { usage });
        if let Some(tier) = fields.get("service_tier").as_str() {
            self.tier = Tier::new(&tier);
        }
        if fields.get("output").is_array() {
            self.absorb_tools(fields.get("output"), fields.get("tool_usage"));
        }
        if fields.get("stop_reason").is("refusal") {
            let category = fields.get("stop_details").get("category").as_str();
            self.is_free_refusal = matches!(
                category.as_deref(),
                None | Some("cyber" | "cryptanalysis" | "general_harms")
            );
        }
        if !(fields.get("error").is_null() && groq.get("error").is_null()) {
            self.error_code = error_code(fields.get("error"));
            self.is_filtered = fields.get("error").get("code").is("content_filter");
            self.fail();
        }
    }

    fn absorb_tools(&mut self, output: Json<'_>, stated: Json<'_>) {
        let (mut searches, image_tokens) = (0, stated.get("image_gen").get("total_tokens"));
        self.used_unrated_tool = image_tokens.as_u64().is_some_and(|it| it > 0);
        for item in output.items().map(Json::object) {
            let action = || item.get("action").get("type").as_str();
            match item.get("type").as_str().as_deref() {
                // Only searching has a fee.
                Some("web_search_call") => {
                    searches += u64::from(action().is_none_or(|it| it == "search"));
                }
                Some("file_search_call" | "code_interpreter_call" | "image_generation_call") => {
                    self.used_unrated_tool = true;
                }
                _ => {}
            }
        }
        self.searches = stated.get("web_search").get("num_requests").as_u64().unwrap_or(searches);
    }

    /// `None` until the reply has counted anything.
    pub(crate) fn counted(&self) -> Option<Counted> {
        let mut counted = usage::read(self.endpoint, &Object::parse(&self.usage)?)?;
        let usage = &mut counted.usage;
        if usage.tier == Tier::Base {
            usage.tier = self.tier.clone();
        }
        if self.endpoint == Endpoint::Responses {
            usage.web_searches = self.searches;
            usage.unrated_charge |= self.used_unrated_tool;
        }
        Some(counted)
    }
}
