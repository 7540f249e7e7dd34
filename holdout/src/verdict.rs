//! The verdicts, their reasons, and the states of a gate.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error as UnknownName;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Adopt,
    RejectQuality,
    RejectCost,
    Inconclusive,
    InsufficientEvidence,
    Incomplete,
}

impl Verdict {
    /// Whether it ends the test. The others can change as data arrives or is repaired.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::InsufficientEvidence | Self::Incomplete)
    }

    /// Whether the candidate failed a gate.
    pub fn rejects(self) -> bool {
        matches!(self, Self::RejectQuality | Self::RejectCost)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    SampleRatioMismatch,
    TooFewOutcomes,
    JudgeNotAudited,
    QualityWorse,
    MissingOutcomes,
    UnpricedCalls,
    SavingTooSmall,
    BothGatesPass,
    QualityOpen,
    CostOpen,
    LateOutcomes,
    MinDuration,
    UnrecordedCalls,
    /// The verdict would be final, but a replica has yet to send its calls.
    ReplicaBehind,
    /// Only for files: the arms share some of their tasks but not all.
    PartialOverlap,
    /// Only for files: the judge rates the rows that people labelled unlike the rest.
    AuditNotRandom,
    /// Only for shadow tests: quality is open, and pairs wait for a person.
    LabelsWaiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateState {
    Open,
    Pass,
    Fail,
}

impl GateState {
    pub(crate) fn new(passes: bool, fails: bool) -> Self {
        match (passes, fails) {
            (true, _) => Self::Pass,
            (_, true) => Self::Fail,
            _ => Self::Open,
        }
    }
}

/// Implements `Display` and `FromStr` with the spelling that JSON uses.
macro_rules! named_as_in_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $name {
            type Err = UnknownName;

            fn from_str(name: &str) -> Result<Self, UnknownName> {
                Self::deserialize(name.into_deserializer())
            }
        }
    )*};
}

named_as_in_json!(Verdict, Reason, GateState);
