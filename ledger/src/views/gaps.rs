//! Where the log is known to lack calls, and how far it is known to be whole.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Views;
use crate::{Event, Gap, Micros};

/// A process that keeps crashing must not grow the views, so the oldest gaps are joined.
const MOST_GAPS: usize = 1000;
/// Threads queue their calls apart, so a lost call may have ended this long before a stored one.
const DISORDER: Micros = 50_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gaps {
    all: Vec<Gap>,
    whole_until: Option<Micros>,
}

impl Gaps {
    pub(super) fn observe(&mut self, event: &Event) {
        let whole_until = match event {
            Event::Call(call) if call.is_proxied() => call.ended().saturating_sub(DISORDER),
            Event::Stopped(at) => *at,
            Event::Gap(gap) => {
                if self.all.len() >= MOST_GAPS {
                    self.all[0] = self.all.remove(1).joined(Some(self.all[0]));
                }
                self.all.push(*gap);
                gap.until
            }
            _ => return,
        };
        self.whole_until = self.whole_until.max(Some(whole_until));
    }
}

impl Views {
    /// Oldest first.
    pub fn gaps(&self, times: &Range<Micros>) -> Vec<Gap> {
        self.state.gaps.all.iter().filter(|gap| gap.overlaps(times)).copied().collect()
    }

    /// The gap of a crash after the last event.
    pub(crate) fn gap_until(&self, restart: Micros) -> Gap {
        Gap::crash(self.state.gaps.whole_until, restart)
    }
}
