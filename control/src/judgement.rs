//! Candidates against control at one look, with all that is needed to show and to prove it later.

use std::collections::BTreeMap;

use holdgate_holdout::{ArmSums, Comparison, compare};
use holdgate_ledger::{ArmHealth, Failing, GradingCounts, LeftOut, Look, Micros};
use serde::{Deserialize, Serialize};

use crate::registry::Experiment;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Judgement {
    pub(crate) at: Micros,
    pub(crate) position: u64,
    pub(crate) mature_before: Micros,
    pub(crate) min_duration_passed: bool,
    pub(crate) stopped: bool,
    pub(crate) unenrolled: u64,
    #[serde(default)]
    pub(crate) left_out: LeftOut,
    pub(crate) unmatched_outcomes: u64,
    pub(crate) unrecorded_calls: u64,
    #[serde(default)]
    pub(crate) gradings: GradingCounts,
    pub(crate) control: Arm,
    pub(crate) candidates: BTreeMap<String, Candidate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arm {
    pub(crate) sums: ArmSums,
    pub(crate) pending: u64,
    /// The outcomes, and the audit's labels, of the jobs that are still inside their window.
    #[serde(default)]
    pub(crate) pending_outcomes: u64,
    #[serde(default)]
    pub(crate) pending_labels: u64,
    pub(crate) health: ArmHealth,
    #[serde(default)]
    pub(crate) failing: Option<Failing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub(crate) arm: Arm,
    pub(crate) comparison: Comparison,
}

impl Arm {
    pub(crate) fn at(look: &Look, place: usize) -> Self {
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

impl Judgement {
    /// Of the candidates that have no recorded result yet.
    pub(crate) fn new(experiment: &Experiment, look: &Look) -> Self {
        let (plan, control) = (&experiment.plan, Arm::at(look, 0));
        let age = look.at - experiment.started.as_microsecond();
        let min_duration_passed = plan.min_duration.is_none_or(|least| age >= least.micros());
        let open = (1..).zip(plan.candidates.keys()).filter(|it| experiment.result(it.1).is_none());
        let candidates = open.map(|(place, name)| {
            let arm = Arm::at(look, place);
            let comparison = compare(&plan.rules(), &control.sums, &arm.sums, min_duration_passed)
                .lacking(look.unrecorded_calls);
            (name.clone(), Candidate { arm, comparison })
        });
        Self {
            at: look.at,
            position: look.position,
            mature_before: look.mature_before,
            min_duration_passed,
            stopped: false,
            unenrolled: look.unenrolled,
            left_out: look.left_out,
            unmatched_outcomes: look.unmatched_outcomes,
            unrecorded_calls: look.unrecorded_calls,
            gradings: look.gradings,
            candidates: candidates.collect(),
            control,
        }
    }

    /// For one that is not recorded, and so must show nothing as final.
    pub(crate) fn withheld(mut self) -> Self {
        for candidate in self.candidates.values_mut() {
            candidate.comparison = candidate.comparison.clone().withheld();
        }
        self
    }

    pub(crate) fn stopped(mut self) -> Self {
        for candidate in self.candidates.values_mut() {
            candidate.comparison = candidate.comparison.clone().closed();
        }
        Self { stopped: true, ..self }
    }
}
