//! The jobs of a shadow test in the order in which they began, and their sums.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use foldhash::HashMap;
use holdgate_holdout::Assigner;
use holdgate_holdout::shadow::{Edge, Evidence, Pair, Review};

use super::job::{CopyResult, Job, MirroredJob, ReviewPair};
use crate::{CallId, Event, FrozenPlan, JobKey, Micros, MirrorEnd, MirrorStep, Mirrored, PairId};

/// A job's place: when it began, and then how many were taken before it.
type Order = (Micros, usize);

/// The fold of a shadow test's steps.
pub struct Pairs {
    plan: FrozenPlan,
    reviewed: Assigner,
    chooser: Assigner,
    jobs: BTreeMap<Order, Job>,
    by_task: HashMap<JobKey, Order>,
    /// The jobs by the ids of control's calls and of the copies.
    by_call: HashMap<CallId, Order>,
    /// The places of the candidates that still get copies.
    arms: Vec<u8>,
    /// The pairs of those candidates that wait for a person, or did until their text expired.
    unlabelled: BTreeSet<(Order, u8)>,
    failures: BTreeMap<u8, u16>,
    end: Option<MirrorEnd>,
    summed: Option<Summed>,
}

/// The sums of the first jobs. Each look extends them, so that it need not read every job again.
struct Summed {
    last: Option<Order>,
    jobs: u64,
    evidence: Vec<Evidence>,
    /// The sums hold from the look that made them until a waiting pair in them expires.
    times: std::ops::Range<Micros>,
}

impl Pairs {
    pub(super) fn new(plan: FrozenPlan) -> Self {
        Self {
            reviewed: plan.review_assigner(),
            chooser: plan.pair_assigner(),
            arms: (1..).take(plan.candidates.len()).collect(),
            plan,
            jobs: BTreeMap::new(),
            by_task: HashMap::default(),
            by_call: HashMap::default(),
            unlabelled: BTreeSet::new(),
            failures: BTreeMap::new(),
            end: None,
            summed: None,
        }
    }

    /// Returns whether the event changed anything. One that comes twice changes nothing.
    pub(super) fn apply(&mut self, event: &Event) -> bool {
        if let Event::Repriced(it) = event {
            let order = self.by_call.get(&it.call.id).copied();
            return self.change(order, |job| job.reprice(it.call.id, it.call.cost.into()));
        }
        let Event::Mirrored(Mirrored { at, step, .. }) = event else { return false };
        match step {
            MirrorStep::Taken { call, .. } if self.by_call.contains_key(call) => false,
            MirrorStep::Taken { task, call, cost, due } => {
                let order = self.enrol(task, *at);
                self.by_call.insert(*call, order);
                let (draw, candidates) = (self.draw(*call), self.plan.candidates.len());
                self.change(Some(order), |job| {
                    job.due = job.due.max(*due);
                    job.take(*call, *cost, draw, candidates);
                })
            }
            MirrorStep::Skipped { task, .. } => {
                let is_news = self.job(task).is_some_and(|job| !job.has_several_calls);
                let order = self.by_task.get(&JobKey::of(task)).copied().filter(|_| is_news);
                self.change(order, |job| job.has_several_calls = true)
            }
            MirrorStep::Compared(compared) => {
                let order = self.by_call.get(&compared.pair.call).copied();
                self.by_call.extend(compared.copy.zip(order));
                self.failures.extend(compared.status.map(|status| (compared.pair.arm, status)));
                let result = CopyResult { compared: *compared, label: None, is_text_lost: false };
                self.change_result(compared.pair, |slot| _ = slot.get_or_insert(result))
            }
            MirrorStep::Labelled { pair, label } => {
                self.change_result(*pair, |slot| slot.iter_mut().for_each(|it| it.label = *label))
            }
            MirrorStep::TextLost(pair) => {
                self.change_result(*pair, |it| it.iter_mut().for_each(|it| it.is_text_lost = true))
            }
            MirrorStep::Dropped { arm } => {
                self.arms.retain(|other| other != arm);
                self.unlabelled.retain(|(_, other)| other != arm);
                self.summed = None;
                true
            }
            MirrorStep::Ended(why) => self.end.replace(*why) != Some(*why),
        }
    }

    fn enrol(&mut self, task: &str, at: Micros) -> Order {
        let order = *self.by_task.entry(JobKey::of(task)).or_insert((at, self.jobs.len()));
        self.jobs.entry(order).or_insert_with(|| {
            // A replay that is given more to spend goes on.
            self.end = None;
            let kept = self.plan.keep_text.filter(|_| self.reviewed.arm(task.as_bytes()) == 1);
            Job::new(task.into(), at, kept.map(|kept| at.saturating_add(kept.micros())))
        });
        order
    }

    fn change_result(&mut self, id: PairId, change: impl FnOnce(&mut Option<CopyResult>)) -> bool {
        let order = self.by_call.get(&id.call).copied();
        self.change(order, |job| _ = job.result_mut(id).map(change))
    }

    fn change(&mut self, order: Option<Order>, change: impl FnOnce(&mut Job)) -> bool {
        let Some((order, job)) = order.and_then(|it| Some((it, self.jobs.get_mut(&it)?))) else {
            return false;
        };
        change(job);
        for arm in &self.arms {
            match job.review(*arm, Micros::MIN) == Review::Waiting {
                true => self.unlabelled.insert((order, *arm)),
                false => self.unlabelled.remove(&(order, *arm)),
            };
        }
        self.summed.take_if(|summed| summed.last >= Some(order));
        true
    }

