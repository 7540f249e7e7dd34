//! Finds recorded calls again, so that a price or an estimate can be given to them.

use std::ops::Range;

use foldhash::HashMap;
use holdgate_store::log::Reader;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::event::CallChange;
use crate::log::ReadEvents;
use crate::{Call, CallId, Cost, Event};

/// One target's calls whose cost could still be improved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    pub lacking_a_price: u64,
    pub lacking_an_estimate: u64,
    /// A log position that none of these calls precedes.
    pub from: u64,
}

impl Unsettled {
    /// Changes the count for a call of this `cost`, and returns whether any calls are left.
    pub(super) fn count(&mut self, cost: Cost, position: u64, change: i64) -> bool {
        if self.lacking_a_price + self.lacking_an_estimate == 0 || position < self.from {
            self.from = position;
        }
        let count = match cost.lacks_only_a_price() {
            true => &mut self.lacking_a_price,
            false => &mut self.lacking_an_estimate,
        };
        *count = count.saturating_add_signed(change);
        self.lacking_a_price + self.lacking_an_estimate > 0
    }
}

/// A stretch of the log, to be read off the fold thread.
pub struct CallScan {
    log: Reader,
    positions: Range<u64>,
}

impl CallScan {
    pub(super) fn new(log: Reader, positions: Range<u64>) -> Self {
        // Retention may have moved what was there.
        let from = if positions.start < log.kept_end() { log.start() } else { positions.start };
        Self { log, positions: from..positions.end }
    }

    /// Visits each call to a wanted target at its latest cost, unless it was withdrawn.
    pub fn visit(
        mut self,
        is_wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Call) -> Result<()>,
    ) -> Result<()> {
        let mut latest = HashMap::<CallId, Option<Cost>>::default();
        let mut late_usage = HashMap::default();
        self.log.scan(self.positions.clone(), |_, event| {
            let Some(CallChange { call, was: Some(was), is }) = event.call_change() else {
                return Ok(());
            };
            // Of two changes to one cost only the first counts, as in the fold.
            if is_wanted(&call.target) && latest.get(&call.id).is_none_or(|it| *it == Some(was)) {
                latest.insert(call.id, is);
                if was.unpriced().is_some_and(|why| !why.lacks_only_a_price()) {
                    late_usage.insert(call.id, (call.usage.clone(), call.reply_model.clone()));
                }
            }
            Ok(())
        })?;
        self.log.scan(self.positions, |_, event| {
            let Event::Call(mut call) = event else { return Ok(()) };
            if let Some(late) = late_usage.remove(&call.id) {
                (call.usage, call.reply_model) = late;
            }
            let cost = latest.get(&call.id).copied().unwrap_or(Some(call.cost));
            let cost = cost.filter(|_| is_wanted(&call.target));
            cost.map_or(Ok(()), |cost| visit(Call { cost, ..call }))
        })
    }
}
