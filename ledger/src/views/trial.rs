//! A trial's sums for each arm, kept current as jobs change and mature.
//!
//! Jobs wait in buckets by start time, each 1/1024 of the outcome window wide. A bucket joins the
//! mature sums once its youngest job is a window old.

mod dearest;
mod rewind;
mod roll_up;
mod users;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use holdgate_holdout::{ArmSums, Counts, Harm, Monitor, Score, UnitRow};
use holdgate_pricing::Usd;
use holdgate_store::checkpoint::Segments;
use serde::{Deserialize, Serialize};

use self::dearest::Dearest;
use self::users::{PackedRows, Users};
use super::audits::AuditQueue;
use super::health::{ArmHealth, Failing, Health};
use super::job::{Enrolment, Job};
use super::left_out::LeftOut;
use super::milestones::Milestones;
use super::periods::Periods;
use super::shadow::ShadowLook;
use crate::error::Result;
use crate::{Grading, GradingCounts, JobKey, Micros, Trial, TrialKind};

const BUCKETS_PER_WINDOW: Micros = 1024;
const MOST_SPENT_OUT: usize = 100_000;

/// A trial at one time and log position. Lists are by the arm's place in the plan.
/// Of the jobs that retention has dropped, which no test enrolled, it holds only users' costs.
#[derive(Clone, Debug)]
pub struct Look {
    pub at: Micros,
    pub position: u64,
    /// Jobs that started before this are mature.
    pub mature_before: Micros,
    pub sums: Vec<ArmSums>,
    pub pending: Vec<u64>,
    /// The sum of the jobs that are still inside their outcome window.
    pub pending_totals: Vec<UnitRow>,
    pub health: Vec<ArmHealth>,
    pub failing: Vec<Option<Failing>>,
    pub unenrolled: u64,
    pub left_out: LeftOut,
    pub unmatched_outcomes: u64,
    /// Calls that went unrecorded on any route while the trial was open. Each may have been part of
    /// one of its jobs.
    pub unrecorded_calls: u64,
    pub harm: Option<Harm>,
    pub gradings: GradingCounts,
    /// Whether every arm's `cost_max` is exact. If not, one may be too high. That can only widen
    /// the cost gate's bounds, but no verdict may be recorded on it, as its record would not
    /// verify.
    pub is_exact: bool,
    /// The pairs of a shadow test, whose `sums` are empty.
    pub shadow: Option<ShadowLook>,
}

#[derive(Serialize, Deserialize)]
struct Bucket {
    jobs: Vec<ArmSums>,
    /// Where users are the units, these hold each arm's jobs by user, and their total.
    users: Vec<(PackedRows, UnitRow)>,
    /// Whether a cost fell, so that an arm's `cost_max` may be too high.
    has_stale_max: bool,
}

