//! The cost gate: does the candidate save more than `min_saving`?
//!
//! It is a Fieller-style ratio test in which the arm about to win is charged one phantom job, as
//! costly as any seen or allowed.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bounds::{HUGE, Variance, clip, mixture};
use crate::moments::{Moments, Products, Quantity, Ratio};
use crate::rules::Rules;
use crate::verdict::GateState;

/// The candidate's relative saving. The figures are null when control costs nothing, or an arm has
/// no success to divide by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CostGate {
    pub saving: Option<f64>,
    pub variance: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub state: GateState,
}

/// An arm's spend, what it bought (jobs or successes), and the residual sum of squares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spend {
    pub(crate) cost: f64,
    pub(crate) output: f64,
    pub(crate) squares: f64,
    /// The relative variance of `output`, which is 0 if it was counted and not estimated.
    pub(crate) output_variance: Variance,
}

impl From<Ratio> for Spend {
    fn from(ratio: Ratio) -> Self {
        Self {
            cost: ratio.total,
            output: ratio.count,
            squares: ratio.squares,
            output_variance: Variance::default(),
        }
    }
}

impl Spend {
    /// The spend with `growth` times as many units like these.
    pub(crate) fn grown(self, growth: f64) -> Self {
        Self {
            cost: self.cost * growth,
            output: self.output * growth,
            squares: self.squares * growth,
            output_variance: self.output_variance.grown(growth),
        }
    }

    /// Turns spend on jobs into spend on successes, of which only an estimated rate is known.
    pub(crate) fn per_success(self, rate: f64, variance: Variance) -> Self {
        Self { output: self.output * rate, output_variance: variance.divided_by(rate), ..self }
    }

    /// The sum of squares, including the error of an estimated output. How that relates to the
    /// error in cost is unknown, so the two add in full.
    fn all_squares(&self) -> f64 {
        if self.output_variance == Variance::default() {
            return self.squares;
        }
        (self.squares.sqrt() + self.cost * self.output_variance.total().sqrt()).powi(2)
    }
}

/// Both arms' spend under one weighting of the estimates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CostView {
    pub(crate) control: Spend,
    pub(crate) candidate: Spend,
    /// The sum of the arms' residuals multiplied task by task; 0 unless paired.
    pub(crate) cross: f64,
}

impl CostView {
    fn grown(self, growth: f64) -> Self {
        Self {
            control: self.control.grown(growth),
            candidate: self.candidate.grown(growth),
            cross: self.cross * growth,
        }
    }

    /// What control would have spent on the candidate's output.
    fn baseline(&self) -> f64 {
        self.candidate.output * (self.control.cost / self.control.output)
    }

    fn ratio(&self) -> f64 {
        self.candidate.cost / self.baseline()
    }

    fn variance(&self, rules: &Rules) -> f64 {
        let tested = self.ratio().max(1.0 - rules.min_saving);
        self.contrast(1.0 / self.baseline(), tested / self.control.cost)
    }

    /// The variance of the candidate's residuals less control's, each with a weight.
    fn contrast(&self, candidate: f64, control: f64) -> f64 {
        let apart = self.candidate.all_squares() * candidate.powi(2)
            + self.control.all_squares() * control.powi(2);
        (apart - 2.0 * self.cross * candidate * control).max(0.0)
    }

    fn lower(&self, rules: &Rules, phantom: f64) -> f64 {
        let charge = phantom / self.baseline();
        let variance = self.variance(rules) + 2.0 * charge * charge;
        let radius = mixture(variance, 0.25, rules.alpha / rules.candidates as f64);
        clip(1.0 - (self.ratio() + charge) - radius, HUGE, -HUGE)
    }

    /// The upper bound on the saving. It uses the log scale, so that a candidate many times
    /// costlier is rejected early.
    fn upper(&self, rules: &Rules, phantom: f64) -> f64 {
        if self.candidate.cost == 0.0 {
            return 1.0;
        }
        let charge = phantom / self.control.cost;
        let variance = self.contrast(1.0 / self.candidate.cost, 1.0 / self.control.cost);
        let radius = mixture(variance + 2.0 * charge * charge, 0.5, rules.alpha);
        clip(1.0 - self.ratio() / (1.0 + charge) * (-radius).exp(), HUGE, 1.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CostEvidence {
    at_face_value: CostView,
    /// The views with estimates weighted against the candidate, and then for it; `None` without
    /// estimates.
    stressed: Option<[CostView; 2]>,
    phantom: f64,
}

impl CostEvidence {
    /// Builds the evidence from `view`, which takes control's and the candidate's cost per unit.
    pub(crate) fn new(
        rules: &Rules,
        arms: [&Moments; 2],
        view: impl Fn(Quantity, Quantity) -> CostView,
    ) -> Self {
        let (halved, whole, doubled) =
            (Quantity::cost(0.5), Quantity::cost(1.0), Quantity::cost(2.0));
        let estimated = arms.iter().any(|arm| arm.sum(doubled) > arm.sum(whole));
        let cap = rules.max_job_cost.map_or(0.0, Usd::as_f64);
        Self {
            at_face_value: view(whole, whole),
            stressed: estimated.then(|| [view(halved, doubled), view(doubled, halved)]),
            phantom: cap.max(arms[0].cost_max).max(arms[1].cost_max),
        }
    }

    /// Builds the evidence from two arms. `paired` holds control's variables times the candidate's,
    /// where both ran the same tasks.
    pub(crate) fn between(rules: &Rules, arms: &[Moments; 2], paired: Option<&Products>) -> Self {
        let output = Quantity::output(rules);
        Self::new(rules, arms.each_ref(), |control, candidate| {
            let (control, candidate) =
                (arms[0].ratio(control, output), arms[1].ratio(candidate, output));
            let cross = paired.map_or(0.0, |both| both.sum(control.residual, candidate.residual));
            CostView { control: control.into(), candidate: candidate.into(), cross }
        })
    }

    /// The gate with `growth` times as many units like these.
    pub(crate) fn gate(&self, rules: &Rules, growth: f64) -> CostGate {
        let view = self.at_face_value.grown(growth);
        let free = view.control.cost == 0.0;
        if free || view.control.output <= 0.0 || view.candidate.output <= 0.0 {
            let state = GateState::new(false, free);
            return CostGate { saving: None, variance: None, lower: None, upper: None, state };
        }
        let mut lower = view.lower(rules, self.phantom);
        let mut upper = view.upper(rules, self.phantom);
        if let Some([against, favouring]) = self.stressed {
            lower = lower.min(against.grown(growth).lower(rules, self.phantom));
            upper = upper.max(favouring.grown(growth).upper(rules, self.phantom));
        }
        CostGate {
            saving: Some(clip(1.0 - view.ratio(), HUGE, 0.0)),
            variance: Some(clip(view.variance(rules), HUGE, HUGE)),
            lower: Some(lower),
            upper: Some(upper),
            state: GateState::new(lower > rules.min_saving, upper < rules.min_saving),
        }
    }
}
