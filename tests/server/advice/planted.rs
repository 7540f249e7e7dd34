//! Waste of each kind is planted on the mock and then fixed, and advice must have foretold that.

use holdgate_loadtest::{Client, MockProvider};
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{chat, dollars, reported};
use crate::harness::{Holdgate, assert_says, mock};
use crate::stage::{CHAT, with};

/// The plants, from the largest saving down, each with the kind of advice that should find it.
const PLANTS: [(&str, &str); 8] = [
    ("tagger", "cheaper_model"),
    ("template", "prompt_caching"),
    ("thinker", "reasoning_effort"),
    ("looper", "runaway_jobs"),
    ("talker", "prompt_caching"),
    ("nightly", "flex_or_batch"),
    ("repeater", "failed_and_repeated_calls"),
    ("breaker", "failed_and_repeated_calls"),
];
const NIGHTS: i64 = 3;

struct Field {
    holdgate: Holdgate,
    mock: MockProvider,
    /// Whether its agents have followed the advice.
    is_fixed: bool,
    cap: f64,
}

impl Field {
    async fn new(is_fixed: bool, cap: f64) -> Self {
        let mock = mock().await;
        let config = format!(
            "providers.mock.base_url = '{}'
             prices.large = {{ input = 100, cache_read = 10, output = 400 }}
             prices.small = {{ input = 10, cache_read = 1, output = 40, tiers.flex = {{ input = 5, output = 20 }} }}",
            mock.base_url()
        );
        Self { holdgate: Holdgate::start(&config).await, mock, is_fixed, cap }
    }

    /// What the mock has served so far, at the prices above.
    fn bill(&self) -> f64 {
        let cost = |(model, it): (String, holdgate_loadtest::ModelTotals)| {
            let tokens = 10 * (it.input_tokens - it.cached_tokens)
                + it.cached_tokens
                + 40 * it.output_tokens;
            tokens as f64 * if model == "large" { 1e-5 } else { 1e-6 }
        };
        self.mock.totals().into_iter().map(cost).sum()
    }

    /// Returns the call's cost.
    async fn send(&self, agent: &str, job: u64, body: &Value) -> f64 {
        let task = format!("{agent}-{job}");
        let headers = [("x-holdgate-agent", agent), ("x-holdgate-task", &task)];
        let answer = self.holdgate.call(CHAT, &headers, body).await;
        answer.header("x-holdgate-cost").unwrap().parse().unwrap()
    }

    /// Runs one day of an agent's work, and returns what it cost.
    async fn run(&self, agent: &str) -> f64 {
        if agent == "nightly" {
            return self.nightly().await;
        }
        let before = self.bill();
        let mut random = ChaCha8Rng::seed_from_u64(7);
        for job in 0..if agent == "looper" { 100 } else { 50 } {
            self.job(agent, job, random.random_range(100..300)).await;
        }
        self.bill() - before
    }

    async fn job(&self, agent: &str, job: u64, size: usize) {
        let (is_fixed, own) = (self.is_fixed, job.to_string());
        let plain = |size| chat("small", &own, size, 20);
        match agent {
            "tagger" => {
                let model = if is_fixed { "small" } else { "large" };
                self.send(agent, job, &chat(model, &own, 3 * size, 20)).await;
            }
            // The job's id stands before the instructions, or after them.
            "template" => {
                let [rules, ticket] =
                    ["rule".repeat(5000), format!("{own:>4}{}", "x".repeat(size))];
                let content = if is_fixed { rules + &ticket } else { ticket + &rules };
                self.send(agent, job, &chat("small", &content, 0, 20)).await;
            }
            "thinker" => {
                let counted = json!({"answer": 20, "reasoning": 10 * size});
                let effort = if is_fixed { "low" } else { "medium" };
                let asked = json!({"mock_counted": counted, "reasoning_effort": effort});
                self.send(agent, job, &with(plain(size), asked)).await;
            }
            "looper" => {
                let mut spent = 0.0;
                for step in 0..if job % 40 == 5 { 100 } else { 2 } {
                    if !is_fixed || spent < self.cap {
                        spent += self.send(agent, job, &plain(size + 400 - step)).await;
                    }
                }
            }
            // The turn's number stands before the conversation, or nowhere.
            "talker" if job < 12 => {
                for turn in 0..4 {
                    let start = format!("talk {own} {}", if is_fixed { 0 } else { turn });
                    let length = 1500 + 300 * job as usize + 400 * turn;
                    self.send(agent, job, &chat("small", &start, length, 20)).await;
                }
            }
            "repeater" => {
                for _ in 0..if is_fixed || job.is_multiple_of(2) { 1 } else { 2 } {
                    self.send(agent, job, &plain(size + 400)).await;
                }
            }
            "breaker" => {
                let body = chat("small", &own, size + 600, 2);
                if !is_fixed && job >= 40 {
                    self.break_off(&body).await;
                }
                self.send(agent, job, &body).await;
            }
            _ => {}
        }
    }

