//! The statistics through their public API: each rule on a small case, and properties of them all.
#![cfg(test)]

mod degenerate;
mod figures;
mod judge;
mod monitor;
mod planner;
mod savings;
mod shadow;
mod summary;
mod verdict;

use holdgate_holdout::{ArmSums, Rules, Score, UnitRow};
use holdgate_pricing::Usd;

fn rules() -> Rules {
    Rules::new(0.05, 0.2, 1)
}

fn job(success: bool, dollars: f64) -> UnitRow {
    UnitRow {
        jobs: 1,
        outcomes: 1,
        score: Score::from(success).millionths(),
        cost: Usd::nearest(dollars),
        calls: 1,
        ..UnitRow::default()
    }
}

fn arm_of(units: u64, row: impl Fn(u64) -> UnitRow) -> ArmSums {
    let mut sums = ArmSums::default();
    (0..units).for_each(|nth| sums.add(&row(nth)));
    sums
}

/// Jobs of one cost, of which `tenths` in each ten succeed.
fn arm(units: u64, tenths: u64, dollars: f64) -> ArmSums {
    arm_of(units, |nth| job(nth % 10 < tenths, dollars))
}
