//! The calls whose copies are open, and what they hold of the test's limits.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use compact_str::CompactString;
use foldhash::HashMap;
use futures_util::future::join_all;
use holdgate_config::Mirror;
use holdgate_ledger::{Call, Event, Ledger, Micros, MirrorStep, now};
use holdgate_pricing::{Usage, Usd};
use holdgate_protocol::Answer;
use holdgate_tap::Caller;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::queue::Queued;
use crate::capture::Room;
use crate::pairing::{Original, Pairing, Shared, likely_cost, time_allowed};
use crate::sending::Sender;

const BYTES_PER_TOKEN: u64 = 4;
const LONG_REPLY_TOKENS: u64 = 32_000;
const ENOUGH_TO_GO_BY: u64 = 5;

/// What open calls may yet add to the ledger's figures.
#[derive(Clone, Copy, Default)]
pub(super) struct Hold {
    pub(super) calls: usize,
    pub(super) cost: Usd,
    /// Pairs that will wait for a person if their replies differ.
    pub(super) reviews: u64,
}

/// A call that will be copied once it is stored as taken.
pub(super) struct Taken {
    original: Original,
    pub(super) hold: Hold,
    room: Room,
}

impl Taken {
    pub(super) fn event(&self) -> Event {
        let Original { mirror, task, call, .. } = &self.original;
        let due = Some(now().saturating_add(time_allowed(mirror).as_micros() as Micros));
        let step =
            MirrorStep::Taken { task: task.clone(), call: call.id, cost: call.cost.into(), due };
        step.at(mirror.trial, call.ended())
    }
}

/// A copy that later calls of its job wait for. Its sender is dropped once it has its result.
struct Earlier {
    arm: u8,
    /// When control's call ended.
    ended: Micros,
    is_open: watch::Receiver<()>,
}

pub(super) struct Copies<C> {
    pairing: Arc<Pairing<C>>,
    ledger: Ledger,
    /// Each task gives back its job, its hold and what it spent.
    tasks: JoinSet<(CompactString, Hold, Usd)>,
    open: Hold,
    /// The most that one call has cost the test.
    dearest: Usd,
    paid_calls: u64,
    by_job: HashMap<CompactString, Vec<Earlier>>,
    /// Each candidate's limit on open copies, which also holds for a job that makes many calls.
    slots: Arc<[Semaphore]>,
}

impl<C: Caller> Copies<C> {
    pub(super) fn new(sender: Arc<Sender<C>>, ledger: Ledger, mirror: &Mirror) -> Self {
        let slots = || Semaphore::new(mirror.settings.server.shadow_concurrency);
        Self {
            pairing: Pairing::new(sender, ledger.clone(), mirror).into(),
            ledger,
            tasks: JoinSet::new(),
            open: Hold::default(),
            dearest: Usd::ZERO,
            paid_calls: 0,
            by_job: HashMap::default(),
            slots: mirror.plan.arms().map(|_| slots()).collect(),
        }
    }

    pub(super) fn open(&self) -> Hold {
        self.open
    }

    pub(super) fn allowed_at(&self, provider: &str) -> usize {
        self.pairing.sender.throttle.allowed(provider)
    }

    /// What is set aside of the spend limit while this call is open.
    pub(super) fn reserve_for(&self, call: &Queued) -> Usd {
        let Call { usage, request_bytes, .. } = &call.call;
        let input = if usage.input > 0 { usage.input } else { request_bytes / BYTES_PER_TOKEN };
        likely_cost(&call.mirror, &Usage { input, output: usage.output, ..Usage::default() })
            .max(self.dearest)
    }

    /// What the open calls and this one cost if the candidates think at length. Until some copies
    /// have been paid for, nothing shows that they do not.
    pub(super) fn room_for_surprises(&self, call: &Queued) -> Usd {
        if self.open.calls == 0 || self.paid_calls >= ENOUGH_TO_GO_BY {
            return Usd::ZERO;
        }
        let output = LONG_REPLY_TOKENS * (self.open.calls as u64 + 1);
        likely_cost(&call.mirror, &Usage { output, ..Usage::default() })
    }

    pub(super) fn send_no_more(&self) {
        self.pairing.is_over.store(true, Ordering::Relaxed);
    }

