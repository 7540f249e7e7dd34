//! Jobs one by one, rebuilt from the log away from the fold's thread.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_holdout::record::UnitEvidence;
use holdgate_holdout::{ArmSums, UnitRow};

use super::Views;
use super::index::JobIndex;
use super::job::Job;
use crate::error::Result;
use crate::log::Reader;
use crate::{Cost, Event, JobKey, LedgerError, Micros, Trial};

/// What is needed to list one trial's units as they stood at any earlier position.
pub struct Evidence {
    trial: Trial,
    opened_at: u64,
    /// From where a look was to where retention has moved that point of the log.
    moved: BTreeMap<u64, u64>,
    index: JobIndex,
    log: Reader,
}

impl Views {
    pub fn evidence(&mut self, trial: u32) -> Result<Evidence> {
        let view = self.trial_mut(trial)?;
        let (trial, opened_at) = (view.trial.clone(), view.positions.start);
        Ok(Evidence {
            trial,
            opened_at,
            moved: self.state.moved.clone(),
            index: self.index.snapshot(&self.store.spans),
            log: self.log.reopen()?,
        })
    }

    /// The jobs of the open run and the one before that called `route`, each as a unit, and the
    /// times between which they began.
    pub fn recent_jobs(&self, route: &str) -> (ArmSums, Option<Range<Micros>>) {
        let (mut sums, mut began) = (ArmSums::default(), None::<Range<Micros>>);
        let jobs = self.jobs.iter().flat_map(HashMap::values);
        for job in jobs.filter(|job| self.state.series.any_on_route(&job.series, route)) {
            sums.add(&job.plain_row());
            let times = began.get_or_insert(job.started..job.started);
            *times = times.start.min(job.started)..times.end.max(job.started);
        }
        (sums, began)
    }
}

impl Evidence {
    /// The units behind a [`super::Look`] with this position and `mature_before`.
    pub fn units(&mut self, position: u64, mature_before: Micros) -> Result<Vec<UnitEvidence>> {
        let position = match self.moved.get(&position) {
            Some(moved) => *moved,
            None if position < self.log.kept_end() => return Err(LedgerError::NoRecord(position)),
            None => position,
        };
        let (trial, mut unit_ids) = (&self.trial, HashMap::<JobKey, CompactString>::default());
        self.log.scan(self.opened_at..position, |_, event| {
            let (assignment, task, user) = match event {
                Event::Call(call) if call.cost != Cost::Unmetered => {
                    (call.assignment, call.task_id(), call.user)
                }
                Event::Enrolled(it) => (Some(it.assignment), it.task, it.user),
                _ => return Ok(()),
            };
            if assignment.is_some_and(|it| it.trial == trial.id) {
                let unit_id = unit_ids.entry(JobKey::of(&task));
                unit_id.or_insert_with(|| trial.unit_id(user.as_ref(), || task));
            }
            Ok(())
        })?;
        let mut rows = BTreeMap::<(CompactString, u8), UnitRow>::new();
        for (key, unit_id) in unit_ids {
            let mut job = Job::default();
            for at in self.index.job_events(key)?.into_iter().take_while(|at| *at < position) {
                let (event, _) = self.log.read(at)?;
                if Job::owns(key, &event) {
                    job.apply(&event, at, &|id| (id == trial.id).then_some(trial));
                }
            }
            if let Some(enrolment) = job.enrolment(trial.id).filter(|_| job.started < mature_before)
                && let Some(arm) = enrolment.arm
            {
                rows.entry((unit_id, arm)).or_default().add(&job.row(enrolment, trial));
            }
        }
        let names: Vec<&str> = trial.plan.arms().map(|(name, _)| name).collect();
        let named = rows.into_iter().filter_map(|((id, arm), row)| {
            Some(UnitEvidence { id: id.into(), arm: (*names.get(usize::from(arm))?).into(), row })
        });
        Ok(named.collect())
    }
}
