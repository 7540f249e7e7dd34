//! What a reply has said so far about its usage and its end, and the fields that all APIs share.
//!
//! No generated text is kept.

use compact_str::CompactString;
use holdgate_pricing::Tier;

use crate::json::{Json, Object};

/// The longest id or model name that is kept, which is also the longest that the ledger stores.
const LONGEST_NAME: usize = 256;
/// This is far above any real `usage` object. It stops a stream of ever new fields from growing
/// one.
const MOST_USAGE_BYTES: usize = 64 << 10;

/// How far a reply has come, by its own account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    #[default]
    Open,
    Complete,
    Failed,
    /// The reply failed, but still says what it used.
    FailedWithUsage,
}

/// What an event of a stream means to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    Content,
    /// The event holds usage and nothing else, so a client that did not ask for it may choke on it.
    OnlyUsage,
    /// A client stops reading after this event.
    Last,
}

/// How an API reports usage.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UsageRules {
    /// Whether a later `usage` object updates the earlier one, and does not replace it.
    pub(crate) arrives_in_parts: bool,
    /// Whether the usage of a failed reply can be trusted for its cost.
    pub(crate) counts_after_failure: bool,
}

#[derive(Debug, Default)]
pub(crate) struct ReplyState {
    pub(crate) rules: UsageRules,
    pub(crate) progress: Progress,
    pub(crate) id: Option<CompactString>,
    pub(crate) model: Option<CompactString>,
    pub(crate) error_code: Option<CompactString>,
    /// Whether a content filter refused the prompt, which Azure may still bill.
    pub(crate) is_filtered: bool,
    /// Whether the model refused for a reason that the provider does not bill.
    pub(crate) is_free_refusal: bool,
    /// Whether only an outline of the reply was read, in which a tool's fee would not show.
    pub(crate) is_outline: bool,
    /// The JSON text of the `usage` object. It is empty until one arrives.
    pub(crate) usage: Vec<u8>,
    pub(crate) tier: Tier,
    pub(crate) searches: u64,
    pub(crate) used_unrated_tool: bool,
    /// The choices of a stream that have begun, with one bit for each index.
    pub(crate) begun_choices: u128,
    pub(crate) finished_choices: u128,
}

pub(crate) fn name(value: Json<'_>) -> Option<CompactString> {
    value.as_str().filter(|text| (1..=LONGEST_NAME).contains(&text.len())).map(Into::into)
}

/// The provider's name for an error. Only a short identifier is taken, as a message may quote the
/// prompt.
pub(crate) fn error_code(error: Json<'_>) -> Option<CompactString> {
    let is_identifier = |text: &CompactString| {
        text.len() <= 64
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it))
    };
    ["code", "type", "status"]
        .into_iter()
        .find_map(|key| name(error.get(key)).filter(is_identifier))
}

impl ReplyState {
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed | Progress::FailedWithUsage)
    }

    pub(crate) fn complete(&mut self) {
        if self.progress == Progress::Open {
            self.progress = Progress::Complete;
        }
    }

    pub(crate) fn fail(&mut self) {
        let is_counted = self.rules.counts_after_failure && !self.usage.is_empty();
        self.progress = if is_counted { Progress::FailedWithUsage } else { Progress::Failed };
    }

    pub(crate) fn absorb_usage(&mut self, usage: Json<'_>) {
        if !usage.is_object() {
            return;
        }
        let is_partial = self.rules.arrives_in_parts && self.usage.len() < MOST_USAGE_BYTES;
        let known = is_partial.then(|| Object::parse(&self.usage)).flatten();
        self.usage =
            known.map_or_else(|| usage.text().into(), |it| it.updated_with(&usage.object()));
    }

    /// Takes the id, model, usage, tier and error from a whole reply or from an event.
    pub(crate) fn absorb(&mut self, fields: &Object<'_>) {
        self.id = self.id.take().or_else(|| name(fields.get("id")));
        self.model = name(fields.get("model")).or(self.model.take());
        let (usage, groq) = (fields.get("usage"), fields.get("x_groq"));
        self.absorb_usage(if usage.is_null() { groq.get("usage") } else { usage });
        if let Some(tier) = fields.get("service_tier").as_str() {
            self.tier = Tier::new(&tier);
        }
        if !(fields.get("error").is_null() && groq.get("error").is_null()) {
            self.error_code = error_code(fields.get("error"));
            self.is_filtered = fields.get("error").get("code").is("content_filter");
            self.fail();
        }
    }
}
