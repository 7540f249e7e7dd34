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

/// What the other replicas have yet to send.
#[derive(Clone, Debug)]
pub(crate) struct Horizon {
    /// The log holds all that every live replica recorded by then. No job matures later.
    pub(crate) until: Micros,
    /// One for each replica that went silent, until it is heard from again.
    pub(crate) lost: Vec<Gap>,
}

impl Horizon {
    pub(crate) fn at(until: Micros) -> Self {
        Self { until, lost: Vec::new() }
    }
}

/// How far `event` shows that its process had stored everything.
pub(crate) fn whole_until(event: &Event) -> Option<Micros> {
    match event {
        Event::Call(call) if call.is_proxied() => Some(call.ended().saturating_sub(DISORDER)),
        Event::Stopped(at) => Some(*at),
        Event::Gap(gap) => Some(gap.until),
        _ => None,
    }
}

impl Gaps {
    pub(super) fn observe(&mut self, event: &Event) {
        if let Event::Gap(gap) = event {
            if self.all.len() >= MOST_GAPS {
                self.all[0] = self.all.remove(1).joined(Some(self.all[0]));
            }
            self.all.push(*gap);
        }
        self.whole_until = self.whole_until.max(whole_until(event));
    }
}

impl Views {
    /// Oldest first.
    pub fn gaps(&self, times: &Range<Micros>) -> Vec<Gap> {
        let all = self.state.gaps.all.iter().chain(&self.horizon.lost);
        let mut gaps: Vec<_> = all.filter(|gap| gap.overlaps(times)).copied().collect();
        gaps.sort_by_key(|gap| gap.until);
        gaps
    }

    pub(crate) fn gaps_of_lost_replicas(&self) -> Vec<Gap> {
        self.horizon.lost.clone()
    }

    pub(crate) fn set_horizon(&mut self, horizon: Horizon) {
        self.horizon = horizon;
    }

    /// The gap of a crash after the last event.
    pub(crate) fn gap_until(&self, restart: Micros) -> Gap {
        Gap::crash(self.state.gaps.whole_until, restart)
    }
}
