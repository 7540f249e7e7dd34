//! Single calls, jobs and trials.

use std::ops::Range;

use foldhash::HashMap;
use holdgate_pricing::Usd;

use super::fold::response_hash;
use super::job::Job;
use super::{Look, Period, Views};
use crate::error::Result;
use crate::{
    Assignment, Call, CallId, Event, Grading, JobKey, LabelState, LedgerError, Micros, Outcome,
    Repriced,
};

const MOST_CALLS_LISTED: usize = 10_000;

#[derive(Clone, Debug)]
pub struct JobDetail {
    /// Its first 10,000, charges included.
    pub calls: Vec<Call>,
    pub unpriced_calls: u64,
    pub cost: Usd,
    pub estimate: Usd,
    /// The one that counts: a person's, else a system's.
    pub outcome: Option<Outcome>,
    /// The latest of each source.
    pub outcomes: Vec<Outcome>,
    pub assignments: Vec<Assignment>,
    /// All of its model calls, listed or not.
    pub call_count: u64,
    /// Those that its calls and charges name, in the order in which they came.
    pub agents: Vec<String>,
    pub stratum: Option<String>,
    /// Each built-in judge's latest word on it.
    pub gradings: Vec<Grading>,
    pub label: LabelState,
    /// The trials that enrolled it.
    pub trials: Vec<JobInTrial>,
}

/// What decides whether a new outcome for a job counts in a trial.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct JobInTrial {
    pub trial: u32,
    pub window_ends: Micros,
    /// Whether the plan's audit drew it.
    pub is_drawn: bool,
    /// The result that the method gives it whatever is reported: a capped control job passes, and
    /// a job fails whose candidate refused a request that control answered.
    pub fixed_success: Option<bool>,
}

/// Keeps the grading of each judge's latest call.
fn keep_latest(gradings: &mut Vec<Grading>, grading: Grading) {
    match gradings.iter_mut().find(|earlier| earlier.judge == grading.judge) {
        Some(earlier) if earlier.call_ended > grading.call_ended => {}
        Some(earlier) => *earlier = grading,
        None => gradings.push(grading),
    }
}

impl Views {
    pub fn decisions(&mut self) -> Result<Vec<String>> {
        self.decisions_after(0)
    }

    /// All but the first `known`.
    pub fn decisions_after(&mut self, known: usize) -> Result<Vec<String>> {
        let mut decisions = Vec::new();
        for position in self.state.decisions.iter().skip(known) {
            if let (Event::Decision(json), _) = self.log.read(*position)? {
                decisions.push(json);
            }
        }
        Ok(decisions)
    }

    pub(super) fn find_call(
        &mut self,
        hash: u64,
        is_it: impl Fn(&Call) -> bool,
    ) -> Result<Option<Call>> {
        let found = self.index.find(&self.store.spans, hash, |position| {
            Ok(match self.log.read(position)?.0 {
                Event::Call(call) | Event::Repriced(Repriced { call, .. }) => {
                    is_it(&call).then_some(Some(call))
                }
                Event::Withdrawn(call) => is_it(&call).then_some(None),
                _ => None,
            })
        });
        Ok(found?.flatten())
    }

    /// At its latest cost.
    pub fn call(&mut self, id: CallId) -> Result<Option<Call>> {
        self.find_call(id.short(), |call| call.id == id)
    }

    /// The latest call whose reply had this id.
    pub fn call_with_response(&mut self, id: &str) -> Result<Option<Call>> {
        let hash = response_hash(JobKey::of(id));
        self.find_call(hash, |call| call.response_id.as_deref() == Some(id))
    }

