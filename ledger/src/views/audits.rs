//! A trial's jobs that were drawn for audit and lack a person's label.

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Views;
use super::job::Job;
use crate::error::Result;
use crate::{Event, JobKey, Micros, Source, Trial};

/// Far more than any team labels.
const MOST_WAITING: usize = 200_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct AuditQueue(HashMap<JobKey, Waiting>);

#[derive(Serialize, Deserialize)]
struct Waiting {
    task: CompactString,
    started: Micros,
    is_judged: bool,
}

impl AuditQueue {
    /// After each event of a drawn job.
    pub(super) fn follow(&mut self, key: JobKey, job: &Job, trial: &Trial, event: &Event) {
        let is_judged = job.outcome_in(trial).is_some();
        let needs_no_label = job.enrolment(trial.id).is_some_and(|it| it.fixed_score().is_some());
        if needs_no_label || job.outcome_from(Source::Human).is_some() {
            self.0.remove(&key);
        } else if let Some(waiting) = self.0.get_mut(&key) {
            waiting.is_judged = is_judged;
        } else if self.0.len() < MOST_WAITING {
            let task = match event {
                Event::Call(call) => call.task_id(),
                Event::Enrolled(enrolled) => enrolled.task.clone(),
                Event::Labelled(withdrawal) => withdrawal.task.clone(),
                _ => return,
            };
            self.0.insert(key, Waiting { task, started: job.started, is_judged });
        }
    }
}

impl Views {
    /// Those that are over: judged, or past their outcome window.
    pub fn waiting_audits(&mut self, trial: u32, now: Micros) -> Result<Vec<String>> {
        let view = self.trial_mut(trial)?;
        let ripe_before = now.saturating_sub(view.trial.plan.outcome_window.micros());
        let over = view.audits.0.values().filter(|it| it.is_judged || it.started < ripe_before);
        Ok(over.map(|it| it.task.to_string()).collect())
    }
}
