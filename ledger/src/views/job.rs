//! One job, as the fold of its own events.

use compact_str::CompactString;
use holdgate_economics::Reported;
use holdgate_holdout::plan::OutcomeSource;
use holdgate_holdout::{Score, UnitRow};
use holdgate_pricing::Usd;
use smallvec::SmallVec;

use super::shares::Shares;
use crate::{Assignment, Call, Cost, Event, JobKey, Micros, Outcome, Source, Trial, TrialKind};

/// Finds a trial by its id.
pub(super) type Trials<'a> = &'a dyn Fn(u32) -> Option<&'a Trial>;

#[derive(Clone, Debug, Default)]
pub(super) struct Job {
    /// When its first recorded call began.
    pub(super) started: Micros,
    /// Model calls. The costs include charges too.
    pub(super) calls: u64,
    pub(super) cost: Usd,
    pub(super) estimate: Usd,
    pub(super) for_limits: Usd,
    pub(super) unpriced_calls: u32,
    estimated_calls: u32,
    fell_back: bool,
    pub(super) enrolments: SmallVec<[Enrolment; 1]>,
    /// The spend series it has been counted in.
    pub(super) series: SmallVec<[u32; 4]>,
    reports: Option<Box<Reports>>,
    /// `None` until a call names an agent or a stratum, or a charge comes.
    pub(super) shares: Option<Box<Shares>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Enrolment {
    pub(super) trial: u32,
    /// `None` for a job that was left out. Its first call in the trial settles that for good.
    pub(super) arm: Option<u8>,
    /// The hash of the user's id, where users are the units.
    pub(super) user: u64,
    capped: bool,
    /// Whether the plan's audit drew it.
    pub(super) is_drawn: bool,
    /// The outcome it had when its window closed.
    score: Option<Score>,
}

#[derive(Clone, Debug)]
struct Reports {
    first_position: u64,
    /// The latest from each source that has any.
    latest: Vec<Outcome>,
}

impl Job {
    /// Whether `event` can be this job's, which a 64-bit hash alone does not prove.
    pub(super) fn owns(key: JobKey, event: &Event) -> bool {
        event.job_key().map_or(matches!(event, Event::Outcome(_)), |own| own == key)
    }

    pub(super) fn apply(&mut self, event: &Event, position: u64, trials: Trials<'_>) {
        match event {
            Event::Call(call) if call.cost != Cost::Unmetered => {
                self.add_call(call, position, trials);
            }
            Event::Repriced(repriced) => {
                self.remove_cost(repriced.was);
                self.add_cost(repriced.call.cost);
                self.shares.iter_mut().for_each(|it| it.reprice(&repriced.call, repriced.was));
            }
            Event::Withdrawn(call) => {
                self.calls = self.calls.saturating_sub(1);
                self.remove_cost(call.cost);
                self.shares.iter_mut().for_each(|it| it.withdraw(call));
            }
            Event::Enrolled(it) => {
                self.begin(
                    it.at,
                    Some(it.assignment),
                    (|| it.task.clone(), it.user.as_ref()),
                    trials,
                );
            }
            Event::Outcome(outcome) => self.add_outcome(outcome, position, trials),
            Event::Capped(capped) => {
                let mut enrolments = self.enrolments.iter_mut();
                if let Some(enrolment) = enrolments.find(|it| it.trial == capped.trial) {
                    enrolment.capped = true;
                }
            }
            _ => {}
        }
    }

    fn add_cost(&mut self, cost: Cost) {
        self.cost += cost.known().unwrap_or_default();
        self.for_limits += cost.for_limits();
        self.estimate += cost.estimate().unwrap_or_default();
        self.unpriced_calls = self.unpriced_calls.saturating_add(cost.unpriced().is_some().into());
        self.estimated_calls =
            self.estimated_calls.saturating_add(cost.estimate().is_some().into());
    }

    fn remove_cost(&mut self, cost: Cost) {
        self.cost = self.cost.saturating_sub(cost.known().unwrap_or_default());
        self.for_limits = self.for_limits.saturating_sub(cost.for_limits());
        self.estimate = self.estimate.saturating_sub(cost.estimate().unwrap_or_default());
        self.unpriced_calls = self.unpriced_calls.saturating_sub(cost.unpriced().is_some().into());
        self.estimated_calls =
            self.estimated_calls.saturating_sub(cost.estimate().is_some().into());
    }

