//! The workloads that are still running, each with its last week's sums and its daily pace.

use std::collections::BTreeMap;

use holdgate_holdout::Target;
use holdgate_holdout::describe::{count, dollars};
use holdgate_ledger::{
    DAY, Endpoint, Micros, QUARTER, Workload, WorkloadSums, Workloads, now, timestamp,
};
use holdgate_pricing::{Price, Usage, Usd};
use holdgate_registry::{Experiment, State};
use jiff::Timestamp;

use super::answer::WorkloadName;
use crate::Reports;

/// With fewer answered calls of known cost, a workload gets no advice.
pub(super) const FEWEST_CALLS: u64 = 30;
const WEEK: Micros = 7;

pub(super) struct Profile<'a> {
    pub(super) name: WorkloadName,
    pub(super) endpoint: Endpoint,
    /// Where its calls go, with any edits that its route makes.
    pub(super) target: Target,
    pub(super) price: Option<&'a Price>,
    /// The targets that have been tried for it, and lost.
    pub(super) rejected: Vec<&'a Target>,
    pub(super) sums: WorkloadSums,
    /// In how many quarters of an hour it began a call.
    pub(super) busy_quarters: u32,
    /// A file with dates and no times puts all of a day's calls at one instant.
    pub(super) has_times: bool,
    /// Its answered calls of known cost, and their cost.
    pub(super) calls: u64,
    pub(super) cost: f64,
    /// The days that its traffic takes to make these calls.
    pub(super) days: f64,
    /// Whether `days` comes from the calls that were imported before it reached the gateway.
    pub(super) has_imported_pace: bool,
}

fn answered(sums: &WorkloadSums) -> u64 {
    sums.unpriced_calls + sums.groups.iter().map(|it| it.calls).sum::<u64>()
}

/// How often, on average, a workload's busy times of day came round from `since` to `end`. So three
/// nightly runs are three days of traffic although they span two, and a first hour is a whole day.
fn days_of_traffic(busy_quarters: u128, since: Micros, end: Micros) -> f64 {
    let (first, last, a_day) = (since.div_euclid(QUARTER), end.div_euclid(QUARTER), DAY / QUARTER);
    let busy = (first..=last).filter(|it| busy_quarters >> it.rem_euclid(a_day) & 1 == 1).count();
    (busy as f64 / f64::from(busy_quarters.count_ones())).max(1.0)
}

fn name_of(workload: &Workload) -> WorkloadName {
    let key = &workload.key;
    let is_imported = workload.endpoint == Endpoint::Reported;
    let bare = key.target.split_once('/').filter(|_| !key.names_provider).map(|it| it.1);
    let requested_as = key.route.as_deref().or(bare).unwrap_or(&key.target);
    let api = serde_json::json!(workload.endpoint);
    WorkloadName {
        agent: key.agent.as_deref().map(Into::into),
        model: key.target.to_string(),
        requested_as: (!is_imported).then(|| requested_as.into()),
        api: api.as_str().filter(|_| !is_imported).map(Into::into),
    }
}

