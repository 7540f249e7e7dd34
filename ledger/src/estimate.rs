//! What a call that is open or was cut off probably costs, judged by the same target's priced calls.

use holdgate_pricing::{Price, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::{Call, Cost, Ending};

/// Each priced call multiplies the earlier ones' weight by this, so that recent calls count most.
const DECAY: f64 = 0.999;
/// English text and JSON have about this many bytes to a token.
const BYTES_PER_TOKEN: f64 = 4.0;
/// No model writes more than this, whatever limit a request names.
const MOST_OUTPUT: u64 = 1 << 20;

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
    /// Stands in for the history of a target that has none: four bytes to an input token, no cache,
    /// and this much output. It knows no rate, so without a price it estimates nothing.
    pub fn assumed(output: u64) -> Self {
        let output = output.min(MOST_OUTPUT) as f64;
        Self { calls: 1.0, request_bytes: BYTES_PER_TOKEN, input: 1.0, output, ..Self::default() }
    }

    /// What a request of this size usually costs, if its reply has at most `most_output` tokens.
    pub fn expected(
        &self,
        request_bytes: u64,
        most_output: Option<u64>,
        price: Option<&Price>,
    ) -> Usd {
        let usual = (self.output / self.calls).round() as u64;
        let output = most_output.map_or(usual, |most| most.min(usual));
        self.cost_of(&self.with_input(request_bytes, Usage { output, ..Usage::default() }), price)
    }

    fn with_input(&self, request_bytes: u64, usage: Usage) -> Usage {
        let input = request_bytes as f64 * self.input / self.request_bytes.max(1.0);
        let cache_read = (input * self.cache_read / self.input).floor() as u64;
        Usage { input: input.round() as u64, cache_read, ..usage }
    }

    fn cost_of(&self, usage: &Usage, price: Option<&Price>) -> Usd {
        let at_the_mean_rate = || {
            let tokens = usage.input as f64 + usage.output as f64;
            Usd::nearest(tokens * self.dollars / (self.input + self.output))
        };
        price.and_then(|price| price.cost(usage).ok()).unwrap_or_else(at_the_mean_rate)
    }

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
            usage = self.with_input(call.request_bytes, usage);
        }
        usage.output = usage.output.max(self.output_of(call).round() as u64);
        Cost::Unknown { why, estimate: Some(self.cost_of(&usage, price)) }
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
