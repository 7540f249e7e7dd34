//! One model's price table, and the sum that turns usage into a cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Rate, Tier, Unpriced, Usage, Usd};

/// A model's prices, as under `[prices.MODEL]`. Rates are USD per million tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_1h: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_audio: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_audio: Option<Rate>,
    /// USD for each hosted web search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_web_search: Option<Usd>,
    /// USD for each call, on top of its tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_call: Option<Usd>,
    /// Whole tables that replace this one for long prompts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub long_context: Vec<LongContext>,
    /// Whole tables that replace this one on a named service tier.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, Price>,
}

/// Prices that apply to the whole call, output included, when its input is strictly `above` this
/// many tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongContext {
    pub above: u64,
    pub prices: Price,
}

impl Price {
    pub fn cost(&self, usage: &Usage) -> Result<Usd, Unpriced> {
        if usage.unrated_charge {
            return Err(Unpriced::UnratedCharge);
        }
        let on_tier = match &usage.tier {
            Tier::Base => self,
            Tier::Named(tier) => self.tiers.get(tier.as_str()).ok_or(Unpriced::NoTierPrice)?,
        };
        let long = on_tier
            .long_context
            .iter()
            .filter(|long| usage.input > long.above)
            .max_by_key(|long| long.above);
        let tokens = long.map_or(on_tier, |long| &long.prices);
        let searches = match (usage.web_searches, tokens.per_web_search.or(self.per_web_search)) {
            (0, _) => 0,
            (count, Some(fee)) => fee.units().saturating_mul(count.into()),
            (_, None) => return Err(Unpriced::NoPrice),
        };
        let call_fee = tokens.per_call.or(self.per_call).unwrap_or_default();
        Ok(tokens.token_cost(usage)? + Usd::from_units(searches) + call_fee)
    }

    /// The cost of the tokens alone, without tools and surcharges, and at the base rates where the
    /// tier has none.
    pub fn cost_of_tokens(&self, usage: &Usage) -> Option<Usd> {
        let tokens = Usage { unrated_charge: false, web_searches: 0, ..usage.clone() };
        self.cost(&tokens).or_else(|_| self.cost(&Usage { tier: Tier::Base, ..tokens })).ok()
    }

    fn token_cost(&self, usage: &Usage) -> Result<Usd, Unpriced> {
        if !usage.is_plausible() {
            return Err(Unpriced::BadUsage);
        }
        let less = |whole: u64, parts: &[u64]| {
            parts
                .iter()
                .try_fold(whole, |rest, part| rest.checked_sub(*part))
                .ok_or(Unpriced::BadUsage)
        };
        let cache_write = self.cache_write.or(self.input);
        let lines = [
            (
                less(usage.input, &[usage.cache_read, usage.cache_write, usage.input_audio])?,
                self.input,
            ),
            (usage.cache_read, self.cache_read.or(self.input)),
            (less(usage.cache_write, &[usage.cache_write_1h])?, cache_write),
            (usage.cache_write_1h, self.cache_write_1h.or(cache_write)),
            (usage.input_audio, self.input_audio.or(self.input)),
            (less(usage.output, &[usage.output_audio])?, self.output),
            (usage.output_audio, self.output_audio.or(self.output)),
        ];
        let used = lines.into_iter().filter(|(tokens, _)| *tokens > 0);
        used.map(|(tokens, rate)| rate.map(|rate| rate.cost(tokens)).ok_or(Unpriced::NoPrice)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn price() -> Price {
        serde_json::from_str(
            r#"{"input": 2, "cache_read": 0.5, "cache_write": 2.5, "output": 8, "per_web_search": 0.01,
                "long_context": [{"above": 2000, "prices": {"input": 4, "output": 12}}],
                "tiers": {"flex": {"input": 1, "output": 4}}}"#,
        )
        .unwrap()
    }

    fn tokens(input: u64, output: u64) -> Usage {
        Usage { input, output, ..Usage::default() }
    }

    #[test]
    fn each_token_is_charged_once_at_its_own_rate() {
        for (case, usage, want) in [
            ("cache reads", Usage { cache_read: 800, ..tokens(1000, 100) }, "0.0016"),
            ("cache writes", Usage { cache_write: 1000, ..tokens(1003, 10) }, "0.002586"),
            (
                "hour-long writes fall back",
                Usage { cache_write: 10, cache_write_1h: 4, ..tokens(10, 0) },
                "0.000025",
            ),
            ("reasoning is inside output", Usage { reasoning: 60, ..tokens(0, 100) }, "0.0008"),
            ("one below the threshold", tokens(1999, 10), "0.004078"),
            ("at the threshold", tokens(2000, 10), "0.00408"),
            ("one above reprices output too", tokens(2001, 10), "0.008124"),
            ("a priced tier", Usage { tier: Tier::new("flex"), ..tokens(1000, 100) }, "0.0014"),
            (
                "another name for the base tier",
                Usage { tier: Tier::new("on_demand"), ..tokens(1000, 0) },
                "0.002",
            ),
            ("searches", Usage { web_searches: 2, ..tokens(1000, 0) }, "0.022"),
        ] {
            assert_eq!(price().cost(&usage).unwrap().to_string(), want, "{case}");
        }
    }

    #[test]
    fn a_charge_without_a_rate_is_unknown() {
        let input_only = Price { input: price().input, ..Price::default() };
        assert_eq!(input_only.cost(&tokens(1_000_000, 0)), Ok(Usd::from_dollars(2)));
        for (price, usage, want) in [
            (&input_only, tokens(5, 1), Unpriced::NoPrice),
            (&input_only, Usage { web_searches: 1, ..tokens(5, 0) }, Unpriced::NoPrice),
            (
                &price(),
                Usage { tier: Tier::new("priority"), ..tokens(5, 1) },
                Unpriced::NoTierPrice,
            ),
            (&price(), Usage { unrated_charge: true, ..tokens(5, 1) }, Unpriced::UnratedCharge),
            (&price(), Usage { cache_read: 4, input_audio: 4, ..tokens(5, 1) }, Unpriced::BadUsage),
            (&price(), tokens(u64::MAX, 1), Unpriced::BadUsage),
        ] {
            assert_eq!(price.cost(&usage), Err(want), "{usage:?}");
        }
    }
}
