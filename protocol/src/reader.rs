//! Follows a reply, whole or event by event, to learn what it used and how it ended.

use std::sync::LazyLock;

use compact_str::CompactString;
use holdgate_pricing::Tier;
use memchr::memmem::Finder;

use crate::api::Api;
use crate::json::{Json, Object, has_value_after};
use crate::reply::{EventKind, Progress, ReplyState, error_code};
use crate::usage::{self, Counted};

/// The first events of a stream are parsed until one names the model, up to this many.
const OPENING_EVENTS: u32 = 4;

/// A searcher for each event marker, in the order of [`Api::ALL`].
static MARKERS: LazyLock<Vec<Vec<Finder<'static>>>> = LazyLock::new(|| {
    let finders = |api: &Api| api.spec().event_markers.iter().map(Finder::new).collect();
    Api::ALL.iter().map(finders).collect()
});

/// Reads one reply. It keeps no generated text.
#[derive(Debug)]
#[non_exhaustive]
pub struct ReplyReader {
    api: Option<Api>,
    events: u32,
    state: ReplyState,
}

impl ReplyReader {
    /// `api` is `None` for a request that is not metered, whose reply is then never parsed.
    pub fn new(api: Option<Api>) -> Self {
        let rules = api.map(|api| api.spec().usage_rules).unwrap_or_default();
        Self { api, events: 0, state: ReplyState { rules, ..ReplyState::default() } }
    }

    /// Reads a reply that is not a stream.
    pub fn document(&mut self, json: &[u8]) {
        if let Some(api) = self.api
            && let Some(fields) = Object::parse(json)
        {
            self.state.progress = Progress::Complete;
            (api.spec().read_document)(&mut self.state, &fields);
        } else if self.api == Some(Api::Gemini) {
            // Without `alt=sse`, Gemini streams its events as one array.
            Json::new(json.trim_ascii_start()).items().for_each(|it| _ = self.event(it.text()));
        }
    }

    /// Reads the data of one event of a stream.
    pub fn event(&mut self, data: &[u8]) -> EventKind {
        self.events = self.events.saturating_add(1);
        let Some(api) = self.api else { return EventKind::Content };
        if data.trim_ascii_end() == b"[DONE]" {
            if api.spec().is_completed_by_done {
                self.state.complete();
            }
            return EventKind::Last;
        }
        let fields = self.is_worth_parsing(api, data).then(|| Object::parse(data));
        let Some(Some(fields)) = &fields else { return EventKind::Content };
        let kind = match fields.get("type").as_str().as_deref() {
            Some("error") => {
                self.state.error_code = error_code(fields.get("error"));
                self.state.progress = Progress::Failed;
                EventKind::Last
            }
            kind => (api.spec().read_event)(&mut self.state, kind.unwrap_or_default(), fields),
        };
        if self.has_failed() { EventKind::Last } else { kind }
    }

    fn is_worth_parsing(&self, api: Api, data: &[u8]) -> bool {
        let mut markers = MARKERS.get(api as usize).into_iter().flatten();
        (self.state.model.is_none() && self.events <= OPENING_EVENTS)
            // Another choice may go on after the first has finished.
            || self.state.finished_choices != 0
            || markers.any(|marker| has_value_after(marker, data))
    }

    /// Notes that the reply's usage came without the contents of its arrays. A tool's fee would
    /// have shown there, so the counts then say that a charge may be missing.
    pub fn note_outline(&mut self) {
        self.state.is_outline = true;
    }

    /// Marks the reply as complete, unless it has failed.
    pub fn complete(&mut self) {
        self.state.complete();
    }

    pub fn api(&self) -> Option<Api> {
        self.api
    }

    pub fn progress(&self) -> Progress {
        self.state.progress
    }

    pub fn has_failed(&self) -> bool {
        self.state.has_failed()
    }

    pub fn has_seen_an_event(&self) -> bool {
        self.events > 0
    }

    /// The provider's id for the reply.
    pub fn id(&self) -> Option<&CompactString> {
        self.state.id.as_ref()
    }

    /// The model that the reply names, which is often more exact than the one that was asked for.
    pub fn model(&self) -> Option<&CompactString> {
        self.state.model.as_ref()
    }

    /// The provider's short identifier for the error, if the reply is one.
    pub fn error_code(&self) -> Option<&CompactString> {
        self.state.error_code.as_ref()
    }

    /// Whether a content filter refused the prompt, which Azure may still bill.
    pub fn is_filtered(&self) -> bool {
        self.state.is_filtered
    }

    /// Whether the model refused for a reason that the provider does not bill.
    pub fn is_free_refusal(&self) -> bool {
        self.state.is_free_refusal
    }

    /// What the reply has used, or `None` until it has counted anything.
    pub fn counted(&self) -> Option<Counted> {
        let (read, fields) = (self.api?.spec().read_usage, Object::parse(&self.state.usage)?);
        let mut counted = usage::count(&fields, |counter| read(counter, &fields, &self.state))?;
        if counted.usage.tier == Tier::Base {
            counted.usage.tier = self.state.tier.clone();
        }
        Some(counted)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stream_is_complete_once_every_choice_has_finished() {
        let mut reader = ReplyReader::new(Some(Api::Chat));
        for (index, reason, is_complete) in [
            (0, None, false),
            (0, Some("stop"), true),
            (1, None, false),
            (2, Some("length"), false),
            (1, Some("stop"), true),
        ] {
            let chunk =
                json!({"model": "m", "choices": [{"index": index, "finish_reason": reason}]});
            reader.event(chunk.to_string().as_bytes());
            assert_eq!(reader.progress() == Progress::Complete, is_complete, "{chunk}");
        }
    }
}
