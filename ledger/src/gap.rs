//! A stretch of time in which calls may have ended that the log does not hold.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The gap's start, or `None` if nothing was recorded before it.
    pub since: Option<Micros>,
    /// The gap's last moment, inclusive.
    pub until: Micros,
    /// The number of unclean shutdowns. The calls that they lost cannot be counted.
    pub crashes: u64,
    /// Calls that were served but not recorded, because the write backlog was full.
    pub unrecorded_calls: u64,
}

impl Gap {
    pub(crate) fn crash(since: Option<Micros>, until: Micros) -> Self {
        Self { since: since.map(|since| since.min(until)), until, crashes: 1, unrecorded_calls: 0 }
    }

    pub(crate) fn unrecorded_call(at: Micros) -> Self {
        Self { since: Some(at), until: at, crashes: 0, unrecorded_calls: 1 }
    }

    /// One gap that covers both.
    pub(crate) fn joined(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self {
            since: self.since.min(other.since),
            until: self.until.max(other.until),
            crashes: self.crashes.saturating_add(other.crashes),
            unrecorded_calls: self.unrecorded_calls.saturating_add(other.unrecorded_calls),
        })
    }

    pub(crate) fn overlaps(&self, times: &Range<Micros>) -> bool {
        !times.is_empty() && self.since < Some(times.end) && times.start <= self.until
    }
}
