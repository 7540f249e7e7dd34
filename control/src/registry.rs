//! Routes, experiments, contracts and undelivered webhooks: the fold of all decisions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdgate_config::{RouteSettings, Settings};
use holdgate_holdout::plan::digest;
use holdgate_holdout::{Conclusion, Target};
use holdgate_ledger::{FrozenPlan, Look, TrialKind};
use jiff::Timestamp;

use crate::agent::Agent;
use crate::decision::{Announcement, Decision, EndReason, Label, Revision, State, Step};
use crate::error::{ControlError, Result};
use crate::judgement::{Candidate, Judgement};
use crate::traffic::covers_agents_of;

#[derive(Clone, Debug, Default)]
pub(crate) struct Registry {
    /// How many decisions this is the fold of.
    pub(crate) decisions: usize,
    pub(crate) defined: BTreeMap<String, Option<RouteSettings>>,
    pub(crate) declared: BTreeMap<String, Target>,
    pub(crate) routes: BTreeMap<String, RouteState>,
    pub(crate) experiments: BTreeMap<String, Experiment>,
    pub(crate) agents: BTreeMap<String, Agent>,
    pub(crate) outbox: BTreeMap<String, Announcement>,
    pub(crate) last_trial: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct RouteState {
    pub(crate) current: Stand,
    pub(crate) earlier: Vec<Stand>,
}

impl RouteState {
    /// Oldest first.
    pub(crate) fn stands(&self) -> impl DoubleEndedIterator<Item = &Stand> + Clone {
        self.earlier.iter().chain([&self.current])
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stand {
    pub(crate) revision: Revision,
    /// The target that clients were set up for.
    pub(crate) home: Target,
}

#[derive(Clone, Debug)]
pub(crate) struct Experiment {
    pub(crate) plan: FrozenPlan,
    pub(crate) label: Label,
    pub(crate) started: Timestamp,
    pub(crate) state: State,
    pub(crate) history: Vec<Step>,
    /// The test, then the stretches after promotion.
    pub(crate) phases: Vec<Phase>,
    /// Whether the last phase still takes jobs.
    pub(crate) is_open: bool,
    pub(crate) judgements: Vec<Judgement>,
    /// The final verdict.
    pub(crate) conclusion: Option<Conclusion>,
    pub(crate) dropped: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    pub(crate) trial: u32,
    pub(crate) kind: TrialKind,
}

impl Registry {
    pub(crate) fn from_log(decisions: &[String]) -> Result<Self> {
        Self::default().after(decisions)
    }

    pub(crate) fn after(mut self, decisions: &[String]) -> Result<Self> {
        for json in decisions {
            self.apply(serde_json::from_str(json)?)?;
        }
        Ok(self)
    }

    pub(crate) fn apply(&mut self, decision: Decision) -> Result<()> {
        self.decisions += 1;
        match decision {
            Decision::Defined { route, settings } => _ = self.defined.insert(route, settings),
            Decision::Declared { route, model } => _ = self.declared.insert(route, model),
            Decision::Revised { route, revision, home } => {
                let current = Stand { revision, home };
                match self.routes.get_mut(&route) {
                    Some(it) => it.earlier.push(std::mem::replace(&mut it.current, current)),
                    None => _ = self.routes.insert(route, RouteState { current, earlier: vec![] }),
                }
            }
            Decision::Started { plan, label, at } => {
                self.experiments.insert(plan.name.clone(), Experiment::new(plan, label, at));
            }
            Decision::Moved { experiment, step } => {
                let experiment = self.experiment_mut(&experiment)?;
                experiment.state = step.state;
                experiment.history.push(step);
            }
            Decision::PhaseOpened { experiment, trial, kind } => {
                self.last_trial = trial;
                let experiment = self.experiment_mut(&experiment)?;
                experiment.phases.push(Phase { trial, kind });
                experiment.is_open = true;
            }
            Decision::PhaseClosed { experiment } => {
                self.experiment_mut(&experiment)?.is_open = false;
            }
            Decision::Judged { experiment, judgement } => {
                self.experiment_mut(&experiment)?.judgements.push(*judgement);
            }
            Decision::Concluded { experiment, conclusion } => {
                self.experiment_mut(&experiment)?.conclusion = Some(conclusion);
            }
            Decision::Dropped { experiment, arm, at } => {
                self.experiment_mut(&experiment)?.dropped.insert(arm, at);
            }
            Decision::ContractDeclared { agent, digest } => self.agent_mut(agent).declared = digest,
            Decision::Contracted { agent, version } => self.agent_mut(agent).sign(*version),
            Decision::ContractEnded { agent, at } => self.agent_mut(agent).end_contract(at),
            Decision::Graded { agent, standing } => self.agent_mut(agent).standings.push(standing),
            Decision::Announced(it) => _ = self.outbox.insert(it.id.clone(), it),
            Decision::Dispatched { id, webhook, .. } => {
                if let Some(announcement) = self.outbox.get_mut(&id) {
                    announcement.webhooks.retain(|name| *name != webhook);
                }
                self.outbox.retain(|_, announcement| !announcement.webhooks.is_empty());
            }
        }
        Ok(())
    }

    fn agent_mut(&mut self, name: String) -> &mut Agent {
        self.agents.entry(name).or_default()
    }

    /// `None` for a route that is not served. Among replicas the ledger says so, not the file.
    pub(crate) fn served<'a>(
        &'a self,
        file: &'a Settings,
        name: &str,
    ) -> Option<&'a RouteSettings> {
        match file.is_shared() {
            true => self.defined.get(name)?.as_ref(),
            false => file.routes.get(name),
        }
    }

