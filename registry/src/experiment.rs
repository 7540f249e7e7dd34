//! One experiment: its frozen plan, its phases and what has been decided about it.

use std::collections::BTreeMap;

use holdgate_holdout::plan::{Plan, digest};
use holdgate_holdout::shadow::{self, Standing};
use holdgate_holdout::{Conclusion, Target, compare};
use holdgate_ledger::{FrozenPlan, Look, TrialKind};
use jiff::Timestamp;

use crate::decision::{EndReason, Label, Revision, State, Step};
use crate::evaluation::{Arm, Candidate, Evaluation, ShadowEvaluation};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Experiment {
    pub plan: FrozenPlan,
    pub label: Label,
    pub started: Timestamp,
    pub state: State,
    pub history: Vec<Step>,
    /// The test, then the stretches after promotion.
    pub phases: Vec<Phase>,
    /// Whether the last phase still takes jobs.
    pub is_open: bool,
    pub evaluations: Vec<Evaluation>,
    /// The final verdict.
    pub conclusion: Option<Conclusion>,
    pub dropped: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Phase {
    pub trial: u32,
    pub kind: TrialKind,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PlanArm<'a> {
    pub place: u8,
    pub name: &'a str,
    pub target: &'a Target,
}

impl Experiment {
    pub(crate) fn new(plan: FrozenPlan, label: Label, started: Timestamp) -> Self {
        Self {
            plan,
            label,
            started,
            state: State::Running,
            history: Vec::new(),
            phases: Vec::new(),
            is_open: false,
            evaluations: Vec::new(),
            conclusion: None,
            dropped: BTreeMap::new(),
        }
    }

    pub fn digest(&self) -> String {
        digest(self.plan.json.as_bytes())
    }

    pub fn test_trial(&self) -> u32 {
        self.phases.first().map_or(0, |phase| phase.trial)
    }

    pub fn open_phase(&self) -> Option<Phase> {
        self.phases.last().copied().filter(|_| self.is_open)
    }

    pub(crate) fn splits(&self) -> bool {
        !self.mirrors()
            && self.open_phase().is_some_and(|phase| !matches!(phase.kind, TrialKind::Count { .. }))
    }

    /// Whether it is a shadow test that still takes jobs. Such a test moves no traffic.
    pub fn mirrors(&self) -> bool {
        self.plan.is_shadow() && self.open_phase().is_some_and(|it| it.kind == TrialKind::Test)
    }

    /// The steps at which a candidate or the promoted target lost its traffic for failing calls.
    pub fn failures(&self) -> impl Iterator<Item = &Step> {
        self.history.iter().filter(|step| step.end_reason == Some(EndReason::CandidateFailing))
    }

    /// Whether failing calls ended this candidate's test.
    pub fn failed_in_test(&self, arm: &str) -> bool {
        // Format 1 does not name the last candidate, whose failure ends the whole test.
        self.failures().filter(|step| step.state != State::RolledBack).any(|step| {
            step.arm.as_ref().map_or(!self.dropped.contains_key(arm), |failed| failed == arm)
        })
    }

    /// The plan's arms, with control first.
    pub fn arms(&self) -> impl Iterator<Item = PlanArm<'_>> {
        (0..).zip(self.plan.arms()).map(|(place, (name, target))| PlanArm { place, name, target })
    }

    /// The candidate that was promoted, even if that has since been undone.
    pub fn promoted(&self) -> Option<PlanArm<'_>> {
        let step = self.history.iter().find(|step| step.state == State::Promoted)?;
        self.arms().find(|arm| step.arm.as_deref() == Some(arm.name))
    }

    /// The adopted candidate's target.
    pub fn winner(&self) -> Option<&Target> {
        self.plan.candidates.get(self.conclusion.as_ref()?.winner.as_ref()?)
    }

    /// A candidate's recorded result.
    pub fn result(&self, arm: &str) -> Option<&Candidate> {
        self.evaluations.iter().find_map(|evaluation| evaluation.candidates.get(arm))
    }

    /// The recorded evaluations, and one at `look` for the candidates that have none.
    pub fn evaluations_at(&self, look: &Look) -> Vec<Evaluation> {
        let open = self.conclusion.is_none().then(|| self.evaluate(look).withheld());
        self.evaluations.iter().cloned().chain(open).collect()
    }

    /// Compares with control, at `look`, the candidates that have no recorded result yet.
    pub fn evaluate(&self, look: &Look) -> Evaluation {
        let (plan, control) = (&self.plan, Arm::at(look, 0));
        let age = look.at - self.started.as_microsecond();
        let min_duration_passed = plan.min_duration.is_none_or(|least| age >= least.micros());
        let has_ended =
            look.shadow.as_ref().is_some_and(|it| it.mirroring.end.is_some() && it.pending == 0);
        let open = (1..).zip(plan.candidates.keys()).filter(|it| self.result(it.1).is_none());
        let candidates = open.map(|(place, name)| {
            let arm = Arm::at(look, place);
            let evidence = look.shadow.as_ref().and_then(|it| it.evidence.get(place - 1));
            let comparison = match evidence {
                Some(pairs) => {
                    shadow::compare(plan, pairs, Standing::new(has_ended, min_duration_passed))
                }
                None => compare(&plan.rules(), &control.sums, &arm.sums, min_duration_passed)
                    .lacking(look.unrecorded_calls),
            };
            (name.clone(), Candidate { arm, comparison, pairs: evidence.map(|it| it.counts()) })
        });
        Evaluation {
            at: look.at,
            position: look.position,
            mature_before: look.mature_before,
            min_duration_passed,
            stopped: false,
            unenrolled: look.unenrolled,
            left_out: look.left_out,
            unmatched_outcomes: look.unmatched_outcomes,
            unrecorded_calls: look.unrecorded_calls,
            gradings: look.gradings,
            candidates: candidates.collect(),
            control,
            shadow: look.shadow.as_ref().map(|it| ShadowEvaluation {
                steps: it.steps,
                as_of: it.as_of,
                has_ended,
                mirroring: it.mirroring.clone(),
            }),
        }
    }

    /// Whether `revision` sends any of the tested agents to the promoted candidate.
    pub fn serves_in(&self, revision: &Revision) -> bool {
        self.promoted().is_some_and(|arm| match &self.plan.agents {
            None => revision.target == *arm.target,
            Some(agents) => agents.iter().any(|agent| revision.target_for(agent) == arm.target),
        })
    }

    pub fn end_reason(&self) -> Option<EndReason> {
        let is_over = matches!(self.state, State::Ended | State::RolledBack);
        self.history.last().filter(|_| is_over)?.end_reason
    }

    /// Warns that `action` ends its retained share. `action` begins the sentence.
    pub fn warning_of_its_end(&self, action: &str) -> String {
        format!(
            "{action} on route `{}` ends the retained share of `{}`, so harm from that promotion \
             is no longer watched for.",
            self.plan.route, self.plan.name
        )
    }

    /// The open phase, if it is a retained share.
    pub fn watch(&self) -> Option<Phase> {
        self.open_phase().filter(|phase| matches!(phase.kind, TrialKind::Watch { .. }))
    }

    /// Whether a look at it could lead to a decision.
    pub fn needs_review(&self) -> bool {
        self.splits() || self.conclusion.is_none()
    }
}

/// Whether every job that takes part in `inner` would take part in `outer`.
pub fn covers_agents_of(outer: &Plan, inner: &Plan) -> bool {
    match &inner.agents {
        None => outer.agents.is_none(),
        Some(agents) => agents.iter().all(|agent| outer.covers(Some(agent))),
    }
}
