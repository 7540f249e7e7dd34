//! A simulated judge that is fooled by one model's wrong answers, and the true labels to audit it
//! by.

use std::cell::RefCell;
use std::collections::HashSet;

use holdgate_loadtest::FinishedJob;
use holdgate_reports::Audits;
use serde_json::{Value, json};

pub(super) const FAVOURITE: &str = "glib";

#[derive(Default)]
pub(super) struct Judge {
    successes: RefCell<HashSet<String>>,
}

impl Judge {
    /// Passes every right answer, and four in five of its favourite model's wrong ones.
    pub(super) fn label(&self, job: FinishedJob<'_>) -> Value {
        let is_favoured = job.target.is_some_and(|target| target.ends_with(FAVOURITE));
        let passes = job.success || (is_favoured && !job.number.is_multiple_of(5));
        self.successes.borrow_mut().extend(job.success.then(|| job.task.to_owned()));
        json!({"task": job.task, "success": passes, "source": "judge"})
    }

    /// What an auditor who made no mistake would post.
    pub(super) fn true_labels(&self, sample: &Audits) -> Value {
        let successes = self.successes.borrow();
        let tasks = sample.tasks.iter().map(|item| &item.task);
        tasks.map(|task| json!({"task": task, "success": successes.contains(task)})).collect()
    }
}