impl Reports {
    /// The profiles, with the costliest first.
    pub(super) fn profiles(&self, workloads: &Workloads) -> Vec<Profile<'_>> {
        // The calls to a name before and after it became a route are one workload.
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        workloads.iter().for_each(|it| by_name.entry(name_of(it)).or_default().push(it));
        // A file ends where it ends, so imported calls are read up to the newest of them.
        let imported = workloads.iter().filter(|it| it.endpoint == Endpoint::Reported);
        let days = imported.flat_map(|it| it.days.values()).filter(|it| answered(it) > 0);
        let end_of_imports = days.filter_map(|it| Some(it.began?.1)).max().unwrap_or_default();
        let profiles = by_name.into_iter().filter_map(|(name, parts)| {
            let end = if name.api.is_none() { end_of_imports } else { now() };
            self.profile(name, &parts, end)
        });
        let mut profiles: Vec<_> = profiles.collect();
        replace_imports_with_their_sequels(&mut profiles, workloads);
        // An old file may be the past of any traffic that now passes, under whatever agent's name.
        if profiles.iter().any(|it| !it.is_imported() && it.has_enough_calls()) {
            profiles.retain(|it| !it.has_been_idle_for(WEEK + 1));
        }
        profiles.sort_by(|a, b| b.monthly(b.spent()).total_cmp(&a.monthly(a.spent())));
        profiles
    }

    fn profile(&self, name: WorkloadName, parts: &[&Workload], end: Micros) -> Option<Profile<'_>> {
        let (today, first) = (end.div_euclid(DAY), parts.first()?);
        let week = || parts.iter().flat_map(|it| it.days.range(today - WEEK..=today));
        let mut sums = WorkloadSums::default();
        week().for_each(|(_, day)| sums.merge(day));
        let all = Some(answered(&sums)).filter(|calls| *calls > 0)? as f64;
        let since = parts.iter().map(|it| it.since).min()?;
        let in_whole_days: u64 = week().filter(|it| *it.0 < today).map(|it| answered(it.1)).sum();
        let days = match since.div_euclid(DAY) < today - WEEK {
            // Seven whole days hold each weekday and each hour once.
            true => (WEEK as f64 * all / in_whole_days as f64).min(WEEK as f64 + 1.0),
            false => days_of_traffic(sums.busy_quarters, since, end),
        };
        let reply_model = parts.iter().filter_map(|it| it.reply_model.as_deref()).max();
        Some(Profile {
            endpoint: first.endpoint,
            target: self.target_of(&name, parts.iter().all(|it| it.key.route.is_some()))?,
            price: self.settings.price(&name.model, reply_model, Timestamp::now()),
            rejected: self.rejected_for(&name),
            calls: sums.groups.iter().map(|it| it.calls).sum(),
            cost: sums.groups.iter().map(|it| it.cost).sum::<Usd>().as_f64(),
            name,
            sums,
            busy_quarters: week().map(|(_, day)| day.busy_quarters.count_ones()).sum(),
            has_times: week().any(|(_, day)| day.began.is_some_and(|(first, last)| first < last)),
            has_imported_pace: false,
            days,
        })
    }

    /// Returns `None` where the workload's next call would go elsewhere: its calls were those of a
    /// fallback, of a test's other arm, or of a target or route that has since been replaced.
    fn target_of(&self, name: &WorkloadName, was_routed: bool) -> Option<Target> {
        let route = name.requested_as.as_ref().filter(|it| self.registry.served(it).is_some());
        let Some(route) = route.and_then(|it| self.registry.routes.get(it)) else {
            return (!was_routed).then(|| Target::new(&name.model));
        };
        let target = route.current.revision.target_of(name.agent.as_deref());
        (target.model == name.model).then(|| target.clone())
    }

    fn rejected_for(&self, name: &WorkloadName) -> Vec<&Target> {
        let is_its_own = |it: &&Experiment| match &name.requested_as {
            Some(route) => it.plan.route == *route && it.plan.covers(name.agent.as_deref()),
            None => {
                let mut agents = it.plan.agents.iter().flatten();
                it.plan.control.model == name.model
                    && agents.any(|it| Some(it) == name.agent.as_ref())
            }
        };
        let tests = self.registry.experiments.values().filter(is_its_own);
        let lost = tests.flat_map(|test| {
            let undone = test.promoted().filter(|_| test.state == State::RolledBack);
            test.arms().skip(1).filter(move |arm| {
                test.result(arm.name).is_some_and(|it| it.comparison.verdict.rejects())
                    || test.failed_in_test(arm.name)
                    || undone.is_some_and(|it| it.name == arm.name)
            })
        });
        lost.map(|arm| arm.target).collect()
    }
}

