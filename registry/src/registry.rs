//! Routes, experiments, contracts and undelivered webhooks: the fold of all decisions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::{RouteSettings, Topic};
use holdgate_holdout::Target;
use jiff::Timestamp;
use serde::Deserialize;

use crate::agent::Agent;
use crate::decision::{Announcement, Cause, Decision, Revision, State};
use crate::error::{ControlError, Result};
use crate::experiment::{Experiment, Phase, covers_agents_of};
use crate::journal::JournalEntry;
use crate::key::Keys;
use crate::limit::LimitAlert;
use crate::origin::Edit;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Registry {
    /// How many decisions this is the fold of.
    pub decisions: usize,
    /// Each route's settings, or `None` once it is no longer served.
    pub defined: BTreeMap<String, Option<RouteSettings>>,
    /// The routes whose settings are not the file's.
    pub edits: BTreeMap<String, Edit>,
    /// How often each route's settings have changed.
    versions: BTreeMap<String, u32>,
    /// The target that each stand-in route was made for.
    pub stand_ins: BTreeMap<String, Target>,
    /// The `model` that each route's settings last named, which a promotion leaves as it is.
    pub declared: BTreeMap<String, Target>,
    pub routes: BTreeMap<String, RouteState>,
    pub experiments: BTreeMap<String, Experiment>,
    pub agents: BTreeMap<String, Agent>,
    pub keys: Keys,
    /// The webhook messages that some receiver has yet to get, by id.
    pub outbox: BTreeMap<String, Announcement>,
    /// When each alert about a limit was last announced.
    pub alerted: BTreeMap<LimitAlert, Timestamp>,
    pub last_trial: u32,
    /// Every change, oldest first.
    pub journal: Vec<Arc<JournalEntry>>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteState {
    pub current: RouteRevision,
    pub earlier: Vec<RouteRevision>,
}

impl RouteState {
    /// All of the route's revisions, oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &RouteRevision> + Clone {
        self.earlier.iter().chain([&self.current])
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteRevision {
    pub revision: Revision,
    /// The target that clients were set up for.
    pub home: Target,
}

impl Registry {
    pub fn from_log(decisions: &[String]) -> Result<Self> {
        Self::default().after(decisions)
    }

    pub fn after(mut self, decisions: &[String]) -> Result<Self> {
        for json in decisions {
            self.apply(Decision::parse(json)?)?;
        }
        Ok(self)
    }

    pub fn apply(&mut self, decision: Decision) -> Result<()> {
        self.decisions += 1;
        let entry = JournalEntry::of(self.journal.len() + 1, &decision, &self.keys, |name| {
            self.served(name)
        });
        self.journal.extend(entry.map(Arc::new));
        match decision {
            Decision::Defined { route, settings, edit, is_stand_in, .. } => {
                if self.served(&route) != settings.as_ref() {
                    *self.versions.entry(route.clone()).or_default() += 1;
                }
                match &settings {
                    Some(it) if is_stand_in => {
                        self.stand_ins.insert(route.clone(), it.model.clone())
                    }
                    // A table in the file means the same whatever came before it.
                    Some(_) if edit.is_some() => None,
                    _ => self.stand_ins.remove(&route),
                };
                match edit {
                    Some(edit) => self.edits.insert(route.clone(), edit),
                    None => self.edits.remove(&route),
                };
                self.defined.insert(route, settings);
            }
            Decision::Declared { route, model } => _ = self.declared.insert(route, model),
            Decision::Revised { route, mut revision, home, is_return, is_edit } => {
                if is_return {
                    revision.cause = Cause::Return;
                } else if is_edit {
                    revision.cause = Cause::Edit;
                }
                let current = RouteRevision { revision, home };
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
            Decision::Evaluated { experiment, evaluation } => {
                self.experiment_mut(&experiment)?.evaluations.push(*evaluation);
            }
            Decision::Concluded { experiment, conclusion } => {
                self.experiment_mut(&experiment)?.conclusion = Some(conclusion);
            }
            Decision::Dropped { experiment, arm, at } => {
                self.experiment_mut(&experiment)?.dropped.insert(arm, at);
            }
            Decision::ContractDeclared { agent, digest } => self.agent_mut(agent).declared = digest,
            Decision::Contracted { agent, version, .. } => self.agent_mut(agent).sign(*version),
            Decision::ContractEnded { agent, at, .. } => self.agent_mut(agent).end_contract(at),
            Decision::Graded { agent, standing } => self.agent_mut(agent).standings.push(standing),
            Decision::Key { name, decision, origin } => self.keys.apply(name, decision, origin),
            Decision::KeyRequired { is_required, .. } => self.keys.is_required = Some(is_required),
            Decision::Announced(it) => {
                if matches!(Topic::deserialize(&it.body["type"]), Ok(Topic::Limit)) {
                    let alert = LimitAlert::deserialize(&it.body["data"]).ok();
                    self.alerted.extend(alert.map(|alert| (alert, it.at)));
                }
                self.outbox.insert(it.id.clone(), it);
            }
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

    /// Returns the route's settings, or `None` if it is not served.
    pub fn served(&self, name: &str) -> Option<&RouteSettings> {
        self.defined.get(name)?.as_ref()
    }

    /// What the file last said of the route, whatever was changed elsewhere since.
    pub fn in_file(&self, name: &str) -> Option<&RouteSettings> {
        self.edits.get(name).map_or_else(|| self.served(name), |edit| edit.in_file.as_ref())
    }

    /// The number of the route's settings, which rises with each change. It is 0 unless the route
    /// is served.
    pub fn version(&self, name: &str) -> u32 {
        self.served(name).and(self.versions.get(name)).copied().unwrap_or_default()
    }

    pub fn route(&self, name: &str) -> Result<&RouteState> {
        let unknown = || ControlError::unknown("route", name, self.routes.keys());
        self.routes.get(name).ok_or_else(unknown)
    }

    pub fn experiment(&self, name: &str) -> Result<&Experiment> {
        let unknown = || ControlError::unknown("experiment", name, self.experiments.keys());
        self.experiments.get(name).ok_or_else(unknown)
    }

    fn experiment_mut(&mut self, name: &str) -> Result<&mut Experiment> {
        let unknown = || ControlError::unknown("experiment", name, [].iter());
        self.experiments.get_mut(name).ok_or_else(unknown)
    }

    pub fn on_route(&self, route: &str) -> impl Iterator<Item = &Experiment> {
        self.experiments.values().filter(move |it| it.plan.route == route)
    }

    /// The experiments whose phases take the route's jobs: the one that splits it, if any, and
    /// then the promotions that only count them, newest first.
    pub fn open_on(&self, route: &str) -> Vec<&Experiment> {
        let mut open: Vec<_> =
            self.on_route(route).filter(|it| it.is_open && !it.mirrors()).collect();
        open.sort_by_key(|it| (!it.splits(), Reverse(it.test_trial())));
        open
    }

    /// The one experiment whose test or retained share splits the route.
    pub fn splitting_on(&self, route: &str) -> Option<&Experiment> {
        self.on_route(route).find(|it| it.splits())
    }

    /// The promoted experiment whose retained share still watches the route for harm.
    pub fn watch_on(&self, route: &str) -> Option<&Experiment> {
        self.splitting_on(route).filter(|it| it.state == State::Promoted)
    }

    /// The live test that splits the route.
    pub fn test_on(&self, route: &str) -> Option<&Experiment> {
        self.on_route(route).find(|it| it.state.is_testing() && !it.plan.is_shadow())
    }

    /// The shadow test that copies the route's calls.
    pub fn mirroring_on(&self, route: &str) -> Option<&Experiment> {
        self.on_route(route).find(|it| it.mirrors())
    }

    /// The promoted experiments whose winners serve the route, newest first. One that a later
    /// promotion of the same target has repeated is left out.
    pub fn promotions_on(&self, route: &str) -> Vec<&Experiment> {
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
