//! An arm's integer sums as floats, and sums over units of any weighted mix of their variables.

use crate::rules::{CostMetric, MissingOutcome, Rules};
use crate::sums::{ArmSums, VARIABLES};

/// How many stored steps make one job, one outcome, one success and one dollar.
const STEPS: [f64; VARIABLES] = [1.0, 1.0, 1e6, 1e9, 1e9];

/// A per-unit quantity, as weights on its jobs, outcomes, score, cost and estimate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantity([f64; VARIABLES]);

impl Quantity {
    pub(crate) const JOBS: Self = Self([1.0, 0.0, 0.0, 0.0, 0.0]);
    pub(crate) const OUTCOMES: Self = Self([0.0, 1.0, 0.0, 0.0, 0.0]);
    pub(crate) const SCORE: Self = Self([0.0, 0.0, 1.0, 0.0, 0.0]);

    /// Known cost, plus the estimates of interrupted calls times `estimate_weight`.
    pub(crate) const fn cost(estimate_weight: f64) -> Self {
        Self([0.0, 0.0, 0.0, 1.0, estimate_weight])
    }

    pub(crate) fn successes(rules: &Rules) -> Self {
        match rules.missing_outcome {
            MissingOutcome::Success => Self([1.0, -1.0, 1.0, 0.0, 0.0]),
            MissingOutcome::Exclude | MissingOutcome::Failure => Self::SCORE,
        }
    }

    /// What a success rate divides by.
    pub(crate) fn trials(rules: &Rules) -> Self {
        match rules.missing_outcome {
            MissingOutcome::Exclude => Self::OUTCOMES,
            MissingOutcome::Failure | MissingOutcome::Success => Self::JOBS,
        }
    }

    /// What the cost metric divides by.
    pub(crate) fn output(rules: &Rules) -> Self {
        match rules.cost_metric {
            CostMetric::PerJob => Self::JOBS,
            CostMetric::PerSuccess => Self::successes(rules),
        }
    }

    pub(crate) fn minus(self, times: f64, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] - times * other.0[index]))
    }

    fn dot(self, values: &[f64; VARIABLES]) -> f64 {
        self.0.iter().zip(values).map(|(weight, value)| weight * value).sum()
    }
}

/// Sums over units of one row's variables times another's.
#[derive(Clone, Debug)]
pub(crate) struct Products([[f64; VARIABLES]; VARIABLES]);

impl Products {
    pub(crate) fn new(stored: impl Fn(usize, usize) -> u128) -> Self {
        Self(std::array::from_fn(|left| {
            std::array::from_fn(|right| stored(left, right) as f64 / (STEPS[left] * STEPS[right]))
        }))
    }

    /// Σ left·right.
    pub(crate) fn sum(&self, left: Quantity, right: Quantity) -> f64 {
        left.dot(&self.0.each_ref().map(|row| right.dot(row)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Moments {
    totals: [f64; VARIABLES],
    pub(crate) products: Products,
    /// The cost of the costliest unit, in USD.
    pub(crate) cost_max: f64,
}

impl Moments {
    pub(crate) fn of(sums: &ArmSums) -> Self {
        Self {
            totals: std::array::from_fn(|index| sums.totals[index] as f64 / STEPS[index]),
            products: Products::new(|left, right| sums.product(left, right)),
            cost_max: sums.cost_max.as_f64(),
        }
    }

    pub(crate) fn sum(&self, quantity: Quantity) -> f64 {
        quantity.dot(&self.totals)
    }

    pub(crate) fn ratio(&self, numerator: Quantity, denominator: Quantity) -> Ratio {
        let (total, count) = (self.sum(numerator), self.sum(denominator));
        let mean = if count > 0.0 { total / count } else { 0.0 };
        let residual = numerator.minus(mean, denominator);
        let squares = self.products.sum(residual, residual).max(0.0);
        Ratio { total, count, mean, residual, squares }
    }

    /// The size of the unit that a typical one of `counted` sits in: 1 when units are jobs.
    pub(crate) fn cluster_size(&self, counted: Quantity) -> f64 {
        self.products.sum(counted, counted) / self.sum(counted)
    }
}

/// Σu ÷ Σz over an arm's units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ratio {
    pub(crate) total: f64,
    pub(crate) count: f64,
    /// `total` ÷ `count`, or 0 if `count` is 0.
    pub(crate) mean: f64,
    /// u − mean·z.
    pub(crate) residual: Quantity,
    /// The residual's sum of squares.
    pub(crate) squares: f64,
}
