//! What one unit contributes, and an arm's running sums.
//!
//! Every sum is an integer, so a unit can be taken out and put back as its calls and outcomes
//! arrive, in any order, and a rebuild gives the same bits.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::audit::Audit;

/// An outcome from 0 to 1, in millionths. Pass and fail are its two ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Score(u32);

impl Score {
    pub const FAIL: Self = Self(0);
    pub const PASS: Self = Self(1_000_000);
    const LOWEST_PASS: Self = Self(500_000);

    pub fn new(score: f64) -> Option<Self> {
        (0.0..=1.0).contains(&score).then(|| Self((score * f64::from(Self::PASS.0)).round() as u32))
    }

    /// The inverse of [`Self::millionths`], for a score that was stored.
    pub fn from_millionths(millionths: u32) -> Self {
        Self(millionths)
    }

    /// Whether the score counts as a pass, which it does from 0.5.
    pub fn passes(self) -> bool {
        self >= Self::LOWEST_PASS
    }

    pub fn millionths(self) -> u64 {
        self.0.into()
    }

    pub fn as_f64(self) -> f64 {
        f64::from(self.0) / f64::from(Self::PASS.0)
    }
}

impl From<bool> for Score {
    fn from(success: bool) -> Self {
        if success { Self::PASS } else { Self::FAIL }
    }
}

/// One randomised unit: a job, or a user with all their mature jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitRow {
    pub jobs: u64,
    /// Jobs with an outcome.
    pub outcomes: u64,
    /// The sum of those outcomes, in millionths.
    pub score: u64,
    /// Known cost only.
    pub cost: Usd,
    /// The estimated cost of interrupted calls, which `cost` leaves out.
    pub estimate: Usd,
    pub calls: u64,
    /// Calls of unknown cost, those with an estimate included.
    pub unpriced_calls: u64,
    pub estimated_calls: u64,
    /// Jobs whose outcome came or changed after the window.
    pub late: u64,
    /// Jobs stopped by `max_job_cost`.
    pub capped: u64,
    /// Jobs in which a fallback answered.
    pub fell_back: u64,
    /// The job's audit counts, which are empty unless it was drawn for audit.
    pub audit: Audit,
}

impl UnitRow {
    /// Marks one job, whose outcome is the judge's label, as drawn for audit. `human` is none
    /// while it waits for a person's label.
    pub fn with_audit(self, human: Option<Score>) -> Self {
        Self { audit: Audit::of(self.passes(), human.map(Score::passes)), ..self }
    }

    /// Whether the row, which must be of one job, passes. Without an outcome it fails.
    pub(crate) fn passes(&self) -> bool {
        self.score >= Score::LOWEST_PASS.millionths()
    }

    /// Applies `op` field by field: wrapping addition adds `other`, wrapping subtraction removes
    /// it.
    pub(crate) fn combine(&mut self, other: &Self, op: fn(u128, u128) -> u128) {
        for (count, change) in [
            (&mut self.jobs, other.jobs),
            (&mut self.outcomes, other.outcomes),
            (&mut self.score, other.score),
            (&mut self.calls, other.calls),
            (&mut self.unpriced_calls, other.unpriced_calls),
            (&mut self.estimated_calls, other.estimated_calls),
            (&mut self.late, other.late),
            (&mut self.capped, other.capped),
            (&mut self.fell_back, other.fell_back),
        ] {
            *count = op((*count).into(), change.into()) as u64;
        }
        self.cost = Usd::from_units(op(self.cost.units(), other.cost.units()));
        self.estimate = Usd::from_units(op(self.estimate.units(), other.estimate.units()));
        self.audit.combine(&other.audit, op);
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u128::wrapping_add);
    }

    /// Undoes an earlier [`Self::add`] of the same row.
    pub fn remove(&mut self, other: &Self) {
        self.combine(other, u128::wrapping_sub);
    }

    /// Jobs, outcomes, score in millionths, then cost and estimate in 10⁻⁹ USD, whose squares fit.
    pub(crate) fn variables(&self) -> [u128; VARIABLES] {
        let nano = |amount: Usd| amount.units().saturating_add(500) / 1000;
        [
            self.jobs.into(),
            self.outcomes.into(),
            self.score.into(),
            nano(self.cost),
            nano(self.estimate),
        ]
    }
}

pub(crate) const VARIABLES: usize = 5;
const PAIRS: usize = VARIABLES * (VARIABLES + 1) / 2;

/// All that a verdict needs to know of an arm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArmSums {
    pub units: u64,
    /// Units with any outcome.
    pub reported: u64,
    /// Where units are jobs, those whose outcome [passes](Score::passes).
    pub passed: u64,
    /// The exact sum of the units' rows.
    pub total: UnitRow,
    /// The costliest unit's cost plus estimate. [`Self::remove`] does not lower it, so a caller
    /// must recompute it if that unit gets cheaper.
    pub cost_max: Usd,
    /// Sums of each of [`UnitRow::variables`].
    pub(crate) totals: [u128; VARIABLES],
    /// Sums of their products, pairs (i, k ≥ i) in row order.
    pub(crate) products: [u128; PAIRS],
}

impl ArmSums {
    pub fn add(&mut self, unit: &UnitRow) {
        self.combine_unit(unit, u128::wrapping_add);
        self.cost_max = self.cost_max.max(unit.cost + unit.estimate);
    }

    /// Undoes an earlier [`Self::add`] of the same row.
    pub fn remove(&mut self, unit: &UnitRow) {
        self.combine_unit(unit, u128::wrapping_sub);
    }

    /// Adds the sums of other units.
    pub fn merge(&mut self, other: &Self) {
        self.units += other.units;
        self.reported += other.reported;
        self.passed += other.passed;
        self.total.add(&other.total);
        self.cost_max = self.cost_max.max(other.cost_max);
        let changes = other.totals.iter().chain(&other.products);
        for (sum, change) in self.totals.iter_mut().chain(&mut self.products).zip(changes) {
            *sum = sum.wrapping_add(*change);
        }
    }

    /// The sum of one of [`UnitRow::variables`] times another.
    pub(crate) fn product(&self, left: usize, right: usize) -> u128 {
        let (row, column) = (left.min(right), left.max(right));
        self.products[row * (2 * VARIABLES - row - 1) / 2 + column]
    }

    /// Whether more than 1% of calls have neither a price nor an estimate.
    pub(crate) fn lacks_prices(&self) -> bool {
        lacks_prices(self.total.calls, self.total.unpriced_calls, self.total.estimated_calls)
    }

    #[inline]
    fn combine_unit(&mut self, unit: &UnitRow, op: fn(u128, u128) -> u128) {
        self.units = op(self.units.into(), 1) as u64;
        self.reported = op(self.reported.into(), (unit.outcomes > 0).into()) as u64;
        self.passed = op(self.passed.into(), unit.passes().into()) as u64;
        self.total.combine(unit, op);
        let variables = unit.variables();
        let mut products = self.products.iter_mut();
        for (index, (total, left)) in self.totals.iter_mut().zip(variables).enumerate() {
            *total = op(*total, left);
            for (right, sum) in variables[index..].iter().zip(&mut products) {
                *sum = op(*sum, left.wrapping_mul(*right));
            }
        }
    }
}

pub(crate) fn lacks_prices(calls: u64, unpriced: u64, estimated: u64) -> bool {
    100 * u128::from(unpriced.saturating_sub(estimated)) > u128::from(calls)
}
