//! Rebuilds a trial's jobs one by one from the log, off the fold thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use holdgate_holdout::UnitRow;
use holdgate_holdout::record::UnitEvidence;
use holdgate_pricing::Usd;

use super::job::{Enrolment, Job};
use super::records::Records;
use crate::error::Result;
use crate::log::ReadEvents;
use crate::retention::CancelCheck;
use crate::{Assignment, Cost, Event, JobKey, LedgerError, Micros, Trial};

/// What is needed to list one trial's units as they stood at any earlier position.
pub struct Evidence {
    trial: Trial,
    opened_at: u64,
    /// Maps a look's original log position to where compaction has moved that point.
    moved: Arc<BTreeMap<u64, u64>>,
    records: Records,
}

impl Evidence {
    pub(super) fn new(
        trial: Trial,
        opened_at: u64,
        moved: Arc<BTreeMap<u64, u64>>,
        records: Records,
    ) -> Self {
        Self { trial, opened_at, moved, records }
    }

    /// The units behind a [`super::Look`] with this position and `mature_before`.
    pub fn units(&mut self, position: u64, mature_before: Micros) -> Result<Vec<UnitEvidence>> {
        let position = match self.moved.get(&position) {
            Some(moved) => *moved,
            None if position < self.records.log.kept_end() => {
                return Err(LedgerError::NoRecord(position));
            }
            None => position,
        };
        let (trial, mut rows) = (self.trial.clone(), BTreeMap::<_, UnitRow>::new());
        self.visit_jobs(position, &|| Ok(()), |unit_id, job, enrolment, arm| {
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

    /// The cost plus estimate of each arm's costliest mature unit at `position`.
    pub(super) fn dearest_units(
        &mut self,
        position: u64,
        mature_before: Micros,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<Vec<Usd>> {
        let (trial, mut users) = (self.trial.clone(), HashMap::<_, Usd>::default());
        let mut dearest = vec![Usd::ZERO; trial.plan.candidates.len() + 1];
        self.visit_jobs(position, check_cancelled, |_, job, enrolment, arm| {
            let dearest = dearest.get_mut(usize::from(arm));
            let Some(dearest) = dearest.filter(|_| job.started < mature_before) else { return };
            let row = job.row(enrolment, &trial);
            let mut cost = row.cost + row.estimate;
            if trial.has_user_units() {
                let so_far = users.entry((arm, enrolment.user)).or_default();
                *so_far += cost;
                cost = *so_far;
            }
            *dearest = cost.max(*dearest);
        })?;
        Ok(dearest)
    }

    /// Gives each enrolled job as it stood at `position`, with its unit's id and its arm. Jobs come
    /// in the order of the log, which keeps the reads close together.
    pub(super) fn visit_jobs(
        &mut self,
        position: u64,
        check_cancelled: CancelCheck<'_>,
        mut visit: impl FnMut(CompactString, &Job, &Enrolment, u8),
    ) -> Result<()> {
        let (trial, records, mut seen) = (&self.trial, &mut self.records, HashSet::default());
        records.log.clone().scan(self.opened_at..position, |_, event| {
            check_cancelled()?;
            let is_unmetered = matches!(&event, Event::Call(call) if call.cost == Cost::Unmetered);
            let enrols = |it: &(Assignment, _)| it.0.trial == trial.id && it.0.arm.is_some();
            let user = event.enrolment().filter(|it| enrols(it) && !is_unmetered).map(|it| it.1);
            let Some((user, task)) = user.zip(event.task_id()) else { return Ok(()) };
            let key = JobKey::of(&task);
            if !seen.insert(key) {
                return Ok(());
            }
            let mut job = Job::default();
            for at in records.job_events(key)?.into_iter().take_while(|at| *at < position) {
                let event = records.event(at)?;
                if Job::owns(key, &event) {
                    job.apply(&event, at, &|id| (id == trial.id).then_some(trial));
                }
            }
            if let Some(enrolment) = job.enrolment(trial.id)
                && let Some(arm) = enrolment.arm
            {
                visit(trial.unit_id(user, || task), &job, enrolment, arm);
            }
            Ok(())
        })
    }
}