    async fn break_off(&self, body: &Value) {
        // The estimate of a call that is cut off rests on those that have been folded.
        self.holdgate.spend().await;
        let body = with(body.clone(), json!({"stream": true, "mock_break_after": 2}));
        let stream = self.holdgate.open(&[("x-holdgate-agent", "breaker")], &body).await;
        assert!(stream.rest().await.is_err());
    }

    /// The past nights' calls go straight to the mock and are imported. Fixed, they pass the gateway.
    async fn nightly(&self) -> f64 {
        let (url, before) = (format!("{}{CHAT}", self.mock.base_url()), self.bill());
        let today = Timestamp::now().as_second() / 86_400 * 86_400;
        let (mut calls, mut on_flex) = (Vec::new(), 0.0);
        for number in 0..40 * NIGHTS {
            let body = chat("small", &number.to_string(), 800, 50);
            if self.is_fixed {
                let body = with(body, json!({"service_tier": "flex"}));
                on_flex += self.send("nightly", number as u64, &body).await;
                continue;
            }
            let usage = Client::new().post(&url, &body).await.unwrap().json()["usage"].take();
            let night = Timestamp::from_second(today - (1 + number / 40) * 86_400).unwrap();
            let at = night + SignedDuration::from_secs(7200 + number % 40);
            let (input, output) = (&usage["prompt_tokens"], &usage["completion_tokens"]);
            let counts = json!({"input_tokens": input, "output_tokens": output});
            let call = json!({"agent": "nightly", "model": "mock/small", "at": at});
            calls.push(reported(number, 0, with(call, counts)));
        }
        self.holdgate.import_calls(calls).await;
        (if self.is_fixed { on_flex } else { self.bill() - before }) / NIGHTS as f64
    }
}

#[tokio::test]
async fn each_plant_is_found_in_order_and_within_a_tenth_of_what_its_fix_saves() {
    let wasteful = Field::new(false, 0.0).await;
    let mut costs = Vec::new();
    for (agent, _) in PLANTS {
        costs.push(wasteful.run(agent).await);
    }
    let advice = wasteful.holdgate.advice().await;
    let found = advice.iter().map(|it| [&it["workload"]["agent"], &it["kind"]]);
    assert_eq!(json!(found.collect::<Vec<_>>()), json!(PLANTS), "{advice:#?}");

    let cap = advice.iter().find(|it| it["kind"] == "runaway_jobs").unwrap();
    let fixed = Field::new(true, dollars(&cap["max_job_cost_usd"])).await;
    let mut larger = f64::MAX;
    for (((agent, _), item), cost) in PLANTS.into_iter().zip(&advice).zip(costs) {
        let (said, saved) =
            (dollars(&item["monthly_saving_usd"]), 30.0 * (cost - fixed.run(agent).await));
        println!("{agent}: advice said ${said:.2} a month, and the fix saved ${saved:.2}");
        assert!((said / saved - 1.0).abs() < 0.1, "{agent} saved {saved}: {item:#}");
        assert!(saved < larger, "{agent} saved {saved}, and the item before it {larger}");
        assert_eq!(item["label"], "estimate");
        larger = saved;
    }

    // Counts cannot show that an effort is low already, so that item alone stays.
    let left = fixed.holdgate.only_advice().await;
    assert_says(&left["summary"], "Unless the effort is `low` already");
}

#[tokio::test]
async fn traffic_with_no_waste_gets_no_advice() {
    let field = Field::new(true, 0.0).await;
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for job in 0..60 {
        let own = format!("{job} of 60");
        // Documents that are long, and have nothing in common.
        let length = random.random_range(1200..12_000);
        field.send("reader", job, &chat("small", &own, length, 200)).await;
        // Steps that differ in length, in jobs that differ in steps.
        for step in 0..random.random_range(1..=6) {
            let length = random.random_range(1100..4000);
            field.send("stepper", job, &chat("small", &format!("{step} {own}"), length, 50)).await;
        }
        // Several answers to one prompt, asked for at once.
        let body = with(chat("small", &own, 300, 50), json!({"mock_pace": {"latency_ms": 1000}}));
        if job == 0 {
            let samples = (0..40).map(|nth| field.send("sampler", nth / 4, &body));
            futures_util::future::join_all(samples).await;
        }
    }
    // A week of calls at all hours, which someone may be waiting for.
    let steady = (0..1000).map(|nth| reported(nth, 10 * nth, json!({"model": "mock/small"})));
    field.holdgate.import_calls(steady).await;

    let answer = field.holdgate.get("/api/advice").await;
    assert_eq!((&answer["advice"], &answer["monthly_saving_usd"]), (&json!([]), &json!("0")));
    assert_says(&answer["summary"], "Its counts show nothing to save");
    let workloads = answer["workloads"].as_array().unwrap();
    assert_eq!(workloads.iter().filter(|it| it["has_enough_calls"] == true).count(), 4);
}
