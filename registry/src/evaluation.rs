//! Candidates against control at one look, with all that is needed to show and to prove it later.

use std::collections::BTreeMap;

use holdgate_holdout::{ArmSums, Comparison};
use holdgate_ledger::{ArmHealth, Failing, GradingCounts, LeftOut, Look, Micros};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    pub at: Micros,
    pub position: u64,
    pub mature_before: Micros,
    pub min_duration_passed: bool,
    pub stopped: bool,
    pub unenrolled: u64,
    #[serde(default)]
    pub left_out: LeftOut,
    pub unmatched_outcomes: u64,
    pub unrecorded_calls: u64,
    #[serde(default)]
    pub gradings: GradingCounts,
    pub control: Arm,
    pub candidates: BTreeMap<String, Candidate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Arm {
    pub sums: ArmSums,
    pub pending: u64,
    /// The outcomes, and the audit's labels, of the jobs that are still inside their window.
    #[serde(default)]
    pub pending_outcomes: u64,
    #[serde(default)]
    pub pending_labels: u64,
    pub health: ArmHealth,
    #[serde(default)]
    pub failing: Option<Failing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    pub arm: Arm,
    pub comparison: Comparison,
}

impl Arm {
    pub fn at(look: &Look, place: usize) -> Self {
        let waiting = look.pending_totals.get(place).copied().unwrap_or_default();
        Self {
            sums: look.sums.get(place).cloned().unwrap_or_default(),
            pending: look.pending.get(place).copied().unwrap_or_default(),
            pending_outcomes: waiting.outcomes,
            pending_labels: waiting.audit.audited(),
            health: look.health.get(place).cloned().unwrap_or_default(),
            failing: look.failing.get(place).copied().flatten(),
        }
    }
}

impl Evaluation {
    /// Returns the evaluation with no result shown as final, as none may be until it is recorded.
    pub fn withheld(mut self) -> Self {
        for candidate in self.candidates.values_mut() {
            candidate.comparison = candidate.comparison.clone().withheld();
        }
        self
    }

    /// Makes every candidate's result final as it stands.
    pub fn stopped(mut self) -> Self {
        for candidate in self.candidates.values_mut() {
            candidate.comparison = candidate.comparison.clone().closed();
        }
        Self { stopped: true, ..self }
    }
}
