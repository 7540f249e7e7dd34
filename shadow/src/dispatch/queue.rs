//! The jobs that wait for their turn to be mirrored, oldest first.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_config::Mirror;
use holdgate_ledger::{Call, Skip};
use holdgate_protocol::RequestBody;
use tokio::time::Instant;

use crate::capture::{Captured, Room, Text};
use crate::sending::{Request, skip_for};

/// A job is skipped once it has waited this long, or an outcome window if that is longer.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

/// A captured call, with the request that its copies would be.
pub(super) struct Queued {
    pub(super) mirror: Arc<Mirror>,
    pub(super) task: CompactString,
    pub(super) call: Call,
    /// The request, control's reply and their memory, or why the call cannot be copied.
    pub(super) text: Result<(Request, Vec<u8>, Room), Skip>,
    since: Instant,
}

impl Queued {
    pub(super) fn new(Captured { mirror, call, text }: Captured) -> Self {
        let Text { api, client, request, mut reply, room } = text;
        reply.shrink_to_fit();
        // The gateway has parsed these bytes before.
        let parsed = RequestBody::parse(request.into(), usize::MAX).or(Err(Skip::UnsupportedApi));
        let body = parsed.and_then(|body| body.copy(api).map_err(skip_for));
        let text =
            body.map(|body| (Request { api, body, client: Some(client.into()) }, reply, room));
        Self { mirror, task: call.task_id(), call, text, since: Instant::now() }
    }

    pub(super) fn has_waited_too_long(&self) -> bool {
        self.since.elapsed() > self.mirror.plan.outcome_window.duration().max(LEAST_PATIENCE)
    }
}

#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<CompactString>,
    jobs: HashMap<CompactString, Vec<Queued>>,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Gives the call back unless its job is in the queue.
    pub(super) fn add_to_its_job(&mut self, call: Queued) -> Option<Queued> {
        let Some(calls) = self.jobs.get_mut(&call.task) else { return Some(call) };
        // A call that cannot be copied holds no room, and one is enough to mark its job.
        if call.text.is_ok() || calls.len() == 1 {
            calls.push(call);
        }
        None
    }

    pub(super) fn push(&mut self, call: Queued) {
        self.order.push_back(call.task.clone());
        self.jobs.insert(call.task.clone(), vec![call]);
    }

    /// The first call of the oldest job.
    pub(super) fn first(&self) -> Option<&Queued> {
        self.jobs.get(self.order.front()?)?.first()
    }

    /// Removes the oldest job, and returns its calls.
    pub(super) fn pop(&mut self) -> Vec<Queued> {
        self.order.pop_front().and_then(|task| self.jobs.remove(&task)).unwrap_or_default()
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }
}
