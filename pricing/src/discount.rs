//! A negotiated share off a provider's prices.

use crate::{Price, Rate, Usd};

const MILLION: u128 = 1_000_000;

/// A share from 0 to just under 1, kept in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Discount(u32);

impl Discount {
    pub const NONE: Self = Self(0);

    /// Returns `None` unless `share` is at least 0 and less than 1.
    pub fn new(share: f64) -> Option<Self> {
        let millionths = (share * MILLION as f64).round();
        (share >= 0.0 && millionths < MILLION as f64).then_some(Self(millionths as u32))
    }

    pub fn share(self) -> f64 {
        f64::from(self.0) / MILLION as f64
    }

    fn off(self, units: u128) -> u128 {
        units.saturating_mul(MILLION - u128::from(self.0)).saturating_add(MILLION / 2) / MILLION
    }

    /// Lowers every rate and fee of `price`, each to the nearest amount that it can hold.
    pub(crate) fn apply(self, price: &mut Price) {
        // Naming every field makes the compiler point here when a price gains one.
        let Price {
            input,
            output,
            cache_read,
            cache_write,
            cache_write_1h,
            input_audio,
            output_audio,
            per_web_search,
            per_call,
            long_context,
            tiers,
        } = price;
        let rates =
            [input, output, cache_read, cache_write, cache_write_1h, input_audio, output_audio];
        for rate in rates.into_iter().flatten() {
            *rate = Rate::from_units(self.off(rate.units().into()) as u64);
        }
        for fee in [per_web_search, per_call].into_iter().flatten() {
            *fee = Usd::from_units(self.off(fee.units()));
        }
        let inner = long_context.iter_mut().map(|long| &mut long.prices).chain(tiers.values_mut());
        inner.for_each(|table| self.apply(table));
    }
}
