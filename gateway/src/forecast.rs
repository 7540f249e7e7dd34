//! What a call is likely to cost while its usage is unknown. The target's priced calls decide, and
//! until there are any, its price and some assumptions do.

use holdgate_config::Settings;
use holdgate_ledger::{Calibration, Call, Cost, Micros, Tally, timestamp};
use holdgate_pricing::{Price, Usd};

/// The output tokens that are reserved with no history, for a request that sets no limit. A
/// reservation is soon given back, so it errs on the high side.
const RESERVED_OUTPUT: u64 = 4096;
/// The output tokens that a recorded estimate assumes with no history, at most.
const ASSUMED_OUTPUT: u64 = 1000;
/// A file's size says little of its tokens, so with no history it counts as at most this much text.
const ASSUMED_UPLOAD_BYTES: usize = 16 << 10;

pub(crate) struct Forecast<'a> {
    history: Option<Calibration>,
    price: Option<&'a Price>,
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(settings: &'a Settings, tally: &Tally, target: &str, at: Micros) -> Self {
        Self::at_price(settings.price(target, None, timestamp(at)), tally, target)
    }

    pub(crate) fn at_price(price: Option<&'a Price>, tally: &Tally, target: &str) -> Self {
        Self { history: tally.calibration(target), price }
    }

    pub(crate) fn to_reserve(&self, request_bytes: usize, most_output: Option<u64>) -> Usd {
        let assumed = || Calibration::assumed(most_output.unwrap_or(RESERVED_OUTPUT));
        self.history.unwrap_or_else(assumed).expected(request_bytes as u64, most_output, self.price)
    }

    pub(crate) fn to_reserve_for_upload(&self, bytes: usize) -> Usd {
        let bytes = if self.history.is_some() { bytes } else { bytes.min(ASSUMED_UPLOAD_BYTES) };
        self.to_reserve(bytes, None)
    }

    /// The cost of a call that was cut off, with an estimate if there is history. One under a limit
    /// cannot wait for that, as it would count as free meanwhile.
    pub(crate) fn of_cut_off(&self, call: &Call, is_limited: bool, most: Option<u64>) -> Cost {
        match self.history {
            Some(history) => history.estimated(call, self.price),
            None if is_limited => Some(assumed(most).estimated(call, self.price))
                .filter(|cost| cost.for_limits() > Usd::ZERO)
                .unwrap_or(call.cost),
            None => call.cost,
        }
    }

    /// What a background call counts as until a poll shows its usage.
    pub(crate) fn of_background(&self, call: &Call, most_output: Option<u64>) -> Option<Usd> {
        let calibration = self.history.unwrap_or_else(|| assumed(most_output));
        Some(calibration.expected(call.request_bytes, most_output, self.price))
            .filter(|estimate| *estimate > Usd::ZERO)
    }
}

fn assumed(most_output: Option<u64>) -> Calibration {
    Calibration::assumed(most_output.map_or(ASSUMED_OUTPUT, |most| most.min(ASSUMED_OUTPUT)))
}
