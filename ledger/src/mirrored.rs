//! What the log holds of a shadow test: which calls it took, and how their replies compared. None
//! of it is text.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use holdgate_holdout::shadow::{Edge, Finding};
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CallId, Cost, Event, Micros};

/// One step of a shadow test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mirrored {
    pub trial: u32,
    pub at: Micros,
    pub step: MirrorStep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MirrorStep {
    /// A call that control answered will be copied. This is stored before any copy is sent, so a
    /// crash cannot make a pair vanish once its reply is known.
    Taken {
        task: CompactString,
        call: CallId,
        cost: CallCost,
        /// A copy that has no result by then counts as lost. A replayed line has no such time, as
        /// it is stored whole, together with its results.
        due: Option<Micros>,
    },
    /// A call is not copied. Unless its job has been taken, the job is skipped.
    Skipped {
        task: CompactString,
        why: Skip,
    },
    Compared(Compared),
    /// A person gave, changed or withdrew a label.
    Labelled {
        pair: PairId,
        label: Option<Acceptable>,
    },
    /// The text of a pair could not be kept or found, so nobody can label it.
    TextLost(PairId),
    /// A candidate has its result, and gets no more copies.
    Dropped {
        arm: u8,
    },
    /// No further job is drawn.
    Ended(MirrorEnd),
}

impl MirrorStep {
    pub fn at(self, trial: u32, at: Micros) -> Event {
        Event::Mirrored(Mirrored { trial, at, step: self })
    }
}

/// How one candidate's copy of one call came out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compared {
    pub pair: PairId,
    pub finding: Finding,
    /// The copy's last attempt, if any was sent. The earlier ones are the test's cost.
    pub copy: Option<CallId>,
    pub cost: CallCost,
    /// The provider's status, where that attempt failed with one.
    pub status: Option<u16>,
}

impl Compared {
    /// A comparison for which no copy was sent.
    pub fn new(pair: PairId, finding: Finding) -> Self {
        Self { pair, finding, copy: None, cost: CallCost::Unknown, status: None }
    }

    /// Whether the candidate answered in full, so that `cost` is the cost of an answer.
    pub fn has_answer(&self) -> bool {
        self.copy.is_some() && !matches!(self.finding, Finding::Refused | Finding::NoReply)
    }
}

/// A call's cost, as far as the cost gate needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallCost {
    Known(Usd),
    Estimated(Usd),
    Unknown,
}

impl From<Cost> for CallCost {
    fn from(cost: Cost) -> Self {
        let estimated = cost.estimate().map_or(Self::Unknown, Self::Estimated);
        cost.known().map_or(estimated, Self::Known)
    }
}

/// Why a call is not copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Skip {
    QueueFull,
    StoredState,
    Background,
    HostedTool,
    /// The API gives no answer that could be compared.
    UnsupportedApi,
    TooLarge,
    /// Only in a replay: control gave no answer to compare with.
    ControlFailed,
    /// A later call of a job came after the window, or past a limit.
    Late,
}

impl Skip {
    /// Completes the sentence "They were skipped because …".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::QueueFull => {
                "copies could not keep up, so lower `share` or raise `server.shadow_concurrency`"
            }
            Self::StoredState => {
                "they name a reply, a conversation or a file that a provider holds"
            }
            Self::Background => "they run in the background",
            Self::HostedTool => "they offer a hosted tool that can act",
            Self::UnsupportedApi => "their API gives no answer to compare",
            Self::TooLarge => "control's reply was over 16 MiB",
            Self::ControlFailed => "control gave no answer to them",
            Self::Late => "they came too late",
        }
    }
}

/// Why no further job is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MirrorEnd {
    SpendLimit,
    MaxUnits,
    /// A replay has run every line.
    EndOfFile,
}

/// A person's word on each of a pair's replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acceptable {
    pub control: bool,
    pub candidate: bool,
}

impl Acceptable {
    pub fn new(control: bool, candidate: bool) -> Self {
        Self { control, candidate }
    }

    pub fn edge(self) -> Edge {
        Edge::of(self.control, self.candidate)
    }
}

/// Control's call, and the place of the candidate that got its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairId {
    pub call: CallId,
    pub arm: u8,
}

impl PairId {
    pub fn new(call: CallId, arm: u8) -> Self {
        Self { call, arm }
    }
}

impl fmt::Display for PairId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.call, self.arm)
    }
}

impl FromStr for PairId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (call, arm) = text.split_once('-').ok_or(())?;
        Ok(Self::new(call.parse().or(Err(()))?, arm.parse().or(Err(()))?))
    }
}
