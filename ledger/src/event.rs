//! What the log holds.
//!
//! Events are stored with postcard, which keeps no names. So the fields of an event never change,
//! and an enum only gains variants, at its end. A new shape is a new variant of [`Event`].
//! An export writes them as JSON, so their names never change either.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use holdgate_holdout::plan::Plan;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Assignment, Call, Cost, ErrorCode, Gap, Grading, Labelling, Micros, Outcome, Refused, RollUp,
    Subject,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Call(Call),
    Outcome(Outcome),
    Capped(Capped),
    Repriced(Repriced),
    TrialOpened(Trial),
    TrialClosed(u32),
    /// Something `control` decided, as JSON that only it reads.
    Decision(String),
    /// The process stopped in good order.
    Stopped(Micros),
    Enrolled(Enrolled),
    /// A reported call turned out to be one that the gateway recorded too.
    Withdrawn(Call),
    Gap(Gap),
    /// Only ever the first event.
    Shortened(Shortened),
    /// This point of the log was at that position when a verdict was recorded.
    Moved(u64),
    RolledUp(RollUp),
    Graded(Grading),
    Labelled(Labelling),
    ErrorCode(ErrorCode),
    Refused(Refused),
}

impl Event {
    /// When it happened to its job, for the events that belong to one.
    pub(crate) fn job_time(&self) -> Option<Micros> {
        match self {
            Self::Call(call) | Self::Withdrawn(call) => Some(call.ended()),
            Self::Outcome(it) => Some(it.received),
            Self::Capped(it) => Some(it.at),
            Self::Repriced(it) => Some(it.at),
            Self::Enrolled(it) => Some(it.at),
            Self::Graded(it) => Some(it.at),
            Self::Labelled(it) => Some(it.at),
            Self::ErrorCode(it) => Some(it.at),
            Self::Refused(it) => Some(it.at),
            _ => None,
        }
    }

    /// `None` for an outcome that names a reply, too.
    pub(crate) fn job_key(&self) -> Option<JobKey> {
        match self {
            Self::Call(call) | Self::Withdrawn(call) | Self::Repriced(Repriced { call, .. }) => {
                Some(call.job_key())
            }
            Self::Outcome(Outcome { subject: Subject::Task(task), .. })
            | Self::Capped(Capped { task, .. })
            | Self::Enrolled(Enrolled { task, .. })
            | Self::Graded(Grading { task, .. })
            | Self::Labelled(Labelling { task, .. })
            | Self::ErrorCode(ErrorCode { task, .. })
            | Self::Refused(Refused { task, .. }) => Some(JobKey::of(task)),
            _ => None,
        }
    }
}

/// Retention has rewritten the log's start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortened {
    /// Jobs with no event from this time on are gone, unless a test enrolled them.
    pub before: Micros,
    /// From this position on, every event is where it was first written.
    pub end: u64,
}

/// An application asked for a job's arm, to call the provider itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolled {
    pub task: CompactString,
    pub user: Option<CompactString>,
    pub assignment: Assignment,
    pub at: Micros,
}

/// A call was refused because its job had spent the plan's `max_job_cost`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capped {
    pub task: CompactString,
    pub trial: u32,
    pub at: Micros,
}

/// A recorded call was given another cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repriced {
    /// With its new cost.
    pub call: Call,
    pub was: Cost,
    pub at: Micros,
}

/// A phase of an experiment in which the shares stay the same. Phases are never pooled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub id: u32,
    pub kind: TrialKind,
    pub plan: FrozenPlan,
    pub opened: Micros,
}

impl TrialKind {
    /// Whether, in this phase of `plan`, control answers the requests that a candidate refuses.
    pub fn sends_refusals_to_control(self, plan: &Plan) -> bool {
        self == Self::Test && !plan.follows_first_method()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialKind {
    Test,
    /// After promotion, with a retained share.
    Watch {
        winner: u8,
    },
    /// After promotion, with none.
    Count {
        winner: u8,
    },
}

/// A plan and the exact bytes it was frozen as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FrozenPlan {
    pub json: Arc<str>,
    pub plan: Arc<Plan>,
}

impl From<Plan> for FrozenPlan {
    fn from(plan: Plan) -> Self {
        Self { json: plan.to_json().into(), plan: Arc::new(plan) }
    }
}

impl TryFrom<String> for FrozenPlan {
    type Error = serde_json::Error;

    fn try_from(json: String) -> Result<Self, Self::Error> {
        Ok(Self { plan: serde_json::from_str(&json)?, json: json.into() })
    }
}

impl From<FrozenPlan> for String {
    fn from(frozen: FrozenPlan) -> Self {
        frozen.json.to_string()
    }
}

impl Deref for FrozenPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

/// Stands for an id of any length: 128 bits of its SHA-256, so that no client can force a clash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobKey([u64; 2]);

impl JobKey {
    pub fn of(id: &str) -> Self {
        let digest: [u8; 32] = Sha256::digest(id).into();
        let (words, _) = digest.as_chunks();
        Self([u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])])
    }

    pub(crate) fn short(self) -> u64 {
        self.0[0]
    }
}
