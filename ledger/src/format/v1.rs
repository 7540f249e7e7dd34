//! Format 1, frozen. It is postcard, which stores no names: the order and the types of the fields
//! and variants below are the format. Nothing here may change, whatever the program's own types
//! gain.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stored::{Stored, stored_enum, stored_struct};
use crate::{CallReport, Event, FrozenPlan};

pub(super) const VERSION: u8 = 1;
/// The place of [`Record::Decision`] among the variants.
const DECISION: u8 = 6;

/// Amounts of money are whole units of 10⁻¹² USD.
type Money = u128;
type Text<'a> = Option<&'a str>;

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
enum Record<'a> {
    Call(Call<'a>),
    Outcome(Outcome<'a>),
    Capped(Capped<'a>),
    Repriced(Repriced<'a>),
    TrialOpened(Trial<'a>),
    TrialClosed(u32),
    Decision(&'a str),
    Stopped(i64),
    Enrolled(Enrolled<'a>),
    Withdrawn(Call<'a>),
    Gap(Gap),
    Shortened(Shortened),
    Moved(u64),
    RolledUp(RollUp<'a>),
}

/// Appends the payload. Returns false, and appends nothing, for an event that format 1 cannot hold.
pub(super) fn write(event: &Event, buffer: &mut Vec<u8>) -> bool {
    let fits = |call: &crate::Call| {
        call.endpoint != crate::Endpoint::Gemini
            && call.tags.is_empty()
            && call.most_tokens.is_none()
            && !(call.names_provider || call.is_structured)
    };
    event.call().is_none_or(fits)
        && event.spend_roll_up().is_none_or(|it| it.tags.is_empty() && it.cache_writes.is_none())
        && write_what_fits(event, buffer)
}

/// Like [`write`], but leaves out the parts of an event that format 1 has no place for.
pub(super) fn write_what_fits(event: &Event, buffer: &mut Vec<u8>) -> bool {
    let record = match event {
        Event::Call(it) => Record::Call(Stored::store(it)),
        Event::Outcome(it) => Record::Outcome(Stored::store(it)),
        Event::Capped(it) => Record::Capped(Stored::store(it)),
        Event::Repriced(it) => Record::Repriced(Stored::store(it)),
        Event::TrialOpened(it) => Record::TrialOpened(Stored::store(it)),
        Event::TrialClosed(id) => Record::TrialClosed(*id),
        Event::Decision(json) => Record::Decision(json),
        Event::Stopped(at) => Record::Stopped(*at),
        Event::Enrolled(it) => Record::Enrolled(Stored::store(it)),
        Event::Withdrawn(it) => Record::Withdrawn(Stored::store(it)),
        Event::Gap(it) => Record::Gap(Stored::store(it)),
        Event::Shortened(it) => Record::Shortened(Stored::store(it)),
        Event::Moved(position) => Record::Moved(*position),
        Event::RolledUp(it) => Record::RolledUp(Stored::store(it)),
        Event::Graded(_)
        | Event::Labelled(_)
        | Event::ErrorCode(_)
        | Event::Refused(_)
        | Event::Mirrored(_) => {
            return false;
        }
    };
    buffer.push(VERSION);
    postcard::to_io(&record, buffer).is_ok()
}

pub(super) fn read(body: &[u8]) -> Option<Event> {
    Some(match postcard::from_bytes(body).ok()? {
        Record::Call(it) => Event::Call(it.load()?),
        Record::Outcome(it) => Event::Outcome(it.load()?),
        Record::Capped(it) => Event::Capped(it.load()?),
        Record::Repriced(it) => Event::Repriced(it.load()?),
        Record::TrialOpened(it) => Event::TrialOpened(it.load()?),
        Record::TrialClosed(id) => Event::TrialClosed(id),
        Record::Decision(json) => Event::Decision(json.into()),
        Record::Stopped(at) => Event::Stopped(at),
        Record::Enrolled(it) => Event::Enrolled(it.load()?),
        Record::Withdrawn(it) => Event::Withdrawn(it.load()?),
        Record::Gap(it) => Event::Gap(it.load()?),
        Record::Shortened(it) => Event::Shortened(it.load()?),
        Record::Moved(position) => Event::Moved(position),
        Record::RolledUp(it) => Event::RolledUp(it.load()?),
    })
}

pub(super) fn is_no_decision(payload: &[u8]) -> bool {
    matches!(payload, [VERSION, kind, ..] if *kind != DECISION)
}

/// Encodes an outcome on its own. The ids of imported rows are hashes of these bytes.
pub(crate) fn outcome_bytes(outcome: &crate::Outcome) -> Vec<u8> {
    postcard::to_stdvec(&Outcome::store(outcome)).unwrap_or_default()
}

pub(super) fn read_outcome(bytes: &[u8]) -> Option<crate::Outcome> {
    postcard::from_bytes::<Outcome<'_>>(bytes).ok()?.load()
}

/// Encodes a call report. An imported row that has no id of its own gets a hash of these bytes.
pub(crate) fn report_bytes(it: &CallReport) -> Vec<u8> {
    let names = [&it.task, &it.agent, &it.user, &it.stratum, &it.name, &it.provider, &it.model];
    let reply = [&it.reply_model, &it.response_id, &it.service_tier];
    let input =
        [it.input_tokens, it.cache_read_tokens, it.cache_write_tokens, it.cache_write_1h_tokens];
    let output = [it.output_tokens, it.reasoning_tokens, it.web_searches];
    let cost = Option::<Money>::store(&it.cost_usd);
    let fields = (&it.id, names, reply, it.at, it.duration_ms, input, output, cost, it.failed);
    postcard::to_stdvec(&fields).unwrap_or_default()
}

stored_struct! { Call<'a> for crate::Call {
    id: [u8; 12],
    started: i64,
    first_byte: Option<u64>,
    duration: u64,
    task: Text<'a>,
    agent: Text<'a>,
    user: Text<'a>,
    stratum: Text<'a>,
    key: Text<'a>,
    route: Text<'a>,
    assignment: Option<Assignment>,
    target: &'a str,
    is_fallback: bool,
    endpoint: Endpoint,
    streamed: bool,
    status: Option<u16>,
    ending: Ending,
    reply_model: Text<'a>,
    response_id: Text<'a>,
    request_bytes: u64,
    reply_bytes: u64,
    usage: Usage<'a>,
    cost: Cost,
} without tags, most_tokens, names_provider, is_structured }
stored_struct! { Assignment for crate::Assignment { trial: u32, arm: Option<u8> } }

#[derive(Serialize, Deserialize)]
enum Endpoint {
    Chat,
    Completions,
    Embeddings,
    Responses,
    Messages,
    Other,
    Reported,
    Charge,
}

impl Stored<'_, crate::Endpoint> for Endpoint {
    fn store(endpoint: &crate::Endpoint) -> Self {
        match endpoint {
            // Format 2 says beside the call that it was Gemini's.
            crate::Endpoint::Chat | crate::Endpoint::Gemini => Self::Chat,
            crate::Endpoint::Completions => Self::Completions,
            crate::Endpoint::Embeddings => Self::Embeddings,
            crate::Endpoint::Responses => Self::Responses,
            crate::Endpoint::Messages => Self::Messages,
            crate::Endpoint::Other => Self::Other,
            crate::Endpoint::Reported => Self::Reported,
            crate::Endpoint::Charge => Self::Charge,
        }
    }

    fn load(self) -> Option<crate::Endpoint> {
        Some(match self {
            Self::Chat => crate::Endpoint::Chat,
            Self::Completions => crate::Endpoint::Completions,
            Self::Embeddings => crate::Endpoint::Embeddings,
            Self::Responses => crate::Endpoint::Responses,
            Self::Messages => crate::Endpoint::Messages,
            Self::Other => crate::Endpoint::Other,
            Self::Reported => crate::Endpoint::Reported,
            Self::Charge => crate::Endpoint::Charge,
        })
    }
}

stored_enum! { Ending for crate::Ending {
    Complete, Failed, Interrupted, ClientLeft, Timeout, Unreachable,
}}
stored_struct! { Usage<'a> for holdgate_pricing::Usage {
    input: u64,
    cache_read: u64,
    cache_write: u64,
    cache_write_1h: u64,
    input_audio: u64,
    output: u64,
    output_audio: u64,
    reasoning: u64,
    web_searches: u64,
    tier: Tier<'a>,
    unrated_charge: bool,
}}
stored_enum! { Tier<'a> for holdgate_pricing::Tier { Base, Named(name: &'a str) } }
stored_enum! { Cost for crate::Cost {
    Listed(amount: Money),
    Reported(amount: Money),
    Unbilled,
    Unknown { why: Unpriced, estimate: Option<Money> },
    Unmetered,
    Unrated { why: Unpriced, tokens: Money },
}}
stored_enum! { Unpriced for holdgate_pricing::Unpriced {
    NoPrice, NoTierPrice, UnratedCharge, BadUsage, NoUsage, ProviderError, Interrupted, ClientLeft,
    Timeout,
}}
stored_struct! { Repriced<'a> for crate::Repriced { call: Call<'a>, was: Cost, at: i64 } }

stored_struct! { Outcome<'a> for crate::Outcome {
    subject: Subject<'a>,
    score: u32,
    source: Source,
    at: i64,
    received: i64,
    error_flagged: Option<bool>,
    confirmed: Option<bool>,
    value: Option<Money>,
    human_minutes: Option<f64>,
    remediation: Option<Money>,
    incident: Option<Money>,
    import_id: Option<[u8; 12]>,
}}
stored_enum! { Subject<'a> for crate::Subject { Task(id: &'a str), Response(id: &'a str) } }
stored_enum! { Source for crate::Source { System, Human, Judge } }

stored_struct! { Trial<'a> for crate::Trial { id: u32, kind: TrialKind, plan: &'a str, opened: i64 } }
stored_enum! { TrialKind for crate::TrialKind { Test, Watch { winner: u8 }, Count { winner: u8 } } }
stored_struct! { Enrolled<'a> for crate::Enrolled {
    task: &'a str, user: Text<'a>, assignment: Assignment, at: i64,
}}
stored_struct! { Capped<'a> for crate::Capped { task: &'a str, trial: u32, at: i64 } }
stored_struct! { Gap for crate::Gap {
    since: Option<i64>, until: i64, crashes: u64, unrecorded_calls: u64,
}}

