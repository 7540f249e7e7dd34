//! Why a candidate's calls fail, and what became of a request that it refused.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Assignment, Call, Micros};

/// The error code in a candidate's failed reply. It precedes the call that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorCode {
    pub task: CompactString,
    pub assignment: Assignment,
    pub status: Option<u16>,
    pub code: CompactString,
    pub at: Micros,
}

/// A candidate refused a request, and the request was not to blame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refused {
    pub task: CompactString,
    pub assignment: Assignment,
    pub answered_by: AnsweredBy,
    pub at: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AnsweredBy {
    /// Control stepped in, which it will not do after a promotion. So the job counts as a failure.
    Control,
    /// One of the route's own fallbacks answered, as it also will after a promotion.
    Fallback,
    /// No other target could be asked, so the client got the refusal.
    Nobody,
}

impl Call {
    /// The statuses with which a provider turns down a request's parameters or its model.
    pub const REFUSALS: [u16; 3] = [400, 404, 422];

    /// Returns the call's assignment, if it went to a candidate's own target.
    pub fn candidate_assignment(&self) -> Option<Assignment> {
        self.assignment.filter(|it| it.arm > Some(0) && !self.is_fallback)
    }
}

impl ErrorCode {
    pub fn new(call: &Call, assignment: Assignment, code: CompactString) -> Self {
        Self { task: call.task_id(), assignment, status: call.status, code, at: call.ended() }
    }
}

impl Refused {
    pub fn new(task: &str, assignment: Assignment, answered_by: AnsweredBy, at: Micros) -> Self {
        Self { task: task.into(), assignment, answered_by, at }
    }
}
