//! What a call that was cut off probably cost, judged by the same target's priced calls.

use holdgate_pricing::{Price, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::{Call, Cost, Ending};

/// Each priced call multiplies the earlier ones' weight by this, so that recent calls count most.
const DECAY: f64 = 0.999;

/// Weighted sums over one target's priced calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    calls: f64,
    request_bytes: f64,
    input: f64,
    cache_read: f64,
    output: f64,
    dollars: f64,
    /// The reply bytes of streamed calls only, as a JSON reply has far fewer bytes for each token.
    stream_bytes: f64,
    stream_output: f64,
}

impl Calibration {
    pub(crate) fn learns_from(call: &Call) -> bool {
        let is_priced = matches!(call.cost, Cost::Listed(_) | Cost::Reported(_));
        is_priced && call.usage.input > 0 && call.is_proxied()
    }

    pub(crate) fn learn(&mut self, call: &Call) {
        let usage = &call.usage;
        let if_streamed = |count: u64| if call.streamed { count as f64 } else { 0.0 };
        for (sum, more) in [
            (&mut self.calls, 1.0),
            (&mut self.request_bytes, call.request_bytes as f64),
            (&mut self.input, usage.input as f64),
            (&mut self.cache_read, usage.cache_read as f64),
            (&mut self.output, usage.output as f64),
            (&mut self.dollars, call.cost.known().unwrap_or_default().as_f64()),
            (&mut self.stream_bytes, if_streamed(call.reply_bytes)),
            (&mut self.stream_output, if_streamed(usage.output)),
        ] {
            *sum = *sum * DECAY + more;
        }
    }

    /// The call's cost with an estimate, if it lacks one. Counts that did arrive are kept.
    pub fn estimated(&self, call: &Call, price: Option<&Price>) -> Cost {
        let Some(why) = call.cost.unpriced().filter(|_| call.cost.lacks_an_estimate()) else {
            return call.cost;
        };
        let mut usage =
            if call.usage.is_plausible() { call.usage.clone() } else { Usage::default() };
        if usage.input == 0 {
            let input = call.request_bytes as f64 * self.input / self.request_bytes;
            usage.input = input.round() as u64;
            usage.cache_read = (input * self.cache_read / self.input).floor() as u64;
        }
        usage.output = usage.output.max(self.output_of(call).round() as u64);
        let at_the_mean_rate = || {
            let tokens = usage.input as f64 + usage.output as f64;
            Usd::nearest(tokens * self.dollars / (self.input + self.output))
        };
        let listed = price.and_then(|price| price.cost(&usage).ok());
        Cost::Unknown { why, estimate: Some(listed.unwrap_or_else(at_the_mean_rate)) }
    }

    fn output_of(&self, call: &Call) -> f64 {
        let usual = self.output / self.calls;
        match call.ending {
            _ if call.status.is_some_and(|status| status >= 400) => 0.0,
            _ if call.streamed && self.stream_bytes > 0.0 => {
                call.reply_bytes as f64 * self.stream_output / self.stream_bytes
            }
            // No whole stream has been seen, so the middle is the best guess.
            _ if call.streamed => usual / 2.0,
            Ending::Failed => 0.0,
            // A provider finishes and bills a plain call, whether or not anyone still waits.
            Ending::Complete
            | Ending::Interrupted
            | Ending::ClientLeft
            | Ending::Timeout
            | Ending::Unreachable => usual,
        }
    }
}
