//! How a model behaves, and what that gives for one prompt.

use std::time::Duration;

use rand::RngExt;
use serde::{Deserialize, Deserializer};

use super::{RIGHT, WRONG};
use crate::seed::seeded_by;

const CACHE_HIT_SHARE: f64 = 0.25;

/// In JSON every key is optional, and `latency` is `latency_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Behaviour {
    /// The share of prompts answered `right`.
    #[serde(deserialize_with = "share")]
    pub success_rate: f64,
    /// The mean; a call has from half to one and a half times as many. On a quarter of calls,
    /// half of them are cached.
    pub input_tokens: u64,
    /// The mean, spread in the same way. A quarter of them are reasoning.
    pub output_tokens: u64,
    /// The share of prompts answered with status 500, each of them on every try.
    #[serde(deserialize_with = "share")]
    pub error_rate: f64,
    /// The wait before a reply's first byte.
    #[serde(rename = "latency_ms", deserialize_with = "milliseconds")]
    pub latency: Duration,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            success_rate: 1.0,
            input_tokens: 1000,
            output_tokens: 100,
            error_rate: 0.0,
            latency: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tokens {
    /// Includes `cached`.
    pub(super) input: u64,
    #[serde(default)]
    pub(super) cached: u64,
    /// Includes `reasoning`.
    pub(super) output: u64,
    #[serde(default)]
    pub(super) reasoning: u64,
}

impl Tokens {
    pub(super) fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

pub(super) struct Draw {
    pub(super) fails: bool,
    pub(super) word: &'static str,
    pub(super) tokens: Tokens,
}

impl Behaviour {
    pub(super) fn draw(&self, model: &str, prompt: &str) -> Draw {
        let mut random = seeded_by(&[model, prompt]);
        let fails = random.random::<f64>() < self.error_rate;
        let word = if random.random::<f64>() < self.success_rate { RIGHT } else { WRONG };
        let is_cached = random.random_bool(CACHE_HIT_SHARE);
        let [input, output] = [self.input_tokens, self.output_tokens]
            .map(|mean| random.random_range(mean - mean / 2..=mean.saturating_add(mean / 2)));
        let cached = if is_cached { input / 2 } else { 0 };
        Draw { fails, word, tokens: Tokens { input, cached, output, reasoning: output / 4 } }
    }
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    match f64::deserialize(deserializer)? {
        share @ 0.0..=1.0 => Ok(share),
        other => Err(serde::de::Error::custom(format!("{other} is not a rate from 0 to 1"))),
    }
}

fn milliseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    u64::deserialize(deserializer).map(Duration::from_millis)
}