    pub fn job(&mut self, task: &str) -> Result<Option<JobDetail>> {
        let (key, mut job) = (JobKey::of(task), Job::default());
        let (mut calls, mut places, mut withdrawn) = (Vec::new(), HashMap::default(), Vec::new());
        let mut gradings = Vec::new();
        for position in self.index.job_events(&self.store.spans, key)? {
            let (event, _) = self.log.read(position)?;
            self.state.replay(&mut job, key, &event, position);
            match event {
                Event::Call(call) if call.job_key() == key && calls.len() < MOST_CALLS_LISTED => {
                    places.insert(call.id, calls.len());
                    calls.push(call);
                }
                Event::Repriced(repriced) => {
                    if let Some(place) = places.get(&repriced.call.id) {
                        calls[*place] = repriced.call;
                    }
                }
                Event::Withdrawn(call) => withdrawn.push(call.id),
                Event::Graded(it) if it.task == task => keep_latest(&mut gradings, it),
                _ => {}
            }
        }
        calls.retain(|call| !withdrawn.contains(&call.id));
        let is_known = !calls.is_empty() || job.reports.is_some() || job.has_begun();
        let assignments =
            job.enrolments.iter().map(|it| Assignment { trial: it.trial, arm: it.arm });
        let trials = job.enrolments.iter().filter(|it| it.arm.is_some()).filter_map(|it| {
            Some(JobInTrial {
                trial: it.trial,
                window_ends: job.deadline(&self.state.trials.get(&it.trial)?.trial),
                is_drawn: it.is_drawn,
                fixed_success: it.fixed_score().map(|score| score.passes()),
            })
        });
        let shares = job.shares.iter().flat_map(|shares| &shares.all);
        Ok(is_known.then(|| JobDetail {
            calls,
            unpriced_calls: job.unpriced_calls.into(),
            cost: job.cost,
            estimate: job.estimate,
            outcome: job.outcome().cloned(),
            outcomes: job.reports.as_ref().map(|it| it.latest()).unwrap_or_default(),
            assignments: assignments.collect(),
            call_count: job.calls,
            agents: shares.filter_map(|share| Some(share.agent.as_ref()?.to_string())).collect(),
            stratum: job.shares.as_ref().and_then(|it| Some(it.stratum.as_ref()?.to_string())),
            gradings,
            label: job.reports.as_ref().map(|it| it.label.clone()).unwrap_or_default(),
            trials: trials.collect(),
        }))
    }

    /// Jobs and replies that have had an outcome, and no call.
    pub fn unmatched_outcomes(&self) -> u64 {
        self.state.unmatched_outcomes
    }

    /// The trial with the jobs that are mature at `now`, which [`crate::FrozenPlan::steady_now`] gives.
    pub fn look(&mut self, trial: u32, now: Micros) -> Result<Look> {
        let (position, horizon) = (self.position(), self.horizon.until);
        if self.trial_mut(trial)?.is_ahead_of(now) {
            let mut evidence = self.evidence(trial)?;
            self.trial_mut(trial)?.rewind(now, &mut evidence, position)?;
        }
        let view = self.trial_mut(trial)?;
        view.mature(now.min(horizon));
        if view.has_stale_max {
            // Rare: the dearest unit got cheaper, and only the units themselves know the next.
            let mature_before = view.mature_before;
            let units = self.evidence(trial)?.units(position, mature_before)?;
            let view = self.trial_mut(trial)?;
            for ((name, _), sums) in view.trial.plan.arms().zip(&mut view.sums) {
                let own = units.iter().filter(|unit| unit.arm == name);
                sums.cost_max =
                    own.map(|unit| unit.row.cost + unit.row.estimate).max().unwrap_or_default();
            }
            view.has_stale_max = false;
        }
        Ok(self.trial_mut(trial)?.look(now, position))
    }

    pub fn period(&mut self, trial: u32, times: &Range<Micros>) -> Result<Period> {
        Ok(self.trial_mut(trial)?.periods.within(times))
    }

    pub(super) fn trial_mut(&mut self, id: u32) -> Result<&mut super::TrialView> {
        let missing = || LedgerError::Views(format!("they lack trial {id}"));
        self.state.trials.get_mut(&id).ok_or_else(missing)
    }
}
