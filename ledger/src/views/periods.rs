//! A trial's cost per job over time, by the quarter of an hour in which jobs began.

use std::collections::BTreeMap;
use std::ops::Range;

use holdgate_holdout::{CostMoments, UnitRow};
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use super::spend::QUARTER;
use crate::Micros;

/// One arm's jobs, mature or not, less those whose calls all failed unbilled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CostSums {
    pub jobs: u64,
    pub calls: u64,
    /// Calls with neither a cost nor an estimate.
    pub unknown_calls: u64,
    pub cost: Usd,
    pub estimate: Usd,
    /// The sum of the squares of jobs' costs, each in 10⁻⁹ USD.
    pub(crate) squares: u128,
}

impl CostSums {
    fn of(row: &UnitRow) -> Self {
        let nano = row.cost.units() / 1000;
        Self {
            jobs: row.jobs,
            calls: row.calls,
            unknown_calls: row.unpriced_calls.saturating_sub(row.estimated_calls),
            cost: row.cost,
            estimate: row.estimate,
            squares: nano.wrapping_mul(nano),
        }
    }

    fn combine(&mut self, other: &Self, op: fn(u128, u128) -> u128) {
        self.jobs = op(self.jobs.into(), other.jobs.into()) as u64;
        self.calls = op(self.calls.into(), other.calls.into()) as u64;
        self.unknown_calls = op(self.unknown_calls.into(), other.unknown_calls.into()) as u64;
        self.cost = Usd::from_units(op(self.cost.units(), other.cost.units()));
        self.estimate = Usd::from_units(op(self.estimate.units(), other.estimate.units()));
        self.squares = op(self.squares, other.squares);
    }

    /// Returns the moments of cost, with each job as a unit.
    pub fn moments(&self) -> CostMoments {
        let cost_per_job = self.cost.as_f64() / self.jobs.max(1) as f64;
        let squares = (self.squares as f64 * 1e-18 - cost_per_job * self.cost.as_f64()).max(0.0);
        CostMoments { units: self.jobs, jobs: self.jobs, cost_per_job, squares }
    }
}

/// The jobs that began in one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// When its first and its last job began.
    pub jobs_began: Option<(Micros, Micros)>,
    /// Each arm's sums, keyed by its place in the plan.
    pub arms: BTreeMap<u8, CostSums>,
}

impl Period {
    fn cover(&mut self, (first, last): (Micros, Micros)) {
        let (earliest, latest) = self.jobs_began.unwrap_or((first, last));
        self.jobs_began = Some((earliest.min(first), latest.max(last)));
    }

    fn add(&mut self, other: &Self) {
        other.jobs_began.into_iter().for_each(|began| self.cover(began));
        for (arm, sums) in &other.arms {
            self.arms.entry(*arm).or_default().combine(sums, u128::wrapping_add);
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Periods(BTreeMap<Micros, Period>);

impl Periods {
    pub(super) fn replace(
        &mut self,
        began: Micros,
        arm: u8,
        before: Option<&UnitRow>,
        after: Option<&UnitRow>,
    ) {
        if before.or(after).is_none() {
            return;
        }
        let period = self.0.entry(began.div_euclid(QUARTER)).or_default();
        period.cover((began, began));
        let sums = period.arms.entry(arm).or_default();
        before.into_iter().for_each(|row| sums.combine(&CostSums::of(row), u128::wrapping_sub));
        after.into_iter().for_each(|row| sums.combine(&CostSums::of(row), u128::wrapping_add));
    }

    pub(super) fn add(&mut self, quarter: &Period) {
        let Some((first, _)) = quarter.jobs_began else { return };
        self.0.entry(first.div_euclid(QUARTER)).or_default().add(quarter);
    }

    pub(super) fn quarters(&self) -> impl Iterator<Item = &Period> {
        self.0.values()
    }

    /// The sum of the quarters whose jobs reach into `times`.
    pub(super) fn within(&self, times: &Range<Micros>) -> Period {
        let overlaps = |(first, last)| last >= times.start && first < times.end;
        let mut sum = Period::default();
        self.quarters().filter(|it| it.jobs_began.is_some_and(overlaps)).for_each(|it| sum.add(it));
        sum
    }
}
