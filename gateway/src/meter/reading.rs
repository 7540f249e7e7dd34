//! What a reply has said so far about its usage and its end. It keeps no generated text.

use std::borrow::Cow;
use std::sync::LazyLock;

use compact_str::CompactString;
use holdgate_ledger::Endpoint;
use holdgate_pricing::Tier;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;

use super::usage::{self, Counted};
use holdgate_ledger::MAX_ID_BYTES;

/// The events that may still name the reply's id and model.
const OPENING_EVENTS: u32 = 4;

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
    /// Azure may bill a prompt that its filter refused.
    pub(super) is_filtered: bool,
    pub(super) is_free_refusal: bool,
    usage: Value,
    tool_usage: Value,
    tier: Tier,
    searches: u64,
    used_unrated_tool: bool,
}

/// The positions that metering reads, in a whole reply or an event of any shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    id: Value,
    model: Value,
    #[serde(rename = "type")]
    kind: Value,
    usage: Value,
    error: Value,
    service_tier: Value,
    choices: Option<Vec<Choice>>,
    x_groq: Value,
    tool_usage: Value,
    #[serde(borrow)]
    output: Option<Vec<Item<'a>>>,
    stop_reason: Value,
    stop_details: Value,
    /// These hold fields of their own in some events, and text in others.
    #[serde(borrow)]
    response: Option<&'a serde_json::value::RawValue>,
    #[serde(borrow)]
    message: Option<&'a serde_json::value::RawValue>,
    #[serde(borrow)]
    delta: Option<&'a serde_json::value::RawValue>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    finish_reason: Value,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(default, borrow, rename = "type")]
    kind: Cow<'a, str>,
}

fn within(field: Option<&serde_json::value::RawValue>) -> Fields<'_> {
    field.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

fn name(value: &Value) -> Option<CompactString> {
    value.as_str().filter(|text| (1..=MAX_ID_BYTES).contains(&text.len())).map(Into::into)
}

impl Reading {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, ..Self::default() }
    }

    /// A reply that is no stream.
    pub(crate) fn document(&mut self, json: &[u8]) {
        if let Ok(fields) = serde_json::from_slice::<Fields<'_>>(json)
            && self.endpoint != Endpoint::Other
        {
            self.progress = Progress::Complete;
            self.absorb(fields);
        }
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
        let fields =
            self.is_worth_parsing(data).then(|| serde_json::from_slice::<Fields<'_>>(data));
        let Some(Ok(mut fields)) = fields else { return EventKind::Content };
        let kind = match (self.endpoint, fields.kind.take().as_str()) {
            (_, Some("error")) => {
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
        (self.model.is_none() && self.events <= OPENING_EVENTS) || signs.iter().any(shows)
    }

    fn chat_chunk(&mut self, fields: Fields<'_>) -> EventKind {
        let choices = fields.choices.as_deref().unwrap_or_default();
        if choices
            .iter()
            .any(|choice| choice.finish_reason.as_str().is_some_and(|it| !it.is_empty()))
        {
            self.complete();
        }
        let is_only_usage = choices.is_empty() && fields.usage.is_object();
        self.absorb(fields);
        if is_only_usage { EventKind::OnlyUsage } else { EventKind::Content }
    }

    fn responses_event(&mut self, kind: &str, fields: Fields<'_>) -> EventKind {
        self.absorb(within(fields.response));
        match kind {
            "response.completed" | "response.incomplete" => self.complete(),
            "response.failed" => self.fail(),
            _ if !fields.error.is_null() && kind.is_empty() => self.progress = Progress::Failed,
            _ => return EventKind::Content,
        }
        EventKind::Last
    }

    fn messages_event(&mut self, kind: &str, fields: Fields<'_>) -> EventKind {
        match kind {
            "message_start" => self.absorb(within(fields.message)),
            "message_delta" => {
                let delta = within(fields.delta);
                if !delta.stop_reason.is_null() {
                    self.complete();
                }
                self.absorb(Fields { usage: fields.usage, ..delta });
            }
            "message_stop" => return EventKind::Last,
            "" if !fields.error.is_null() => self.progress = Progress::Failed,
            _ => {}
        }
        EventKind::Content
    }

    fn fail(&mut self) {
        let is_counted = self.endpoint == Endpoint::Responses && self.usage.is_object();
        self.progress = if is_counted { Progress::FailedWithUsage } else { Progress::Failed };
    }

    fn absorb(&mut self, mut fields: Fields<'_>) {
        self.id = self.id.take().or_else(|| name(&fields.id));
        self.model = name(&fields.model).or(self.model.take());
        let from_groq = fields.x_groq.get_mut("usage").map(Value::take).unwrap_or_default();
        match (&mut self.usage, if fields.usage.is_null() { from_groq } else { fields.usage }) {
            (Value::Object(known), Value::Object(newer)) if self.endpoint == Endpoint::Messages => {
                known.extend(newer.into_iter().filter(|(_, value)| !value.is_null()));
            }
            (known, newer @ Value::Object(_)) => *known = newer,
            _ => {}
        }
        if let Some(tier) = fields.service_tier.as_str() {
            self.tier = Tier::new(tier);
        }
        if let Some(output) = fields.output {
            let count = |kind: &str| output.iter().filter(|item| item.kind == kind).count() as u64;
            self.searches = count("web_search_call");
            self.used_unrated_tool = count("file_search_call")
                + count("code_interpreter_call")
                + count("image_generation_call")
                > 0;
            self.tool_usage = fields.tool_usage;
        }
        if fields.stop_reason == "refusal" {
            let category = fields.stop_details["category"].as_str();
            self.is_free_refusal =
                matches!(category, None | Some("cyber" | "cryptanalysis" | "general_harms"));
        }
        if !(fields.error.is_null() && fields.x_groq["error"].is_null()) {
            self.is_filtered = fields.error["code"] == "content_filter";
            self.fail();
        }
    }

    /// `None` until the reply has counted anything.
    pub(crate) fn counted(&self) -> Option<Counted> {
        let mut counted = usage::read(self.endpoint, &self.usage)?;
        let usage = &mut counted.usage;
        if usage.tier == Tier::Base {
            usage.tier = self.tier.clone();
        }
        if self.endpoint == Endpoint::Responses {
            let stated = self.tool_usage["web_search"]["num_requests"].as_u64();
            usage.web_searches = stated.unwrap_or(self.searches);
            let image_tokens = self.tool_usage["image_gen"]["total_tokens"].as_u64();
            usage.unrated_charge |= self.used_unrated_tool || image_tokens.is_some_and(|it| it > 0);
        }
        Some(counted)
    }
}
