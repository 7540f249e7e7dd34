//! Each workload's sums for its last eight days with calls, from which advice is worked out.
//!
//! A workload is the calls of one agent to one target, under one name and in one API.

mod sums;

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use self::sums::Sign;
pub use self::sums::{CallGroup, JobBucket, WorkloadSums};
use super::job::Job;
use super::spend::DAY;
use super::turns::{CACHE_LIFE, Turns, WorkloadId, workload_of};
use crate::{Call, Ending, Endpoint, Event, Micros};

/// The days that are kept: a whole week, and today so far.
const DAYS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workloads {
    all: HashMap<WorkloadId, Arc<Workload>>,
    /// The calls that found no room, by day.
    left_out: BTreeMap<Micros, u64>,
    /// The day on which idle workloads last had to make room.
    swept: Micros,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadKey {
    pub agent: Option<CompactString>,
    pub target: CompactString,
    pub route: Option<CompactString>,
    /// Whether its clients write the provider in front of the model's name.
    pub names_provider: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workload {
    pub key: WorkloadKey,
    pub endpoint: Endpoint,
    /// The model that its latest reply named, which may be the name that has a price.
    pub reply_model: Option<CompactString>,
    /// When its first call began, even if that day is no longer kept.
    pub since: Micros,
    /// The sums by the number of the day, in UTC, on which a call or a job began.
    pub days: BTreeMap<Micros, WorkloadSums>,
    /// When the latest answered call to be recorded began.
    last_answered: Micros,
}

impl Workloads {
    /// Clients name agents and models, so only this many workloads are followed at a time.
    pub const MOST: usize = 2000;

    pub fn iter(&self) -> impl Iterator<Item = &Workload> {
        self.all.values().map(Arc::as_ref)
    }

    /// How many calls from the day of `since` on belong to no workload that is followed.
    pub fn left_out(&self, since: Micros) -> u64 {
        self.left_out.range(since.div_euclid(DAY)..).map(|(_, calls)| calls).sum()
    }

    /// Applies an event that `job` already includes. `before` holds the job's cost, calls and turns
    /// without it.
    pub(super) fn note(&mut self, event: &Event, before: (Usd, u64, Turns), job: &Job) {
        let (cost, calls, turns) = before;
        if let Event::Call(call) = event
            && job.turns.latest != 0
        {
            self.add(call, &job.turns, job.turns.repeats > turns.repeats);
        } else if let Event::Withdrawn(call) = event
            && let Some(sums) = self.sums_of(call)
        {
            sums.count(call, Sign::Minus);
            if job.turns.repeats < turns.repeats {
                sums.count_repeat(call, Sign::Minus);
            }
        }
        if (cost, calls) != (job.cost, job.calls)
            && let Some(sums) = self.sums_at(job.turns.home, job.started)
        {
            if turns.home != 0 {
                sums.count_job(cost, calls, Sign::Minus);
            }
            sums.count_job(job.cost, job.calls, Sign::Plus);
        }
    }

    /// Replaces a call's earlier record, which may have lacked its usage as well as its cost.
    pub(super) fn reprice(&mut self, before: Option<&Call>, after: &Call) {
        if let Some((before, sums)) = before.zip(self.sums_of(after)) {
            sums.count(before, Sign::Minus);
            sums.count(after, Sign::Plus);
        }
    }

    fn sums_of(&mut self, call: &Call) -> Option<&mut WorkloadSums> {
        self.sums_at(workload_of(call)?, call.started)
    }

    fn sums_at(&mut self, id: WorkloadId, at: Micros) -> Option<&mut WorkloadSums> {
        Arc::make_mut(self.all.get_mut(&id)?).days.get_mut(&at.div_euclid(DAY))
    }

    fn add(&mut self, call: &Call, turns: &Turns, is_repeat: bool) {
        let day = call.started.div_euclid(DAY);
        if self.all.len() >= Self::MOST && !self.all.contains_key(&turns.latest) {
            self.drop_idle(day);
            if self.all.len() >= Self::MOST {
                *self.left_out.entry(day).or_default() += 1;
                keep_latest(&mut self.left_out);
                return;
            }
        }
        let workload = self.all.entry(turns.latest).or_insert_with(|| Workload::of(call).into());
        let workload = Arc::make_mut(workload);
        // After a week's silence it begins anew, or one trial call would thin out its first days.
        let was_idle = workload.is_idle_on(day);
        workload.since = if was_idle { call.started } else { workload.since.min(call.started) };
        let sums = workload.days.entry(day).or_default();
        sums.count(call, Sign::Plus);
        sums.note_time(call);
        if is_repeat {
            sums.count_repeat(call, Sign::Plus);
        }
        if call.ending == Ending::Complete {
            let is_warm = call.started.abs_diff(workload.last_answered) <= CACHE_LIFE as u64;
            sums.note_prompt(call, turns.continued_tokens.into(), is_warm);
            workload.last_answered = call.started;
            if workload.reply_model != call.reply_model {
                workload.reply_model.clone_from(&call.reply_model);
            }
        }
        keep_latest(&mut workload.days);
    }

    /// Drops the workloads that had no call in the week before `day`. It looks once a day.
    fn drop_idle(&mut self, day: Micros) {
        if std::mem::replace(&mut self.swept, day) != day {
            self.all.retain(|_, it| !it.is_idle_on(day));
        }
    }
}

fn keep_latest<T>(days: &mut BTreeMap<Micros, T>) {
    if days.len() > DAYS {
        days.pop_first();
    }
}

impl Workload {
    fn is_idle_on(&self, day: Micros) -> bool {
        self.days.last_key_value().is_none_or(|(last, _)| *last <= day - DAYS as Micros)
    }

    fn of(call: &Call) -> Self {
        Self {
            key: WorkloadKey {
                agent: call.agent.clone(),
                target: call.target.clone(),
                route: call.route.clone(),
                names_provider: call.names_provider,
            },
            endpoint: call.endpoint,
            reply_model: None,
            since: call.started,
            days: BTreeMap::new(),
            last_answered: 0,
        }
    }
}
