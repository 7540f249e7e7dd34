//! Roll-ups: the sums that replace, in the log, the jobs that retention has dropped.

use compact_str::CompactString;
use holdgate_holdout::Monitor;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::{Micros, Period, Tags};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a box would change a released type")]
pub enum RollUp {
    Spend(SpendRollUp),
    Trial { id: u32, part: TrialRollUp },
}

/// The combination that spend is summed by. Every call belongs to one series.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Series {
    pub agent: Option<CompactString>,
    pub target: CompactString,
    pub route: Option<CompactString>,
    pub key: Option<CompactString>,
}

/// The calls of one series, with one set of tags, that ended in one quarter of an hour.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpendRollUp {
    /// When the quarter begins.
    pub quarter: Micros,
    pub series: Series,
    pub calls: u64,
    pub charges: u64,
    pub unpriced_calls: u64,
    pub estimated_calls: u64,
    pub unmetered_calls: u64,
    pub cost: Usd,
    pub estimate: Usd,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub output_tokens: u64,
    /// The jobs that count here by day, agent, model, provider, route and key.
    pub jobs: [i64; 6],
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// `None` in a roll-up of format 1, which did not count them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_writes: Option<CacheWrites>,
}

/// The input tokens that were written to a provider's cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CacheWrites {
    pub tokens: u64,
    /// Those of them that were written for an hour, at a higher rate.
    pub one_hour_tokens: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialRollUp {
    /// The jobs that began in one quarter of an hour, which savings rest on.
    Period(Period),
    /// One user's costs. Where users are the units, these set the width of the bounds on savings.
    User {
        arm: u8,
        hash: u64,
        jobs: u64,
        cost: Usd,
        estimate: Usd,
    },
    UnmatchedOutcomes(u64),
    /// The harm monitor's state, once it has seen the jobs that began before `until`.
    Watched {
        until: Micros,
        monitor: Box<Monitor>,
        score_carry: [u64; 2],
    },
}
