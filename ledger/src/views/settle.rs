//! Finds recorded calls again, so that a price or an estimate can be given to them.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Views;
use crate::error::Result;
use crate::log::Reader;
use crate::{Call, CallId, Cost, Event, Repriced};

/// One target's calls whose cost could still be improved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsettled {
    pub lacking_a_price: u64,
    pub lacking_an_estimate: u64,
    /// None of them is before this position.
    pub from: u64,
}

impl Unsettled {
    /// Returns whether any are left.
    pub(super) fn count(&mut self, cost: Cost, position: u64, change: i64) -> bool {
        if self.lacking_a_price + self.lacking_an_estimate == 0 {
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

/// A stretch of the log, to be read away from the fold's thread.
pub struct CallScan {
    log: Reader,
    positions: Range<u64>,
}

impl Views {
    /// By target.
    pub fn unsettled(&self) -> BTreeMap<CompactString, Unsettled> {
        self.state.unsettled.clone()
    }

    pub fn calls_from(&self, position: u64) -> Result<CallScan> {
        // Retention may have moved what was there.
        let from = if position < self.log.kept_end() { self.log.start() } else { position };
        let positions = from..self.position();
        Ok(CallScan { log: self.log.reopen()?, positions })
    }
}

impl CallScan {
    /// Visits each call to a wanted target at its latest cost, unless it was withdrawn.
    pub fn visit(
        mut self,
        is_wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Call) -> Result<()>,
    ) -> Result<()> {
        let mut latest = HashMap::<CallId, Option<Cost>>::default();
        self.log.scan(self.positions.clone(), |_, event| {
            let (was, is, call) = match event {
                Event::Repriced(Repriced { call, was, .. }) => (was, Some(call.cost), call),
                Event::Withdrawn(call) => (call.cost, None, call),
                _ => return Ok(()),
            };
            // As in the fold: of two changes to one cost, the first counts.
            if is_wanted(&call.target) && latest.get(&call.id).is_none_or(|it| *it == Some(was)) {
                latest.insert(call.id, is);
            }
            Ok(())
        })?;
        self.log.scan(self.positions, |_, event| match event {
            Event::Call(call) if is_wanted(&call.target) => {
                let cost = latest.get(&call.id).copied().unwrap_or(Some(call.cost));
                cost.map_or(Ok(()), |cost| visit(Call { cost, ..call }))
            }
            _ => Ok(()),
        })
    }
}
