//! A trial's jobs that were drawn for audit and lack a person's label.

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::{Event, JobKey, Micros, Source, Trial};

/// The most jobs that the queue holds, which is far more than any team labels.
const MOST_WAITING: usize = 200_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct AuditQueue(HashMap<JobKey, Waiting>);

#[derive(Clone, Serialize, Deserialize)]
struct Waiting {
    task: CompactString,
    started: Micros,
    is_judged: bool,
}

impl AuditQueue {
    /// Updates a job's place in the queue. Call it after each event of a job that was drawn for
    /// audit.
    pub(super) fn follow(&mut self, key: JobKey, job: &Job, trial: &Trial, event: &Event) {
        let is_judged = job.outcome_in(trial).is_some();
        let needs_no_label = job.enrolment(trial.id).is_some_and(|it| it.fixed_score().is_some());
        if needs_no_label || job.outcome_from(Source::Human).is_some() {
            self.0.remove(&key);
        } else if let Some(waiting) = self.0.get_mut(&key) {
            waiting.is_judged = is_judged;
        } else if self.0.len() < MOST_WAITING {
            let Some(task) = event.task_id() else { return };
            self.0.insert(key, Waiting { task, started: job.started, is_judged });
        }
    }

    /// The tasks that a judge has labelled, or that began before `ripe_before`.
    pub(super) fn over(&self, ripe_before: Micros) -> Vec<String> {
        let over = self.0.values().filter(|it| it.is_judged || it.started < ripe_before);
        over.map(|it| it.task.to_string()).collect()
    }
}
