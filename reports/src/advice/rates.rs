//! Prices a workload's summed tokens, as they were or as they might have been.

use holdgate_ledger::CallGroup;
use holdgate_pricing::{Price, Rate, Tier, Usage};

use super::profile::Profile;

/// The part of `price` that applies to the group's calls on `tier`.
fn table_for<'a>(price: &'a Price, tier: &Tier, group: &CallGroup) -> Option<&'a Price> {
    let on_tier = tier.name().map_or(Some(price), |name| price.tiers.get(name))?;
    let mean_prompt = group.usage.input.checked_div(group.calls)?;
    let long = on_tier.long_context.iter().filter(|it| mean_prompt > it.above);
    Some(long.max_by_key(|it| it.above).map_or(on_tier, |it| &it.prices))
}

/// What the group's calls cost at `price` if their counts add up to `usage`.
pub(super) fn cost_of_group(price: &Price, group: &CallGroup, usage: &Usage) -> Option<f64> {
    let table = table_for(price, &usage.tier, group)?;
    // A sum is no single call, so it must not reach the rates for long prompts or the cap on counts.
    let flat = Price {
        per_web_search: table.per_web_search.or(price.per_web_search),
        per_call: None,
        long_context: Vec::new(),
        tiers: Default::default(),
        ..*table
    };
    let parts = 1 + usage.input.max(usage.output) / Usage::MAX_COUNT;
    let part = Usage {
        input: usage.input / parts,
        cache_read: usage.cache_read / parts,
        cache_write: usage.cache_write / parts,
        cache_write_1h: usage.cache_write_1h / parts,
        input_audio: usage.input_audio / parts,
        output: usage.output / parts,
        output_audio: usage.output_audio / parts,
        web_searches: usage.web_searches / parts,
        ..Usage::default()
    };
    let fee = table.per_call.or(price.per_call).unwrap_or_default().as_f64();
    Some(flat.cost(&part).ok()?.as_f64() * parts as f64 + fee * group.calls as f64)
}

pub(super) fn without_caching(usage: &Usage) -> Usage {
    Usage { cache_read: 0, cache_write: 0, cache_write_1h: 0, ..usage.clone() }
}

/// A rate for a million tokens, in words.
pub(super) fn per_million(rate: Option<Rate>) -> String {
    let amount = rate.map(|it| it.cost(1_000_000)).unwrap_or_default().to_string();
    let has_tenths = amount.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 1);
    format!("${amount}{}", if has_tenths { "0" } else { "" })
}

impl Profile<'_> {
    /// What its calls cost at `price`, with each group's counts changed by `change`.
    pub(super) fn cost_at(&self, price: &Price, change: impl Fn(&Usage) -> Usage) -> Option<f64> {
        self.sums.groups.iter().map(|it| cost_of_group(price, it, &change(&it.usage))).sum()
    }

    /// What its calls would have cost on its own model with other counts. It scales what they did
    /// cost, which may have been stated by the provider or priced on another day.
    pub(super) fn cost_if(&self, change: impl Fn(&Usage) -> Usage) -> Option<f64> {
        let listed = self.cost_at(self.price?, Usage::clone).filter(|it| *it > 0.0)?;
        Some(self.cost * self.cost_at(self.price?, change)? / listed)
    }

    /// The part of `price` that applies to its costliest group of calls.
    pub(super) fn usual_table<'p>(&self, price: &'p Price) -> &'p Price {
        let costliest = self.sums.groups.iter().max_by_key(|it| it.cost);
        costliest.and_then(|it| table_for(price, &it.usage.tier, it)).unwrap_or(price)
    }
}
