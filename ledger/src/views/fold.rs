//! What each event does to the views. No figure here depends on a clock.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use holdgate_holdout::UnitRow;
use smallvec::SmallVec;

use super::job::{Enrolment, Job};
use super::postings::Posting;
use super::route_apis::RouteApis;
use super::shadow::ShadowView;
use super::trial::TrialView;
use super::{DAY, State, Views};
use crate::error::Result;
use crate::{
    Assignment, Calibration, Call, Cost, Event, JobKey, Micros, Outcome, Repriced, Split, Subject,
    Tags, TrialKind,
};

/// Targets come from clients, so what is kept for each has a limit.
const MOST_TARGETS: usize = 10_000;

impl State {
    /// Forgets outcomes that still lack their reply at the first event of the day after next. That
    /// depends on events alone, so every fold of a log matches the same outcomes.
    fn forget_stale_waits(&mut self, event: &Event) {
        let Some(day) = event.job_time().map(|at| at / DAY).filter(|day| *day > self.latest_day)
        else {
            return;
        };
        self.latest_day = day;
        self.waiting.retain(|_, waits| {
            waits.retain(|(received, _)| received / DAY + 1 >= day);
            !waits.is_empty()
        });
    }

    fn count_unmatched(&mut self, position: u64, change: i64) {
        self.readable.unmatched_outcomes =
            self.readable.unmatched_outcomes.saturating_add_signed(change);
        self.trials.values_mut().for_each(|trial| trial.count_unmatched(position, change));
    }

    /// The trial of an assignment, and its arm's place.
    fn arm_mut(&mut self, assignment: Assignment) -> Option<(&mut TrialView, usize)> {
        self.trials.get_mut(&assignment.trial).zip(assignment.arm.map(usize::from))
    }

    pub(super) fn note_tag_names(&mut self, tags: &Tags) {
        let known = &mut self.readable.tag_names;
        for (name, _) in tags.iter() {
            if known.len() < Split::MOST_TAG_NAMES && !known.contains(name) {
                Arc::make_mut(known).insert(name.into());
            }
        }
    }

    fn note_unsettled(&mut self, call: &Call, cost: Cost, position: u64, change: i64) {
        self.readable.failures.count(call, cost, change);
        let is_unsettled = cost.lacks_only_a_price() || cost.lacks_an_estimate();
        let targets = &mut self.readable.unsettled;
        if is_unsettled && (targets.contains_key(&call.target) || targets.len() < MOST_TARGETS) {
            let targets = Arc::make_mut(targets);
            if !targets.entry(call.target.clone()).or_default().count(cost, position, change) {
                targets.remove(&call.target);
            }
        }
    }
}

impl Views {
    pub(super) fn apply(&mut self, event: &Event, position: u64) -> Result<()> {
        self.state.forget_stale_waits(event);
        if self.records.is_duplicate(event)? {
            return Ok(());
        }
        if !self.state.shadows.is_empty() {
            self.apply_to_shadow_tests(event, position)?;
        }
        match event {
            Event::Call(call) if call.is_charge() => self.apply_charge(event, call, position)?,
            Event::Withdrawn(call) => self.apply_withdrawal(event, call, position)?,
            Event::Enrolled(it) => self.update_job(JobKey::of(&it.task), event, position, it.at)?,
            Event::Call(call) => self.apply_call(event, call, position)?,
            Event::Outcome(outcome) => self.apply_outcome(event, outcome, position)?,
            Event::Capped(capped) => {
                self.update_job(JobKey::of(&capped.task), event, position, capped.at)?;
            }
            Event::Graded(it) => self.update_job(JobKey::of(&it.task), event, position, it.at)?,
            Event::Labelled(it) => self.update_job(JobKey::of(&it.task), event, position, it.at)?,
            Event::ErrorCode(it) => {
                self.update_job(JobKey::of(&it.task), event, position, it.at)?;
                if let Some((trial, arm)) = self.state.arm_mut(it.assignment) {
                    trial.health.observe_code(arm, it);
                }
            }
            Event::Refused(it) => {
                self.update_job(JobKey::of(&it.task), event, position, it.at)?;
                if let Some((trial, arm)) = self.state.arm_mut(it.assignment) {
                    trial.health.observe_refusal(arm, JobKey::of(&it.task), it);
                }
            }
            Event::Repriced(repriced) => self.apply_repricing(event, repriced, position)?,
            Event::TrialOpened(trial) => {
                if trial.plan.is_shadow() && trial.kind == TrialKind::Test {
                    self.state.shadows.insert(trial.id, ShadowView::new(trial.plan.clone()));
                }
                self.state.trials.insert(trial.id, TrialView::new(trial.clone(), position));
            }
            Event::TrialClosed(id) => {
                self.state.trials.get_mut(id).into_iter().for_each(|trial| trial.close(position));
            }
            Event::Decision(_) => self.state.readable.decisions.push(position),
            Event::Stopped(_) | Event::Mirrored(_) => {}
            Event::Shortened(it) => self.state.readable.dropped_before = Some(it.before),
            Event::Moved(from) => {
                _ = Arc::make_mut(&mut self.state.readable.moved).insert(*from, position)
            }
            Event::RolledUp(roll_up) => self.apply_roll_up(roll_up),
            Event::Gap(gap) => {
                let trials = self.state.trials.values_mut();
                trials.for_each(|trial| trial.count_unrecorded(position, gap.unrecorded_calls));
            }
        }
        Ok(())
    }