    /// Holds room for a call. Returns `None` if it cannot be copied.
    pub(super) fn take(&mut self, call: Queued, began: Micros, is_chosen: bool) -> Option<Taken> {
        let cost = self.reserve_for(&call);
        let Queued { mirror, task, call, text, .. } = call;
        let (request, reply, room) = text.ok()?;
        let is_reviewed = is_chosen && mirror.plan.review_assigner().arm(task.as_bytes()) == 1;
        let reviews = if is_reviewed { mirror.candidates.len() as u64 } else { 0 };
        let open = &mut self.open;
        (open.calls, open.cost, open.reviews) =
            (open.calls + 1, open.cost + cost, open.reviews + reviews);
        let original = Original {
            deadline: Instant::now() + mirror.plan.outcome_window.duration(),
            answer: Answer::read(&reply),
            expected: None,
            shared: Shared::default(),
            mirror,
            task,
            began,
            request,
            call,
            is_chosen,
        };
        Some(Taken { original, hold: Hold { calls: 1, cost, reviews }, room })
    }

    pub(super) fn release(&mut self, hold: Hold) {
        let open = &mut self.open;
        (open.calls, open.reviews) = (open.calls - hold.calls, open.reviews - hold.reviews);
        open.cost = open.cost.saturating_sub(hold.cost);
    }

    /// Sends each candidate its copy, after those of the job's calls that control had answered
    /// before this one began. So a provider's cache sees the job as it would live.
    pub(super) fn start(&mut self, Taken { original, hold, room }: Taken) {
        let earlier = self.by_job.entry(original.task.clone()).or_default();
        let turns: Vec<_> = (original.mirror.candidates.iter())
            .map(|&(arm, _)| {
                let before =
                    earlier.iter().filter(|it| it.arm == arm && it.ended <= original.call.started);
                let before: Vec<_> = before.map(|it| it.is_open.clone()).collect();
                let (until_done, is_open) = watch::channel(());
                earlier.push(Earlier { arm, ended: original.call.ended(), is_open });
                (before, until_done)
            })
            .collect();
        let (pairing, ledger) = (Arc::clone(&self.pairing), self.ledger.clone());
        let slots = Arc::clone(&self.slots);
        self.tasks.spawn(async move {
            let (original, pairing, ledger, slots) = (&original, &pairing, &ledger, &slots);
            let candidates = original.mirror.candidates.iter().zip(turns);
            let copies = candidates.map(|(candidate, (before, until_done))| async move {
                let turn = async {
                    for mut is_open in before {
                        _ = is_open.changed().await;
                    }
                    slots.get(usize::from(candidate.0))?.acquire().await.ok()
                };
                let slot = timeout_at(original.deadline, turn).await;
                let steps = pairing.compare(original, candidate).await.into_iter();
                drop((slot, until_done));
                if pairing.is_over.load(Ordering::Relaxed) {
                    return;
                }
                let events: Vec<_> = steps.map(|it| it.at(original.mirror.trial, now())).collect();
                if let Err(error) = ledger.commit(&events).await {
                    tracing::warn!("a pair of `{}` is lost: {error}", original.mirror.plan.name);
                }
            });
            join_all(copies).await;
            drop(room);
            (original.task.clone(), hold, original.shared.spend(Usd::ZERO))
        });
    }

    fn note_end(&mut self, (task, hold, spent): (CompactString, Hold, Usd)) {
        self.release(hold);
        self.dearest = self.dearest.max(spent);
        self.paid_calls += u64::from(spent > Usd::ZERO);
        if let Some(earlier) = self.by_job.get_mut(&task) {
            earlier.retain(|it| it.is_open.has_changed().is_ok());
            if earlier.is_empty() {
                self.by_job.remove(&task);
            }
        }
    }

    /// Resolves once a call has all its results, and so never while none is open.
    pub(super) async fn one_ends(&mut self) {
        match self.tasks.join_next().await {
            Some(ended) => ended.into_iter().for_each(|ended| self.note_end(ended)),
            None => std::future::pending().await,
        }
    }

    pub(super) fn forget_the_ended(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.into_iter().for_each(|ended| self.note_end(ended));
        }
    }

    pub(super) async fn all_end(self) {
        self.tasks.join_all().await;
    }
}
