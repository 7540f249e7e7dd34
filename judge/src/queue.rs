//! Each sampled job's latest exchange, held until the job goes quiet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use compact_str::CompactString;
use dashmap::DashMap;
use holdgate_config::Judge;
use holdgate_ledger::{Call, Ending, Micros};
use holdgate_protocol::transcript::may_continue_a_reply;
use holdgate_tap::{CallStart, Tap, Watcher};

/// An exchange takes about this much memory beside its text.
const OVERHEAD: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// A job that calls the routes of two judges is graded by each.
    jobs: DashMap<JobOfJudge, Job>,
    /// Each judge's use of its queue. The key is the judge's name, so that a reload keeps the
    /// count.
    usage: DashMap<String, Arc<QueueUsage>>,
}

/// A task id and a judge's name.
type JobOfJudge = (CompactString, CompactString);

#[derive(Default)]
struct QueueUsage {
    bytes: AtomicUsize,
    /// How many calls did not fit since the grader last asked.
    overflows: AtomicUsize,
}

#[derive(Default)]
struct Job {
    open_calls: u32,
    last: Option<(Instant, CapturedCall)>,
}

/// A request and its reply, which count against the judge's `queue_mib` until they are dropped.
pub(crate) struct CapturedCall {
    pub(crate) judge: Arc<Judge>,
    pub(crate) request: Vec<u8>,
    pub(crate) reply: Vec<u8>,
    pub(crate) response_id: Option<CompactString>,
    /// The job's earlier exchanges, oldest first, where the request may rely on stored ones.
    pub(crate) earlier: Vec<CapturedCall>,
    pub(crate) route: Option<CompactString>,
    pub(crate) ending: Ending,
    pub(crate) ended: Micros,
    /// The model's names, which the judge must not see.
    pub(crate) models: Vec<CompactString>,
    usage: Arc<QueueUsage>,
    held: usize,
}

impl CapturedCall {
    /// Takes room for `bytes` more in the judge's queue, and says whether there was any.
    fn hold(&mut self, bytes: usize) -> bool {
        let fits = |used: usize| Some(used + bytes).filter(|it| *it <= self.judge.queue_bytes);
        let has_room =
            self.usage.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits).is_ok();
        match has_room {
            true => self.held += bytes,
            false => _ = self.usage.overflows.fetch_add(1, Ordering::Relaxed),
        }
        has_room
    }
}

impl Drop for CapturedCall {
    fn drop(&mut self) {
        self.usage.bytes.fetch_sub(self.held, Ordering::Relaxed);
    }
}

struct OpenCall {
    queue: Queue,
    job: JobOfJudge,
    /// This becomes `None` when the queue has no room for the text.
    exchange: Option<CapturedCall>,
}

impl Tap for Queue {
    fn begin(&self, call: &CallStart<'_>) -> Option<Box<dyn Watcher>> {
        let (judge, api, request) = (call.judge?, call.api?, call.request);
        let task = call.task_id();
        if !api.generates_text() || !judge.samples(&task) {
            return None;
        }
        let known = self.0.usage.get(&judge.name).map(|it| Arc::clone(&it));
        let usage =
            known.unwrap_or_else(|| self.0.usage.entry(judge.name.clone()).or_default().clone());
        let key = (task, judge.name.as_str().into());
        let mut job = self.0.jobs.entry(key.clone()).or_default();
        job.open_calls += 1;
        // The job has gone on, so its earlier exchange is not the one to grade.
        let last = job.last.take();
        drop(job);
        let continues = may_continue_a_reply(api, request);
        let earlier = last.filter(|_| continues).map_or_else(Vec::new, |(_, mut last)| {
            let mut earlier = std::mem::take(&mut last.earlier);
            earlier.push(last);
            earlier
        });
        let mut exchange = CapturedCall {
            judge: Arc::clone(judge),
            request: Vec::new(),
            reply: Vec::new(),
            response_id: None,
            earlier,
            route: call.route.map(Into::into),
            ending: Ending::Complete,
            ended: 0,
            models: Vec::new(),
            usage,
            held: 0,
        };
        let exchange = exchange.hold(OVERHEAD + request.len()).then(|| {
            exchange.request = request.into();
            exchange
        });
        Some(Box::new(OpenCall { queue: self.clone(), job: key, exchange }))
    }
}

impl Watcher for OpenCall {
    fn reply(&mut self, bytes: &[u8]) {
        self.exchange.take_if(|exchange| !exchange.hold(bytes.len()));
        self.exchange.iter_mut().for_each(|exchange| exchange.reply.extend_from_slice(bytes));
    }

    fn end(self: Box<Self>, call: &Call) {
        let Self { queue, job: key, exchange } = *self;
        // A client that left says nothing of the answer.
        let mut last =
            exchange.filter(|_| call.ending != Ending::ClientLeft).map(|mut exchange| {
                let sent = call.target.split_once('/').map(|(_, model)| model.into());
                exchange.models = call.reply_model.iter().cloned().chain(sent).collect();
                (exchange.ending, exchange.ended) = (call.ending, call.ended());
                exchange.response_id.clone_from(&call.response_id);
                exchange.reply.shrink_to_fit();
                (Instant::now() + exchange.judge.quiet, exchange)
            });
        queue.0.jobs.remove_if_mut(&key, |_, job| {
            (job.open_calls, job.last) = (job.open_calls - 1, last.take());
            job.open_calls == 0 && job.last.is_none()
        });
    }
}

impl Queue {
    /// Takes the jobs that have gone quiet. Each keeps its memory until it is dropped.
    pub(crate) fn take_due(&self, now: Instant) -> Vec<(CompactString, CapturedCall)> {
        let mut due = Vec::new();
        self.0.jobs.retain(|(task, _), job| {
            let quiet = job.last.take_if(|(at, _)| job.open_calls == 0 && *at <= now);
            due.extend(quiet.map(|(_, exchange)| (task.clone(), exchange)));
            job.open_calls > 0 || job.last.is_some()
        });
        due
    }

    /// How many calls each judge had no room for since this was last asked.
    pub(crate) fn take_overflows(&self) -> Vec<(String, usize)> {
        self.0
            .usage
            .iter()
            .map(|it| (it.key().clone(), it.overflows.swap(0, Ordering::Relaxed)))
            .collect()
    }
}
