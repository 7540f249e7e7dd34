//! One agent on its own: what a usable result costs, and whether that meets terms written down
//! beforehand. No I/O and no clock. `docs/contracts.md` gives the definitions.

mod audit;
mod bounds;
mod budget;
mod contract;
mod decision;
mod describe;
mod failed;
mod figure;
mod figures;
mod job;
mod label;
pub mod label_error;
pub mod record;
mod scorecard;
mod sensitivity;
mod sums;
mod tags;
mod terms;

pub use audit::{Audit, Estimate, JudgeError, Leaning};
pub use bounds::Bounds;
pub use budget::{BudgetUse, UnknownSpend};
pub use contract::{Baseline, Budget, Contract, ContractVersion};
pub use decision::Decision;
pub use failed::FailedCalls;
pub use figure::{Figure, Measure};
pub use job::{JobFacts, Judged, Reported};
pub use label::Label;
pub use scorecard::{JudgeFigures, Scope, Scorecard};
pub use sensitivity::{Assumption, Flip, Sensitivity, Sweep};
pub use sums::Sums;
pub use tags::Tags;
pub use terms::{Grade, Graded, Term};

/// Displays each of these enums as JSON spells it.
#[macro_export]
macro_rules! displayed_as_in_json {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}

displayed_as_in_json!(Assumption, Decision, Grade, Label, Leaning, Measure, Term);