    fn apply_call(&mut self, event: &Event, call: &Call, position: u64) -> Result<()> {
        let key = call.job_key();
        self.update_job(key, event, position, call.ended())?;
        let (state, job) = (&mut self.state, self.jobs[0].entry(key).or_default());
        let series_before = job.series.len();
        self.postings.push(Posting::placed(call, state.series.place(call, job)));
        state.note_tag_names(&call.tags);
        self.records.add_id(call.id, position);
        RouteApis::note(&mut state.readable.route_apis, call);
        let adopted = job.shares.as_mut().map(|it| it.take_adopted()).unwrap_or_default();
        for traffic in state.series.route_traffic(&job.series, series_before) {
            Arc::make_mut(&mut state.readable.route_history).add(
                traffic,
                job.started,
                &job.plain_row(),
            );
        }
        if let Some(assignment) = call.assignment.filter(|_| !call.is_fallback)
            && let Some((view, arm)) = state.arm_mut(assignment)
        {
            let awaits_control = view.trial.kind.sends_refusals_to_control(&view.trial.plan);
            view.health.observe(arm, key, call, awaits_control);
        }
        if let Some(name) = &call.key {
            let spend = state.keys.entry(name.clone()).or_default();
            spend.change(call.ended(), Default::default(), call.cost.for_limits());
        }
        state.note_unsettled(call, call.cost, position, 1);
        state.readable.first_calls.note(call);
        self.calibrate(call);
        self.move_charges(&adopted, call)?;
        let Some(response) = call.response_id.as_deref().map(JobKey::of) else { return Ok(()) };
        self.note_duplicate_report(call)?;
        self.records.add_response(response, position);
        for (_, waiting) in self.state.waiting.remove(&response).unwrap_or_default() {
            self.state.count_unmatched(waiting, -1);
            let outcome = self.records.event(waiting)?;
            self.update_job(key, &outcome, waiting, call.ended())?;
        }
        Ok(())
    }

    /// Applies a charge. One that names no agent goes to its job's first agent.
    fn apply_charge(&mut self, event: &Event, charge: &Call, position: u64) -> Result<()> {
        let key = charge.job_key();
        self.update_job(key, event, position, charge.ended())?;
        let shares = self.jobs[0].entry(key).or_default().shares.get_or_insert_default();
        let agent = charge.agent.clone().or_else(|| shares.first_agent().cloned());
        let (adopted, charge) = (shares.take_adopted(), Call { agent, ..charge.clone() });
        self.postings.push(Posting::new(&charge, self.state.series.id(&charge)));
        self.state.note_tag_names(&charge.tags);
        self.records.add_id(charge.id, position);
        self.move_charges(&adopted, &charge)
    }

    /// Moves the charges at `positions`, which came before their job had an agent, to the agent of
    /// `first`.
    fn move_charges(&mut self, positions: &[u64], first: &Call) -> Result<()> {
        for position in positions {
            let Event::Call(mut charge) = self.records.event(*position)? else { continue };
            let before = Posting::new(&charge, self.state.series.id(&charge));
            charge.agent.clone_from(&first.agent);
            let after = Posting::new(&charge, self.state.series.id(&charge));
            self.postings.push(before.reversed(charge.cost));
            self.postings.push(after);
        }
        Ok(())
    }

    fn apply_withdrawal(&mut self, event: &Event, call: &Call, position: u64) -> Result<()> {
        let key = call.job_key();
        self.update_job(key, event, position, call.ended())?;
        let posting = Posting::new(call, self.state.series.id(call)).reversed(call.cost);
        let was_alone = self.jobs[0].get(&key).is_some_and(|job| job.calls == 0);
        self.postings.push(if was_alone { posting.with_its_job() } else { posting });
        self.records.add_id(call.id, position);
        self.state.note_unsettled(call, call.cost, position, -1);
        Arc::make_mut(&mut self.state.readable.duplicate_reports).remove(&call.id);
        Ok(())
    }

    /// Notices a report that came before the gateway's own record of the same call.
    fn note_duplicate_report(&mut self, call: &Call) -> Result<()> {
        if !call.is_proxied() {
            self.state.has_reported_responses = true;
        } else if self.state.has_reported_responses
            && let Some(id) = &call.response_id
            && let Some(report) = self.records.call_with_response(id)?.filter(|it| !it.is_proxied())
        {
            Arc::make_mut(&mut self.state.readable.duplicate_reports).insert(report.id);
        }
        Ok(())
    }

    fn calibrate(&mut self, call: &Call) {
        let known = &mut self.state.calibrations;
        if Calibration::learns_from(call)
            && (known.len() < MOST_TARGETS || known.contains_key(&call.target))
        {
            known.entry(call.target.clone()).or_default().learn(call);
            self.recalibrated.insert(call.target.clone());
        }
    }