stored_struct! { Shortened for crate::Shortened { before: i64, end: u64 } }
stored_enum! { RollUp<'a> for crate::RollUp {
    Spend(spend: SpendRollUp<'a>),
    Trial { id: u32, part: TrialRollUp },
}}
stored_struct! { SpendRollUp<'a> for crate::SpendRollUp {
    quarter: i64,
    series: Series<'a>,
    calls: u64,
    charges: u64,
    unpriced_calls: u64,
    estimated_calls: u64,
    unmetered_calls: u64,
    cost: Money,
    estimate: Money,
    input_tokens: u64,
    cache_read_tokens: u64,
    output_tokens: u64,
    jobs: [i64; 6],
} without tags, cache_writes }
stored_struct! { Series<'a> for crate::Series {
    agent: Text<'a>, target: &'a str, route: Text<'a>, key: Text<'a>,
}}
stored_enum! { TrialRollUp for crate::TrialRollUp {
    Period(period: Period),
    User { arm: u8, hash: u64, jobs: u64, cost: Money, estimate: Money },
    UnmatchedOutcomes(count: u64),
    Watched { until: i64, monitor: Monitor, score_carry: [u64; 2] },
}}
stored_struct! { Period for crate::Period {
    jobs_began: Option<(i64, i64)>, arms: BTreeMap<u8, CostSums>,
}}
stored_struct! { CostSums for crate::CostSums {
    jobs: u64, calls: u64, unknown_calls: u64, cost: Money, estimate: Money, squares: u128,
}}

