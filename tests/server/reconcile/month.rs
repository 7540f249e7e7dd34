//! A server and a mock provider with a past. Today's calls pass through the gateway. Those of
//! earlier days go to the mock, whose clock is set back, and their replies' usage is imported.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use holdgate_loadtest::{Account, BillFormat, MockProvider};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Holdgate, mock, text};
use crate::stage::with;

pub(super) const LARGE: &str = "large-5-5";
pub(super) const SMALL: &str = "small-2";

pub(super) struct Month {
    pub(super) holdgate: Holdgate,
    pub(super) mock: MockProvider,
    /// Token counts are multiples of this.
    step: u64,
    reports: AtomicU64,
}

fn time(days_ago: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days_ago)
}

pub(super) fn day(days_ago: i64) -> String {
    time(days_ago).strftime("%F").to_string()
}

impl Month {
    pub(super) async fn start(step: u64) -> Self {
        let env = [("BILL_KEY", Account::ADMIN_KEY), ("PLAIN_KEY", "sk-an-ordinary-key")];
        let (holdgate, mock) = (Holdgate::new("", &env), mock().await);
        let mut month = Self { holdgate, mock, step, reports: AtomicU64::new(0) };
        month.account().set_rates(LARGE, [2.0, 0.5, 8.0]);
        month.account().set_rates(SMALL, [1.0, 0.1, 5.0]);
        month.holdgate.write_config(&month.config(""));
        month.holdgate.launch().await;
        month
    }

    pub(super) fn config(&self, more: &str) -> String {
        format!(
            "providers.mock.base_url = '{}'
             prices.{LARGE} = {{ input = 2, cache_read = 0.5, output = 8, per_web_search = 0.01 }}
             prices.{SMALL} = {{ input = 1, cache_read = 0.1, output = 5 }}
             {more}",
            self.mock.base_url()
        )
    }

    pub(super) fn account(&self) -> &Account {
        self.mock.account()
    }

    pub(super) fn at(&self, days_ago: i64) -> &Account {
        self.account().set_time(Some(time(days_ago)));
        self.account()
    }

    /// Makes a call with these input, cached and output tokens, and returns a report of its reply.
    pub(super) async fn call(&self, base_url: &str, model: &str, tokens: [u64; 3]) -> Value {
        let usage = json!({model: {"input": tokens[0], "cached": tokens[1], "output": tokens[2]}});
        let body = json!({"model": model, "messages": [], "mock_usage": usage});
        let url = format!("{base_url}/chat/completions");
        let reply = self.holdgate.client.post(&url, &body).await.unwrap().json();
        let usage = &reply["usage"];
        json!({
            "model": model, "response_id": reply["id"], "input_tokens": usage["prompt_tokens"],
            "cache_read_tokens": usage["prompt_tokens_details"]["cached_tokens"],
            "output_tokens": usage["completion_tokens"],
        })
    }

    /// A call that holdgate does not see. It costs $2.70 on [`LARGE`].
    pub(super) async fn bypass(&self, days_ago: i64, model: &str) -> Value {
        self.at(days_ago);
        self.call(&self.mock.base_url(), model, [700_000, 200_000, 200_000]).await
    }

    fn dated(&self, days_ago: i64, call: Value) -> Value {
        let id = self.reports.fetch_add(1, Ordering::Relaxed).to_string();
        with(call, json!({"id": id, "provider": "mock", "at": time(days_ago)}))
    }

    pub(super) async fn report(&self, days_ago: i64, call: Value) {
        self.holdgate.post("/api/import", json!({"calls": [self.dated(days_ago, call)]})).await;
    }

    /// A few calls to both models on each day, in amounts that vary.
    pub(super) async fn traffic(&self, days_ago: Range<i64>) {
        let mut calls = Vec::new();
        for days_ago in days_ago.rev() {
            self.at(days_ago);
            for (nth, model) in (days_ago as u64..).zip([LARGE, SMALL, LARGE, SMALL, LARGE]) {
                let tokens = [4 + nth % 7, nth % 3, 1 + nth % 4].map(|count| count * self.step);
                if days_ago == 0 {
                    self.call(&self.holdgate.gateway, model, tokens).await;
                } else {
                    let call = self.call(&self.mock.base_url(), model, tokens).await;
                    calls.push(self.dated(days_ago, call));
                }
            }
        }
        self.holdgate.post("/api/import", json!({"calls": calls})).await;
    }

    /// The exit status and the report for the mock's bill, which is left in the file `bill`.
    pub(super) async fn reconcile(&self, format: BillFormat, options: &str) -> (i32, Value) {
        self.holdgate.write("bill", self.account().bill(format));
        let line = format!("reconcile bill --provider mock --admin ADMIN --json {options}");
        let output = self.holdgate.run(&line).await;
        let report = serde_json::from_slice(&output.stdout);
        (
            output.status.code().unwrap(),
            report.unwrap_or_else(|_| panic!("{}", text(&output.stderr))),
        )
    }
}
