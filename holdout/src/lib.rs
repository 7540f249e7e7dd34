//! Plans, seeded assignment, statistics and verdicts. No I/O and no clock: a verdict is a pure
//! function of a frozen plan and a few sums for each arm. `docs/method.md` gives the formulas.

mod assign;
pub mod plan;
mod rules;
mod sums;
mod target;

pub use assign::Assigner;
pub use rules::{CostMetric, MissingOutcome, PlanError, Rules};
pub use sums::{ArmSums, Score, UnitRow};
pub use target::Target;
