//! What the log holds. `format` says how an event is stored. An export writes events as JSON, so
//! their names never change.

use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use holdgate_holdout::plan::Plan;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Assignment, Call, Cost, ErrorCode, Gap, Grading, Labelling, Micros, Mirrored, Outcome, Refused,
    RollUp, SpendRollUp, Subject,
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
    /// A change of a route, experiment or contract. The ledger keeps its JSON and never looks into
    /// it.
    Decision(String),
    /// The process shut down cleanly.
    Stopped(Micros),
    Enrolled(Enrolled),
    /// A reported call turned out to be one that the gateway recorded too.
    Withdrawn(Call),
    Gap(Gap),
    /// The marker that compaction leaves. It is only ever the log's first event.
    Shortened(Shortened),
    /// Marks the point of the log that had this position, which a verdict names, before compaction.
    Moved(u64),
    RolledUp(RollUp),
    Graded(Grading),
    Labelled(Labelling),
    ErrorCode(ErrorCode),
    Refused(Refused),
    Mirrored(Mirrored),
}

/// What an event does to one call.
#[derive(Clone, Copy)]
pub(crate) struct CallChange<'a> {
    pub(crate) call: &'a Call,
    /// The cost that the call had before, unless it is new.
    pub(crate) was: Option<Cost>,
    /// Its cost from now on, unless it is withdrawn.
    pub(crate) is: Option<Cost>,
}

/// How an event names its job.
enum JobName<'a> {
    Task(&'a str),
    Call(&'a Call),
    /// By the id of a reply, which only the views can trace to a job.
    Response,
}

impl Event {
    /// The call that the event records, prices again or withdraws.
    pub(crate) fn call(&self) -> Option<&Call> {
        let (Self::Call(call) | Self::Withdrawn(call) | Self::Repriced(Repriced { call, .. })) =
            self
        else {
            return None;
        };
        Some(call)
    }

    pub(crate) fn call_mut(&mut self) -> Option<&mut Call> {
        let (Self::Call(call) | Self::Withdrawn(call) | Self::Repriced(Repriced { call, .. })) =
            self
        else {
            return None;
        };
        Some(call)
    }

    pub(crate) fn spend_roll_up(&self) -> Option<&SpendRollUp> {
        let Self::RolledUp(RollUp::Spend(spend)) = self else { return None };
        Some(spend)
    }

    fn job(&self) -> Option<(JobName<'_>, Micros)> {
        Some(match self {
            Self::Call(call) | Self::Withdrawn(call) => (JobName::Call(call), call.ended()),
            Self::Repriced(it) => (JobName::Call(&it.call), it.at),
            Self::Outcome(it) => match &it.subject {
                Subject::Task(task) => (JobName::Task(task), it.received),
                Subject::Response(_) => (JobName::Response, it.received),
            },
            Self::Capped(Capped { task, at, .. })
            | Self::Enrolled(Enrolled { task, at, .. })
            | Self::Graded(Grading { task, at, .. })
            | Self::Labelled(Labelling { task, at, .. })
            | Self::ErrorCode(ErrorCode { task, at, .. })
            | Self::Refused(Refused { task, at, .. }) => (JobName::Task(task), *at),
            Self::TrialOpened(_)
            | Self::TrialClosed(_)
            | Self::Decision(_)
            | Self::Stopped(_)
            | Self::Gap(_)
            | Self::Shortened(_)
            | Self::Moved(_)
            | Self::Mirrored(_)
            | Self::RolledUp(_) => return None,
        })
    }

    /// Returns the event's time, if it belongs to a job.
    pub(crate) fn job_time(&self) -> Option<Micros> {
        self.job().map(|(_, at)| at)
    }

    /// Returns the key of the event's job, or `None` if it has no job or names only a reply.
    pub(crate) fn job_key(&self) -> Option<JobKey> {
        match self.job()?.0 {
            JobName::Task(task) => Some(JobKey::of(task)),
            JobName::Call(call) => Some(call.job_key()),
            JobName::Response => None,
        }
    }

    /// The id of the job whose key [`Self::job_key`] gives.
    pub(crate) fn task_id(&self) -> Option<CompactString> {
        match self.job()?.0 {
            JobName::Task(task) => Some(task.into()),
            JobName::Call(call) => Some(call.task_id()),
            JobName::Response => None,
        }
    }

    pub(crate) fn call_change(&self) -> Option<CallChange<'_>> {
        let (call, was, is) = match self {
            Self::Call(call) => (call, None, Some(call.cost)),
            Self::Repriced(Repriced { call, was, .. }) => (call, Some(*was), Some(call.cost)),
            Self::Withdrawn(call) => (call, Some(call.cost), None),
            Self::Outcome(_)
            | Self::Capped(_)
            | Self::TrialOpened(_)
            | Self::TrialClosed(_)
            | Self::Decision(_)
            | Self::Stopped(_)
            | Self::Enrolled(_)
            | Self::Gap(_)
            | Self::Shortened(_)
            | Self::Moved(_)
            | Self::RolledUp(_)
            | Self::Graded(_)
            | Self::Labelled(_)
            | Self::ErrorCode(_)
            | Self::Mirrored(_)
            | Self::Refused(_) => return None,
        };
        Some(CallChange { call, was, is })
    }

    /// The arm and the user, for the events that can enrol a job in a trial.
    pub(crate) fn enrolment(&self) -> Option<(Assignment, Option<&CompactString>)> {
        match self {
            Self::Call(call) => Some((call.assignment?, call.user.as_ref())),
            Self::Enrolled(it) => Some((it.assignment, it.user.as_ref())),
            Self::Outcome(_)
            | Self::Capped(_)
            | Self::Repriced(_)
            | Self::TrialOpened(_)
            | Self::TrialClosed(_)
            | Self::Decision(_)
            | Self::Stopped(_)
            | Self::Withdrawn(_)
            | Self::Gap(_)
            | Self::Shortened(_)
            | Self::Moved(_)
            | Self::RolledUp(_)
            | Self::Graded(_)
            | Self::Labelled(_)
            | Self::ErrorCode(_)
            | Self::Mirrored(_)
            | Self::Refused(_) => None,
        }
    }

    pub(crate) fn into_decision(self) -> Option<String> {
        let Self::Decision(json) = self else { return None };
        Some(json)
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
    /// The call, with its new cost.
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
    /// The phase after a promotion with a retained share, which is watched for harm.
    Watch {
        winner: u8,
    },
    /// The phase after a promotion with no retained share, in which jobs are only counted.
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

/// A fixed-size key for an id of any length: 128 bits of its SHA-256, so that no client can force a
/// collision.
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
