//! What one job says about one candidate.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::UnitRow;

/// The candidate's reply against control's: whether it alone is acceptable, both or neither are,
/// or control's alone is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Edge {
    Worse,
    Even,
    Better,
}

impl Edge {
    pub const ALL: [Self; 3] = [Self::Worse, Self::Even, Self::Better];

    /// Takes whether each of the two replies is acceptable.
    pub fn of(control: bool, candidate: bool) -> Self {
        Self::ALL[1 + usize::from(candidate) - usize::from(control)]
    }

    pub fn value(self) -> f64 {
        f64::from(self as u8) - 1.0
    }
}

/// What control said when it was asked again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SecondAnswer {
    LikeTheCandidate,
    LikeItsFirst,
    LikeNeither,
}

/// What is known of two replies without a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    Same,
    /// The candidate refused the request.
    Refused,
    /// The candidate gave no whole reply in time.
    NoReply,
    /// They differ, and the expected answer decides.
    Expected(Edge),
    Repeated(SecondAnswer),
    /// They differ, and a judge graded both.
    Judged(Edge),
    /// They differ, and there is no judge or it gave no label for one of them.
    Different,
    /// The copy or the second answer was lost, as to a restart, or nothing can grade the pair.
    Lost,
}

impl Finding {
    /// Whether a person's label decides the pair, if the audit draws it.
    pub fn is_reviewable(self) -> bool {
        matches!(self, Self::Judged(_) | Self::Different)
    }

    /// The score, where it needs no judge and no person.
    pub(super) fn known(self) -> Option<Edge> {
        match self {
            Self::Same => Some(Edge::Even),
            Self::Expected(edge) => Some(edge),
            Self::Repeated(SecondAnswer::LikeTheCandidate) => Some(Edge::Better),
            Self::Refused | Self::NoReply | Self::Repeated(_) => Some(Edge::Worse),
            Self::Judged(_) | Self::Different | Self::Lost => None,
        }
    }

    pub(super) fn judged(self) -> Option<Edge> {
        if let Self::Judged(edge) = self { Some(edge) } else { None }
    }
}

/// Where a pair stands with people.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Review {
    #[default]
    NotDrawn,
    Waiting,
    /// It was drawn, but its text expired or was lost before anyone labelled it.
    Missed,
    Labelled(Edge),
}

impl Review {
    fn is_not_drawn(&self) -> bool {
        *self == Self::NotDrawn
    }
}

/// What one arm's calls in one job cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct JobCost {
    pub calls: u32,
    /// Known cost only.
    pub cost: Usd,
    /// Calls of unknown cost, those with an estimate included.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_calls: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub estimated_calls: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: Usd,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl JobCost {
    /// Adds a call, given its cost if that is known, or else an estimate if there is one.
    pub fn add_call(&mut self, known: Option<Usd>, estimate: Option<Usd>) {
        self.calls += 1;
        self.cost += known.unwrap_or_default();
        if known.is_none() {
            self.unpriced_calls += 1;
            self.estimated_calls += u32::from(estimate.is_some());
            self.estimate += estimate.unwrap_or_default();
        }
    }

    pub(super) fn row(self) -> UnitRow {
        UnitRow {
            jobs: 1,
            cost: self.cost,
            estimate: self.estimate,
            calls: self.calls.into(),
            unpriced_calls: self.unpriced_calls.into(),
            estimated_calls: self.estimated_calls.into(),
            ..UnitRow::default()
        }
    }
}

/// One job's pair, and what all of the job's mirrored calls cost in each arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pair {
    pub finding: Finding,
    #[serde(default, skip_serializing_if = "Review::is_not_drawn")]
    pub review: Review,
    /// Whether the job made several calls on the route.
    #[serde(default, skip_serializing_if = "is_default")]
    pub several_calls: bool,
    pub control: JobCost,
    pub candidate: JobCost,
}

impl Pair {
    /// A pair of a job with one call, which no person is asked about.
    pub fn new(finding: Finding, control: JobCost, candidate: JobCost) -> Self {
        Self { finding, review: Review::NotDrawn, several_calls: false, control, candidate }
    }
}
