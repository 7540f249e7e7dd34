//! The decision record: one JSON file from which anyone can recompute a verdict.
//!
//! Its layout is a format, since digests cover the compact JSON of its parts, keys in the order
//! written here. A change to any type in it needs a new [`FORMAT`].

mod replay;
mod row;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

pub use self::replay::{Verified, VerifiedCandidate};
use self::row::CompactRow;
pub use self::verify::{Differences, compare_figures, wrong_digests};
use crate::plan::{METHOD, Plan, digest};
use crate::{ArmSums, Comparison, Conclusion, UnitRow};

pub const FORMAT: &str = "holdgate-record/1";
pub const NOTICE: &str = "This record shows that the result follows from the evidence in it, not \
    that the outcome labels and costs were true or that no unit was left out.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnitEvidence {
    /// The task or user id that was hashed.
    pub id: String,
    pub arm: String,
    #[serde(flatten, with = "CompactRow")]
    pub row: UnitRow,
}

/// What was known at one look, and the comparisons that were read from it.
#[derive(Clone, Debug, PartialEq)]
pub struct LookEvidence {
    pub cutoff: Timestamp,
    pub log_position: u64,
    pub min_duration_passed: bool,
    /// Whether the comparisons were passed through [`Comparison::closed`].
    pub stopped: bool,
    /// The count that was passed to [`Comparison::lacking`].
    pub unrecorded_calls: u64,
    /// The candidates whose result comes from this look.
    pub comparisons: BTreeMap<String, Comparison>,
    /// The mature units of control and of those candidates.
    pub units: Vec<UnitEvidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    #[serde(flatten)]
    statement: Statement,
    /// The digest of the statement, which holds the other two digests.
    digest: String,
    /// The frozen plan's exact bytes.
    plan: String,
    evidence: Vec<RecordedLook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Statement {
    format: String,
    method: String,
    notice: String,
    label: String,
    #[serde(rename = "final")]
    is_final: bool,
    result: Findings,
    plan_digest: String,
    evidence_digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Findings {
    #[serde(flatten)]
    conclusion: Conclusion,
    #[serde(deserialize_with = "without_unknown_keys")]
    comparisons: BTreeMap<String, Comparison>,
    /// The totals by look and arm. Being exact, they show changes too small to move a bound.
    totals: Vec<BTreeMap<String, ArmTotal>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ArmTotal {
    units: u64,
    #[serde(flatten, with = "CompactRow")]
    row: UnitRow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordedLook {
    cutoff: Timestamp,
    log_position: u64,
    min_duration_passed: bool,
    stopped: bool,
    unrecorded_calls: u64,
    candidates: Vec<String>,
    units: Vec<UnitEvidence>,
}

impl RecordedLook {
    fn sums(&self) -> BTreeMap<&str, ArmSums> {
        let mut sums = BTreeMap::<&str, ArmSums>::new();
        for unit in &self.units {
            sums.entry(&unit.arm).or_default().add(&unit.row);
        }
        sums
    }

    fn totals(&self) -> BTreeMap<String, ArmTotal> {
        let total = |sums: ArmSums| ArmTotal { units: sums.units, row: sums.total };
        self.sums().into_iter().map(|(arm, sums)| (arm.into(), total(sums))).collect()
    }
}

impl Record {
    /// Builds a record. `label` is `verified`, `estimate` (where the plan trusts a judge) or
    /// `synthetic`. Each candidate is in exactly one of `looks`, and `conclusion` was drawn from
    /// all their comparisons and control's sums at the last.
    pub fn new(
        plan_json: &str,
        label: &str,
        is_final: bool,
        looks: Vec<LookEvidence>,
        conclusion: Conclusion,
    ) -> Self {
        let mut comparisons = BTreeMap::new();
        let mut evidence = Vec::with_capacity(looks.len());
        for mut look in looks {
            look.units.sort_by(|left, right| left.id.cmp(&right.id));
            evidence.push(RecordedLook {
                cutoff: look.cutoff,
                log_position: look.log_position,
                min_duration_passed: look.min_duration_passed,
                stopped: look.stopped,
                unrecorded_calls: look.unrecorded_calls,
                candidates: look.comparisons.keys().cloned().collect(),
                units: look.units,
            });
            comparisons.extend(look.comparisons);
        }
        let totals = evidence.iter().map(RecordedLook::totals).collect();
        let plan = serde_json::from_str::<Plan>(plan_json);
        let statement = Statement {
            format: FORMAT.into(),
            method: plan.map_or_else(|_| METHOD.into(), |plan| plan.method),
            notice: NOTICE.into(),
            label: label.into(),
            is_final,
            result: Findings { conclusion, comparisons, totals },
            plan_digest: digest(plan_json),
            evidence_digest: digest_of(&evidence),
        };
        Self { digest: digest_of(&statement), statement, plan: plan_json.into(), evidence }
    }

    /// The digest to keep elsewhere, as the file states it.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}

/// Refuses unknown keys in a type that is shared with the API and would skip them. No digest would
/// cover such a key, so it could be added to a pinned record.
pub(crate) fn without_unknown_keys<'de, D: Deserializer<'de>, T: Serialize + DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    let stated = Value::deserialize(deserializer)?;
    let read = T::deserialize(&stated).map_err(de::Error::custom)?;
    match unknown_key(&stated, &json!(read)) {
        Some(key) => Err(de::Error::custom(format!("unknown field `{key}`"))),
        None => Ok(read),
    }
}

fn unknown_key<'a>(stated: &'a Value, known: &Value) -> Option<&'a str> {
    stated.as_object()?.iter().find_map(|(key, value)| {
        known.get(key).map_or(Some(key.as_str()), |known| unknown_key(value, known))
    })
}

/// The digest of `part` as compact JSON.
pub fn digest_of(part: &impl Serialize) -> String {
    // Only a map with keys that are not text could fail, and a record has none.
    digest(serde_json::to_vec(part).unwrap_or_default())
}
