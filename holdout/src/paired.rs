//! The verdict when both routes ran the same tasks, so that a task's difficulty cancels out.

use crate::bounds::Variance;
use crate::comparison::{ArmPair, Comparison, compare};
use crate::cost::CostEvidence;
use crate::moments::{Moments, Products, Quantity};
use crate::quality::{Difference, QualityEvidence};
use crate::rules::{MissingOutcome, Rules};
use crate::sums::{ArmSums, UnitRow, VARIABLES};
use crate::verdict::{Reason, Verdict};

/// The guard of two arms of equal size.
const GUARD: f64 = 4.0;

/// All that a paired verdict needs to know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PairedSums {
    pub(crate) control: ArmSums,
    pub(crate) candidate: ArmSums,
    /// Sums of each of control's variables times each of the candidate's.
    pub(crate) cross: [[u128; VARIABLES]; VARIABLES],
}

impl PairedSums {
    /// Adds both routes' runs of one task, or of all the tasks of one user.
    pub fn add(&mut self, control: &UnitRow, candidate: &UnitRow) {
        self.control.add(control);
        self.candidate.add(candidate);
        let candidate = candidate.variables();
        for (row, left) in self.cross.iter_mut().zip(control.variables()) {
            for (sum, right) in row.iter_mut().zip(candidate) {
                *sum = sum.wrapping_add(left.wrapping_mul(right));
            }
        }
    }

    /// The evidence for the cost gate.
    pub(crate) fn cost_evidence(&self, rules: &Rules) -> CostEvidence {
        let arms = [Moments::of(&self.control), Moments::of(&self.candidate)];
        let cross = Products::new(|left, right| self.cross[left][right]);
        CostEvidence::between(rules, &arms, Some(&cross))
    }

    pub fn control(&self) -> &ArmSums {
        &self.control
    }

    pub fn candidate(&self) -> &ArmSums {
        &self.candidate
    }
}

/// The verdict on a paired replay. Its units are runs: two for each task.
///
/// The correction of a judge's labels ignores pairing, so it takes the arms as independent. That
/// widens the bounds wherever a task that is hard for one arm tends to be hard for the other.
pub fn compare_paired(rules: &Rules, sums: &PairedSums) -> Comparison {
    if rules.audit_rate().is_some() {
        return compare(&rules.evenly_split(), &sums.control, &sums.candidate, true);
    }
    let pair = ArmPair::new(rules, [&sums.control, &sums.candidate]);
    if let Some(too_few) = pair.too_few_outcomes() {
        return too_few;
    }
    let lacks_outcomes = |UnitRow { jobs, outcomes, .. }: UnitRow| {
        100 * u128::from(jobs.saturating_sub(outcomes)) > jobs.into()
    };
    if rules.missing_outcome == MissingOutcome::Exclude
        && (lacks_outcomes(sums.control.total) || lacks_outcomes(sums.candidate.total))
    {
        return pair.without_figures(Verdict::Incomplete, Reason::MissingOutcomes);
    }
    let arms = [Moments::of(&sums.control), Moments::of(&sums.candidate)];
    let cross = Products::new(|left, right| sums.cross[left][right]);
    let quality = QualityEvidence { main: difference(rules, &arms, &cross), guard: None };
    pair.apply_gates(&quality, &sums.cost_evidence(rules), false)
}

fn difference(rules: &Rules, arms: &[Moments; 2], cross: &Products) -> Difference {
    let [control, candidate] =
        arms.each_ref().map(|arm| arm.ratio(Quantity::successes(rules), Quantity::JOBS));
    let shared = cross.sum(control.residual, candidate.residual);
    let tasks_squared = control.count * candidate.count;
    Difference {
        estimate: candidate.mean - control.mean,
        variance: Variance {
            sampling: (control.squares + candidate.squares - 2.0 * shared).max(0.0) / tasks_squared,
            guard: GUARD * arms[0].cluster_size(Quantity::JOBS).powi(2) / tasks_squared,
        },
    }
}
