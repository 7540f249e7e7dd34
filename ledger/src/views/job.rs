//! One job, as the fold of its own events.

use compact_str::CompactString;
use holdgate_economics::Reported;
use holdgate_holdout::{Score, UnitRow};
use holdgate_pricing::Usd;
use smallvec::SmallVec;

use super::facets::Facet;
use super::left_out::Exclusion;
use super::outcomes::Outcomes;
use super::shares::Shares;
use super::turns::Turns;
use crate::{
    AnsweredBy, Assignment, Call, Cost, Event, JobKey, Micros, Outcome, Source, Trial, TrialKind,
};

/// Finds a trial by its id.
pub(super) type Trials<'a> = &'a dyn Fn(u32) -> Option<&'a Trial>;

#[derive(Clone, Debug, Default)]
pub(super) struct Job {
    /// When its first recorded call began.
    pub(super) started: Micros,
    /// The number of model calls. The costs below include charges too.
    pub(super) calls: u64,
    pub(super) cost: Usd,
    pub(super) estimate: Usd,
    pub(super) for_limits: Usd,
    pub(super) unpriced_calls: u32,
    estimated_calls: u32,
    fell_back: bool,
    has_unfailed_call: bool,
    pub(super) enrolments: SmallVec<[Enrolment; 1]>,
    /// The spend series it has been counted in.
    pub(super) series: SmallVec<[u32; 4]>,
    /// The facets it has been counted in, once a call has had a user or a tag.
    pub(super) facets: Box<[Facet]>,
    pub(super) outcomes: Option<Box<Outcomes>>,
    /// `None` until a call names an agent or a stratum, or a charge comes.
    pub(super) shares: Option<Box<Shares>>,
    pub(super) turns: Turns,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Enrolment {
    pub(super) trial: u32,
    /// The job's arm, or `None` if it was left out. Its first call by a tested agent settles that
    /// for good.
    pub(super) arm: Option<u8>,
    /// Why it was left out, if it was.
    pub(super) exclusion: Option<Exclusion>,
    /// The hash of the user's id, where users are the units.
    pub(super) user: u64,
    capped: bool,
    /// Whether control had to answer a request that the job's candidate refused.
    was_rescued: bool,
    /// Whether the plan's audit drew it.
    pub(super) is_drawn: bool,
    /// The outcome it had when its window closed.
    score: Option<Score>,
}

impl Enrolment {
    /// Whether an agent outside the test began the job, and `assignment` is a tested agent's. The
    /// candidate may serve that call, so the job has to count.
    fn awaits_its_agent(&self, assignment: Assignment) -> bool {
        self.exclusion == Some(Exclusion::OtherAgent) && assignment.arm.is_some()
    }

    /// The score that the method gives the job, whatever outcome is reported.
    pub(super) fn fixed_score(&self) -> Option<Score> {
        // A shared cap cuts off more of the costlier arm's jobs, which would flatter a worse
        // candidate.
        let is_excused = self.capped && self.arm == Some(0);
        is_excused.then_some(Score::PASS).or(self.was_rescued.then_some(Score::FAIL))
    }
}

/// The ids that a call, or a request for an arm, gives for its job.
#[derive(Clone, Copy)]
struct Identity<'a> {
    task: &'a dyn Fn() -> CompactString,
    has_task: bool,
    user: Option<&'a CompactString>,
    agent: Option<&'a str>,
}

impl Job {
    /// Whether `event` can be this job's, which a 64-bit hash alone does not prove.
    pub(super) fn owns(key: JobKey, event: &Event) -> bool {
        event.job_key().map_or(matches!(event, Event::Outcome(_)), |own| own == key)
    }