/// What a snapshot has of a trial.
pub(super) struct TrialHistory {
    pub(super) trial: Trial,
    pub(super) opened_at: u64,
    pub(super) periods: Arc<Periods>,
    pub(super) milestones: Milestones,
    pub(super) audits: Arc<AuditQueue>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TrialView {
    pub(super) trial: Trial,
    /// The stretch of the log in which it was open.
    pub(super) positions: Range<u64>,
    pub(super) mature_before: Micros,
    sums: Vec<ArmSums>,
    dearest: Dearest,
    pub(super) periods: Arc<Periods>,
    milestones: Milestones,
    buckets: BTreeMap<Micros, Bucket>,
    pub(super) users: Users,
    enrolled: Vec<u64>,
    left_out: LeftOut,
    unmatched: u64,
    unrecorded_calls: u64,
    pub(super) health: Health,
    gradings: GradingCounts,
    monitor: Monitor,
    /// Millionths of a success that the monitor has yet to be told of, for control and the winner.
    score_carry: [u64; 2],
    /// The monitor has already seen the jobs that began before this.
    watched_until: Micros,
    harm: Option<Harm>,
    /// Jobs at or over `max_job_cost`, which stay refused after a restart.
    spent_out: HashMap<JobKey, Usd>,
    pub(super) audits: Arc<AuditQueue>,
}

fn whole_cost(row: &UnitRow) -> Usd {
    row.cost + row.estimate
}

/// Replaces a unit's row in `sums`. Returns its earlier cost if that has fallen.
fn replace(sums: &mut ArmSums, before: Option<&UnitRow>, after: &UnitRow) -> Option<Usd> {
    before.into_iter().for_each(|row| sums.remove(row));
    sums.add(after);
    before.map(whole_cost).filter(|before| whole_cost(after) < *before)
}

impl TrialView {
    pub(super) fn new(trial: Trial, position: u64) -> Self {
        let arms = trial.plan.candidates.len() + 1;
        Self {
            trial,
            positions: position..u64::MAX,
            mature_before: Micros::MIN,
            sums: vec![ArmSums::default(); arms],
            dearest: Dearest::default(),
            periods: Arc::default(),
            milestones: Milestones::default(),
            buckets: BTreeMap::new(),
            users: Users::new(arms),
            enrolled: vec![0; arms],
            left_out: LeftOut::default(),
            unmatched: 0,
            unrecorded_calls: 0,
            health: Health::new(arms),
            gradings: GradingCounts::default(),
            monitor: Monitor::default(),
            score_carry: [0; 2],
            watched_until: Micros::MIN,
            harm: None,
            spent_out: HashMap::default(),
            audits: Arc::default(),
        }
    }

    pub(super) fn close(&mut self, position: u64) {
        self.positions.end = position;
        self.spent_out = HashMap::default();
        self.audits = Arc::default();
    }

    pub(super) fn history(&self) -> TrialHistory {
        TrialHistory {
            trial: self.trial.clone(),
            opened_at: self.positions.start,
            periods: Arc::clone(&self.periods),
            milestones: self.milestones.clone(),
            audits: Arc::clone(&self.audits),
        }
    }

    /// Whether it has ended, and still holds more than `most` users in memory.
    pub(super) fn should_spill_users(&self, most: u64) -> bool {
        self.positions.end < u64::MAX && self.users.in_memory() as u64 > most
    }

    pub(super) fn has_pending_jobs(&self) -> bool {
        !self.buckets.is_empty()
    }

    /// Loads the job's user from disk, if it was moved there. Call it before [`Self::update`].
    pub(super) fn recall_user(&mut self, enrolment: &Enrolment, segments: &Segments) -> Result<()> {
        let Some(arm) = enrolment.arm else { return Ok(()) };
        self.users.recall(self.trial.id, (arm, enrolment.user), segments)
    }

    fn bucket_start(&self, at: Micros) -> Micros {
        let width = (self.trial.plan.outcome_window.micros() / BUCKETS_PER_WINDOW).max(1);
        at.saturating_sub(at.rem_euclid(width))
    }

    pub(super) fn count_unmatched(&mut self, position: u64, change: i64) {
        if self.positions.contains(&position) {
            self.unmatched = self.unmatched.saturating_add_signed(change);
        }
    }

    pub(super) fn count_unrecorded(&mut self, position: u64, calls: u64) {
        if self.positions.contains(&position) {
            self.unrecorded_calls = self.unrecorded_calls.saturating_add(calls);
        }
    }

    pub(super) fn count_grading(&mut self, grading: &Grading) {
        if self.trial.plan.judged_by.as_ref().is_some_and(|judge| judge.name == grading.judge) {
            self.gradings.count(grading.result);
        }
    }

