//! The few running totals that the gateway needs without waiting for the fold.

use std::collections::BTreeMap;
use std::sync::Mutex;

use compact_str::CompactString;
use dashmap::DashMap;
use holdgate_pricing::Usd;
use holdgate_store::lock;
use quick_cache::sync::{Cache, EntryAction, EntryResult};
use serde::{Deserialize, Serialize};

use crate::{Calibration, JobKey, Micros};

const MINUTE: Micros = 60_000_000;
const LONGEST_PERIOD_MINUTES: i64 = 31 * 24 * 60;
/// How many jobs' spend is cached. The fold puts an evicted job back after its next call.
const FOLLOWED_JOBS: usize = 200_000;
/// Clients name fields and models, so only this many pairs of them are counted.
const MOST_UNKNOWN_FIELDS: usize = 100;

/// One key's spend, minute by minute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Trailing {
    minutes: BTreeMap<i64, Usd>,
    /// The sum from one minute on, kept so that it is added up only once a minute.
    #[serde(skip)]
    since: Option<(i64, Usd)>,
}

impl Trailing {
    pub(crate) fn change(&mut self, at: Micros, was: Usd, is: Usd) {
        let minute = at.div_euclid(MINUTE);
        let spent = self.minutes.entry(minute).or_default();
        *spent = (*spent + is).saturating_sub(was);
        if let Some((_, sum)) = self.since.as_mut().filter(|(first, _)| *first <= minute) {
            *sum = (*sum + is).saturating_sub(was);
        }
        while let Some(oldest) = self.minutes.first_entry()
            && *oldest.key() < minute - LONGEST_PERIOD_MINUTES
        {
            oldest.remove();
        }
    }

    fn since(&mut self, at: Micros) -> Usd {
        let first = at.div_euclid(MINUTE);
        let kept = self.since.filter(|(minute, _)| *minute == first).map(|(_, sum)| sum);
        let sum = kept.unwrap_or_else(|| self.minutes.range(first..).map(|(_, usd)| *usd).sum());
        self.since = Some((first, sum));
        sum
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JobSpend {
    pub spent: Usd,
    /// The trial whose `max_job_cost` applies to the job, whichever route it calls.
    pub capped_by: Option<u32>,
}

/// An agent under an enforced budget: its spend when last read, and what this process added since.
#[derive(Clone, Copy, Debug, Default)]
struct AgentSpend {
    read: Usd,
    added: Usd,
    added_before_reading: Usd,
}

#[derive(Debug)]
pub struct Tally {
    agents: DashMap<CompactString, AgentSpend>,
    jobs: Cache<JobKey, JobSpend>,
    pub(crate) keys: DashMap<CompactString, Trailing>,
    pub(crate) calibrations: Mutex<foldhash::HashMap<CompactString, Calibration>>,
    /// How often translation has dropped each field that it does not know, by target and field.
    unknown_fields: DashMap<(CompactString, CompactString), u64>,
}

impl Tally {
    pub(crate) fn new() -> Self {
        Self {
            agents: DashMap::new(),
            jobs: Cache::new(FOLLOWED_JOBS),
            keys: DashMap::new(),
            calibrations: Mutex::default(),
            unknown_fields: DashMap::new(),
        }
    }

    /// Counts a request whose `field` did not reach `target`. Only a short identifier is kept, as
    /// the client wrote it.
    pub fn note_unknown_field(&self, target: &str, field: &str) {
        let is_identifier = field.len() <= 64
            && field.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let key = (target.into(), if is_identifier { field } else { "(other)" }.into());
        if let Some(mut count) = self.unknown_fields.get_mut(&key) {
            *count += 1;
        } else if self.unknown_fields.len() < MOST_UNKNOWN_FIELDS {
            self.unknown_fields.insert(key, 1);
        }
    }

    /// The fields that [`Self::note_unknown_field`] has counted in this process, by target.
    pub fn unknown_fields(&self) -> BTreeMap<CompactString, BTreeMap<CompactString, u64>> {
        let mut by_target = BTreeMap::<_, BTreeMap<_, _>>::new();
        for entry in &self.unknown_fields {
            let (target, field) = entry.key().clone();
            by_target.entry(target).or_default().insert(field, *entry.value());
        }
        by_target
    }

    pub fn job_spend(&self, job: JobKey) -> JobSpend {
        self.jobs.get(&job).unwrap_or_default()
    }

    /// Changes a job's spend, and notes a trial that caps it.
    pub fn change_job_spend(&self, job: JobKey, trial: Option<u32>, change: impl Fn(Usd) -> Usd) {
        let changed = |was: JobSpend| JobSpend {
            spent: change(was.spent),
            capped_by: trial.or(was.capped_by),
        };
        let found = self.jobs.entry(&job, None, |_, spend| {
            *spend = changed(*spend);
            EntryAction::Retain(())
        });
        if let EntryResult::Vacant(slot) = found {
            _ = slot.insert(changed(JobSpend::default()));
        }
    }

    /// Returns the key's spend from the start of the minute that contains `since`.
    pub fn key_spend(&self, key: &str, since: Micros) -> Usd {
        self.keys.get_mut(key).map_or(Usd::ZERO, |mut spend| spend.since(since))
    }

    pub fn add_key_spend(&self, key: &str, at: Micros, amount: Usd) {
        self.keys.entry(key.into()).or_default().change(at, Usd::ZERO, amount);
    }

    pub fn agent_spend(&self, agent: &str) -> Usd {
        let current = |it: &AgentSpend| it.read + it.added.saturating_sub(it.added_before_reading);
        self.agents.get(agent).map_or(Usd::ZERO, |it| current(&it))
    }

    /// Adds to an agent's spend. Does nothing if its spend has never been read.
    pub fn add_agent_spend(&self, agent: &str, amount: Usd) {
        self.agents.get_mut(agent).into_iter().for_each(|mut it| it.added += amount);
    }

    /// Starts a refresh of an agent's spend. Call it before reading that spend from the views, and
    /// pass the figure to the closure that it returns.
    pub fn begin_reading(&self, agent: &str) -> impl FnOnce(Usd) {
        let added_before_reading = self.agents.entry(agent.into()).or_default().added;
        move |read| {
            let mut spend = self.agents.entry(agent.into()).or_default();
            *spend = AgentSpend { read, added_before_reading, ..*spend };
        }
    }

    pub fn calibration(&self, target: &str) -> Option<Calibration> {
        lock(&self.calibrations).get(target).copied()
    }
}