    fn apply_outcome(&mut self, event: &Event, outcome: &Outcome, position: u64) -> Result<()> {
        outcome.import_id.into_iter().for_each(|id| self.records.add_id(id, position));
        let key = match &outcome.subject {
            Subject::Task(task) => JobKey::of(task),
            Subject::Response(id) => match self.records.call_with_response(id)? {
                Some(call) => call.job_key(),
                None => {
                    let waiting = self.state.waiting.entry(JobKey::of(id)).or_default();
                    waiting.push((outcome.received, position));
                    self.state.count_unmatched(position, 1);
                    return Ok(());
                }
            },
        };
        self.update_job(key, event, position, outcome.received)
    }

    fn apply_repricing(&mut self, event: &Event, repriced: &Repriced, position: u64) -> Result<()> {
        let (call, key) = (&repriced.call, repriced.call.job_key());
        let (was, is) = (repriced.was.for_limits(), call.cost.for_limits());
        self.tally.change_job_spend(key, None, |spent| (spent + is).saturating_sub(was));
        self.update_job(key, event, position, repriced.at)?;
        // A background call gains its usage too, so the reversal takes the earlier record's.
        let (before, series) = (self.records.call(call.id)?, self.state.series.id(call));
        self.records.add_id(call.id, position);
        let reversal = Posting::new(before.as_ref().unwrap_or(call), series);
        self.postings.push(reversal.reversed(repriced.was));
        self.postings.push(Posting::new(call, series));
        Arc::make_mut(&mut self.state.readable.workloads).reprice(before.as_ref(), call);
        if let Some(name) = &call.key {
            self.state.keys.entry(name.clone()).or_default().change(call.ended(), was, is);
            self.tally.keys.entry(name.clone()).or_default().change(call.ended(), was, is);
        }
        self.state.note_unsettled(call, repriced.was, position, -1);
        // The call's first record may lie anywhere before this one.
        self.state.note_unsettled(call, call.cost, 0, 1);
        self.calibrate(call);
        Ok(())
    }

    /// Takes the job's rows out of its trials, applies the event, and puts the new rows in.
    fn update_job(&mut self, key: JobKey, event: &Event, position: u64, at: Micros) -> Result<()> {
        let ([recent, earlier], state) = (&mut self.jobs, &mut self.state);
        let job = match recent.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(match earlier.remove(&key) {
                Some(job) => job,
                None => {
                    let mut job = Job::default();
                    for position in self.records.earlier_job_events(key)? {
                        state.replay(&mut job, key, &self.records.event(position)?, position);
                    }
                    job
                }
            }),
        };
        self.records.add_job_event(key, position);
        let rows_before: SmallVec<[Option<(Enrolment, UnitRow)>; 2]> = (job.enrolments.iter())
            .map(|it| state.trials.get(&it.trial).map(|view| (*it, job.row(it, &view.trial))))
            .collect();
        let (was_unmatched, was_unserved) = (job.unmatched_since(), job.went_unserved());
        let plain_before = job.plain_row();
        let job_before = (job.cost, job.calls, job.turns);
        job.apply(event, position, &|id| state.trials.get(&id).map(|view| &view.trial));
        Arc::make_mut(&mut state.readable.costliest).note(key, job, event);
        Arc::make_mut(&mut state.readable.workloads).note(event, job_before, job);
        for traffic in state.series.route_traffic(&job.series, 0) {
            Arc::make_mut(&mut state.readable.route_history).replace(
                traffic,
                job.started,
                &plain_before,
                &job.plain_row(),
            );
        }
        match (was_unmatched, job.unmatched_since()) {
            (None, Some(since)) => state.count_unmatched(since, 1),
            (Some(since), None) => state.count_unmatched(since, -1),
            _ => {}
        }
        for (nth, enrolment) in job.enrolments.iter().enumerate() {
            let Some(view) = state.trials.get_mut(&enrolment.trial) else { continue };
            view.mature_by_event(at.min(self.watermark.until));
            view.recall_user(enrolment, &self.records.segments)?;
            view.update(
                job,
                enrolment,
                rows_before.get(nth).and_then(Option::as_ref),
                was_unserved,
            );
            if let (Event::Graded(grading), Some(_)) = (event, enrolment.arm) {
                view.count_grading(grading);
            }
            if enrolment.is_drawn && enrolment.arm.is_some() {
                Arc::make_mut(&mut view.audits).follow(key, job, &view.trial, event);
            }
            if enrolment.arm.is_some() && view.follow_spend(key, job) {
                let spent = job.for_limits;
                self.tally.change_job_spend(key, Some(enrolment.trial), |known| known.max(spent));
            }
        }
        Ok(())
    }
}

impl State {
    /// Applies an event that the views have already counted to a job that is being rebuilt.
    fn replay(&mut self, job: &mut Job, key: JobKey, event: &Event, position: u64) {
        if Job::owns(key, event) {
            job.apply(event, position, &|id| self.trials.get(&id).map(|view| &view.trial));
            if let Event::Call(call) = event {
                self.series.place(call, job);
                job.shares.iter_mut().for_each(|it| _ = it.take_adopted());
            }
        }
    }
}