    /// The seeded hash of a call. Of a job's calls, the one with the lowest is its pair.
    fn draw(&self, call: CallId) -> u64 {
        self.chooser.draw(call.text().as_bytes())
    }

    pub fn job(&self, task: &str) -> Option<MirroredJob> {
        self.jobs.get(self.by_task.get(&JobKey::of(task))?).map(Job::outline)
    }

    pub(super) fn jobs(&self) -> u64 {
        self.jobs.len() as u64
    }

    pub(super) fn failures(&self) -> &BTreeMap<u8, u16> {
        &self.failures
    }

    pub(super) fn end(&self) -> Option<MirrorEnd> {
        self.end.or((self.jobs() >= self.plan.planned_max_units).then_some(MirrorEnd::MaxUnits))
    }

    /// Whether the job's window is over, and each copy has its result or counts as lost.
    fn is_mature(&self, job: &Job, now: Micros) -> bool {
        let Some(due) = job.due else { return true };
        job.began.saturating_add(self.plan.outcome_window.micros()) <= now
            && (due <= now || self.arms.iter().all(|arm| job.has_every_result(*arm)))
    }

    /// The mature jobs that follow `last`, up to the first that is not. Going past that one would
    /// favour the pairs whose replies come quickly.
    fn mature_after(
        &self,
        last: Option<Order>,
        now: Micros,
    ) -> impl Iterator<Item = (&Order, &Job)> {
        let later =
            self.jobs.range((last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        later.take_while(move |(_, job)| self.is_mature(job, now))
    }

    /// A candidate that was dropped has no pair in the jobs that it was never sent.
    fn pair(&self, job: &Job, arm: u8, now: Micros) -> Option<Pair> {
        (self.arms.contains(&arm) || job.has_every_result(arm)).then(|| job.pair(arm, now))
    }

    /// How many jobs are mature at `now`, and each candidate's sums over them.
    pub(super) fn evidence(&mut self, now: Micros) -> (u64, Vec<Evidence>) {
        let kept = self.summed.take().filter(|summed| summed.times.contains(&now));
        let mut summed = kept.unwrap_or_else(|| Summed {
            last: None,
            jobs: 0,
            evidence: vec![Evidence::default(); self.plan.candidates.len()],
            times: now..Micros::MAX,
        });
        let gate = self.plan.gate();
        for (order, job) in self.mature_after(summed.last, now) {
            (summed.last, summed.jobs, summed.times.start) = (Some(*order), summed.jobs + 1, now);
            for (arm, evidence) in (1..).zip(&mut summed.evidence) {
                let Some(pair) = self.pair(job, arm, now) else { continue };
                evidence.add(&gate, &pair);
                if let (Review::Waiting, Some(expires)) = (pair.review, job.expires) {
                    summed.times.end = summed.times.end.min(expires);
                }
            }
        }
        let summed = self.summed.insert(summed);
        (summed.jobs, summed.evidence.clone())
    }

    pub(super) fn mature_pairs(&self, arm: u8, now: Micros) -> Vec<(String, Pair)> {
        let jobs = self.mature_after(None, now);
        jobs.filter_map(|(_, job)| Some((job.task.to_string(), self.pair(job, arm, now)?)))
            .collect()
    }

    fn unexpired(&self, now: Micros) -> impl Iterator<Item = &(Order, u8)> {
        let kept = self.plan.keep_text.map_or(0, |kept| kept.micros());
        self.unlabelled.range(((now.saturating_sub(kept).saturating_add(1), 0), 0)..)
    }

    pub(super) fn all_waiting(&self, now: Micros) -> u64 {
        self.unexpired(now).count() as u64
    }

    /// The pairs of mature jobs that wait for a person, oldest first.
    pub fn waiting(&self, now: Micros) -> Vec<ReviewPair> {
        let waiting = self.unexpired(now).filter_map(|(order, arm)| {
            self.jobs.get(order).filter(|job| self.is_mature(job, now))?.review_pair(*arm, now)
        });
        waiting.collect()
    }

    /// The pairs in which a person preferred control's reply and whose text is kept, oldest first.
    pub fn lost_by_candidates(&self, now: Micros) -> Vec<ReviewPair> {
        let kept = self.jobs.values().filter(|job| job.expires.is_some_and(|it| it > now));
        let arms = || (1..).take(self.plan.candidates.len());
        let pairs = kept.flat_map(|job| arms().filter_map(|arm| job.review_pair(arm, now)));
        pairs.filter(|pair| pair.review == Review::Labelled(Edge::Worse)).collect()
    }

    /// The pair with this id, if it is a job's pair and was drawn for a person.
    pub fn review_pair(&self, id: PairId, now: Micros) -> Option<ReviewPair> {
        let job = self.jobs.get(self.by_call.get(&id.call)?)?;
        job.review_pair(id.arm, now).filter(|pair| pair.id == id)
    }

    /// Whether the candidate at this place still gets copies, and its pairs still take labels.
    pub fn is_testing(&self, arm: u8) -> bool {
        self.arms.contains(&arm)
    }

    /// Whether a pair's text is of use to anyone. A text may be stored before its steps are, so one
    /// of an unknown call is wanted for as long as the test is open.
    pub(super) fn wants_text(&self, id: PairId, is_open: bool) -> bool {
        let job = self.by_call.get(&id.call).and_then(|order| self.jobs.get(order));
        let Some(job) = job else { return is_open };
        let has_label = job.chosen_result(id.arm).is_some_and(|it| it.label.is_some());
        job.pair_id(id.arm) == Some(id) && (has_label || (is_open && self.is_testing(id.arm)))
    }
}