    pub(crate) fn route(&self, name: &str) -> Result<&RouteState> {
        let unknown = || ControlError::unknown("route", name, self.routes.keys());
        self.routes.get(name).ok_or_else(unknown)
    }

    pub(crate) fn experiment(&self, name: &str) -> Result<&Experiment> {
        let unknown = || ControlError::unknown("experiment", name, self.experiments.keys());
        self.experiments.get(name).ok_or_else(unknown)
    }

    fn experiment_mut(&mut self, name: &str) -> Result<&mut Experiment> {
        let unknown = || ControlError::unknown("experiment", name, [].iter());
        self.experiments.get_mut(name).ok_or_else(unknown)
    }

    pub(crate) fn on_route(&self, route: &str) -> impl Iterator<Item = &Experiment> {
        self.experiments.values().filter(move |it| it.plan.route == route)
    }

    /// The experiments whose phases take the route's jobs: the one that splits it, if any, and
    /// then the promotions that only count them, newest first.
    pub(crate) fn open_on(&self, route: &str) -> Vec<&Experiment> {
        let mut open: Vec<_> = self.on_route(route).filter(|it| it.is_open).collect();
        open.sort_by_key(|it| (!it.splits(), Reverse(it.test_trial())));
        open
    }

    /// The one experiment whose test or retained share splits the route.
    pub(crate) fn splitting_on(&self, route: &str) -> Option<&Experiment> {
        self.on_route(route).find(|it| it.splits())
    }

    /// The promoted experiment whose retained share still watches the route for harm.
    pub(crate) fn watch_on(&self, route: &str) -> Option<&Experiment> {
        self.splitting_on(route).filter(|it| it.state == State::Promoted)
    }

    pub(crate) fn test_on(&self, route: &str) -> Option<&Experiment> {
        self.on_route(route).find(|it| it.state.is_testing())
    }

    /// The promoted experiments whose winners serve the route, newest first. One that a later
    /// promotion of the same target has repeated is left out.
    pub(crate) fn promotions_on(&self, route: &str) -> Vec<&Experiment> {
        let Some(state) = self.routes.get(route) else { return Vec::new() };
        let stands =
            |it: &&Experiment| it.state == State::Promoted && it.serves_in(&state.current.revision);
        let mut standing: Vec<_> = self.on_route(route).filter(stands).collect();
        standing.sort_by_key(|it| Reverse(it.test_trial()));
        let repeats = |newer: &Experiment, older: &Experiment| {
            covers_agents_of(&newer.plan, &older.plan)
                && newer.promoted().map(|it| it.target) == older.promoted().map(|it| it.target)
        };
        let is_first = |(nth, older): &(usize, &Experiment)| {
            !standing[..*nth].iter().any(|newer| repeats(newer, older))
        };
        standing.iter().copied().enumerate().filter(is_first).map(|(_, it)| it).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PlanArm<'a> {
    pub(crate) place: u8,
    pub(crate) name: &'a str,
    pub(crate) target: &'a Target,
}

impl Experiment {
    fn new(plan: FrozenPlan, label: Label, started: Timestamp) -> Self {
        Self {
            plan,
            label,
            started,
            state: State::Running,
            history: Vec::new(),
            phases: Vec::new(),
            is_open: false,
            judgements: Vec::new(),
            conclusion: None,
            dropped: BTreeMap::new(),
        }
    }

    pub(crate) fn digest(&self) -> String {
        digest(self.plan.json.as_bytes())
    }

    pub(crate) fn test_trial(&self) -> u32 {
        self.phases.first().map_or(0, |phase| phase.trial)
    }

    pub(crate) fn open_phase(&self) -> Option<Phase> {
        self.phases.last().copied().filter(|_| self.is_open)
    }

    fn splits(&self) -> bool {
        self.open_phase().is_some_and(|phase| !matches!(phase.kind, TrialKind::Count { .. }))
    }

    /// The steps at which a candidate or the promoted target lost its traffic for failing calls.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &Step> {
        self.history.iter().filter(|step| step.end_reason == Some(EndReason::CandidateFailing))
    }

    /// Whether failing calls ended this candidate's test.
    pub(crate) fn failed_in_test(&self, arm: &str) -> bool {
        // Format 1 does not name the last candidate, whose failure ends the whole test.
        self.failures().filter(|step| step.state != State::RolledBack).any(|step| {
            step.arm.as_ref().map_or(!self.dropped.contains_key(arm), |failed| failed == arm)
        })
    }

    /// Control first.
    pub(crate) fn arms(&self) -> impl Iterator<Item = PlanArm<'_>> {
        (0..).zip(self.plan.arms()).map(|(place, (name, target))| PlanArm { place, name, target })
    }

    /// The candidate that was promoted, even if that has since been undone.
    pub(crate) fn promoted(&self) -> Option<PlanArm<'_>> {
        let step = self.history.iter().find(|step| step.state == State::Promoted)?;
        self.arms().find(|arm| step.arm.as_deref() == Some(arm.name))
    }

    /// The adopted candidate's target.
    pub(crate) fn winner(&self) -> Option<&Target> {
        self.plan.candidates.get(self.conclusion.as_ref()?.winner.as_ref()?)
    }

    /// A candidate's recorded result.
    pub(crate) fn result(&self, arm: &str) -> Option<&Candidate> {
        self.judgements.iter().find_map(|judgement| judgement.candidates.get(arm))
    }

    /// The recorded judgements, and one at `look` for the candidates that have none.
    pub(crate) fn judgements_at(&self, look: &Look) -> Vec<Judgement> {
        let open = self.conclusion.is_none().then(|| Judgement::new(self, look).withheld());
        self.judgements.iter().cloned().chain(open).collect()
    }
}