/// An agent's imported past stands for its traffic only until the gateway has had enough of its
/// own. For its first day there it keeps that past's pace, or its figures would collapse.
fn replace_imports_with_their_sequels(profiles: &mut Vec<Profile>, workloads: &Workloads) {
    // A workload that a promotion has since moved has no profile, and its past is over all the same.
    let has_enough = |it: &&Workload| it.days.values().map(answered).sum::<u64>() >= FEWEST_CALLS;
    let metered =
        workloads.iter().filter(|it| it.endpoint != Endpoint::Reported).filter(has_enough);
    let mut began = BTreeMap::new();
    for workload in metered {
        let key = (workload.key.agent.as_deref(), workload.key.target.as_str());
        began.entry(key).and_modify(|at| *at = workload.since.max(*at)).or_insert(workload.since);
    }
    let is_over = |it: &mut Profile| {
        let began = began.get(&(it.name.agent.as_deref(), it.name.model.as_str())).copied();
        it.is_imported() && began >= it.sums.began.map(|(_, last)| last)
    };
    let pasts: Vec<_> = profiles.extract_if(.., is_over).collect();
    for past in pasts {
        let is_its_sequel = |it: &&mut Profile| {
            it.name.agent == past.name.agent && it.name.model == past.name.model
        };
        let Some(sequel) = profiles.iter_mut().filter(is_its_sequel).max_by_key(|it| it.calls)
        else {
            continue;
        };
        let days = past.days * sequel.calls as f64 / past.calls as f64;
        if sequel.days <= 1.0 && days > 0.0 && days < 1.0 {
            (sequel.days, sequel.has_imported_pace) = (days, true);
        }
    }
}

impl Profile<'_> {
    pub(super) fn is_imported(&self) -> bool {
        self.endpoint == Endpoint::Reported
    }

    pub(super) fn has_enough_calls(&self) -> bool {
        self.calls >= FEWEST_CALLS
    }

    pub(super) fn has_been_idle_for(&self, days: Micros) -> bool {
        self.sums.began.is_some_and(|(_, last)| last < now() - days * DAY)
    }

    /// Whether the jobs that it begins cost clearly more than its own calls do.
    pub(super) fn has_jobs_beyond_itself(&self) -> bool {
        self.sums.jobs.values().map(|it| it.cost).sum::<Usd>().as_f64() > 1.02 * self.spent()
    }

    /// Whether it has paid for enough calls, answered or not, to say what its failures cost.
    pub(super) fn has_enough_attempts(&self) -> bool {
        self.calls + self.sums.failed_calls >= FEWEST_CALLS
    }

    /// What its answered and its failed calls cost together.
    pub(super) fn spent(&self) -> f64 {
        self.cost + self.cost_of_failures()
    }

    /// An estimate rests on all calls to the model, so it is held to this workload's own mean call.
    pub(super) fn cost_of_failures(&self) -> f64 {
        let if_whole = self.sums.estimated_calls as f64 * self.cost / self.calls.max(1) as f64;
        self.sums.failed_cost.as_f64() + self.sums.estimate.as_f64().min(if_whole)
    }

    pub(super) fn monthly(&self, amount: f64) -> f64 {
        amount * 30.0 / self.days
    }

    /// The sum of one count over its calls of known cost.
    pub(super) fn tokens(&self, part: fn(&Usage) -> u64) -> f64 {
        self.sums.groups.iter().map(|it| part(&it.usage) as f64).sum()
    }

    /// The share of its answered calls that have a cost. Some counts cover the others too.
    pub(super) fn priced_share(&self) -> f64 {
        self.calls as f64 / answered(&self.sums) as f64
    }

    pub(super) fn jobs(&self) -> u64 {
        self.sums.jobs.values().map(|it| it.jobs).sum()
    }

    /// Whether nearly each of its calls is a job of its own.
    pub(super) fn has_single_calls(&self) -> bool {
        self.calls as f64 <= 1.1 * self.jobs() as f64
    }

    pub(super) fn describe_calls(&self) -> String {
        let (first, last) = self.sums.began.unwrap_or_default();
        let [first, last] = [first, last].map(|at| timestamp(at).strftime("%-d %b %Y").to_string());
        let when =
            if first == last { format!("On {last}") } else { format!("From {first} to {last}") };
        let tokens = |part| count(self.tokens(part) as u64);
        format!(
            "{when}, {} answered calls cost {}, for {} input tokens ({} from a cache) and {} output \
             tokens.",
            count(self.calls),
            dollars(Some(Usd::nearest(self.cost))),
            tokens(|it| it.input),
            tokens(|it| it.cache_read),
            tokens(|it| it.output),
        )
    }
}
