//! Jobs one by one, rebuilt from the log away from the fold's thread.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_holdout::UnitRow;
use holdgate_holdout::record::UnitEvidence;

use super::Views;
use super::index::JobIndex;
use super::job::{Enrolment, Job};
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
}

impl Evidence {
    /// The units behind a [`super::Look`] with this position and `mature_before`.
    pub fn units(&mut self, position: u64, mature_before: Micros) -> Result<Vec<UnitEvidence>> {
        let position = match self.moved.get(&position) {
            Some(moved) => *moved,
            None if position < self.log.kept_end() => return Err(LedgerError::NoRecord(position)),
            None => position,
        };
        let (trial, mut rows) = (self.trial.clone(), BTreeMap::<_, UnitRow>::new());
        self.visit_jobs(position, |unit_id, job, enrolment, arm| {
            if job.started < mature_before {
                rows.entry((unit_id, arm)).or_default().add(&job.row(enrolment, &trial));
            }
        })?;
        let names: Vec<&str> = trial.plan.arms().map(|(name, _)| name).collect();
        let named = rows.into_iter().filter_map(|((id, arm), row)| {
            Some(UnitEvidence { id: id.into(), arm: (*names.get(usize::from(arm))?).into(), row })
        });
        Ok(named.collect())
    }

    /// Gives each enrolled job as it stood at `position`, with its unit's id and its arm.
    pub(super) fn visit_jobs(
        &mut self,
        position: u64,
        mut visit: impl FnMut(CompactString, &Job, &Enrolment, u8),
    ) -> Result<()> {
        let (trial, mut unit_ids) = (&self.trial, HashMap::<JobKey, CompactString>::default());
        self.log.scan(self.opened_at..position, |_, event| {
            let (assignment, task, user) = match event {
                Event::Call(call) if call.cost != Cost::Unmetered => {
                    (call.assignment, call.task_id(), call.user)
                }
                Event::Enrolled(it) => (Some(it.assignment), it.task, it.user),
                _ => return Ok(()),
            };
            if assignment.is_some_and(|it| it.trial == trial.id && it.arm.is_some()) {
                let unit_id = unit_ids.entry(JobKey::of(&task));
                unit_id.or_insert_with(|| trial.unit_id(user.as_ref(), || task));
            }
            Ok(())
        })?;
        for (key, unit_id) in unit_ids {
            let mut job = Job::default();
            for at in self.index.job_events(key)?.into_iter().take_while(|at| *at < position) {
                let (event, _) = self.log.read(at)?;
                if Job::owns(key, &event) {
                    job.apply(&event, at, &|id| (id == trial.id).then_some(trial));
                }
            }
            if let Some(enrolment) = job.enrolment(trial.id)
                && let Some(arm) = enrolment.arm
            {
                visit(unit_id, &job, enrolment, arm);
            }
        }
        Ok(())
    }
}
