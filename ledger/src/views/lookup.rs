//! Single calls, jobs and trials.

use std::ops::Range;

use foldhash::HashMap;
use holdgate_pricing::Usd;

use super::fold::response_hash;
use super::job::Job;
use super::{Look, Period, Views};
use crate::error::Result;
use crate::{Assignment, Call, CallId, Event, JobKey, LedgerError, Micros, Outcome};

const MOST_CALLS_LISTED: usize = 10_000;

#[derive(Clone, Debug)]
pub struct JobDetail {
    /// Its first 10,000.
    pub calls: Vec<Call>,
    pub metered_calls: u64,
    pub unpriced_calls: u64,
    pub cost: Usd,
    pub estimate: Usd,
    /// The one that counts: a person's, else a system's.
    pub outcome: Option<Outcome>,
    /// The latest of each source.
    pub outcomes: Vec<Outcome>,
    pub assignments: Vec<Assignment>,
}

impl Views {
    pub fn decisions(&mut self) -> Result<Vec<String>> {
        let mut decisions = Vec::new();
        for position in &self.state.decisions {
            if let (Event::Decision(json), _) = self.log.read(*position)? {
                decisions.push(json);
            }
        }
        Ok(decisions)
    }

    fn find_call(&mut self, hash: u64, is_it: impl Fn(&Call) -> bool) -> Result<Option<Call>> {
        self.index.find(hash, |position| {
            Ok(match self.log.read(position)?.0 {
                Event::Call(call) => Some(call).filter(&is_it),
                Event::Repriced(repriced) => Some(repriced.call).filter(&is_it),
                _ => None,
            })
        })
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
        let (mut calls, mut places) = (Vec::new(), HashMap::default());
        for position in self.index.job_events(key)? {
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
                _ => {}
            }
        }
        let assignments =
            job.enrolments.iter().map(|it| Assignment { trial: it.trial, arm: it.arm });
        Ok((!calls.is_empty() || !job.outcomes().is_empty()).then(|| JobDetail {
            calls,
            metered_calls: job.calls,
            unpriced_calls: job.unpriced_calls.into(),
            cost: job.cost,
            estimate: job.estimate,
            outcome: job.outcome().cloned(),
            outcomes: job.outcomes().into(),
            assignments: assignments.collect(),
        }))
    }

    pub fn look(&mut self, trial: u32, now: Micros) -> Result<Look> {
        let position = self.position();
        let view = self.trial_mut(trial)?;
        view.mature(now);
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
