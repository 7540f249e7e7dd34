//! Plans, seeded assignment, statistics and verdicts. No I/O and no clock: a verdict is a pure
//! function of a frozen plan and a few sums for each arm. `docs/method.md` gives the formulas.

mod assign;
mod audit;
mod bounds;
mod comparison;
mod conclusion;
mod correction;
mod cost;
pub mod describe;
mod figures;
mod moments;
mod monitor;
mod paired;
pub mod plan;
mod planner;
mod quality;
pub mod record;
mod rules;
mod savings;
pub mod shadow;
mod span;
mod summary;
mod sums;
mod target;
mod verdict;

pub use assign::Assigner;
pub use audit::Audit;
pub use comparison::{Comparison, compare};
pub use conclusion::{Conclusion, conclude, conclude_on_true_outcomes};
pub use cost::CostGate;
pub use figures::{ArmFigures, JudgeFigures, frontier};
pub use monitor::{Counts, Harm, Monitor};
pub use paired::{PairedSums, compare_paired};
pub use planner::{Size, cost_gate_units, size, smallest_margin};
pub use quality::QualityGate;
pub use rules::{CostMetric, Labels, MissingOutcome, PlanError, Rules};
pub use savings::{CostMoments, Saved, savings, savings_per_job};
pub use span::Span;
pub use summary::reporting_assumption;
pub use sums::{ArmSums, Score, UnitRow};
pub use target::Target;
pub use verdict::{GateState, Reason, Verdict};

#[cfg(test)]
mod vectors;
