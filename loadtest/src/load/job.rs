//! One job: its calls in turn, how it reads each reply, and its outcome.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::StatusCode;
use rand::RngExt;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until, timeout};

use super::{Load, LoadReport};
use crate::listener::lock;
use crate::mock::{RIGHT, WRONG};
use crate::seed::seeded_by;
use crate::{Answer, Client, ClientError, Deployment, StreamedAnswer};

/// About 8 MB, which is more than the sockets between mock and client hold.
const LONG_STREAM_EVENTS: u32 = 30_000;
const SLOW_BYTES_A_SECOND: f64 = 1e6;
/// The end of a stream, which holds its answer.
const TAIL_BYTES: usize = 2048;

pub(super) struct Run {
    pub(super) load: Load,
    pub(super) deployment: Deployment,
    pub(super) id: u32,
    pub(super) client: Client,
    pub(super) slow_client: Client,
    pub(super) report: Mutex<LoadReport>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Json,
    Stream,
    Disconnect,
    SlowReader,
    StalledReader,
}

enum Trouble {
    Shed,
    Failed(String),
}

impl From<ClientError> for Trouble {
    fn from(error: ClientError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Run {
    pub(super) async fn job(self: Arc<Self>, number: u64, due: Instant) {
        lock(&self.report).start_job(due.elapsed());
        let (task, mut step_due) = (format!("load-{:08x}-{number}", self.id), due);
        let mut success = None;
        for (step, kind) in self.plan(number).into_iter().enumerate() {
            let mut prompt = format!("Job {number} of seed {}, step {step}.", self.load.seed);
            let size = usize::from(self.load.prompt_kib) << 10;
            prompt += &" ".repeat(size.saturating_sub(prompt.len()));
            let is_right = self.attempt(self.call(&task, prompt, kind, step_due)).await;
            step_due = Instant::now();
            // A job that never began has no outcome.
            success = is_right.or(success.and(Some(false)));
            if is_right.is_none() {
                break;
            }
        }
        let Some(success) = success else { return };
        lock(&self.report).answered_jobs += 1;
        self.attempt(self.post_outcome(&task, success, step_due)).await;
    }

    fn plan(&self, number: u64) -> Vec<Kind> {
        let load = &self.load;
        let mut random = seeded_by(&[&load.seed.to_string(), &number.to_string()]);
        let earlier_calls = random.random_range(0..load.max_calls.max(1));
        let mut draw = |share| random.random::<f64>() < share;
        let mut kinds: Vec<_> = (0..=earlier_calls)
            .map(|_| if draw(load.streams) { Kind::Stream } else { Kind::Json })
            .collect();
        let habits = [
            (load.stalled_readers, Kind::StalledReader),
            (load.slow_readers, Kind::SlowReader),
            (load.disconnects, Kind::Disconnect),
        ];
        if let Some((_, habit)) = habits.into_iter().find(|(share, _)| draw(*share)) {
            kinds[usize::from(earlier_calls)] = habit;
        }
        kinds
    }

    /// Reports any trouble.
    async fn attempt<T>(&self, step: impl Future<Output = Result<T, Trouble>>) -> Option<T> {
        let late = || Err(Trouble::Failed("no end within `--timeout`".into()));
        match timeout(self.load.timeout, step).await.unwrap_or_else(|_| late()) {
            Ok(result) => return Some(result),
            Err(Trouble::Shed) => lock(&self.report).shed += 1,
            Err(Trouble::Failed(why)) => *lock(&self.report).failures.entry(why).or_default() += 1,
        }
        None
    }

    fn body(&self, prompt: String, kind: Kind) -> Value {
        let (events, gap) = match kind {
            Kind::SlowReader | Kind::StalledReader => (LONG_STREAM_EVENTS, Duration::ZERO),
            _ => (self.load.events, self.load.event_gap),
        };
        json!({
            "model": self.deployment.route,
            "messages": [{"role": "user", "content": prompt}],
            "stream": kind != Kind::Json,
            "mock_pace": {
                "latency_ms": self.load.provider_latency.as_millis(),
                "extra_events": events,
                "event_gap_ms": gap.as_millis(),
                // Whether the gateway saw such a call's usage must not depend on a race.
                "until_hangup": matches!(kind, Kind::Disconnect | Kind::StalledReader),
            },
        })
    }

    /// Whether the answer came, and was right.
    async fn call(
        &self,
        task: &str,
        prompt: String,
        kind: Kind,
        due: Instant,
    ) -> Result<bool, Trouble> {
        let request =
            self.deployment.request("/chat/completions", task, &self.body(prompt, kind))?;
        let is_slow = matches!(kind, Kind::SlowReader | Kind::StalledReader);
        let client = if is_slow { &self.slow_client } else { &self.client };
        let mut reply = accepted(client.open(request).await?).await?;
        if kind == Kind::Json {
            let answer = reply.rest().await?;
            lock(&self.report).json_calls.record(due.elapsed());
            return is_right(answer.json()["choices"][0]["message"]["content"].as_str());
        }
        let first = reply.frame().await?.unwrap_or_default();
        lock(&self.report).first_events.record(due.elapsed());
        match kind {
            Kind::Disconnect => lock(&self.report).disconnects += 1,
            Kind::StalledReader => {
                sleep(self.load.stall).await;
                // If the gateway has not cut it off, this waits for the timeout.
                while let Ok(Some(_)) = reply.frame().await {}
                lock(&self.report).cut_off += 1;
            }
            _ => {
                let answer = read_stream(first.into(), reply, is_slow).await?;
                let report = &mut *lock(&self.report);
                let times = if is_slow { &mut report.slow_streams } else { &mut report.streams };
                times.record(due.elapsed());
                return is_right(Some(&answer));
            }
        }
        Ok(false)
    }

    async fn post_outcome(&self, task: &str, success: bool, due: Instant) -> Result<(), Trouble> {
        let outcome = json!({"task": task, "success": success});
        let request = self.deployment.request("/outcomes", task, &outcome)?;
        accepted(self.client.open(request).await?).await?.rest().await?;
        lock(&self.report).outcomes.record(due.elapsed());
        Ok(())
    }
}

fn is_right(answer: Option<&str>) -> Result<bool, Trouble> {
    let known = answer.filter(|it| [RIGHT, WRONG].contains(it));
    known.map(|it| it == RIGHT).ok_or_else(|| Trouble::Failed("a reply was not the mock's".into()))
}

async fn accepted(reply: StreamedAnswer) -> Result<StreamedAnswer, Trouble> {
    let status = reply.status;
    if status.is_success() {
        return Ok(reply);
    }
    let is_shed =
        status == StatusCode::SERVICE_UNAVAILABLE && reply.header("retry-after").is_some();
    // The gateway may close a shed request's connection before the body of its answer is read.
    let refusal = reply.rest().await.map(|answer| answer.json()).unwrap_or_default();
    let code = refusal["error"]["code"].as_str().unwrap_or("no code");
    Err(if is_shed { Trouble::Shed } else { Trouble::Failed(format!("status {status}, {code}")) })
}

/// The answer's text. `tail` is what has been read already.
async fn read_stream(
    mut tail: Vec<u8>,
    mut reply: StreamedAnswer,
    is_slow: bool,
) -> Result<String, Trouble> {
    let mut next_read = tokio::time::Instant::now();
    while let Some(bytes) = reply.frame().await? {
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        tail.extend_from_slice(&bytes);
        if is_slow {
            next_read += Duration::from_secs_f64(bytes.len() as f64 / SLOW_BYTES_A_SECOND);
            sleep_until(next_read).await;
        }
    }
    if !tail.ends_with(b"data: [DONE]\n\n") {
        return Err(Trouble::Failed("a stream ended without `[DONE]`".into()));
    }
    let body = tail.split_off(tail.len().saturating_sub(TAIL_BYTES)).into();
    let events = Answer { status: reply.status, headers: reply.headers, body }.events();
    Ok(events.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str()).collect())
}
