//! Candidates against control at one look, with all that is needed to show and to prove it later.

use std::collections::BTreeMap;

use holdgate_holdout::shadow::PairCounts;
use holdgate_holdout::{ArmSums, Comparison, Reason, Verdict};
use holdgate_ledger::{ArmHealth, Failing, GradingCounts, LeftOut, Look, Micros, Mirroring};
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowEvaluation>,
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
    /// Its pairs, in a shadow test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<PairCounts>,
}

/// What a look at a shadow test had beside its pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShadowEvaluation {
    /// These two name the pairs in the ledger, for a record.
    pub steps: u64,
    pub as_of: Micros,
    /// Whether mirroring had ended and all of its jobs were mature.
    pub has_ended: bool,
    pub mirroring: Mirroring,
}

impl Arm {
    pub fn at(look: &Look, place: usize) -> Self {
        let paired = look.shadow.as_ref().and_then(|shadow| {
            let costs = match place.checked_sub(1) {
                Some(candidate) => shadow.evidence.get(candidate)?.costs().candidate(),
                // A candidate that was dropped has fewer jobs than control.
                None => {
                    shadow.evidence.iter().max_by_key(|it| it.counts().pairs)?.costs().control()
                }
            };
            Some((costs.clone(), shadow.pending))
        });
        let (sums, pending) = paired.unwrap_or_else(|| {
            let pending = look.pending.get(place).copied().unwrap_or_default();
            (look.sums.get(place).cloned().unwrap_or_default(), pending)
        });
        let waiting = look.pending_totals.get(place).copied().unwrap_or_default();
        Self {
            sums,
            pending,
            pending_outcomes: waiting.outcomes,
            pending_labels: waiting.audit.audited(),
            health: look.health.get(place).cloned().unwrap_or_default(),
            failing: look.failing.get(place).copied().flatten(),
        }
    }
}

impl Evaluation {
    /// Keeps the candidates whose test is over. An `adopt` ends it for all of them.
    pub fn only_results(mut self) -> Self {
        if self.candidates.values().any(|it| it.comparison.verdict == Verdict::Adopt) {
            return self;
        }
        let (control_units, has_ended) =
            (self.control.sums.units, self.shadow.as_ref().map(|it| it.has_ended));
        self.candidates.retain(|_, Candidate { arm, comparison, .. }| {
            let is_full =
                has_ended.unwrap_or(control_units + arm.sums.units >= comparison.max_units);
            let is_stuck = comparison.verdict == Verdict::Incomplete
                || (has_ended.is_some() && comparison.reason == Reason::TooFewOutcomes);
            comparison.verdict.is_final() || (is_stuck && is_full)
        });
        self
    }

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
