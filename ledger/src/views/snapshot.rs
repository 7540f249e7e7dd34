//! The views as they stood at one position of the log.
//!
//! A snapshot shares its data with the live views, which copy a part only when they change it while
//! a snapshot is alive. So taking one is quick, and reading it disturbs nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashSet;
use holdgate_holdout::ArmSums;
use holdgate_store::SharedList;
use holdgate_store::log::Reader;
use serde::{Deserialize, Serialize};

use super::costliest::{Costliest, CostlyJob};
use super::evidence::Evidence;
use super::failures::Failures;
use super::first_calls::FirstCalls;
use super::gaps::{Gaps, Watermark};
use super::job_detail::JobDetail;
use super::milestones::Milestone;
use super::periods::Period;
use super::postings::Postings;
use super::records::Records;
use super::retention_filter::first_since;
use super::route_apis::RouteApis;
use super::route_history::RouteHistory;
use super::settle::{CallScan, Unsettled};
use super::trial::TrialHistory;
use super::workloads::Workloads;
use crate::error::Result;
use crate::{Call, CallId, Endpoint, Event, Gap, LedgerError, Micros, Series};

/// The part of the views' state that reads need. It is cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Readable {
    /// The log position of the next event.
    pub(super) position: u64,
    /// The position of each decision.
    pub(super) decisions: SharedList<u64>,
    pub(super) dropped_before: Option<Micros>,
    /// Maps the old position in each [`Event::Moved`] to that event's own position.
    pub(super) moved: Arc<BTreeMap<u64, u64>>,
    pub(super) tag_names: Arc<BTreeSet<CompactString>>,
    pub(super) first_calls: FirstCalls,
    pub(super) gaps: Gaps,
    pub(super) route_history: Arc<RouteHistory>,
    pub(super) route_apis: Arc<RouteApis>,
    pub(super) costliest: Arc<Costliest>,
    pub(super) workloads: Arc<Workloads>,
    pub(super) unsettled: Arc<BTreeMap<CompactString, Unsettled>>,
    pub(super) failures: Failures,
    pub(super) unmatched_outcomes: u64,
    /// Reported calls that the gateway has since recorded too, until they are withdrawn.
    pub(super) duplicate_reports: Arc<HashSet<CallId>>,
}

/// A read-only view of the ledger at one log position. Retention deletes no file that a snapshot
/// reads, so keep one only as long as a report takes.
pub struct Snapshot {
    pub(super) state: Readable,
    pub(super) records: Records,
    pub(super) postings: Postings,
    pub(super) series: SharedList<Arc<Series>>,
    pub(super) trials: BTreeMap<u32, TrialHistory>,
    pub(super) watermark: Watermark,
}

pub(super) fn unknown_trial(id: u32) -> LedgerError {
    LedgerError::Views(format!("they lack trial {id}"))
}

impl Snapshot {
    /// The log position of the next event.
    pub fn position(&self) -> u64 {
        self.state.position
    }

    /// Jobs with no event from this time on may have been dropped by retention.
    pub fn dropped_before(&self) -> Option<Micros> {
        self.state.dropped_before
    }

    /// The time of the first event that retention has yet to consider.
    pub fn oldest_detail(&mut self) -> Result<Option<Micros>> {
        let positions = self.records.log.kept_end()..self.position();
        let first = first_since(&mut self.records.log, positions, Micros::MIN, &|| Ok(()))?;
        Ok(first.map(|(_, at)| at))
    }

    pub fn decisions(&mut self) -> Result<Vec<String>> {
        self.decisions_after(0)
    }

    /// All decisions but the first `known`.
    pub fn decisions_after(&mut self, known: usize) -> Result<Vec<String>> {
        let events = self.state.decisions.iter().skip(known).map(|at| self.records.event(*at));
        events.filter_map(|event| event.map(Event::into_decision).transpose()).collect()
    }

    /// The call at its latest cost.
    pub fn call(&mut self, id: CallId) -> Result<Option<Call>> {
        self.records.call(id)
    }

    /// The latest call whose reply had this id.
    pub fn call_with_response(&mut self, id: &str) -> Result<Option<Call>> {
        self.records.call_with_response(id)
    }

