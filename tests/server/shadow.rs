//! Shadow tests, and what their tests share.

mod lifecycle;
mod limits;
mod mirroring;
mod review;
mod settling;

use futures_util::future::join_all;
use holdgate_loadtest::{Received, Reply};
use http::Method;
use serde_json::{Value, json};

use crate::harness::eventually;
use crate::stage::{CHAT, Stage, task, usage, with};

const TEST: &str = "/api/experiments/copy";
const TEXT_KEY: &str = "server.text_key_env = \"TEXT_KEY\"\n";

/// A shadow test of `other/small`, which passes on 26 pairs that are the same.
fn plan(changes: Value) -> Value {
    let usual = json!({
        "name": "copy", "mode": "shadow", "route": "support", "candidate": "other/small",
        "margin": 0.25, "min_saving": 0.2, "differences": "repeat", "spend_limit_usd": 20,
        "outcome_window": "1500ms", "seed": 7,
    });
    with(usual, changes)
}

/// Like [`plan`], but with a margin that no test here reaches, so that it stays open.
fn open_plan(changes: Value) -> Value {
    plan(with(json!({"margin": 0.01, "min_outcomes": 1000}), changes))
}

pub(crate) fn saying(text: &str) -> Reply {
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    Reply::json(200, json!({"choices": [choice], "usage": usage()}))
}

pub(crate) fn question(number: u64) -> Value {
    json!({"model": "support", "messages": [{"role": "user", "content": format!("Riddle {number}")}]})
}

pub(crate) fn number_in(request: &Received) -> u64 {
    let text = request.json()["messages"][0]["content"].take();
    text.as_str().unwrap().strip_prefix("Riddle ").unwrap().parse().unwrap()
}

/// A provider that says `Marigold.` to the riddles that `differs` picks, and else `Teal.`.
pub(crate) fn differing(differs: fn(u64) -> bool) -> impl Fn(&Received) -> Reply {
    move |request| saying(if differs(number_in(request)) { "Marigold." } else { "Teal." })
}

impl Stage {
    async fn begin(&self, plan: Value) {
        self.post("/api/experiments", plan).await;
    }

    /// Sends each riddle as a job of its own, in order.
    async fn riddles(&self, numbers: std::ops::Range<u64>) {
        for number in numbers {
            let answer = self.call(CHAT, &task(&format!("job-{number}")), &question(number)).await;
            assert_eq!(answer.json()["choices"][0]["message"]["content"], "Teal.");
        }
    }

    async fn riddles_at_once(&self, numbers: std::ops::Range<u64>) {
        join_all(numbers.map(|number| self.riddles(number..number + 1))).await;
    }

    async fn verdict_when(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let read = async || Some(self.get(&format!("{TEST}/verdict")).await).filter(&holds);
        eventually("the verdict", read).await
    }

    async fn verdict_on(&self, pairs: u64) -> Value {
        self.verdict_when(|it| it["arms"]["candidate"]["pairs"] == pairs).await
    }

    async fn final_verdict(&self) -> Value {
        self.verdict_when(|it| it["final"] == true).await
    }

    async fn waiting_pairs(&self) -> Vec<Value> {
        self.get(&format!("{TEST}/pairs?limit=200")).await["pairs"].as_array().unwrap().clone()
    }

    /// Accepts the replies whose text is among `acceptable`, and returns the status.
    async fn label(&self, pair: &Value, acceptable: &[&str]) -> u16 {
        let accepts = |side: &str| acceptable.iter().any(|it| pair[side]["text"] == *it);
        let path = format!("{TEST}/pairs/{}/label", pair["id"].as_str().unwrap());
        let label = json!({"a": accepts("a"), "b": accepts("b")});
        self.ask_by(Method::PUT, &path, Some(&label)).await.status.as_u16()
    }

    /// What `holdgate verify` makes of the test's record.
    async fn verified(&self) -> Value {
        self.write("record.json", self.get(&format!("{TEST}/record")).await.to_string());
        self.run_json("verify record.json --card card.html").await
    }
}
