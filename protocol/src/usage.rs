//! Reads the token counts and the charge in a provider's `usage` object, noting any that is bad.

use std::cell::Cell;

use holdgate_pricing::{Usage, Usd};

use crate::json::{Json, Object};

/// xAI counts 10¹⁰ ticks to the dollar.
const UNITS_PER_TICK: u128 = 100;

/// What a reply says that it used.
#[derive(Debug)]
#[non_exhaustive]
pub struct Counted {
    pub usage: Usage,
    /// What the provider says it charged.
    pub reported: Option<Usd>,
    /// Whether a count is missing or is not a whole number, in which case no price applies.
    pub is_malformed: bool,
}

/// Reads counts, and remembers whether any of them was malformed.
#[derive(Default)]
pub(crate) struct Counter {
    is_malformed: Cell<bool>,
}

impl Counter {
    pub(crate) fn get(&self, value: Json<'_>) -> Option<u64> {
        if value.is_null() {
            return None;
        }
        let whole = || {
            let number = value.as_number()?.parse::<f64>().ok();
            number.filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64)
        };
        let count = value.as_u64().or_else(whole);
        self.is_malformed.update(|was| was || count.is_none());
        count
    }

    pub(crate) fn or_zero(&self, value: Json<'_>) -> u64 {
        self.get(value).unwrap_or(0)
    }

    pub(crate) fn required(&self, count: Option<u64>) -> u64 {
        self.is_malformed.update(|was| was || count.is_none());
        count.unwrap_or(0)
    }
}

/// Whether Anthropic leaves a refusal of this category unbilled, if it came before any output.
pub fn is_free_refusal(category: Option<&str>) -> bool {
    matches!(category, None | Some("cyber" | "cryptanalysis" | "general_harms"))
}

/// The charge that the provider states. It is an error if the provider states only part of it.
fn reported_cost(usage: &Object<'_>) -> Result<Option<Usd>, ()> {
    let amount = |value: Json<'_>| value.as_number()?.parse::<Usd>().ok();
    match amount(usage.get("cost")) {
        Some(fee) if usage.get("is_byok").is_true() => Ok(Some(
            fee + amount(usage.get("cost_details").get("upstream_inference_cost")).ok_or(())?,
        )),
        Some(cost) => Ok(Some(cost)),
        None => {
            let ticks = usage.get("cost_in_usd_ticks").as_u64();
            Ok(ticks.map(|ticks| Usd::from_units(u128::from(ticks) * UNITS_PER_TICK)))
        }
    }
}

/// Counts `usage` with an API's own `read`. Returns `None` if nothing was counted, because a server
/// that does not count sends zeros, and no call is free.
pub(crate) fn count(usage: &Object<'_>, read: impl FnOnce(&Counter) -> Usage) -> Option<Counted> {
    let counter = Counter::default();
    let mut counts = read(&counter);
    let reported = reported_cost(usage);
    counts.unrated_charge |= reported.is_err();
    let reported = reported.unwrap_or_default();
    (counts.input > 0 || counts.output > 0 || reported.is_some()).then(|| Counted {
        usage: counts,
        reported,
        is_malformed: counter.is_malformed.get(),
    })
}
