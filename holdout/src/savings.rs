//! Dollars saved, from arms that ran side by side.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use utoipa::ToSchema;

use crate::moments::{Moments, Quantity};
use crate::sums::ArmSums;

const FEWEST_UNITS: u64 = 20;
/// Past this, Student's quantile is within 0.2% of the normal one.
const MOST_DEGREES_OF_FREEDOM: u64 = 1000;

/// An arm's known cost per job and its spread between units. Estimates are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CostMoments {
    pub units: u64,
    pub jobs: u64,
    /// The mean cost of a job, in USD.
    pub cost_per_job: f64,
    /// Σ (a unit's cost − its jobs × `cost_per_job`)².
    pub squares: f64,
}

impl CostMoments {
    pub fn of(sums: &ArmSums) -> Self {
        let ratio = Moments::of(sums).ratio(Quantity::cost(0.0), Quantity::JOBS);
        Self {
            units: sums.units,
            jobs: sums.total.jobs,
            cost_per_job: ratio.mean,
            squares: ratio.squares,
        }
    }

    /// The variance of `cost_per_job`. One more unit, off by the mean unit's whole cost, keeps a
    /// sample of equal costs from claiming certainty.
    fn variance(&self) -> f64 {
        let (units, jobs) = (self.units as f64, self.jobs as f64);
        let squares = self.squares + (self.cost_per_job * jobs / units).powi(2);
        squares / (jobs * jobs) * units / (units - 1.0)
    }
}

/// A saving in USD, negative for a loss, with a two-sided 95% interval for one look.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Saved {
    pub saved: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Saved {
    pub fn times(self, jobs: u64) -> Self {
        let jobs = jobs as f64;
        Self { saved: self.saved * jobs, lower: self.lower * jobs, upper: self.upper * jobs }
    }
}

/// What the candidate's jobs would have cost on control, less what they did cost.
pub fn savings(control: &CostMoments, candidate: &CostMoments) -> Option<Saved> {
    savings_per_job(control, candidate).map(|per_job| per_job.times(candidate.jobs))
}

/// Control's cost per job less the candidate's; none with under 20 units in an arm, or no cost.
pub fn savings_per_job(control: &CostMoments, candidate: &CostMoments) -> Option<Saved> {
    let units = control.units.min(candidate.units);
    if units < FEWEST_UNITS {
        return None;
    }
    let freedom = (units - 1).min(MOST_DEGREES_OF_FREEDOM) as f64;
    let quantile = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975);
    let radius = quantile * (control.variance() + candidate.variance()).sqrt();
    let saved = control.cost_per_job - candidate.cost_per_job;
    let (lower, upper) = (saved - radius, saved + radius);
    (radius.is_finite() && lower < upper).then_some(Saved { saved, lower, upper })
}