    fn add_call(&mut self, call: &Call, position: u64, trials: Trials<'_>) {
        self.add_cost(call.cost);
        let is_attributed = call.agent.is_some() || call.stratum.is_some() || call.is_charge();
        if is_attributed && !call.is_by_a_judge() {
            self.shares.get_or_insert_default().add(call, position);
        }
        if !call.is_charge() {
            self.begin(
                call.started,
                call.assignment,
                (|| call.task_id(), call.user.as_ref()),
                trials,
            );
            self.calls += 1;
            self.fell_back |= call.is_fallback;
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.calls > 0 || !self.enrolments.is_empty()
    }

    /// Notes when the job began, and enrols it on its first assignment in a trial.
    fn begin(
        &mut self,
        at: Micros,
        assignment: Option<Assignment>,
        (task, user): (impl Fn() -> CompactString, Option<&CompactString>),
        trials: Trials<'_>,
    ) {
        let is_first = !self.has_begun();
        if is_first {
            self.started = at;
        }
        if let Some(assignment) = assignment
            && self.enrolment(assignment.trial).is_none()
            && let Some(trial) = trials(assignment.trial)
        {
            let in_window = self.outcome_in(trial).filter(|it| it.received <= self.deadline(trial));
            self.enrolments.push(Enrolment {
                trial: trial.id,
                arm: assignment.arm.filter(|_| is_first || self.started >= trial.opened),
                user: if trial.has_user_units() {
                    JobKey::of(&trial.unit_id(user, &task)).short()
                } else {
                    0
                },
                capped: false,
                is_drawn: trial.is_audited() && trial.plan.is_audited(task().as_bytes()),
                score: in_window.map(|outcome| outcome.score),
            });
        }
    }

    fn add_outcome(&mut self, outcome: &Outcome, position: u64, trials: Trials<'_>) {
        let new = || Box::new(Reports { first_position: position, latest: Vec::with_capacity(1) });
        let latest = &mut self.reports.get_or_insert_with(new).latest;
        match latest.iter_mut().find(|earlier| earlier.source == outcome.source) {
            Some(earlier) if earlier.at > outcome.at => return,
            Some(earlier) => earlier.clone_from(outcome),
            None => latest.push(outcome.clone()),
        }
        for index in 0..self.enrolments.len() {
            let trial = trials(self.enrolments[index].trial);
            if let Some(trial) = trial.filter(|trial| outcome.received <= self.deadline(trial)) {
                self.enrolments[index].score = self.outcome_in(trial).map(|it| it.score);
            }
        }
    }

    fn deadline(&self, trial: &Trial) -> Micros {
        self.started.saturating_add(trial.plan.outcome_window.micros())
    }

    pub(super) fn enrolment(&self, trial: u32) -> Option<&Enrolment> {
        self.enrolments.iter().find(|enrolment| enrolment.trial == trial)
    }

    /// The latest outcome of each source.
    pub(super) fn outcomes(&self) -> &[Outcome] {
        self.reports.as_ref().map_or(&[], |reports| &reports.latest)
    }

    /// A person's outcome, then a system's.
    fn reported(&self) -> impl Iterator<Item = &Outcome> {
        [Source::Human, Source::System].into_iter().filter_map(|it| self.outcome_from(it))
    }

    pub(super) fn outcome_from(&self, source: Source) -> Option<&Outcome> {
        self.outcomes().iter().find(|outcome| outcome.source == source)
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.reported().next()
    }

    fn outcome_in(&self, trial: &Trial) -> Option<&Outcome> {
        match trial.plan.outcome_source {
            OutcomeSource::Reported => self.outcome(),
            OutcomeSource::Judge => self.outcome_from(Source::Judge),
        }
    }

    /// Where its first outcome is, while it has outcomes and no call.
    pub(super) fn unmatched_since(&self) -> Option<u64> {
        self.reports.as_ref().filter(|_| !self.has_begun()).map(|reports| reports.first_position)
    }

    /// What the job brings to a trial's sums.
    pub(super) fn row(&self, enrolment: &Enrolment, trial: &Trial) -> UnitRow {
        // One cap cuts off more of the dearer arm's jobs, which would flatter a worse candidate.
        let is_excused = enrolment.capped && enrolment.arm == Some(0);
        let score = if is_excused { Some(Score::PASS) } else { enrolment.score };
        let latest = self.outcome_in(trial).map(|outcome| outcome.score);
        // Like any cost, people's time and losses count even when they are reported late.
        let beyond_spend =
            trial.plan.human_hourly_cost.and_then(|it| Some(self.merged()?.cost(it)));
        let row = UnitRow {
            cost: self.cost + beyond_spend.unwrap_or_default(),
            late: (!is_excused && latest != enrolment.score).into(),
            capped: enrolment.capped.into(),
            ..self.row_scored(score)
        };
        // An audit comes after the fact, so a person's label is never late.
        let person =
            if is_excused { score } else { self.outcome_from(Source::Human).map(|it| it.score) };
        if enrolment.is_drawn { row.with_audit(person) } else { row }
    }

    /// The job apart from any plan.
    pub(super) fn plain_row(&self) -> UnitRow {
        self.row_scored(self.outcome().map(|outcome| outcome.score))
    }

    fn row_scored(&self, score: Option<Score>) -> UnitRow {
        // An enrolled job whose calls nobody reported has an unknown cost, not none.
        let unpriced_calls = u64::from(self.unpriced_calls) + u64::from(self.calls == 0);
        UnitRow {
            jobs: 1,
            outcomes: score.is_some().into(),
            score: score.map_or(0, Score::millionths),
            cost: self.cost,
            estimate: self.estimate,
            calls: self.calls.max(unpriced_calls),
            unpriced_calls,
            estimated_calls: self.estimated_calls.into(),
            fell_back: self.fell_back.into(),
            ..UnitRow::default()
        }
    }

    /// The outcome that counts, with the system's details where a person left them out.
    pub(super) fn merged(&self) -> Option<Reported> {
        let minutes = self.reported().find_map(|it| it.human_minutes).unwrap_or(0.0);
        Some(Reported {
            score: self.outcome()?.score,
            error_flagged: self.reported().find_map(|it| it.error_flagged),
            confirmed: self.reported().find_map(|it| it.confirmed),
            value: self.reported().find_map(|it| it.value),
            human_microminutes: (minutes * 1e6).round() as u64,
            losses: self.reported().find_map(|it| it.remediation).unwrap_or_default()
                + self.reported().find_map(|it| it.incident).unwrap_or_default(),
        })
    }
}

impl Trial {
    fn is_audited(&self) -> bool {
        self.plan.audit_rate > 0.0 && self.kind == TrialKind::Test
    }

    pub(super) fn has_user_units(&self) -> bool {
        self.plan.unit == holdgate_holdout::plan::Unit::User
    }

    /// The id whose hash gave a job its arm.
    pub(super) fn unit_id(
        &self,
        user: Option<&CompactString>,
        task: impl FnOnce() -> CompactString,
    ) -> CompactString {
        user.filter(|_| self.has_user_units()).cloned().unwrap_or_else(task)
    }
}