/// The units, outcomes and successes of control, and then of the promoted target.
type Block = [[u64; 3]; 2];

#[derive(Serialize, Deserialize)]
struct Monitor {
    open: Block,
    recent: Vec<Block>,
    closed: u64,
}

impl Stored<'_, Box<holdgate_holdout::Monitor>> for Monitor {
    fn store(monitor: &Box<holdgate_holdout::Monitor>) -> Self {
        let block = |arms: [holdgate_holdout::Counts; 2]| {
            arms.map(|it| [it.units, it.reported, it.successes])
        };
        let (open, recent, closed) = monitor.to_blocks();
        Self { open: block(open), recent: recent.into_iter().map(block).collect(), closed }
    }

    fn load(self) -> Option<Box<holdgate_holdout::Monitor>> {
        let counts = |[units, reported, successes]: [u64; 3]| holdgate_holdout::Counts {
            units,
            reported,
            successes,
        };
        let recent = self.recent.into_iter().map(|block| block.map(counts)).collect();
        Some(
            holdgate_holdout::Monitor::from_blocks(self.open.map(counts), recent, self.closed)
                .into(),
        )
    }
}

/// A plan is stored as the JSON that it was frozen as.
impl<'a> Stored<'a, FrozenPlan> for &'a str {
    fn store(plan: &'a FrozenPlan) -> Self {
        &plan.json
    }

    fn load(self) -> Option<FrozenPlan> {
        self.to_owned().try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use crate::CallReport;

    #[test]
    fn an_imported_row_keeps_the_id_that_format_1_gave_it() {
        let report: CallReport = serde_json::from_str(
            r#"{"id": "a", "task": "b", "agent": "c", "user": "d", "stratum": "e", "name": "f",
            "provider": "g", "model": "h", "reply_model": "i", "response_id": "j", "service_tier": "k",
            "at": "2026-03-01T12:00:00Z", "duration_ms": 1.5, "input_tokens": 1,
            "cache_read_tokens": 2, "cache_write_tokens": 3, "cache_write_1h_tokens": 4,
            "output_tokens": 5, "reasoning_tokens": 6, "web_searches": 7, "cost_usd": "0.08",
            "failed": true}"#,
        )
        .unwrap();
        assert_eq!(report.content_id().text(), "32ad4a0143a6467011ef916f");
    }
}
