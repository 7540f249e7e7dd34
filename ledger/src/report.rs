//! Calls and outcomes as applications and files state them, and the checks that make them events.

mod target;

use compact_str::CompactString;
use holdgate_holdout::Score;
use holdgate_pricing::{PriceBook, Tier, Unpriced, Usage, Usd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::v1;
use crate::{
    Call, CallId, Cost, Ending, Endpoint, Event, Micros, Outcome, Source, Subject, Tags, timestamp,
};

pub const MAX_ID_BYTES: usize = 256;
/// How far in the future a reported time may be. A later one would override every correction until
/// then.
const CLOCK_SKEW: Micros = 5 * 60_000_000;
/// The earliest time accepted, 2000-01-01. An earlier one is in the wrong unit, or was never set.
const EARLIEST: Micros = 946_684_800_000_000;
const MOST_MINUTES: f64 = 1e6;
/// The highest cost accepted, which keeps sums of squared costs from overflowing.
const MOST_COST: Usd = Usd::from_dollars(1_000_000);

type Text = Option<CompactString>;

fn check_texts<const N: usize>(texts: [(&str, &Text); N]) -> Result<(), String> {
    let is_bad = |text: &CompactString| !(1..=MAX_ID_BYTES).contains(&text.len());
    match texts.into_iter().find(|(_, text)| text.as_ref().is_some_and(is_bad)) {
        Some((field, _)) => Err(format!("`{field}` must be 1 to 256 bytes")),
        None => Ok(()),
    }
}

/// HTTP strips the spaces around a header, so an id in a body must lose them too to name that job.
fn trimmed(task: &Text) -> Text {
    task.as_deref().map(|task| task.trim_ascii().into())
}

fn check_time(at: Option<Timestamp>, now: Micros) -> Result<Micros, String> {
    match at.map_or(now, Timestamp::as_microsecond) {
        at if at > now + CLOCK_SKEW => Err("`at` is in the future; check its time zone".into()),
        at if at < EARLIEST => Err("`at` is before the year 2000".into()),
        at => Ok(at),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutcomeReport {
    pub task: Text,
    pub response_id: Text,
    pub success: Option<bool>,
    pub score: Option<f64>,
    pub at: Option<Timestamp>,
    pub source: Option<Source>,
    pub error_flagged: Option<bool>,
    pub confirmed: Option<bool>,
    pub value_usd: Option<Usd>,
    pub human_minutes: Option<f64>,
    pub remediation_usd: Option<Usd>,
    pub incident_usd: Option<Usd>,
}

impl OutcomeReport {
    pub fn check(&self, received: Micros) -> Result<Outcome, String> {
        let task = trimmed(&self.task);
        check_texts([("task", &task), ("response_id", &self.response_id)])?;
        let response = || self.response_id.clone().map(Subject::Response);
        let subject = task.map(Subject::Task).or_else(response);
        let score = match (self.success, self.score) {
            (Some(success), None) => success.into(),
            (None, Some(score)) => Score::new(score).ok_or("`score` must be from 0 to 1")?,
            _ => return Err("give one of `success` (true or false) and `score` (0 to 1)".into()),
        };
        if self.human_minutes.is_some_and(|minutes| !(0.0..=MOST_MINUTES).contains(&minutes)) {
            return Err("`human_minutes` must be from 0 to 1,000,000".into());
        }
        Ok(Outcome {
            subject: subject
                .ok_or("name the job with `task`, or one of its replies with `response_id`")?,
            score,
            source: self.source.unwrap_or_default(),
            at: check_time(self.at, received)?,
            received,
            error_flagged: self.error_flagged,
            confirmed: self.confirmed,
            value: self.value_usd,
            human_minutes: self.human_minutes,
            remediation: self.remediation_usd,
            incident: self.incident_usd,
            import_id: None,
        })
    }

    /// Checks the report as a row of a file, and gives it an id so that it counts once however
    /// often it is imported.
    fn check_row(&self, received: Micros) -> Result<Outcome, String> {
        let outcome = self.check(received)?;
        let timeless =
            Outcome { at: self.at.map_or(0, |_| outcome.at), received: 0, ..outcome.clone() };
        let content = v1::outcome_bytes(&timeless);
        Ok(Outcome { import_id: Some(CallId::derived(&[b"outcome", &content])), ..outcome })
    }
}

/// A model call that did not pass the gateway or, with `name` in place of `model`, a charge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallReport {
    /// The call's id, which is unique within its job. An id of 24 hex digits, like holdgate's own,
    /// is global.
    pub id: CompactString,
    pub task: Text,
    pub agent: Text,
    pub user: Text,
    pub stratum: Text,
    pub name: Text,
    pub provider: Text,
    /// `provider/model`, or the model alone.
    pub model: Text,
    pub reply_model: Text,
    pub response_id: Text,
    pub service_tier: Text,
    /// When the call began.
    pub at: Option<Timestamp>,
    pub duration_ms: Option<f64>,
    /// All input tokens, including cache reads and writes.
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub cache_write_1h_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    pub web_searches: Option<u64>,
    /// The stated cost, which overrides the price of the tokens.
    pub cost_usd: Option<Usd>,
    pub failed: Option<bool>,
    /// The provider's HTTP status. Like the fields below, it is left out when absent, so that an
    /// older server still takes the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_audio_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_audio_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Whether the reply shows a charge that no price table describes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrated_charge: bool,
    /// Whether the provider counts these tokens without billing them, as for some refusals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unbilled: bool,
    /// Whether an earlier report with this id only repeated another call, and is taken back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

impl Cost {
    /// Whether a provider that answers with this status has refused the call, and bills nothing.
    pub fn is_free_status(status: u16) -> bool {
        matches!(status, 300..=407 | 409..=498 | 503 | 529)
    }
}

impl CallReport {
    /// Validates the report, and returns when the call began.
    pub fn check(&self, now: Micros) -> Result<Micros, String> {
        check_texts([
            ("id", &Some(self.id.clone())),
            ("task", &trimmed(&self.task)),
            ("agent", &self.agent),
            ("user", &self.user),
            ("stratum", &self.stratum),
            ("name", &self.name),
            ("provider", &self.provider),
            ("model", &self.model),
            ("reply_model", &self.reply_model),
            ("response_id", &self.response_id),
        ])?;
        let usage = self.usage();
        let others = [usage.input_audio, usage.output_audio];
        let problem = if self.model.is_some() == self.name.is_some() {
            "give a `model` for a call, or a `name` for a charge"
        } else if self.cost_usd > Some(MOST_COST) {
            "`cost_usd` is more than a million dollars"
        } else if !usage.is_plausible() || others.iter().any(|it| *it > Usage::MAX_COUNT) {
            "a token count is impossibly large"
        } else if usage.cache_read + usage.cache_write > usage.input {
            "`input_tokens` must include cache reads and writes"
        } else {
            return check_time(self.at, now);
        };
        Err(problem.into())
    }

    /// Returns an id that is a hash of the report's content. Tags are left out, so that a file which
    /// is imported again with a column of tags does not count twice.
    pub fn content_id(&self) -> CallId {
        CallId::derived(&[&v1::report_bytes(self)])
    }

    fn usage(&self) -> Usage {
        Usage {
            input: self.input_tokens.unwrap_or(0),
            cache_read: self.cache_read_tokens.unwrap_or(0),
            cache_write: self.cache_write_tokens.unwrap_or(0),
            cache_write_1h: self.cache_write_1h_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            reasoning: self.reasoning_tokens.unwrap_or(0),
            web_searches: self
                .web_searches
                .unwrap_or_else(|| self.model.as_deref().map_or(0, Usage::searches_implied_by)),
            tier: Tier::new(
                &self.service_tier.as_deref().unwrap_or_default().trim().to_lowercase(),
            ),
            input_audio: self.input_audio_tokens.unwrap_or(0),
            output_audio: self.output_audio_tokens.unwrap_or(0),
            unrated_charge: self.unrated_charge,
        }
    }

    /// Whether the report has the counts that a price needs. As in the gateway, zeros are no count,
    /// because a server that does not count sends them.
    pub fn has_usage(&self) -> bool {
        self.model.is_some()
            && self.input_tokens.zip(self.output_tokens).is_some_and(|counts| counts != (0, 0))
    }

    pub fn into_call(self, prices: &PriceBook, now: Micros) -> Result<Call, String> {
        // A fast clock elsewhere must not make trials' jobs mature early.
        let started = self.check(now)?.min(now);
        let duration = (self.duration_ms.unwrap_or(0.0) * 1000.0) as u64;
        let reply_model = self.reply_model.as_deref().map(target::plain_model);
        let (usage, at) = (self.usage(), timestamp(started));
        let target = target::of(&self, prices, at);
        let is_refused = self.model.is_some() && self.status.is_some_and(Cost::is_free_status);
        let cost = match self.cost_usd {
            Some(cost) => Cost::Reported(cost),
            None if is_refused || self.unbilled => Cost::Unbilled,
            None if !self.has_usage() => Cost::Unknown { why: Unpriced::NoUsage, estimate: None },
            None => Cost::of(&usage, prices.of_target(&target, reply_model, at)),
        };
        let has_failed = self.failed == Some(true) || self.status.is_some_and(|it| it >= 300);
        let task = self.task.as_deref().unwrap_or_default();
        Ok(Call {
            id: self
                .id
                .parse()
                .unwrap_or_else(|_| CallId::derived(&[task.as_bytes(), self.id.as_bytes()])),
            started,
            duration: duration.min(now.abs_diff(started)),
            endpoint: if self.model.is_some() { Endpoint::Reported } else { Endpoint::Charge },
            status: self.status,
            ending: if has_failed { Ending::Failed } else { Ending::Complete },
            task: trimmed(&self.task),
            agent: self.agent,
            user: self.user,
            stratum: self.stratum,
            tags: self.tags,
            reply_model: reply_model.map(Into::into),
            response_id: self.response_id,
            target,
            usage,
            cost,
            ..Call::default()
        })
    }
}

/// One batch of an import.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reports {
    pub calls: Vec<CallReport>,
    pub outcomes: Vec<OutcomeReport>,
}

impl Reports {
    pub fn len(&self) -> usize {
        self.calls.len() + self.outcomes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Validates the reports and turns them into events. An error names the first report at fault.
    pub fn into_events(self, prices: &PriceBook, now: Micros) -> Result<Vec<Event>, String> {
        let calls = self.calls.into_iter().enumerate().map(|(index, call)| {
            let event = if call.withdrawn { Event::Withdrawn } else { Event::Call };
            call.into_call(prices, now).map(event).map_err(|it| format!("calls[{index}]: {it}"))
        });
        let outcomes = self.outcomes.iter().enumerate().map(|(index, outcome)| {
            outcome
                .check_row(now)
                .map(Event::Outcome)
                .map_err(|it| format!("outcomes[{index}]: {it}"))
        });
        calls.chain(outcomes).collect()
    }
}
