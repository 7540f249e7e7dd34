//! Turns views into the roll-ups that stand for their jobs, and folds such roll-ups.

use std::collections::{BTreeMap, BTreeSet};

use holdgate_pricing::Usd;

use super::spend_rows::{Block, visit_calls};
use super::sums::add_to;
use super::{QUARTER, Views};
use crate::error::Result;
use crate::{Micros, RollUp};

impl Views {
    pub(super) fn apply_roll_up(&mut self, roll_up: &RollUp) {
        match roll_up {
            RollUp::Spend(spend) => {
                self.postings.push_rolled_up(self.state.series.id_of(spend.series.clone()), spend);
                self.state.note_tag_names(&spend.tags);
                self.state.readable.first_calls.note_dropped(spend);
                if let Some(key) = &spend.series.key {
                    // The spend counts at the quarter's end, so that a limit never frees it early.
                    let at = spend.quarter.saturating_add(QUARTER - 1);
                    let trailing = self.state.keys.entry(key.clone()).or_default();
                    trailing.change(at, Usd::ZERO, spend.cost + spend.estimate);
                }
            }
            RollUp::Trial { id, part } => {
                self.state.trials.get_mut(id).into_iter().for_each(|trial| trial.take_in(part));
            }
        }
    }

    /// Passes the views' roll-ups to `keep`. Call it on views that hold only the dropped jobs.
    pub(super) fn roll_up(&mut self, mut keep: impl FnMut(RollUp) -> Result<()>) -> Result<()> {
        // Working a quarter at a time bounds the memory. A segment finds its calls by their quarter,
        // where the open run would be searched for each.
        self.try_checkpoint()?;
        let (snapshot, mut quarters) = (self.snapshot(), BTreeSet::new());
        snapshot.visit_spend(0..Micros::MAX, QUARTER, |at, _, _| _ = quarters.insert(at))?;
        for quarter in quarters {
            let mut all = BTreeMap::new();
            let mut add = |block: &Block<'_>| {
                for row in 0..block.rows {
                    add_to(&mut all, (block.series(row), block.tags(row)), &block.sums(row));
                }
            };
            for segment in &snapshot.records.segments {
                visit_calls(segment, quarter..quarter + QUARTER, &mut add)?;
            }
            for ((series, tags), sums) in all.into_iter().filter(|it| !it.1.is_empty()) {
                let Some(series) = self.state.series.get(series) else { continue };
                keep(RollUp::Spend(sums.rolled_up(quarter, series.clone(), tags)))?;
            }
        }
        for (id, trial) in &mut self.state.trials {
            trial.roll_up().try_for_each(|part| keep(RollUp::Trial { id: *id, part }))?;
        }
        Ok(())
    }
}
