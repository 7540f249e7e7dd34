//! A test's sums at earlier sizes, from which its gates can be drawn over time.

use std::sync::Arc;

use holdgate_holdout::ArmSums;
use serde::{Deserialize, Serialize};

use crate::{Micros, Trial, TrialKind};

/// Each milestone holds a seventh more evidence than the last, so a billion units need 130.
const GROWTH_DIVISOR: u64 = 7;
const LEAST_STEP: u64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub at: Micros,
    /// Each arm's sums, in the order of the plan.
    pub sums: Vec<ArmSums>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Milestones {
    passed: Arc<Vec<Milestone>>,
}

impl Milestones {
    pub(super) fn note(&mut self, trial: &Trial, at: Micros, sums: &[ArmSums]) {
        // Under a judge the gates narrow with people's labels, which come after the units.
        let is_audited = trial.plan.audit_rate > 0.0;
        let size_of =
            |arm: &ArmSums| if is_audited { arm.total.audit.audited() } else { arm.units };
        let size = |sums: &[ArmSums]| sums.iter().map(size_of).sum::<u64>();
        let last_size = self.passed.last().map_or(0, |last| size(&last.sums));
        let step = (last_size / GROWTH_DIVISOR).max(LEAST_STEP);
        if size(sums) >= last_size + step && trial.kind == TrialKind::Test && has_gates(sums) {
            Arc::make_mut(&mut self.passed).push(Milestone { at, sums: sums.into() });
        }
    }

    pub(super) fn forget_after(&mut self, now: Micros) {
        Arc::make_mut(&mut self.passed).retain(|milestone| milestone.at <= now);
    }

    pub(super) fn to_vec(&self) -> Vec<Milestone> {
        self.passed.to_vec()
    }
}

/// Whether any candidate has gates. One has none while its audit, or control's, is unfinished.
fn has_gates(sums: &[ArmSums]) -> bool {
    let mut finished = sums.iter().map(|arm| !arm.total.audit.is_unfinished());
    finished.next() == Some(true) && finished.any(|it| it)
}
