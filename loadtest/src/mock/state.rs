//! What one mock remembers between calls.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Account;
use super::behaviour::{Behaviour, Tokens};
use super::counting::PromptCache;
use crate::listener::lock;

/// Older responses are forgotten, so that a long run does not grow.
const STORED_RESPONSES: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelTotals {
    pub calls: u64,
    /// Streams that waited for a hang-up, and got it. `calls` leaves them out.
    pub abandoned: u64,
    /// Includes `cached_tokens`.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
}

pub(super) struct State {
    pub(super) account: Account,
    pub(super) cache: PromptCache,
    behaviours: Mutex<BTreeMap<String, Behaviour>>,
    totals: Mutex<BTreeMap<String, ModelTotals>>,
    /// Ids with their JSON, oldest first.
    responses: Mutex<VecDeque<(String, String)>>,
    last_call: Mutex<Option<(HeaderMap, Bytes)>>,
    next_id: AtomicU64,
}

impl State {
    pub(super) fn new() -> Self {
        Self {
            account: Account::default(),
            cache: PromptCache::default(),
            behaviours: Mutex::default(),
            totals: Mutex::default(),
            responses: Mutex::default(),
            last_call: Mutex::default(),
            // A random start keeps one mock's ids from meaning anything to another.
            next_id: AtomicU64::new(rand::random()),
        }
    }

    pub(super) fn new_id(&self) -> String {
        format!("{:016x}", self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    pub(super) fn set_behaviour(&self, model: &str, behaviour: Behaviour) {
        lock(&self.behaviours).insert(model.into(), behaviour);
    }

    pub(super) fn behaviour(&self, model: &str) -> Behaviour {
        lock(&self.behaviours).get(model).copied().unwrap_or_default()
    }

    pub(super) fn model_names(&self) -> Vec<String> {
        lock(&self.behaviours).keys().cloned().collect()
    }

    pub(super) fn count(&self, model: &str, tokens: Tokens) {
        let mut totals = lock(&self.totals);
        let totals = totals.entry(model.into()).or_default();
        totals.calls += 1;
        totals.input_tokens = totals.input_tokens.saturating_add(tokens.input);
        totals.cached_tokens = totals.cached_tokens.saturating_add(tokens.cached);
        totals.output_tokens = totals.output_tokens.saturating_add(tokens.output);
    }

    pub(super) fn count_abandoned(&self, model: &str) {
        lock(&self.totals).entry(model.into()).or_default().abandoned += 1;
    }

    pub(super) fn totals(&self) -> BTreeMap<String, ModelTotals> {
        lock(&self.totals).clone()
    }

    pub(super) fn remember_call(&self, headers: HeaderMap, body: Bytes) {
        *lock(&self.last_call) = Some((headers, body));
    }

    pub(super) fn last_call(&self) -> Option<Value> {
        let (headers, body) = lock(&self.last_call).clone()?;
        let text = String::from_utf8_lossy;
        let headers = headers.iter().map(|(name, value)| (name.as_str(), text(value.as_bytes())));
        Some(json!({"headers": headers.collect::<Value>(), "body": text(&body)}))
    }

    pub(super) fn store_response(&self, id: String, response: &Value) {
        let mut responses = lock(&self.responses);
        if responses.len() == STORED_RESPONSES {
            responses.pop_front();
        }
        responses.push_back((id, response.to_string()));
    }

    pub(super) fn stored_response(&self, id: &str) -> Option<Value> {
        let responses = lock(&self.responses);
        serde_json::from_str(&responses.iter().rfind(|(stored, _)| stored == id)?.1).ok()
    }
}
