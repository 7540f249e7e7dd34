//! A call that failed or was cut off before its usage arrived, and the most that it can have cost.
//!
//! Only tokens are kept. They are priced when they are read, so a price that is added or corrected
//! later applies to them too.

use compact_str::CompactString;
use holdgate_economics::FailedCalls;
use holdgate_pricing::{MostTokens, Price, PriceBook, Unpriced, Usd};
use serde::{Deserialize, Serialize};

use crate::{Call, Cost, Endpoint, Micros, timestamp};

/// A provider's own report that it has made no reply. Other errors, such as 502 and 504, may come
/// from a proxy behind which the model went on.
const INTERNAL_ERROR: u16 = 500;
/// A higher ceiling comes from a limit that no provider would take, and says nothing.
const HIGHEST_CEILING: Usd = Usd::from_dollars(10_000);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedCall {
    /// The short form of the call's id.
    pub(crate) id: u64,
    started: Micros,
    pub ended: Micros,
    target: CompactString,
    reply_model: Option<CompactString>,
    /// The service tier, if the reply named one before it ended.
    tier: Option<CompactString>,
    most_tokens: Option<MostTokens>,
}

impl Call {
    /// Whether the call's cost is unknown because it failed or was cut off. No price can mend that.
    pub fn lost_its_usage(&self) -> bool {
        self.lost_its_usage_at(self.cost)
    }

    /// Like [`Self::lost_its_usage`], for a cost that the call had earlier.
    pub(crate) fn lost_its_usage_at(&self, cost: Cost) -> bool {
        // A report says only that the call failed, and that it has no counts.
        let is_a_failed_report = self.endpoint == Endpoint::Reported && self.failed();
        let is_lost = |why: Unpriced| why == Unpriced::NoUsage && is_a_failed_report;
        cost.unpriced().is_some_and(|why| why.is_cut_off() || is_lost(why))
    }

    /// The request's limits, narrowed by what did arrive. A reported call's request was never seen.
    fn most_billed(&self) -> Option<MostTokens> {
        let mut most = if self.is_proxied() { self.most_tokens? } else { MostTokens::OF_ANY_CALL };
        if self.status == Some(INTERNAL_ERROR) {
            most.output = 0;
        }
        if self.usage.is_plausible() {
            most.input = if self.usage.input > 0 { self.usage.input } else { most.input };
            most.output = most.output.max(self.usage.output);
        }
        Some(most).filter(|_| self.usage.web_searches == 0 && !self.usage.unrated_charge)
    }
}

impl FailedCall {
    pub fn of(call: &Call) -> Option<Self> {
        call.lost_its_usage().then(|| Self {
            id: call.id.short(),
            started: call.started,
            ended: call.ended(),
            target: call.target.clone(),
            reply_model: call.reply_model.clone(),
            tier: call.usage.tier.name().map(Into::into),
            most_tokens: call.most_billed(),
        })
    }

    /// The most that it can have cost, or `None` if its tokens have no limit or no price.
    pub fn ceiling(&self, prices: &PriceBook) -> Option<Usd> {
        let (model, at) = (self.reply_model.as_deref(), timestamp(self.started));
        let has_its_rates =
            |price: &&Price| self.tier.as_deref().is_none_or(|it| price.tiers.contains_key(it));
        let price = prices.of_target(&self.target, model, at).filter(has_its_rates)?;
        let ceiling = price.ceiling(self.most_tokens?);
        ceiling.filter(|ceiling| *ceiling <= HIGHEST_CEILING)
    }

    /// Adds up `calls`. Without `prices`, none has a ceiling.
    pub fn sum<'a>(
        calls: impl IntoIterator<Item = &'a Self>,
        prices: Option<&PriceBook>,
    ) -> FailedCalls {
        calls.into_iter().map(|call| FailedCalls::one(prices.and_then(|it| call.ceiling(it)))).sum()
    }
}
