//! Decides which of one test's captured calls are mirrored, and when.
//!
//! A new job waits in a queue until the test's limits leave room for it. It is then stored as
//! taken, before any copy is sent, so no reply has a say in whether it counts. Every round reads the
//! test's state from the ledger, which also knows what other replicas and earlier runs have done.

mod copies;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_config::Mirror;
use holdgate_holdout::shadow::MOST_WAITING;
use holdgate_ledger::{
    Event, Ledger, LedgerError, MirrorEnd, MirrorStep, MirroredJob, Mirroring, Skip, now,
};
use holdgate_pricing::Usd;
use holdgate_tap::Caller;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

use self::copies::{Copies, Taken};
use self::queue::{Queue, Queued};
use crate::capture::Captured;
use crate::sending::Sender;

/// A job that makes more calls inside its window has the rest left out.
const MOST_CALLS_PER_JOB: usize = 256;
/// Calls that end within this time of each other share one read and one write of the ledger.
const GATHER_FOR: Duration = Duration::from_millis(5);
/// A busy test looks this often for room in its limits, and for its own end.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A judge is given at most this many calls to grade for each that it may have open.
const CALLS_PER_GRADING: usize = 4;

pub(crate) struct Dispatcher<C> {
    /// The test as its latest call had it. A reload or a dropped candidate changes it.
    mirror: Arc<Mirror>,
    ledger: Ledger,
    queue: Queue,
    copies: Copies<C>,
}

/// What one round knows and has decided.
struct Round {
    mirroring: Mirroring,
    /// Those of the round's jobs that have been taken, or as `None`, skipped.
    jobs: HashMap<CompactString, Option<MirroredJob>>,
    events: Vec<Event>,
    taken: Vec<Taken>,
}

impl<C: Caller> Dispatcher<C> {
    pub(crate) fn new(mirror: Arc<Mirror>, ledger: Ledger, sender: Arc<Sender<C>>) -> Self {
        let copies = Copies::new(sender, ledger.clone(), &mirror);
        Self { mirror, ledger, queue: Queue::default(), copies }
    }

