//! A provider's `usage` object, in each endpoint's shape, as one set of counts.

use std::cell::Cell;

use holdgate_ledger::Endpoint;
use holdgate_pricing::{Tier, Usage, Usd};

use crate::json::{Json, Object};

/// xAI counts 10¹⁰ ticks to the dollar.
const UNITS_PER_TICK: u128 = 100;

#[derive(Debug)]
pub(crate) struct Counted {
    pub(crate) usage: Usage,
    /// What the provider says it charged.
    pub(crate) reported: Option<Usd>,
    /// A count is missing or is no whole number, so no price applies.
    pub(crate) is_malformed: bool,
}

/// Reads counts, and remembers whether any was not one.
#[derive(Default)]
struct Counter {
    is_malformed: Cell<bool>,
}

impl Counter {
    fn get(&self, value: Json<'_>) -> Option<u64> {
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

    fn or_zero(&self, value: Json<'_>) -> u64 {
        self.get(value).unwrap_or(0)
    }

    fn required(&self, count: Option<u64>) -> u64 {
        self.is_malformed.update(|was| was || count.is_none());
        count.unwrap_or(0)
    }

    fn chat(&self, usage: &Object<'_>, has_output: bool) -> Usage {
        let (prompt, completion) = (
            usage.get("prompt_tokens_details").object(),
            usage.get("completion_tokens_details").object(),
        );
        let total = self.get(usage.get("total_tokens"));
        let input =
            self.required(self.get(usage.get("prompt_tokens")).or(total.filter(|_| !has_output)));
        // Some providers show reasoning only in the total.
        let output =
            self.get(usage.get("completion_tokens")).max(total.map(|it| it.saturating_sub(input)));
        let cached = [
            prompt.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("num_cached_tokens"),
            usage.get("cached_tokens"),
        ];
        Usage {
            input,
            cache_read: cached.into_iter().find_map(|it| self.get(it)).unwrap_or(0),
            cache_write: self.or_zero(prompt.get("cache_write_tokens")),
            input_audio: self.or_zero(prompt.get("audio_tokens")),
            output: if has_output { self.required(output) } else { 0 },
            output_audio: self.or_zero(completion.get("audio_tokens")),
            reasoning: self.or_zero(completion.get("reasoning_tokens")),
            unrated_charge: self
                .or_zero(prompt.get("cache_write_tokens_details").get("ttl_12h_tokens"))
                > 0,
            ..Usage::default()
        }
    }

    fn responses(&self, usage: &Object<'_>) -> Usage {
        let details = usage.get("input_tokens_details").object();
        Usage {
            input: self.required(self.get(usage.get("input_tokens"))),
            cache_read: self.or_zero(details.get("cached_tokens")),
            cache_write: self.or_zero(details.get("cache_write_tokens")),
            output: self.required(self.get(usage.get("output_tokens"))),
            reasoning: self.or_zero(usage.get("output_tokens_details").get("reasoning_tokens")),
            unrated_charge: self
                .or_zero(details.get("cache_write_tokens_details").get("ttl_12h_tokens"))
                > 0,
            ..Usage::default()
        }
    }

    fn messages(&self, usage: &Object<'_>) -> Usage {
        let iterations = || usage.get("iterations").items();
        // Compaction is outside the top-level counts; `message` entries are inside them.
        let compactions: Vec<_> =
            iterations().filter(|it| it.get("type").is("compaction")).collect();
        let sum = |path: &[&str]| {
            let (first, rest) = path.split_first()?;
            let parts = compactions.iter().map(|part| part.get(first)).chain([usage.get(first)]);
            let counts =
                parts.filter_map(|part| self.get(rest.iter().fold(part, |it, name| it.get(name))));
            counts.reduce(u64::saturating_add)
        };
        let cache_read = sum(&["cache_read_input_tokens"]).unwrap_or(0);
        let cache_write = sum(&["cache_creation_input_tokens"]).unwrap_or(0);
        let speed = usage.get("speed").as_str().filter(|it| it == "fast");
        let has_own_model = |it: Json<'_>| {
            matches!(
                it.get("type").as_str().as_deref(),
                Some("advisor_message" | "fallback_message")
            )
        };
        Usage {
            input: self
                .required(sum(&["input_tokens"]))
                .saturating_add(cache_read)
                .saturating_add(cache_write),
            cache_read,
            cache_write,
            cache_write_1h: sum(&["cache_creation", "ephemeral_1h_input_tokens"]).unwrap_or(0),
            output: self.required(sum(&["output_tokens"])),
            reasoning: self.or_zero(usage.get("output_tokens_details").get("thinking_tokens")),
            web_searches: self.or_zero(usage.get("server_tool_use").get("web_search_requests")),
            tier: Tier::new(&speed.or(usage.get("service_tier").as_str()).unwrap_or_default()),
            unrated_charge: usage.get("inference_geo").is("us") || iterations().any(has_own_model),
            ..Usage::default()
        }
    }
}

/// `Err` where the provider names a charge but not all of it.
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

/// `None` where nothing was counted: a server that does not count sends zeros, and no call is free.
pub(super) fn read(endpoint: Endpoint, usage: &Object<'_>) -> Option<Counted> {
    let counter = Counter::default();
    let mut counts = match endpoint {
        Endpoint::Responses => counter.responses(usage),
        Endpoint::Messages => counter.messages(usage),
        _ => counter.chat(usage, endpoint != Endpoint::Embeddings),
    };
    let reported = reported_cost(usage);
    counts.unrated_charge |= reported.is_err();
    let reported = reported.unwrap_or_default();
    (counts.input > 0 || counts.output > 0 || reported.is_some()).then(|| Counted {
        usage: counts,
        reported,
        is_malformed: counter.is_malformed.get(),
    })
}
