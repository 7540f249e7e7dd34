//! Counts that follow from the request itself, so that a change to it changes what it costs.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::Value;

use super::behaviour::Tokens;
use super::output::Refusal;
use crate::listener::lock;

const BYTES_PER_TOKEN: u64 = 4;
/// Like OpenAI's, the cache holds the starts of prompts from 1,024 tokens on, in steps of 128.
const STEP_TOKENS: u64 = 128;
const FEWEST_CACHED: u64 = 1024;
/// The cache is emptied at this size, so that a long run does not grow.
const MOST_STARTS: usize = 1_000_000;

/// The request field `mock_counted`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Counted {
    answer: u64,
    /// The reasoning tokens at a medium effort.
    #[serde(default)]
    reasoning: u64,
}

/// The hashes of the starts of earlier prompts, each with its model.
#[derive(Default)]
pub(super) struct PromptCache(Mutex<HashSet<u64>>);

impl PromptCache {
    /// Stores the prompt, and returns how many tokens at its start were there before.
    fn read_and_write(&self, model: &str, prompt: &str) -> u64 {
        let (mut starts, mut hasher, mut cached) = (lock(&self.0), DefaultHasher::new(), 0);
        if starts.len() >= MOST_STARTS {
            starts.clear();
        }
        model.hash(&mut hasher);
        for step in prompt.as_bytes().chunks_exact((STEP_TOKENS * BYTES_PER_TOKEN) as usize) {
            hasher.write(step);
            cached += if starts.insert(hasher.finish()) { 0 } else { STEP_TOKENS };
        }
        if cached >= FEWEST_CACHED { cached } else { 0 }
    }

    /// The counts of a request that has `mock_counted`.
    pub(super) fn count(&self, request: &Value, prompt: &str) -> Result<Option<Tokens>, Refusal> {
        let Some(counted) = request.get("mock_counted") else { return Ok(None) };
        let Counted { answer, reasoning } = Counted::deserialize(counted)
            .map_err(|error| Refusal::bad_request(format!("`mock_counted`: {error}")))?;
        let efforts = [
            &request["reasoning_effort"],
            &request["reasoning"]["effort"],
            &request["output_config"]["effort"],
        ];
        let reasoning = match efforts.into_iter().find_map(Value::as_str) {
            Some("none" | "minimal") => 0,
            Some("low") => reasoning / 2,
            Some("medium") | None => reasoning,
            Some(_) => reasoning.saturating_mul(2),
        };
        Ok(Some(Tokens {
            input: (prompt.len() as u64).div_ceil(BYTES_PER_TOKEN),
            cached: self.read_and_write(request["model"].as_str().unwrap_or_default(), prompt),
            output: answer.saturating_add(reasoning),
            reasoning,
        }))
    }
}
