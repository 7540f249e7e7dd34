//! The thread that asks judges about quiet jobs, and posts their labels.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use dashmap::DashMap;
use foldhash::HashMap;
use holdgate_gateway::{Gateway, JudgeCaller};
use holdgate_ledger::{Call, Ending, Endpoint, Event, Grading, GradingResult, Ledger, now};
use tokio::sync::{Semaphore, oneshot};

use crate::queue::{Exchange, Queue};
use crate::{prompt, transcript};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Why a job got no label, as metrics name it.
type Miss = &'static str;

/// Dropping it abandons the jobs that still wait, and returns once open calls are recorded.
pub struct Judging {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

struct Grader {
    gateway: Arc<Gateway>,
    ledger: Ledger,
    caller: OnceLock<JudgeCaller>,
    warned: DashMap<(String, Miss), Instant>,
}

pub fn start(gateway: Arc<Gateway>, ledger: Ledger) -> std::io::Result<Judging> {
    let (queue, (stop, stopped)) = (Queue::default(), oneshot::channel());
    gateway.set_tap(Arc::new(queue.clone()));
    let grader =
        Arc::new(Grader { gateway, ledger, caller: OnceLock::new(), warned: DashMap::new() });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = thread::Builder::new().name("judge".into()).spawn(move || {
        runtime.spawn(grader.run(queue));
        _ = runtime.block_on(stopped);
        runtime.shutdown_timeout(Duration::from_secs(1));
    })?;
    Ok(Judging { stop: Some(stop), thread: Some(thread) })
}

impl Drop for Judging {
    fn drop(&mut self) {
        self.stop = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Grader {
    async fn run(self: Arc<Self>, queue: Queue) {
        let mut turns = HashMap::<_, Arc<Semaphore>>::default();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            for (judge, overflows) in queue.take_overflows() {
                (0..overflows).for_each(|_| self.note_miss(&judge, "queue_full"));
            }
            for (task, exchange) in queue.take_due(Instant::now()) {
                let (name, at_once) = (exchange.judge.name.clone(), exchange.judge.concurrency);
                let turns =
                    turns.entry((name, at_once)).or_insert_with(|| Semaphore::new(at_once).into());
                let (grader, turns) = (Arc::clone(&self), Arc::clone(turns));
                tokio::spawn(async move {
                    let _turn = turns.acquire().await;
                    grader.grade(task, &exchange).await;
                });
            }
        }
    }

    async fn grade(&self, task: CompactString, exchange: &Exchange) {
        let result = match exchange.ending {
            Ending::Complete => self.ask(exchange).await.unwrap_or_else(|miss| miss),
            // Leaving a failed call unlabelled would hide an arm's failures.
            _ => GradingResult::CallFailed,
        };
        let judge = &exchange.judge.name;
        let grading = Grading::new(task, judge, result, exchange.ended, now());
        let is_stored = self.ledger.commit(&[Event::Graded(grading)]).await.is_ok();
        match result.label().filter(|_| is_stored) {
            Some(_) => self.gateway.count_judgement(judge, metric_name(result)),
            None => {
                self.note_miss(judge, if is_stored { metric_name(result) } else { "unrecorded" })
            }
        }
    }

    /// The error is why the job gets no label.
    async fn ask(&self, exchange: &Exchange) -> Result<GradingResult, GradingResult> {
        let (judge, limit) = (&exchange.judge, exchange.judge.spend_limit);
        let data = data_to_grade(exchange)?;
        let account = Call::account_of_judge(&judge.name);
        if self.ledger.tally().key_spend(&account, now() - limit.period.micros()) >= limit.usd {
            return Err(GradingResult::SpendLimit);
        }
        let credential = judge.upstream.provider.credential.as_ref();
        let is_anthropic = credential.is_some_and(|(header, _)| header == "x-api-key");
        let endpoint = if is_anthropic { Endpoint::Messages } else { Endpoint::Chat };
        let request = prompt::request(endpoint, &judge.rubric, &data).to_string().into();
        let caller = self.caller.get_or_init(|| self.gateway.judge_caller());
        let calling = caller.call_about(exchange.route.as_deref(), judge, endpoint, request);
        let reply = tokio::time::timeout(judge.timeout, calling).await;
        let reply = reply.or(Err(GradingResult::Timeout))?.ok_or(GradingResult::ProviderFailed)?;
        let passed = prompt::label(&transcript::answer(&reply)).ok_or(GradingResult::Unparsable)?;
        Ok(if passed { GradingResult::Pass } else { GradingResult::Fail })
    }

    fn note_miss(&self, judge: &str, miss: Miss) {
        self.gateway.count_judgement(judge, miss);
        let key = (judge.to_owned(), miss);
        if self.warned.get(&key).is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned.insert(key, Instant::now());
            tracing::warn!("judge `{judge}` left a job without a label: {miss}");
        }
    }
}

/// A judge that is shown no answer, or no question, would still give a label.
fn data_to_grade(exchange: &Exchange) -> Result<String, GradingResult> {
    if transcript::is_unfinished(&exchange.reply) {
        return Err(GradingResult::Unfinished);
    }
    let answer = transcript::answer(&exchange.reply);
    if answer.trim().is_empty() {
        return Err(GradingResult::EmptyReply);
    }
    let question = transcript::question(exchange).ok_or(GradingResult::NoQuestion)?;
    prompt::exchange(question, answer, &exchange.models).ok_or(GradingResult::TooLong)
}

fn metric_name(result: GradingResult) -> &'static str {
    match result {
        GradingResult::Pass => "pass",
        GradingResult::Fail | GradingResult::CallFailed => "fail",
        GradingResult::SpendLimit => "spend_limit",
        GradingResult::Timeout => "timeout",
        GradingResult::ProviderFailed => "provider_failed",
        GradingResult::Unparsable => "unparsable",
        GradingResult::TooLong => "too_long",
        GradingResult::Unfinished => "unfinished",
        GradingResult::EmptyReply => "empty_reply",
        GradingResult::NoQuestion => "no_question",
        _ => "other",
    }
}
