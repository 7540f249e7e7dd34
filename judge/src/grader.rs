//! The thread that asks judges about quiet jobs, and posts their labels.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use compact_str::CompactString;
use dashmap::DashMap;
use foldhash::HashMap;
use holdgate_gateway::{Gateway, JudgeCaller};
use holdgate_ledger::{Call, Ending, Endpoint, Event, Ledger, Outcome, Source, Subject, now};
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
                (0..overflows).for_each(|_| self.note(&judge, Err("queue_full")));
            }
            for (task, exchange) in queue.take_due(Instant::now()) {
                let (name, at_once) = (exchange.judge.name.clone(), exchange.judge.concurrency);
                let turns =
                    turns.entry((name, at_once)).or_insert_with(|| Semaphore::new(at_once).into());
                let (grader, turns) = (Arc::clone(&self), Arc::clone(turns));
                tokio::spawn(async move {
                    let _turn = turns.acquire().await;
                    grader.note(&exchange.judge.name, grader.grade(task, &exchange).await);
                });
            }
        }
    }

    async fn grade(&self, task: CompactString, exchange: &Exchange) -> Result<bool, Miss> {
        // Leaving a failed call unlabelled would hide an arm's failures.
        let passed = exchange.ending == Ending::Complete && self.ask(exchange).await?;
        let outcome = Outcome::new(Subject::Task(task), passed.into(), now());
        // Dated by its exchange, so that the job's last one counts whichever is graded first.
        let outcome = Outcome { source: Source::Judge, at: exchange.ended, ..outcome };
        self.ledger.commit(&[Event::Outcome(outcome)]).await.or(Err("unrecorded"))?;
        Ok(passed)
    }

    async fn ask(&self, exchange: &Exchange) -> Result<bool, Miss> {
        let (judge, limit) = (&exchange.judge, exchange.judge.spend_limit);
        let account = Call::account_of_judge(&judge.name);
        if self.ledger.tally().key_spend(&account, now() - limit.period.micros()) >= limit.usd {
            return Err("spend_limit");
        }
        let turns = transcript::conversation(&exchange.request);
        let data = prompt::exchange(turns, transcript::answer(&exchange.reply), &exchange.models);
        let credential = judge.upstream.provider.credential.as_ref();
        let is_anthropic = credential.is_some_and(|(header, _)| header == "x-api-key");
        let endpoint = if is_anthropic { Endpoint::Messages } else { Endpoint::Chat };
        let request = prompt::request(endpoint, &judge.rubric, &data.ok_or("too_long")?);
        let caller = self.caller.get_or_init(|| self.gateway.judge_caller());
        let calling = caller.call(judge, endpoint, request.to_string().into());
        let reply = tokio::time::timeout(judge.timeout, calling).await.or(Err("timeout"))?;
        prompt::label(&transcript::answer(&reply.ok_or("provider_failed")?)).ok_or("unparsable")
    }

    fn note(&self, judge: &str, result: Result<bool, Miss>) {
        let word = result.map_or_else(|miss| miss, |passed| if passed { "pass" } else { "fail" });
        self.gateway.count_judgement(judge, word);
        let key = (judge.to_owned(), word);
        if result.is_err() && self.warned.get(&key).is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned.insert(key, Instant::now());
            tracing::warn!("judge `{judge}` left a job without a label: {word}");
        }
    }
}
