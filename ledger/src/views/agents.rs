//! Each agent's jobs, a row for each, filed under the day on which it began.
//!
//! A run writes the rows of the jobs that it touched. Reading goes from the newest run back, so a
//! revised row hides the earlier ones.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashSet;
use holdgate_economics::{JobFacts, Judged};
use serde::{Deserialize, Serialize};

use super::Views;
use super::job::Job;
use super::shares::Share;
use super::spend::DAY;
use super::store::{Pages, Store, Table};
use crate::error::Result;
use crate::log::Reader;
use crate::{Event, JobKey, LedgerError, Micros, Source};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentJob {
    /// Of the agent's first call in it, which also names the row.
    pub position: u64,
    pub began: Micros,
    is_revised: bool,
    pub facts: JobFacts,
}

/// One agent's jobs as they stood, to be read away from the fold's thread.
pub struct AgentJobs {
    store: Store,
    log: Reader,
    agent: u64,
    times: Range<Micros>,
    closed_runs: u32,
    open_run: Vec<AgentJob>,
}

fn place(day: Micros, run: u32) -> u64 {
    (day as u64) << 32 | u64::from(run)
}

impl Views {
    fn agent_job(&self, key: JobKey, job: &Job, share: &Share) -> AgentJob {
        let judge = job.outcome_from(Source::Judge);
        let judged =
            judge.filter(|_| job.outcome_from(Source::System).is_none()).map(|it| Judged {
                passed: it.score.passes(),
                key: key.short() as u32,
                stratum: job.shares.as_ref().and_then(|it| it.stratum.clone()),
            });
        let Share { position, began, spend, calls, charges, unpriced, repeats_a_tool, .. } = *share;
        let outcome = job.merged();
        let facts = JobFacts { spend, calls, charges, unpriced, repeats_a_tool, outcome, judged };
        AgentJob { position, began, is_revised: position < self.state.run_start, facts }
    }

    fn open_shares(&self) -> impl Iterator<Item = (&CompactString, JobKey, &Job, &Share)> {
        self.jobs[0].iter().flat_map(|(key, job)| {
            let shares = job.shares.iter().flat_map(|shares| &shares.all);
            shares.filter_map(move |share| Some((share.agent.as_ref()?, *key, job, share)))
        })
    }

    pub(super) fn write_agent_jobs(&self, pages: &mut Pages) -> Result<()> {
        let mut days = BTreeMap::<_, Vec<_>>::new();
        for (agent, key, job, share) in self.open_shares() {
            days.entry((agent, share.began / DAY)).or_default().push((key, job, share));
        }
        days.into_iter().try_for_each(|((agent, day), jobs)| {
            let rows = jobs.into_iter().map(|(key, job, share)| self.agent_job(key, job, share));
            let place = place(day, self.state.runs);
            pages.add_items(Table::AgentJobs, JobKey::of(agent).short(), rows, |_| place)
        })
    }

    /// Those that began within `times`.
    pub fn agent_jobs(&self, agent: &str, times: Range<Micros>) -> Result<AgentJobs> {
        let open = self.open_shares().filter(|it| it.0 == agent && times.contains(&it.3.began));
        Ok(AgentJobs {
            open_run: open.map(|(_, key, job, share)| self.agent_job(key, job, share)).collect(),
            store: self.store.clone(),
            log: Reader::open(self.log.folder())?,
            agent: JobKey::of(agent).short(),
            closed_runs: self.state.runs,
            times,
        })
    }
}

impl AgentJobs {
    /// In no particular order.
    pub fn visit(&self, mut visit: impl FnMut(&AgentJob)) -> Result<()> {
        let mut revised = HashSet::default();
        let mut offer = |job: &AgentJob| {
            let is_latest = match job.is_revised {
                true => revised.insert(job.position),
                false => !revised.remove(&job.position),
            };
            let is_withdrawn = job.facts.calls == 0 && job.facts.charges == 0;
            if is_latest && !is_withdrawn && self.times.contains(&job.began) {
                visit(job);
            }
        };
        self.open_run.iter().for_each(&mut offer);
        let [first, last] = [self.times.start, self.times.end].map(|at| at.max(0) / DAY);
        let places = place(first, 0)..place(last + 1, 0);
        self.store.visit_backwards(Table::AgentJobs, self.agent, places, |place, job| {
            // A checkpoint since the snapshot holds the open run again.
            if (place as u32) < self.closed_runs {
                offer(&job);
            }
            Ok(())
        })
    }

    /// The task id of the job at an [`AgentJob::position`].
    pub fn task(&mut self, position: u64) -> Result<CompactString> {
        match self.log.read(position)?.0 {
            Event::Call(call) => Ok(call.task_id()),
            _ => Err(LedgerError::Views("a job points at no call".into())),
        }
    }
}