    pub(super) fn apply(&mut self, event: &Event, position: u64, trials: Trials<'_>) {
        self.turns.apply(event);
        match event {
            Event::Call(call) if call.cost == Cost::Unmetered => {}
            Event::Call(call) => self.add_call(call, position, trials),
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
                let (task, user) = (&|| it.task.clone(), it.user.as_ref());
                let identity = Identity { task, has_task: true, user, agent: None };
                self.begin(it.at, Some(it.assignment), identity, trials);
            }
            Event::Outcome(_) | Event::Graded(_) | Event::Labelled(_) => {
                self.add_outcome(event, position, trials);
            }
            Event::Capped(capped) => self.mark(capped.trial, |it| it.capped = true),
            Event::Refused(refused) if refused.answered_by == AnsweredBy::Control => {
                self.mark(refused.assignment.trial, |it| it.was_rescued = true);
            }
            Event::Refused(_)
            | Event::ErrorCode(_)
            | Event::TrialOpened(_)
            | Event::TrialClosed(_)
            | Event::Decision(_)
            | Event::Stopped(_)
            | Event::Gap(_)
            | Event::Shortened(_)
            | Event::Moved(_)
            | Event::Mirrored(_)
            | Event::RolledUp(_) => {}
        }
    }

    fn mark(&mut self, trial: u32, mark: fn(&mut Enrolment)) {
        self.enrolments.iter_mut().filter(|it| it.trial == trial).for_each(mark);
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
        if is_attributed && !call.is_own() {
            self.shares.get_or_insert_default().add(call, position);
        }
        if !call.is_charge() {
            let identity = Identity {
                task: &|| call.task_id(),
                has_task: call.task.is_some(),
                user: call.user.as_ref(),
                agent: call.agent.as_deref(),
            };
            self.begin(call.started, call.assignment, identity, trials);
            self.has_unfailed_call |= !call.failed();
            self.calls += 1;
            self.fell_back |= call.is_fallback;
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.calls > 0 || !self.enrolments.is_empty()
    }

    /// Whether every call failed unbilled. Such a job is free only because nothing was done.
    pub(super) fn went_unserved(&self) -> bool {
        self.calls > 0
            && !self.has_unfailed_call
            && self.unpriced_calls == 0
            && self.cost == Usd::ZERO
    }

    /// Notes when the job began, and enrols it on its first assignment in a trial.
    fn begin(
        &mut self,
        at: Micros,
        assignment: Option<Assignment>,
        identity @ Identity { task, user, .. }: Identity<'_>,
        trials: Trials<'_>,
    ) {
        let is_first = !self.has_begun();
        if is_first {
            self.started = at;
        }
        if let Some(assignment) = assignment
            && self.enrolment(assignment.trial).is_none_or(|it| it.awaits_its_agent(assignment))
            && let Some(trial) = trials(assignment.trial)
        {
            let place = self.enrolments.iter().position(|it| it.trial == trial.id);
            if place.is_some() && trial.plan.follows_first_method() {
                return;
            }
            let in_window = self.outcome_in(trial).filter(|it| it.received <= self.deadline(trial));
            let arm = assignment.arm.filter(|_| is_first || self.started >= trial.opened);
            let enrolment = Enrolment {
                trial: trial.id,
                arm,
                exclusion: arm.is_none().then(|| trial.exclusion(assignment, identity)),
                user: if trial.has_user_units() {
                    JobKey::of(&trial.unit_id(user, task)).short()
                } else {
                    0
                },
                capped: false,
                was_rescued: false,
                is_drawn: trial.is_audited() && trial.plan.is_audited(task().as_bytes()),
                score: in_window.map(|outcome| outcome.score),
            };
            match place {
                Some(place) => self.enrolments[place] = enrolment,
                None => self.enrolments.push(enrolment),
            }
        }
    }

    fn add_outcome(&mut self, event: &Event, position: u64, trials: Trials<'_>) {
        let outcomes = self.outcomes.get_or_insert_with(|| Box::new(Outcomes::new(position)));
        let Some(received) = event.job_time().filter(|_| outcomes.apply(event)) else { return };
        for index in 0..self.enrolments.len() {
            let trial = trials(self.enrolments[index].trial);
            if let Some(trial) = trial.filter(|trial| received <= self.deadline(trial)) {
                self.enrolments[index].score = self.outcome_in(trial).map(|it| it.score);
            }
        }
    }

    /// The end of the job's outcome window.
    pub(super) fn deadline(&self, trial: &Trial) -> Micros {
        self.started.saturating_add(trial.plan.outcome_window.micros())
    }

    pub(super) fn enrolment(&self, trial: u32) -> Option<&Enrolment> {
        self.enrolments.iter().find(|enrolment| enrolment.trial == trial)
    }

    pub(super) fn outcome_from(&self, source: Source) -> Option<&Outcome> {
        self.outcomes.as_ref()?.latest_from(source)
    }

    /// Returns a person's outcome, or else a system's.
    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.outcomes.as_ref()?.reported().next()
    }

    pub(super) fn outcome_in(&self, trial: &Trial) -> Option<&Outcome> {
        self.outcomes.as_ref()?.counted_by(&trial.plan)
    }

    /// Returns the position of the job's first outcome, while it has outcomes but no call.
    pub(super) fn unmatched_since(&self) -> Option<u64> {
        self.outcomes.as_ref().filter(|_| !self.has_begun()).map(|outcomes| outcomes.first_position)
    }

    /// What the job brings to a trial's sums.
    pub(super) fn row(&self, enrolment: &Enrolment, trial: &Trial) -> UnitRow {
        let fixed = enrolment.fixed_score();
        let latest = self.outcome_in(trial).map(|outcome| outcome.score);
        // Like any cost, people's time and losses count even when they are reported late.
        let beyond_spend =
            trial.plan.human_hourly_cost.and_then(|it| Some(self.merged()?.cost(it)));
        let row = UnitRow {
            cost: self.cost + beyond_spend.unwrap_or_default(),
            late: (fixed.is_none() && latest != enrolment.score).into(),
            capped: enrolment.capped.into(),
            ..self.row_scored(fixed.or(enrolment.score))
        };
        // An audit comes after the fact, so a person's label is never late.
        let person = || fixed.or(self.outcome_from(Source::Human).map(|it| it.score));
        if enrolment.is_drawn { row.with_audit(person()) } else { row }
    }

    /// Returns the job's row without regard to any plan.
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

    pub(super) fn merged(&self) -> Option<Reported> {
        self.outcomes.as_ref()?.merged()
    }
}

impl Trial {
    fn is_audited(&self) -> bool {
        self.plan.audit_rate > 0.0 && self.kind == TrialKind::Test
    }

    /// Why a job whose first call in the trial had this assignment takes no part.
    fn exclusion(&self, assignment: Assignment, identity: Identity<'_>) -> Exclusion {
        let has_id =
            if self.has_user_units() { identity.user.is_some() } else { identity.has_task };
        match assignment.arm {
            Some(_) => Exclusion::BegunEarlier,
            None if !self.plan.covers(identity.agent) => Exclusion::OtherAgent,
            None if !has_id && !self.plan.enrol_untagged => Exclusion::NoId,
            None => Exclusion::DroppedArm,
        }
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