    /// Tracks whether the job has reached `max_job_cost`. Returns whether this trial caps its
    /// spend.
    pub(super) fn follow_spend(&mut self, key: JobKey, job: &Job) -> bool {
        let splits =
            self.positions.end == u64::MAX && !matches!(self.trial.kind, TrialKind::Count { .. });
        let Some(cap) = self.trial.plan.max_job_cost.filter(|_| splits) else { return false };
        // Admission compares the same amount with the cap, so a restart changes nothing.
        if job.for_limits < cap {
            self.spent_out.remove(&key);
        } else if self.spent_out.len() < MOST_SPENT_OUT {
            self.spent_out.insert(key, job.for_limits);
        }
        true
    }

    pub(super) fn spent_out(&self) -> &HashMap<JobKey, Usd> {
        &self.spent_out
    }

    /// Updates the sums after a job has changed. `before` is its enrolment and row until now, or
    /// `None` if it has just been enrolled.
    pub(super) fn update(
        &mut self,
        job: &Job,
        enrolment: &Enrolment,
        before: Option<&(Enrolment, UnitRow)>,
        was_unserved: bool,
    ) {
        if let Some(exclusion) = before.and_then(|(was, _)| was.exclusion) {
            let jobs = self.left_out.jobs_mut(exclusion);
            *jobs = jobs.saturating_sub(1);
        }
        let Some(arm) = enrolment.arm.filter(|arm| usize::from(*arm) < self.sums.len()) else {
            enrolment.exclusion.into_iter().for_each(|it| *self.left_out.jobs_mut(it) += 1);
            return;
        };
        let before = before.filter(|(was, _)| was.arm.is_some()).map(|(_, row)| row);
        let (after, place, user) =
            (job.row(enrolment, &self.trial), usize::from(arm), (arm, enrolment.user));
        let by_user = self.trial.has_user_units();
        if before.is_none() && (!by_user || self.users.enrol(user)) {
            self.enrolled[place] += 1;
        }
        let served_after = Some(&after).filter(|_| !job.went_unserved());
        Arc::make_mut(&mut self.periods).replace(
            job.started,
            arm,
            before.filter(|_| !was_unserved),
            served_after,
        );
        if job.started >= self.mature_before {
            self.update_pending(job.started, user, before, &after);
        } else if by_user {
            self.update_user(user, before, &after);
        } else {
            self.update_unit(place, before, &after);
        }
    }

    fn update_pending(
        &mut self,
        started: Micros,
        (arm, user): (u8, u64),
        before: Option<&UnitRow>,
        after: &UnitRow,
    ) {
        let (start, arms) = (self.bucket_start(started), self.sums.len());
        let by_user = self.trial.has_user_units();
        let bucket = self.buckets.entry(start).or_insert_with(|| Bucket {
            jobs: vec![ArmSums::default(); arms],
            users: vec![Default::default(); if by_user { arms } else { 0 }],
            has_stale_max: false,
        });
        if let Some((users, total)) = bucket.users.get_mut(usize::from(arm)) {
            users.replace(user, before, after);
            before.into_iter().for_each(|before| total.remove(before));
            total.add(after);
        } else {
            let sums = &mut bucket.jobs[usize::from(arm)];
            bucket.has_stale_max |= replace(sums, before, after) == Some(sums.cost_max);
        }
    }

    fn update_unit(&mut self, place: usize, before: Option<&UnitRow>, after: &UnitRow) {
        let fallen = replace(&mut self.sums[place], before, after);
        self.dearest.note(place, self.sums[place].cost_max, whole_cost(after), fallen);
    }

    /// Updates a user's mature row, and returns whether these are the user's first mature jobs.
    fn update_user(&mut self, user: (u8, u64), before: Option<&UnitRow>, after: &UnitRow) -> bool {
        let (earlier, row) = self.users.replace(user, before, after);
        let earlier = Some(earlier).filter(|row| row.jobs > 0);
        self.update_unit(user.0.into(), earlier.as_ref(), &row);
        earlier.is_none()
    }

    /// The jobs that began before this are mature at `now`.
    fn maturity_bound(&self, now: Micros) -> Micros {
        self.bucket_start(now.saturating_sub(self.trial.plan.outcome_window.micros()))
    }

