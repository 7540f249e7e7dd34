//! The statistics of a shadow test, in which control and a candidate answer the same requests.
//! `docs/shadow-method.md` gives the formulas.
//!
//! Each job gives one [`Pair`] for each candidate. Pairs are added to an [`Evidence`] in the order
//! in which their jobs began, and [`compare`] reads a verdict from that.

mod comparison;
mod evidence;
mod gate;
mod pair;
mod planner;
pub mod record;
mod summary;

pub use self::comparison::{Standing, compare};
pub use self::evidence::{Evidence, PairCounts, Scope};
pub use self::gate::{Gate, Scores};
pub use self::pair::{Edge, Finding, JobCost, Pair, Review, SecondAnswer};
pub use self::planner::{Forecast, Traffic, forecast};
pub use self::summary::conclude;

/// The most pairs that a test may take for each candidate.
pub const MOST_PAIRS: u64 = 1_000_000;
/// No job is drawn while this many pairs wait for a person.
pub const MOST_WAITING: u64 = 100;

/// The pairs at which mirroring ends, unless the plan says otherwise.
pub fn default_max_pairs(margin: f64) -> u64 {
    // The small subtraction keeps a float's last bit from turning 4,000 into 4,001.
    ((10.0 / (margin * margin) - 1e-6).ceil() as u64).min(MOST_PAIRS)
}
