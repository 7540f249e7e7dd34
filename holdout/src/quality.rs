//! The quality gate: is the candidate's success rate less than `margin` below control's?

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bounds::{HUGE, Variance, clip, guard, mixture, wald};
use crate::moments::{Moments, Quantity};
use crate::rules::{MissingOutcome, Rules};
use crate::verdict::GateState;

/// The candidate's success rate less control's. The bounds hold at all looks together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QualityGate {
    pub diff: f64,
    pub variance: f64,
    pub lower: f64,
    pub upper: f64,
    pub state: GateState,
}

/// The candidate's rate less control's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Difference {
    pub(crate) estimate: f64,
    pub(crate) variance: Variance,
}

impl Difference {
    /// The difference between independent arms in the rate Σ`hits` ÷ Σ`trials`.
    pub(crate) fn between(arms: &[Moments; 2], hits: Quantity, trials: Quantity) -> Self {
        let [control, candidate] = arms.each_ref().map(|arm| arm.ratio(hits, trials));
        let cluster = arms[0].cluster_size(trials).max(arms[1].cluster_size(trials));
        let weights = [control.count.powi(-2), candidate.count.powi(-2)];
        Self {
            estimate: candidate.mean - control.mean,
            variance: Variance {
                sampling: control.squares * weights[0] + candidate.squares * weights[1],
                guard: guard(control.count, candidate.count)
                    * cluster.powi(2)
                    * (weights[0] + weights[1]),
            },
        }
    }

    /// The variance with `growth` times as many units like these.
    pub(crate) fn variance(&self, growth: f64) -> f64 {
        self.variance.grown(growth).total()
    }

    fn divided_by(self, rate: f64) -> Self {
        Self { estimate: self.estimate / rate, variance: self.variance.divided_by(rate) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct QualityEvidence {
    pub(crate) main: Difference,
    /// A second view that scores missing outcomes as 0, so that an arm cannot win by losing its
    /// failures.
    pub(crate) guard: Option<Difference>,
}

impl QualityEvidence {
    pub(crate) fn between(rules: &Rules, arms: &[Moments; 2]) -> Self {
        let guard = (rules.missing_outcome == MissingOutcome::Exclude).then(|| {
            Difference::between(arms, Quantity::SCORE, Quantity::JOBS)
                .divided_by(reporting_rate(&arms[0]))
        });
        let main = Difference::between(arms, Quantity::successes(rules), Quantity::trials(rules));
        Self { main, guard }
    }

    /// The gate with `growth` times as many units like these.
    pub(crate) fn gate(&self, rules: &Rules, growth: f64) -> QualityGate {
        let lower_of =
            |view: Difference| clip(view.estimate - wald(view.variance(growth), rules), 1.0, -1.0);
        let (diff, variance) = (self.main.estimate, self.main.variance(growth));
        let lower = lower_of(self.main).min(self.guard.map_or(1.0, lower_of));
        let upper = clip(diff + mixture(variance, 0.15, rules.alpha / 5.0), 1.0, 1.0);
        QualityGate {
            diff: clip(diff, 1.0, 0.0),
            variance: clip(variance, HUGE, HUGE),
            lower,
            upper,
            state: GateState::new(lower > -rules.margin, upper < 0.0 && diff < -rules.margin),
        }
    }
}

/// Whether the arms report outcomes at rates so unlike that leaving the rest out could decide.
pub(crate) fn reporting_differs(rules: &Rules, arms: &[Moments; 2]) -> bool {
    let gap = Difference::between(arms, Quantity::OUTCOMES, Quantity::JOBS);
    let by_chance = mixture(gap.variance(1.0), 0.15, 0.0005);
    gap.estimate.abs() > by_chance.max(rules.margin * reporting_rate(&arms[0]))
}

fn reporting_rate(arm: &Moments) -> f64 {
    arm.sum(Quantity::OUTCOMES) / arm.sum(Quantity::JOBS)
}
