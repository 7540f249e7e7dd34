//! Turns genai-prices' amounts into the price table that holds at one moment.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::DateTime;
use serde_json::Value;

use super::data::{Amounts, Model};
use crate::{LongContext, Price, Rate, Tier, Usd};

/// holdgate bills these as plain output, which is right only where the rates agree.
const OTHER_OUTPUT: [&str; 3] = ["output_image_mtok", "output_video_mtok", "output_reasoning_mtok"];
/// The conditions by which a reply names its tier.
const TIER_CONDITIONS: [&str; 3] = ["service_tier", "speed", "processing"];
const HIGHEST_RATE: Usd = Usd::from_dollars(10_000);

fn free() -> Price {
    let nothing = Some(Rate::from_units(0));
    Price { input: nothing, output: nothing, ..Price::default() }
}

pub(super) fn price_at(model: &Model, at: DateTime) -> Option<Price> {
    let in_force = model.prices.iter().rfind(|it| model.is_in_force(it, at));
    let standard = stated(&in_force.or(model.prices.first())?.prices);
    if standard.is_empty() {
        return model.id.ends_with(":free").then(free);
    }
    let mut tiers = BTreeMap::new();
    // The first variant that sets an amount wins, so it is applied last.
    for variant in model.variants().iter().rev().filter(|it| model.is_in_force(it, at)) {
        if let Some((condition, Value::String(name))) = variant.when.first_key_value()
            && variant.when.len() == 1
            && TIER_CONDITIONS.contains(&condition.as_str())
            && Tier::new(name) != Tier::Base
        {
            let amounts = tiers.entry(name.clone()).or_insert_with(|| standard.clone());
            amounts.extend(stated(&variant.prices));
        }
    }
    let tiers = tiers.into_iter().map(|(name, it)| (name, by_context(&it).unwrap_or_default()));
    Some(Price { tiers: tiers.collect(), ..by_context(&standard)? })
}

fn stated(amounts: &Amounts) -> Amounts {
    amounts.clone().into_iter().filter(|(_, amount)| !amount.is_null()).collect()
}

/// The steps of an amount that rises with the input: from which count, and to what.
fn steps(amount: &Value) -> impl Iterator<Item = (u64, &Value)> {
    let steps = amount["tiers"].as_array().into_iter().flatten();
    steps.filter_map(|step| Some((step["start"].as_u64()?, &step["price"])))
}

fn by_context(amounts: &Amounts) -> Option<Price> {
    let thresholds: BTreeSet<_> = amounts.values().flat_map(steps).map(|it| it.0).collect();
    let long = thresholds.into_iter().map(|above| LongContext {
        above,
        prices: flat(amounts, above.saturating_add(1)).unwrap_or_default(),
    });
    Some(Price { long_context: long.collect(), ..flat(amounts, 0)? })
}

fn amount_at(amount: &Value, input_tokens: u64) -> Option<Usd> {
    let passed = steps(amount).filter(|it| input_tokens > it.0).max_by_key(|it| it.0);
    match passed.map_or(amount.get("base").unwrap_or(amount), |it| it.1) {
        Value::String(text) => text.parse().ok(),
        other => other.as_number()?.to_string().parse().ok(),
    }
}

/// Returns `None` where the cost of tokens cannot be told. Dropping only the rate at fault would
/// bill its tokens at a fallback rate.
fn flat(amounts: &Amounts, input_tokens: u64) -> Option<Price> {
    let amounts = amounts.iter().map(|(key, it)| Some((&**key, amount_at(it, input_tokens)?)));
    let amounts: BTreeMap<_, _> = amounts.collect::<Option<_>>()?;
    let mut is_too_high = false;
    let mut rate = |key| {
        let per_million = *amounts.get(key)?;
        is_too_high |= per_million > HIGHEST_RATE;
        Some(Rate::from_units(((per_million.units() + 500_000) / 1_000_000) as u64))
    };
    let is_output_plain = (OTHER_OUTPUT.iter().filter_map(|key| amounts.get(key)))
        .all(|other| Some(other) == amounts.get("output_mtok"));
    let tokens = Price {
        input: rate("input_mtok"),
        output: if is_output_plain { rate("output_mtok") } else { None },
        cache_read: rate("cache_read_mtok"),
        cache_write: rate("cache_write_mtok").or_else(|| rate("cache_write_5m_mtok")),
        cache_write_1h: rate("cache_write_1h_mtok"),
        input_audio: rate("input_audio_mtok"),
        output_audio: rate("output_audio_mtok"),
        ..Price::default()
    };
    let tokens = if amounts.keys().eq(&["requests_kcount"]) { free() } else { tokens };
    let fee = |key| amounts.get(key).map(|it| Usd::from_units((it.units() + 500) / 1000));
    (tokens != Price::default() && !is_too_high).then(|| Price {
        per_web_search: fee("web_searches_kcount"),
        per_call: fee("requests_kcount"),
        ..tokens
    })
}
