//! The gaps in which the log is known to lack calls, and the watermark up to which it is complete.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Event, Gap, Micros};

/// A process that keeps crashing must not grow the views, so the oldest gaps are joined.
const MOST_GAPS: usize = 1000;
/// Threads queue their calls apart, so a lost call may have ended this long before a stored one.
const DISORDER: Micros = 50_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Gaps {
    all: Arc<Vec<Gap>>,
    whole_until: Option<Micros>,
}

/// How far the log is known to hold the calls of every replica.
#[derive(Clone, Debug)]
pub(crate) struct Watermark {
    /// The log holds all that every live replica recorded by then. No job matures later.
    pub(crate) until: Micros,
    /// There is a gap for each replica that went silent, until it is heard from again.
    pub(crate) lost: Vec<Gap>,
}

impl Watermark {
    pub(crate) fn at(until: Micros) -> Self {
        Self { until, lost: Vec::new() }
    }
}

/// Returns the time up to which `event` shows that its process had stored everything.
pub(crate) fn whole_until(event: &Event) -> Option<Micros> {
    match event {
        Event::Call(call) => call.is_proxied().then(|| call.ended().saturating_sub(DISORDER)),
        Event::Stopped(at) => Some(*at),
        Event::Gap(gap) => Some(gap.until),
        Event::Outcome(_)
        | Event::Capped(_)
        | Event::Repriced(_)
        | Event::TrialOpened(_)
        | Event::TrialClosed(_)
        | Event::Decision(_)
        | Event::Enrolled(_)
        | Event::Withdrawn(_)
        | Event::Shortened(_)
        | Event::Moved(_)
        | Event::RolledUp(_)
        | Event::Graded(_)
        | Event::Labelled(_)
        | Event::ErrorCode(_)
        | Event::Mirrored(_)
        | Event::Refused(_) => None,
    }
}

impl Gaps {
    pub(super) fn observe(&mut self, event: &Event) {
        if let Event::Gap(gap) = event {
            let all = Arc::make_mut(&mut self.all);
            if all.len() >= MOST_GAPS {
                all[0] = all.remove(1).joined(Some(all[0]));
            }
            all.push(*gap);
        }
        self.whole_until = self.whole_until.max(whole_until(event));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Gap> {
        self.all.iter()
    }

    /// Returns the gap that a crash left between the last event and `restart`.
    pub(super) fn of_a_crash(&self, restart: Micros) -> Gap {
        Gap::crash(self.whole_until, restart)
    }
}
