//! Watches a promoted route against its retained control for a drop in quality.
//!
//! The tests' levels add up to `alpha` over unlimited time, and windows of doubling length keep a
//! long good history from hiding a new regression.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::rules::{MissingOutcome, Rules};

const LONGEST_WINDOW: usize = 1024;

/// Mature jobs of one arm, those with an outcome, and those that passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub units: u64,
    pub reported: u64,
    pub successes: u64,
}

/// Control's counts, then the candidate's.
type Block = [Counts; 2];

fn add(block: &mut Block, more: &Block) {
    for (sum, more) in block.iter_mut().zip(more) {
        sum.units = sum.units.saturating_add(more.units);
        sum.reported = sum.reported.saturating_add(more.reported);
        sum.successes = sum.successes.saturating_add(more.successes);
    }
}

/// A drop in success rate that is beyond the margin and beyond chance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Harm {
    /// How many of the latest blocks show it.
    pub window: u64,
    pub diff: f64,
    pub upper: f64,
}

/// Counts jobs in blocks, and tests the latest blocks for harm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Monitor {
    open: Block,
    /// The latest closed blocks, newest first.
    recent: VecDeque<Block>,
    closed: u64,
}

impl Monitor {
    /// The open block, the latest closed ones from the newest back, and how many have closed.
    pub fn to_blocks(&self) -> (Block, Vec<Block>, u64) {
        (self.open, self.recent.iter().copied().collect(), self.closed)
    }

    pub fn from_blocks(open: Block, recent: Vec<Block>, closed: u64) -> Self {
        Self { open, recent: recent.into(), closed }
    }

    /// Adds newly matured jobs to the open block. Once each arm has `min_outcomes` in it, the block
    /// closes and is tested.
    pub fn observe(&mut self, rules: &Rules, control: Counts, candidate: Counts) -> Option<Harm> {
        add(&mut self.open, &[control, candidate]);
        if self.open.iter().any(|arm| rules.outcomes(arm.units, arm.reported) < rules.min_outcomes)
        {
            return None;
        }
        self.recent.truncate(LONGEST_WINDOW - 1);
        self.recent.push_front(std::mem::take(&mut self.open));
        self.closed = self.closed.saturating_add(1);
        self.test(rules)
    }

    fn test(&self, rules: &Rules) -> Option<Harm> {
        let (closed, windows) =
            (self.closed as f64, f64::from(self.recent.len().checked_ilog2()? + 1));
        let evidence = (2.0 * closed * (closed + 1.0) * windows).ln() - rules.alpha.ln();
        let mut sum = Block::default();
        self.recent.iter().zip(1u64..).find_map(|(block, window)| {
            add(&mut sum, block);
            if !window.is_power_of_two() {
                return None;
            }
            views(rules, &sum).into_iter().flatten().find_map(|(diff, variance)| {
                let upper = diff + (2.0 * variance * evidence).sqrt();
                (diff < -rules.margin && upper < 0.0).then_some(Harm { window, diff, upper })
            })
        })
    }
}

/// The quality gate's main and guard views, each as a difference and its variance.
fn views(rules: &Rules, block: &Block) -> [Option<(f64, f64)>; 2] {
    let units = block.map(|arm| arm.units as f64);
    let reported = block.map(|arm| arm.reported as f64);
    let successes = block.map(|arm| arm.successes as f64);
    match rules.missing_outcome {
        MissingOutcome::Exclude => {
            let rate = reported[0] / units[0];
            let guard = pooled(successes, units)
                .map(|(diff, variance)| (diff / rate, variance / rate.powi(2)));
            [pooled(successes, reported), guard]
        }
        MissingOutcome::Failure => [pooled(successes, units), None],
        MissingOutcome::Success => {
            [pooled([0, 1].map(|arm| successes[arm] + units[arm] - reported[arm]), units), None]
        }
    }
}

fn pooled(hits: [f64; 2], trials: [f64; 2]) -> Option<(f64, f64)> {
    let all_hits = hits[0] + hits[1];
    let squares = all_hits * (1.0 - all_hits / (trials[0] + trials[1]));
    (trials[0] > 0.0 && trials[1] > 0.0).then(|| {
        (hits[1] / trials[1] - hits[0] / trials[0], (squares + 2.0) / (trials[0] * trials[1]))
    })
}
