//! Counts the jobs that a shadow test skipped, each once however many calls it makes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{JobKey, Skip};

/// A job is remembered until at least this many others have been skipped after it.
const GENERATION: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Skipped {
    counts: BTreeMap<Skip, u64>,
    /// The latest jobs, and those of the generation before.
    recent: [HashMap<JobKey, Skip>; 2],
}

impl Skipped {
    pub(super) fn counts(&self) -> &BTreeMap<Skip, u64> {
        &self.counts
    }

    pub(super) fn contains(&self, task: &str) -> bool {
        let key = JobKey::of(task);
        self.recent.iter().any(|jobs| jobs.contains_key(&key))
    }

    pub(super) fn note(&mut self, task: &str, why: Skip) {
        if self.contains(task) {
            return;
        }
        if self.recent[0].len() >= GENERATION {
            self.recent = [HashMap::default(), std::mem::take(&mut self.recent[0])];
        }
        self.recent[0].insert(JobKey::of(task), why);
        *self.counts.entry(why).or_default() += 1;
    }

    /// Takes back a skip, for a job whose earlier call was still in some queue and is now taken.
    pub(super) fn forget(&mut self, task: &str) {
        let key = JobKey::of(task);
        if let Some(why) = self.recent.iter_mut().find_map(|jobs| jobs.remove(&key)) {
            self.counts.entry(why).and_modify(|jobs| *jobs -= 1);
            self.counts.retain(|_, jobs| *jobs > 0);
        }
    }

    pub(super) fn close(&mut self) {
        self.recent = Default::default();
    }
}
