//! The costliest jobs of each recent day, by the day on which they began.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use compact_str::CompactString;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::spend::DAY;
use crate::{Event, JobKey, Micros};

const LISTED: usize = 25;
/// More jobs are kept than listed, so that one can move up when a listed job gets cheaper.
const KEPT_PER_DAY: usize = 2 * LISTED;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CostlyJob {
    key: JobKey,
    pub task: CompactString,
    pub agent: Option<CompactString>,
    pub began: Micros,
    pub calls: u64,
    pub unpriced_calls: u64,
    pub cost: Usd,
}

impl CostlyJob {
    /// How many days of costliest jobs are kept.
    pub const DAYS: u32 = 30;
}

/// Each day's costliest jobs, in descending order of cost.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Costliest(BTreeMap<Micros, Vec<CostlyJob>>);

impl Costliest {
    /// Updates the job's rank after `event`, which `job` already includes.
    pub(super) fn note(&mut self, key: JobKey, job: &Job, event: &Event) {
        let Some(change) = event.call_change() else { return };
        let (call, may_have_fallen) = (change.call, change.was.is_some());
        let jobs = self.0.entry(job.started / DAY).or_default();
        let is_too_cheap = jobs.get(KEPT_PER_DAY - 1).is_some_and(|last| job.cost < last.cost);
        if may_have_fallen || !is_too_cheap {
            jobs.retain(|it| it.key != key);
        }
        let place = if is_too_cheap { KEPT_PER_DAY } else { place_of(job.cost, jobs) };
        if place < KEPT_PER_DAY && job.has_begun() && job.cost > Usd::ZERO {
            let entry = CostlyJob {
                key,
                task: call.task_id(),
                agent: job.shares.as_ref().and_then(|it| it.first_agent().cloned()),
                began: job.started,
                calls: job.calls,
                unpriced_calls: job.unpriced_calls.into(),
                cost: job.cost,
            };
            jobs.insert(place, entry);
            jobs.truncate(KEPT_PER_DAY);
        }
        if self.0.len() > CostlyJob::DAYS as usize {
            self.0.pop_first();
        }
    }

    pub(super) fn since(&self, since: Micros) -> Vec<CostlyJob> {
        let days = self.0.range(since / DAY..);
        let mut jobs: Vec<_> = days.flat_map(|(_, jobs)| jobs).collect();
        jobs.sort_by_key(|job| Reverse(job.cost));
        jobs.into_iter().take(LISTED).cloned().collect()
    }
}

fn place_of(cost: Usd, jobs: &[CostlyJob]) -> usize {
    jobs.partition_point(|it| it.cost >= cost)
}