    pub fn job(&mut self, task: &str) -> Result<Option<JobDetail>> {
        JobDetail::read(task, &mut self.records, &|id| self.trials.get(&id).map(|it| &it.trial))
    }

    /// The 25 costliest jobs that began on the day of `since` or later.
    pub fn costliest_jobs(&self, since: Micros) -> Vec<CostlyJob> {
        self.state.costliest.since(since)
    }

    /// The jobs that called `route` on its latest day with any and in the week before, each as a
    /// unit, and the times between which they began.
    pub fn recent_jobs(&self, route: &str) -> (ArmSums, Option<Range<Micros>>) {
        self.recent_jobs_of(route, None)
    }

    /// Like [`Self::recent_jobs`], for the jobs in which one of `agents` called the route. A job
    /// counts once for each of them.
    pub fn recent_jobs_of(
        &self,
        route: &str,
        agents: Option<&[String]>,
    ) -> (ArmSums, Option<Range<Micros>>) {
        self.state.route_history.last_week(route, agents)
    }

    /// The recent sums of each workload. They hold no file open, so they may outlive the snapshot.
    pub fn workloads(&self) -> Arc<Workloads> {
        Arc::clone(&self.state.workloads)
    }

    /// The APIs in which `route` has answered in the last week: any agent, or one of `agents`.
    pub fn recent_apis(&self, route: &str, agents: Option<&[String]>) -> Vec<Endpoint> {
        self.state.route_apis.recent(route, agents)
    }

    /// How many jobs and replies have had an outcome, and no call.
    pub fn unmatched_outcomes(&self) -> u64 {
        self.state.unmatched_outcomes
    }

    /// The gaps that touch `times`, oldest first.
    pub fn gaps(&self, times: &Range<Micros>) -> Vec<Gap> {
        let all = self.state.gaps.iter().chain(&self.watermark.lost);
        let mut gaps: Vec<_> = all.filter(|gap| gap.overlaps(times)).copied().collect();
        gaps.sort_by_key(|gap| gap.until);
        gaps
    }

    /// The calls whose cost could still be improved, by target.
    pub fn unsettled(&self) -> BTreeMap<CompactString, Unsettled> {
        BTreeMap::clone(&self.state.unsettled)
    }

    pub fn calls_from(&self, position: u64) -> Result<CallScan> {
        Ok(CallScan::new(self.reader()?, position..self.position()))
    }

    /// The events that take back reports of calls which the gateway has since recorded too.
    pub fn withdrawals(&mut self) -> Result<Vec<Event>> {
        let calls = self.state.duplicate_reports.iter().map(|id| self.records.call(*id));
        calls.filter_map(|call| call.map(|it| it.map(Event::Withdrawn)).transpose()).collect()
    }

    fn trial(&self, id: u32) -> Result<&TrialHistory> {
        self.trials.get(&id).ok_or_else(|| unknown_trial(id))
    }

    /// The costs of a trial's jobs that began within `times`, to the quarter of an hour.
    pub fn period(&self, trial: u32, times: &Range<Micros>) -> Result<Period> {
        Ok(self.trial(trial)?.periods.within(times))
    }

    /// A test's sums at earlier sizes, oldest first, up to the latest look.
    pub fn milestones(&self, trial: u32) -> Result<Vec<Milestone>> {
        Ok(self.trial(trial)?.milestones.to_vec())
    }

    /// The tasks that wait for a person's label and are over: judged, or past their outcome window.
    pub fn waiting_audits(&self, trial: u32, now: Micros) -> Result<Vec<String>> {
        let TrialHistory { trial, audits, .. } = self.trial(trial)?;
        Ok(audits.over(now.saturating_sub(trial.plan.outcome_window.micros())))
    }

    pub fn evidence(&self, trial: u32) -> Result<Evidence> {
        let TrialHistory { trial, opened_at, .. } = self.trial(trial)?;
        let moved = Arc::clone(&self.state.moved);
        Ok(Evidence::new(trial.clone(), *opened_at, moved, self.records.clone()))
    }

    pub(crate) fn is_duplicate(&mut self, event: &Event) -> Result<bool> {
        self.records.is_duplicate(event)
    }

    pub(crate) fn gaps_of_lost_replicas(&self) -> Vec<Gap> {
        self.watermark.lost.clone()
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        Ok(self.records.log.reopen()?)
    }
}
