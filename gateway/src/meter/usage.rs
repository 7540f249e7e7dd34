//! A provider's `usage` object, in each endpoint's shape, as one set of counts.

use std::cell::Cell;

use holdgate_ledger::Endpoint;
use holdgate_pricing::{Tier, Usage, Usd};
use serde_json::Value;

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
    fn get(&self, value: &Value) -> Option<u64> {
        let whole =
            || value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64);
        let count = value.as_u64().or_else(whole);
        self.is_malformed.update(|was| was || (count.is_none() && !value.is_null()));
        count
    }

    fn or_zero(&self, value: &Value) -> u64 {
        self.get(value).unwrap_or(0)
    }

    fn required(&self, count: Option<u64>) -> u64 {
        self.is_malformed.update(|was| was || count.is_none());
        count.unwrap_or(0)
    }

    fn chat(&self, usage: &Value, has_output: bool) -> Usage {
        let (prompt, completion) =
            (&usage["prompt_tokens_details"], &usage["completion_tokens_details"]);
        let total = self.get(&usage["total_tokens"]);
        let input =
            self.required(self.get(&usage["prompt_tokens"]).or(total.filter(|_| !has_output)));
        // Some providers show reasoning only in the total.
        let output =
            self.get(&usage["completion_tokens"]).max(total.map(|it| it.saturating_sub(input)));
        let cached = [
            &prompt["cached_tokens"],
            &usage["prompt_cache_hit_tokens"],
            &usage["num_cached_tokens"],
            &usage["cached_tokens"],
        ];
        Usage {
            input,
            cache_read: cached.into_iter().find_map(|it| self.get(it)).unwrap_or(0),
            cache_write: self.or_zero(&prompt["cache_write_tokens"]),
            input_audio: self.or_zero(&prompt["audio_tokens"]),
            output: if has_output { self.required(output) } else { 0 },
            output_audio: self.or_zero(&completion["audio_tokens"]),
            reasoning: self.or_zero(&completion["reasoning_tokens"]),
            unrated_charge: self.or_zero(&prompt["cache_write_tokens_details"]["ttl_12h_tokens"])
                > 0,
            ..Usage::default()
        }
    }

    fn responses(&self, usage: &Value) -> Usage {
        let details = &usage["input_tokens_details"];
        Usage {
            input: self.required(self.get(&usage["input_tokens"])),
            cache_read: self.or_zero(&details["cached_tokens"]),
            cache_write: self.or_zero(&details["cache_write_tokens"]),
            output: self.required(self.get(&usage["output_tokens"])),
            reasoning: self.or_zero(&usage["output_tokens_details"]["reasoning_tokens"]),
            unrated_charge: self.or_zero(&details["cache_write_tokens_details"]["ttl_12h_tokens"])
                > 0,
            ..Usage::default()
        }
    }

    fn messages(&self, usage: &Value) -> Usage {
        let iterations = usage["iterations"].as_array().map(Vec::as_slice).unwrap_or_default();
        // Compaction is outside the top-level counts; `message` entries are inside them.
        let parts =
            || [usage].into_iter().chain(iterations.iter().filter(|it| it["type"] == "compaction"));
        let sum = |pointer| {
            let counts = parts().filter_map(|part| self.get(part.pointer(pointer)?));
            counts.reduce(u64::saturating_add)
        };
        let cache_read = sum("/cache_read_input_tokens").unwrap_or(0);
        let cache_write = sum("/cache_creation_input_tokens").unwrap_or(0);
        let tier =
            usage["speed"].as_str().filter(|it| *it == "fast").or(usage["service_tier"].as_str());
        let has_own_model =
            |it: &Value| it["type"] == "advisor_message" || it["type"] == "fallback_message";
        Usage {
            input: self
                .required(sum("/input_tokens"))
                .saturating_add(cache_read)
                .saturating_add(cache_write),
            cache_read,
            cache_write,
            cache_write_1h: sum("/cache_creation/ephemeral_1h_input_tokens").unwrap_or(0),
            output: self.required(sum("/output_tokens")),
            reasoning: self.or_zero(&usage["output_tokens_details"]["thinking_tokens"]),
            web_searches: self.or_zero(&usage["server_tool_use"]["web_search_requests"]),
            tier: Tier::new(tier.unwrap_or_default()),
            unrated_charge: usage["inference_geo"] == "us" || iterations.iter().any(has_own_model),
            ..Usage::default()
        }
    }
}

/// `Err` where the provider names a charge but not all of it.
fn reported_cost(usage: &Value) -> Result<Option<Usd>, ()> {
    let amount = |value: &Value| value.as_number()?.to_string().parse::<Usd>().ok();
    match amount(&usage["cost"]) {
        Some(fee) if usage["is_byok"] == true => {
            Ok(Some(fee + amount(&usage["cost_details"]["upstream_inference_cost"]).ok_or(())?))
        }
        Some(cost) => Ok(Some(cost)),
        None => {
            let ticks = usage["cost_in_usd_ticks"].as_u64();
            Ok(ticks.map(|ticks| Usd::from_units(u128::from(ticks) * UNITS_PER_TICK)))
        }
    }
}

/// `None` where nothing was counted: a server that does not count sends zeros, and no call is free.
pub(super) fn read(endpoint: Endpoint, usage: &Value) -> Option<Counted> {
    usage.as_object()?;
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
