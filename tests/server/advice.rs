//! Advice, and what its tests share.

mod candidates;
mod ledger;
mod plans;
mod planted;
mod promotions;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::Holdgate;
use crate::stage::with;

fn dollars(amount: &Value) -> f64 {
    amount.as_str().unwrap_or_else(|| panic!("{amount} is no amount")).parse().unwrap()
}

/// A chat whose prompt, as the mock counts it, has about `tokens` tokens and begins with `start`.
fn chat(model: &str, start: &str, tokens: usize, answer: u64) -> Value {
    let content = format!("{start} {}", "word".repeat(tokens));
    let messages = json!([{"role": "user", "content": content}]);
    json!({"model": model, "messages": messages, "mock_counted": {"answer": answer}})
}

/// A reported call of 500 tokens in and 100 out that began `minutes` ago, with `changes`.
fn reported(id: impl ToString, minutes: i64, changes: Value) -> Value {
    let at = Timestamp::now() - SignedDuration::from_mins(minutes);
    let usual = json!({
        "id": id.to_string(), "agent": "importer", "model": "mock/large", "at": at,
        "input_tokens": 500, "output_tokens": 100,
    });
    with(usual, changes)
}

impl Holdgate {
    async fn advice(&self) -> Vec<Value> {
        self.get("/api/advice").await["advice"].as_array().unwrap().clone()
    }

    async fn only_advice(&self) -> Value {
        let [item] = self.advice().await.try_into().unwrap();
        item
    }

    async fn import_calls(&self, calls: impl IntoIterator<Item = Value>) {
        self.post("/api/import", json!({"calls": Value::from_iter(calls)})).await;
    }

    /// Sends `body` as so many jobs of `agent`. An empty name stands for none.
    async fn ask_often(&self, agent: &str, times: u64, body: &Value) {
        for _ in 0..times {
            let answer = self.call("/chat/completions", &[("x-holdgate-agent", agent)], body).await;
            assert_eq!(answer.status, 200, "{}", answer.text());
        }
    }
}
