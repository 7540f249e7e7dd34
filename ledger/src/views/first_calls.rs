//! Whether clients' calls get through at all, which is the first thing that a new user asks.

use compact_str::CompactString;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use crate::{Call, Ending, Endpoint, Micros, SpendRollUp};

/// What clients' model calls have come to so far. holdgate's own calls and charges play no part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FirstCalls {
    /// Whether any call was answered in full, at the gateway or as reported from elsewhere.
    pub has_an_answer: bool,
    /// Whether such a call named its agent.
    pub has_an_agent: bool,
    /// When the latest call that the gateway carried in full ended.
    pub answered_at: Option<Micros>,
    /// The gateway's latest failed call, unless one has been answered since.
    pub failure: Option<LatestFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LatestFailure {
    pub started: Micros,
    pub target: CompactString,
    pub ending: Ending,
    pub status: Option<u16>,
}

impl FirstCalls {
    pub(super) fn note(&mut self, call: &Call) {
        if call.is_own() || call.endpoint == Endpoint::Other {
            return;
        }
        if call.ending == Ending::Complete {
            self.has_an_answer = true;
            self.has_an_agent |= call.agent.is_some();
            if call.is_proxied() {
                self.answered_at = self.answered_at.max(Some(call.ended()));
                self.failure = None;
            }
        } else if call.failed() && call.is_proxied() {
            let Call { started, ending, status, .. } = *call;
            self.failure =
                Some(LatestFailure { started, target: call.target.clone(), ending, status });
        }
    }

    /// Counts calls that retention has dropped. Their endings are gone, but only an answer has usage.
    pub(super) fn note_dropped(&mut self, calls: &SpendRollUp) {
        let has_usage = calls.input_tokens > 0 || calls.cost > Usd::ZERO;
        if calls.calls > 0 && has_usage && !calls.series.is_own() {
            self.has_an_answer = true;
            self.has_an_agent |= calls.series.agent.is_some();
        }
    }
}

impl Snapshot {
    pub fn first_calls(&self) -> FirstCalls {
        self.state.first_calls.clone()
    }
}