    /// Matures jobs up to an event's time. That time may come from a wrong clock, so no job matures
    /// that this machine's steady clock still finds too young.
    pub(super) fn mature_by_event(&mut self, at: Micros) {
        let would_advance = self.maturity_bound(at) > self.mature_before;
        self.mature(if would_advance { at.min(self.trial.plan.steady_now()) } else { at });
    }

    pub(super) fn mature(&mut self, now: Micros) {
        let bound = self.maturity_bound(now);
        self.mature_before = self.mature_before.max(bound);
        while let Some(entry) = self.buckets.first_entry().filter(|it| *it.key() < bound) {
            let (start, bucket) = entry.remove_entry();
            for (place, (sums, more)) in self.sums.iter_mut().zip(&bucket.jobs).enumerate() {
                sums.merge(more);
                let doubtful =
                    Some(more.cost_max).filter(|it| bucket.has_stale_max && *it > Usd::ZERO);
                self.dearest.note(place, sums.cost_max, more.cost_max, doubtful);
            }
            let mut watched: Vec<UnitRow> = bucket.jobs.iter().map(|sums| sums.total).collect();
            let users = (0..).zip(bucket.users).flat_map(|(arm, (users, _))| {
                users.into_rows().map(move |(user, row)| ((arm, user), row))
            });
            for (user, row) in users {
                // The monitor needs independent units, so it sees each user once.
                if self.update_user(user, None, &row) {
                    let (outcomes, score) = (row.outcomes.min(1), row.score / row.outcomes.max(1));
                    let once = UnitRow { jobs: 1, outcomes, score, ..UnitRow::default() };
                    watched[usize::from(user.0)].add(&once);
                }
            }
            if start >= self.watched_until {
                self.watch(&watched);
            }
            let matured = start.saturating_add(self.trial.plan.outcome_window.micros());
            self.milestones.note(&self.trial, matured, &self.sums);
        }
        self.milestones.note(&self.trial, now, &self.sums);
    }

    fn watch(&mut self, matured: &[UnitRow]) {
        let (TrialKind::Watch { winner }, None) = (self.trial.kind, &self.harm) else { return };
        let [control, promoted] = [(0, 0), (1, usize::from(winner))].map(|(side, arm)| {
            let row = matured.get(arm).copied().unwrap_or_default();
            let (score, whole) = (self.score_carry[side] + row.score, Score::PASS.millionths());
            self.score_carry[side] = score % whole;
            Counts { units: row.jobs, reported: row.outcomes, successes: score / whole }
        });
        self.harm = self.monitor.observe(&self.trial.plan.rules(), control, promoted);
    }

    fn pending_totals(&self) -> Vec<UnitRow> {
        let mut totals = vec![UnitRow::default(); self.sums.len()];
        for bucket in self.buckets.values() {
            totals.iter_mut().zip(&bucket.jobs).for_each(|(total, sums)| total.add(&sums.total));
            totals.iter_mut().zip(&bucket.users).for_each(|(total, (_, more))| total.add(more));
        }
        totals
    }

    pub(super) fn look(&self, at: Micros, position: u64) -> Look {
        let pending = self.enrolled.iter().zip(&self.sums);
        Look {
            at,
            position,
            mature_before: self.mature_before,
            sums: self.sums.clone(),
            pending: pending.map(|(all, mature)| all.saturating_sub(mature.units)).collect(),
            pending_totals: self.pending_totals(),
            health: self.health.figures(),
            failing: self.health.failing(),
            unenrolled: self.left_out.total(),
            left_out: self.left_out,
            unmatched_outcomes: self.unmatched,
            unrecorded_calls: self.unrecorded_calls,
            harm: self.harm.clone(),
            gradings: self.gradings,
            is_exact: !self.dearest.is_stale(),
            shadow: None,
        }
    }
}
