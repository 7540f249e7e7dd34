//! Synthetic jobs, as an application would run them through the gateway to a mock provider.

use std::ops::Range;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use rand::RngExt;
use serde_json::{Value, json};

use crate::mock::RIGHT;
use crate::seed::seeded_by;
use crate::{Client, ClientError};

const STREAMED_SHARE: f64 = 0.3;

/// Each job makes one to three chat calls, checks the last reply and posts its outcome. What it
/// sends depends only on its task id, which is `task_prefix` followed by its number.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// The gateway's base URL, ending in `/v1`.
    pub gateway: String,
    pub route: String,
    pub agent: String,
    pub task_prefix: String,
    pub jobs: Range<u64>,
    /// Jobs in flight at once.
    pub concurrency: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrafficTotals {
    pub jobs: u64,
    pub successes: u64,
    /// All calls, the failed ones included.
    pub calls: u64,
    /// A failed call ends its job, as a failure.
    pub failed_calls: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct FinishedJob<'a> {
    pub number: u64,
    pub task: &'a str,
    /// The `provider/model` that gave its last reply.
    pub target: Option<&'a str>,
    pub success: bool,
}

struct Reply {
    text: String,
    target: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TrafficError {
    #[error("the outcome of `{task}` could not be posted")]
    OutcomeNotSent { task: String, source: ClientError },
    #[error("the outcome of `{task}` was refused with status {status}: {body}")]
    OutcomeRefused { task: String, status: StatusCode, body: String },
}

impl Traffic {
    /// Calls `on_job` after each job's outcome is accepted, and stops at the first that is not.
    pub async fn run(&self, on_job: impl Fn()) -> Result<TrafficTotals, TrafficError> {
        self.run_reporting(|job| json!({"task": job.task, "success": job.success}), on_job).await
    }

    /// The same, posting whatever `outcome_of` makes of each job, such as a judge's label.
    pub async fn run_reporting(
        &self,
        outcome_of: impl Fn(FinishedJob<'_>) -> Value,
        on_job: impl Fn(),
    ) -> Result<TrafficTotals, TrafficError> {
        let client = Client::new();
        let jobs = self.jobs.clone().map(|number| self.run_job(&client, number, &outcome_of));
        let mut finished = stream::iter(jobs).buffer_unordered(self.concurrency.max(1));
        let mut totals = TrafficTotals::default();
        while let Some(job) = finished.next().await.transpose()? {
            totals.jobs += job.jobs;
            totals.successes += job.successes;
            totals.calls += job.calls;
            totals.failed_calls += job.failed_calls;
            on_job();
        }
        Ok(totals)
    }

    async fn run_job(
        &self,
        client: &Client,
        number: u64,
        outcome_of: impl Fn(FinishedJob<'_>) -> Value,
    ) -> Result<TrafficTotals, TrafficError> {
        let task = format!("{}{number}", self.task_prefix);
        let mut random = seeded_by(&[&task]);
        let (mut calls, mut last_reply) = (0, None);
        for step in 1..=random.random_range(1..=3u32) {
            let prompt = format!("Synthetic job {task}, step {step}.");
            let messages = json!([{"role": "user", "content": prompt}]);
            let stream = random.random_bool(STREAMED_SHARE);
            let request = json!({"model": self.route, "messages": messages, "stream": stream});
            calls += 1;
            last_reply = self.reply(client, &task, &request).await;
            if last_reply.is_none() {
                break;
            }
        }
        let success = last_reply.as_ref().is_some_and(|reply| reply.text == RIGHT);
        let target = last_reply.as_ref().and_then(|reply| reply.target.as_deref());
        let outcome = outcome_of(FinishedJob { number, task: &task, target, success });
        self.post_outcome(client, task, &outcome).await?;
        let failed_calls = last_reply.is_none().into();
        Ok(TrafficTotals { jobs: 1, successes: success.into(), calls, failed_calls })
    }

    /// `None` if the call failed in any way.
    async fn reply(&self, client: &Client, task: &str, request: &Value) -> Option<Reply> {
        let url = format!("{}/chat/completions", self.gateway);
        let headers = [("x-holdgate-task", task), ("x-holdgate-agent", &self.agent)];
        let answer = client.send(Client::json_request(&url, &headers, request).ok()?).await.ok()?;
        if !answer.status.is_success() {
            return None;
        }
        let reply =
            |text| Reply { text, target: answer.header("x-holdgate-target").map(Into::into) };
        if request["stream"] != true {
            return Some(reply(answer.json()["choices"][0]["message"]["content"].as_str()?.into()));
        }
        let chunks = answer.events();
        let choices = || chunks.iter().map(|chunk| &chunk["choices"][0]);
        let is_complete = choices().any(|choice| choice["finish_reason"].is_string());
        is_complete
            .then(|| reply(choices().filter_map(|it| it["delta"]["content"].as_str()).collect()))
    }

    async fn post_outcome(
        &self,
        client: &Client,
        task: String,
        outcome: &Value,
    ) -> Result<(), TrafficError> {
        let url = format!("{}/outcomes", self.gateway);
        match client.post(&url, outcome).await {
            Ok(answer) if answer.status.is_success() => Ok(()),
            Ok(answer) => Err(TrafficError::OutcomeRefused {
                task,
                status: answer.status,
                body: answer.text(),
            }),
            Err(source) => Err(TrafficError::OutcomeNotSent { task, source }),
        }
    }
}
