//! Each agent's jobs, a row for each, filed under the day on which it began.
//!
//! A run writes the rows of the jobs that it touched. Reading goes from the newest run back, so a
//! revised row hides the earlier ones.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use holdgate_economics::{JobFacts, Judged};
use holdgate_store::StoreError;
use holdgate_store::checkpoint::Segments;
use holdgate_store::log::Reader;
use holdgate_store::segment::{ROWS_PER_BLOCK, SegmentWriter};
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::records::Records;
use super::shares::Share;
use super::spend::DAY;
use super::tables;
use crate::error::Result;
use crate::log::ReadEvents;
use crate::{FailedCall, JobKey, LedgerError, Micros, Source};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentJob {
    /// The log position of the agent's first call in the job, which also identifies the row.
    pub position: u64,
    pub began: Micros,
    is_revised: bool,
    pub facts: JobFacts,
    /// The first 100 of its calls that failed or were cut off before their usage arrived.
    pub failed_calls: Vec<FailedCall>,
}

/// A snapshot of one agent's jobs, to be read off the fold thread.
pub struct AgentJobs {
    segments: Segments,
    log: Reader,
    agent: u64,
    times: Range<Micros>,
    open_run: Vec<AgentJob>,
}

impl AgentJob {
    /// Adds offsets to the row, whose position and time are stored as deltas from the row before.
    fn shift(&mut self, position: u64, began: Micros) {
        self.position = self.position.wrapping_add(position);
        self.began = self.began.wrapping_add(began);
    }
}

fn agent_job(key: JobKey, job: &Job, share: &Share, run_start: u64) -> AgentJob {
    let judge = job.outcome_from(Source::Judge);
    let judged = judge.filter(|_| job.outcome_from(Source::System).is_none()).map(|it| Judged {
        passed: it.score.passes(),
        key: key.short() as u32,
        stratum: job.shares.as_ref().and_then(|it| it.stratum.clone()),
    });
    let Share { position, began, spend, calls, charges, unpriced, repeats_a_tool, .. } = *share;
    let outcome = job.merged();
    let facts = JobFacts { spend, calls, charges, unpriced, repeats_a_tool, outcome, judged };
    let failed_calls = share.failed.clone();
    AgentJob { position, began, is_revised: position < run_start, facts, failed_calls }
}

fn shares(
    jobs: &HashMap<JobKey, Job>,
) -> impl Iterator<Item = (&CompactString, JobKey, &Job, &Share)> {
    jobs.iter().flat_map(|(key, job)| {
        let shares = job.shares.iter().flat_map(|shares| &shares.all);
        shares.filter_map(move |share| Some((share.agent.as_ref()?, *key, job, share)))
    })
}

pub(super) fn write_run(
    writer: &mut SegmentWriter,
    jobs: &HashMap<JobKey, Job>,
    run_start: u64,
) -> Result<(), StoreError> {
    let mut days = BTreeMap::<_, Vec<_>>::new();
    for (agent, key, job, share) in shares(jobs) {
        days.entry((agent, share.began / DAY)).or_default().push((key, job, share));
    }
    for ((agent, day), mut jobs) in days {
        jobs.sort_unstable_by_key(|(.., share)| share.position);
        for block in jobs.chunks(ROWS_PER_BLOCK) {
            let mut last = (0_u64, 0);
            let rows = block.iter().map(|(key, job, share)| {
                let mut row = agent_job(*key, job, share, run_start);
                let (position, began) = std::mem::replace(&mut last, (row.position, row.began));
                row.shift(position.wrapping_neg(), -began);
                row
            });
            let key = (tables::AGENT_JOBS, JobKey::of(agent).short(), day as u64);
            writer.add_block(key, &rows.collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

impl AgentJobs {
    /// Takes the snapshot. `jobs` are those that the open run has touched since `run_start`.
    pub(super) fn new(
        agent: &str,
        times: Range<Micros>,
        (jobs, run_start): (&HashMap<JobKey, Job>, u64),
        records: &Records,
    ) -> Self {
        let open = shares(jobs).filter(|it| it.0 == agent && times.contains(&it.3.began));
        Self {
            open_run: open
                .map(|(_, key, job, share)| agent_job(key, job, share, run_start))
                .collect(),
            segments: records.segments.clone(),
            log: records.log.clone(),
            agent: JobKey::of(agent).short(),
            times,
        }
    }

    /// Visits the jobs in no particular order.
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
        let key =
            |at: Micros, more| (tables::AGENT_JOBS, self.agent, (at.max(0) / DAY + more) as u64);
        for segment in self.segments.iter().rev() {
            for page in segment.pages(key(self.times.start, 0)..key(self.times.end, 1)).iter().rev()
            {
                for block in segment.read_blocks::<AgentJob>(page)?.into_iter().rev() {
                    let mut last = (0, 0);
                    for mut job in block {
                        job.shift(last.0, last.1);
                        last = (job.position, job.began);
                        offer(&job);
                    }
                }
            }
        }
        Ok(())
    }

    /// The task id of the job at an [`AgentJob::position`].
    pub fn task(&mut self, position: u64) -> Result<CompactString> {
        let task = self.log.read(position)?.0.task_id();
        task.ok_or_else(|| LedgerError::Views("a job points at no call".into()))
    }
}
