//! How many calls failed or were cut off before their usage arrived, by day and target.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use super::spend::DAY;
use crate::{Call, Cost, Micros};

const KEPT_DAYS: i64 = 31;
/// Targets come from clients, so each day counts only this many.
const MOST_TARGETS: usize = 1000;

/// The counts of the latest days with any. A clone shares them until a day changes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Failures(BTreeMap<i64, Arc<BTreeMap<CompactString, u64>>>);

impl Failures {
    /// Changes the count for `call`, if it had lost its usage when it had this `cost`.
    pub(super) fn count(&mut self, call: &Call, cost: Cost, change: i64) {
        if !call.lost_its_usage_at(cost) {
            return;
        }
        let targets = Arc::make_mut(self.0.entry(call.ended() / DAY).or_default());
        if targets.len() < MOST_TARGETS || targets.contains_key(&call.target) {
            let count = targets.entry(call.target.clone()).or_default();
            *count = count.saturating_add_signed(change);
        }
        let latest = self.0.last_key_value().map_or(0, |(day, _)| *day);
        self.0.retain(|day, _| latest - day < KEPT_DAYS);
    }
}

impl Snapshot {
    /// The calls to `target` that [lost their usage](Call::lost_its_usage) on the day of `since` or
    /// later. Only the latest 31 days are counted.
    pub fn failed_calls(&self, target: &str, since: Micros) -> u64 {
        self.state.failures.0.range(since / DAY..).filter_map(|(_, day)| day.get(target)).sum()
    }
}
