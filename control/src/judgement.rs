//! Candidates against control at one look, with all that is needed to show and to prove it later.

use std::collections::BTreeMap;

use holdgate_holdout::{ArmSums, Comparison, Conclusion, Rules, compare, conclude};
use holdgate_ledger::{ArmHealth, Look, Micros};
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
    pub(crate) unmatched_outcomes: u64,
    pub(crate) unrecorded_calls: u64,
    pub(crate) control: Arm,
    pub(crate) candidates: BTreeMap<String, Candidate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arm {
    pub(crate) sums: ArmSums,
    pub(crate) pending: u64,
    pub(crate) health: ArmHealth,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub(crate) arm: Arm,
    pub(crate) comparison: Comparison,
}

impl Arm {
    pub(crate) fn at(look: &Look, place: usize) -> Self {
        Self {
            sums: look.sums.get(place).cloned().unwrap_or_default(),
            pending: look.pending.get(place).copied().unwrap_or_default(),
            health: look.health.get(place).cloned().unwrap_or_default(),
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
            unmatched_outcomes: look.unmatched_outcomes,
            unrecorded_calls: look.unrecorded_calls,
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

/// The verdict from all of an experiment's judgements, oldest first.
pub(crate) fn conclusion(rules: &Rules, judgements: &[Judgement]) -> Conclusion {
    let candidates = judgements.iter().flat_map(|judgement| &judgement.candidates);
    let mut comparisons: Vec<_> =
        candidates.map(|(name, candidate)| (name.as_str(), &candidate.comparison)).collect();
    comparisons.sort_by_key(|(name, _)| *name);
    let control = judgements.last().map(|last| last.control.sums.clone()).unwrap_or_default();
    conclude(rules, &control, &comparisons)
}
