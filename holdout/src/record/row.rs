//! A unit's row as a record spells it: zeros left out, and successes counted in ones.

use holdgate_pricing::Usd;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::audit::Audit;
use crate::figures::integer_when_whole;
use crate::sums::{Score, UnitRow};

#[derive(Serialize, Deserialize)]
#[serde(remote = "UnitRow")]
pub(super) struct CompactRow {
    jobs: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    outcomes: u64,
    #[serde(default, skip_serializing_if = "is_zero", rename = "successes")]
    #[serde(serialize_with = "write_score", deserialize_with = "read_score")]
    score: u64,
    #[serde(default, skip_serializing_if = "is_zero", rename = "cost_usd")]
    cost: Usd,
    #[serde(default, skip_serializing_if = "is_zero", rename = "estimate_usd")]
    estimate: Usd,
    #[serde(default, skip_serializing_if = "is_zero")]
    calls: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    unpriced_calls: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    estimated_calls: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    late: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    capped: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    fell_back: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    audit: Audit,
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn write_score<S: Serializer>(millionths: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    integer_when_whole(&(*millionths as f64 / Score::PASS.millionths() as f64), serializer)
}

fn read_score<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let successes = f64::deserialize(deserializer)?;
    if successes < 0.0 {
        return Err(de::Error::custom("`successes` cannot be negative"));
    }
    Ok((successes * Score::PASS.millionths() as f64).round() as u64)
}
