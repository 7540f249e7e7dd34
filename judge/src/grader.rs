//! The thread that asks judges about quiet jobs, and posts their labels.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use dashmap::DashMap;
use foldhash::HashMap;
use holdgate_ledger::{Ending, Event, Grading, GradingResult, Ledger, now};
use holdgate_pricing::Usd;
use holdgate_protocol::transcript::{self, StoredReply};
use holdgate_tap::Host;
use tokio::sync::{Semaphore, oneshot};

use crate::ask::{Case, ask};
use crate::queue::{CapturedCall, Queue};

const POLL_EVERY: Duration = Duration::from_millis(100);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Why a job got no label, as metrics name it.
type Miss = &'static str;

/// The running judges. Dropping this abandons the jobs that still wait, and returns once the
/// open calls are recorded.
pub struct Judging {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

struct Grader<H: Host> {
    host: Arc<H>,
    ledger: Ledger,
    caller: OnceLock<H::Caller>,
    warned: DashMap<(String, Miss), Instant>,
}

/// Taps the calls of `host`, which is the gateway, and starts the thread that grades them.
pub fn start(host: Arc<impl Host>, ledger: Ledger) -> std::io::Result<Judging> {
    let (queue, (stop, stopped)) = (Queue::default(), oneshot::channel());
    host.add_tap(Arc::new(queue.clone()));
    let grader = Arc::new(Grader { host, ledger, caller: OnceLock::new(), warned: DashMap::new() });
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

impl<H: Host> Grader<H> {
    async fn run(self: Arc<Self>, queue: Queue) {
        let mut permits = HashMap::<_, Arc<Semaphore>>::default();
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            for (judge, overflows) in queue.take_overflows() {
                (0..overflows).for_each(|_| self.note_miss(&judge, "queue_full"));
            }
            for (task, exchange) in queue.take_due(Instant::now()) {
                let (name, at_once) = (exchange.judge.name.clone(), exchange.judge.concurrency);
                let permits = permits
                    .entry((name, at_once))
                    .or_insert_with(|| Semaphore::new(at_once).into());
                let (grader, permits) = (Arc::clone(&self), Arc::clone(permits));
                tokio::spawn(async move {
                    let _permit = permits.acquire().await;
                    grader.grade(task, &exchange).await;
                });
            }
        }
    }

    async fn grade(&self, task: CompactString, exchange: &CapturedCall) {
        let result = match exchange.ending {
            Ending::Complete => self.ask(exchange).await.unwrap_or_else(|miss| miss),
            // Leaving a failed call unlabelled would hide an arm's failures.
            _ => GradingResult::CallFailed,
        };
        let judge = &exchange.judge.name;
        let grading = Grading::new(task, judge, result, exchange.ended, now());
        let is_stored = self.ledger.commit(&[Event::Graded(grading)]).await.is_ok();
        match result.label().filter(|_| is_stored) {
            Some(_) => self.host.count_judgement(judge, metric_name(result)),
            None => {
                self.note_miss(judge, if is_stored { metric_name(result) } else { "unrecorded" })
            }
        }
    }

    /// Asks the judge for a label. An error says why the job gets none.
    async fn ask(&self, exchange: &CapturedCall) -> Result<GradingResult, GradingResult> {
        let caller = self.caller.get_or_init(|| Arc::clone(&self.host).caller());
        let (case, mut spent) = (case_of(exchange)?, Usd::ZERO);
        let passed = ask(caller, &self.ledger, &exchange.judge, case, &mut spent).await?;
        Ok(if passed { GradingResult::Pass } else { GradingResult::Fail })
    }

    fn note_miss(&self, judge: &str, miss: Miss) {
        self.host.count_judgement(judge, miss);
        let key = (judge.to_owned(), miss);
        if self.warned.get(&key).is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned.insert(key, Instant::now());
            tracing::warn!("judge `{judge}` left a job without a label: {miss}");
        }
    }
}

/// Gathers what the judge is shown. An exchange with no answer or no question is an error here,
/// because a judge would still give it a label.
fn case_of(exchange: &CapturedCall) -> Result<Case<'_>, GradingResult> {
    if transcript::is_unfinished(&exchange.reply) {
        return Err(GradingResult::Unfinished);
    }
    let answer = transcript::answer(&exchange.reply);
    if answer.trim().is_empty() {
        return Err(GradingResult::EmptyReply);
    }
    let earlier = exchange.earlier.iter().rev().filter_map(|it| {
        Some(StoredReply::new(it.response_id.as_deref()?, &it.request, &it.reply))
    });
    let question =
        transcript::question(&exchange.request, earlier).ok_or(GradingResult::NoQuestion)?;
    let mut case = Case::new(&exchange.request, question, answer);
    (case.models, case.route) = (&exchange.models, exchange.route.as_deref());
    Ok(case)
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