    /// Runs until the test is over or `captured` is closed, and then waits for the open copies.
    pub(crate) async fn run(mut self, mut captured: UnboundedReceiver<Captured>) {
        loop {
            let mut fresh = Vec::new();
            tokio::select! {
                next = captured.recv() => match next {
                    Some(first) => fresh.push(first),
                    None => break,
                },
                () = self.copies.one_ends() => {}
                () = sleep(LOOK_EVERY), if self.is_busy() => {}
            }
            if fresh.is_empty() && !self.is_busy() {
                continue;
            }
            sleep(GATHER_FOR).await;
            fresh.extend(std::iter::from_fn(|| captured.try_recv().ok()));
            match self.round(fresh).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    tracing::warn!("`{}` mirrors nothing for now: {error}", self.mirror.plan.name);
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
        drop((captured, self.queue));
        self.copies.all_end().await;
    }

    fn is_busy(&self) -> bool {
        !self.queue.is_empty() || self.copies.open().calls > 0
    }

    /// Returns whether the test is still open.
    async fn round(&mut self, fresh: Vec<Captured>) -> Result<bool, LedgerError> {
        // What has ended by now is in the ledger's figures, and the rest is still held as open.
        self.copies.forget_the_ended();
        let mut round = self.read(&fresh).await?;
        if round.mirroring.is_closed {
            self.copies.send_no_more();
            return Ok(false);
        }
        for captured in fresh {
            self.mirror = Arc::clone(&captured.mirror);
            self.sort(Queued::new(captured), &mut round);
        }
        self.admit(&mut round);
        if !round.events.is_empty() {
            let stored = self.ledger.commit(&round.events).await;
            stored
                .inspect_err(|_| round.taken.iter().for_each(|it| self.copies.release(it.hold)))?;
        }
        round.taken.into_iter().for_each(|taken| self.copies.start(taken));
        Ok(true)
    }

    async fn read(&self, fresh: &[Captured]) -> Result<Round, LedgerError> {
        let tasks: Vec<_> = fresh.iter().map(|it| it.call.task_id()).collect();
        let trial = self.mirror.trial;
        let read = self.ledger.read(move |views| {
            let mut jobs = HashMap::default();
            for task in tasks {
                let job = views.pairs(trial)?.job(&task);
                if job.is_some() || views.was_skipped(trial, &task) {
                    jobs.insert(task, job);
                }
            }
            Ok(Round {
                mirroring: views.mirroring(trial, now())?,
                jobs,
                events: vec![],
                taken: vec![],
            })
        });
        read.await
    }

    fn sort(&mut self, call: Queued, round: &mut Round) {
        let Some(call) = self.queue.add_to_its_job(call) else { return };
        match (round.jobs.get(&call.task).copied(), &call.text) {
            (Some(Some(job)), _) => self.take(call, job, round),
            (Some(None), _) => {}
            (None, _) if !is_drawing(&round.mirroring) => {}
            (None, Ok(_)) => self.queue.push(call),
            (None, Err(why)) => {
                round.events.push(self.skipping(&call, *why));
                round.jobs.insert(call.task, None);
            }
        }
    }

    fn skipping(&self, call: &Queued, why: Skip) -> Event {
        MirrorStep::Skipped { task: call.task.clone(), why }
            .at(self.mirror.trial, call.call.ended())
    }

    /// Takes the oldest jobs, for as long as every limit has room for them.
    fn admit(&mut self, round: &mut Round) {
        while let Some(first) = self.queue.first() {
            let open = self.copies.open();
            if !is_drawing(&round.mirroring) {
                return self.queue.clear();
            } else if first.has_waited_too_long() {
                round.events.push(self.skipping(first, Skip::QueueFull));
                self.queue.pop();
                continue;
            } else if open.calls >= self.most_open_calls()
                || round.mirroring.waiting + open.reviews >= MOST_WAITING
            {
                return;
            } else if !self.can_afford(first, round, self.copies.room_for_surprises(first)) {
                if open.calls > 0 {
                    return;
                }
                round.mirroring.end = Some(MirrorEnd::SpendLimit);
                let ended = MirrorStep::Ended(MirrorEnd::SpendLimit);
                round.events.push(ended.at(self.mirror.trial, now()));
                continue;
            }
            let new = MirroredJob::beginning(first.call.ended());
            for call in self.queue.pop() {
                let job = round.jobs.get(&call.task).copied().flatten().unwrap_or(new);
                self.take(call, job, round);
            }
            round.mirroring.jobs += 1;
            if round.mirroring.jobs >= self.mirror.plan.planned_max_units {
                round.mirroring.end = Some(MirrorEnd::MaxUnits);
            }
        }
    }

    fn most_open_calls(&self) -> usize {
        let Mirror { settings, candidates, judge, .. } = &*self.mirror;
        let by_providers =
            candidates.iter().map(|(_, it)| self.copies.allowed_at(&it.provider.name));
        let by_judge = judge.as_ref().map(|judge| judge.concurrency * CALLS_PER_GRADING);
        by_providers.chain(by_judge).fold(settings.server.shadow_concurrency, usize::min)
    }

    fn can_afford(&self, call: &Queued, round: &Round, beyond_the_likely: Usd) -> bool {
        let reserve = self.copies.reserve_for(call);
        let committed = round.mirroring.spent_at(reserve) + self.copies.open().cost;
        committed + reserve + beyond_the_likely
            <= self.mirror.plan.spend_limit_usd.unwrap_or(Usd::ZERO)
    }

    /// Takes one call of a job that takes part, or else notes that the job made it.
    fn take(&mut self, call: Queued, mut job: MirroredJob, round: &mut Round) {
        let (plan, task) = (&self.mirror.plan, call.task.clone());
        let is_inside = call.call.ended() < job.began.saturating_add(plan.outcome_window.micros())
            && job.calls < MOST_CALLS_PER_JOB;
        let left_out = self.skipping(&call, Skip::Late);
        let draw = plan.pair_assigner().draw(call.call.id.text().as_bytes());
        let taken = (is_inside && self.can_afford(&call, round, Usd::ZERO))
            .then(|| self.copies.take(call, job.began, draw <= job.lowest_draw));
        match taken.flatten() {
            Some(taken) => {
                (job.calls, job.lowest_draw) = (job.calls + 1, job.lowest_draw.min(draw));
                job.has_several_calls |= job.calls > 1;
                round.events.push(taken.event());
                round.taken.push(taken);
            }
            None if job.has_several_calls => {}
            None => {
                job.has_several_calls = true;
                round.events.push(left_out);
            }
        }
        round.jobs.insert(task, Some(job));
    }
}

fn is_drawing(mirroring: &Mirroring) -> bool {
    mirroring.end.is_none() && mirroring.waiting < MOST_WAITING
}
