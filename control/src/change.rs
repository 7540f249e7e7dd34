//! A change being drawn up: decisions applied to a copy of the registry, and the events that will
//! store them. It does no I/O, so one that fails halfway is simply dropped.

mod apply;
mod contract;
mod file;
mod promote;
mod review;
mod rollback;
mod start;
mod stop;

use std::sync::Arc;

use holdgate_config::{Settings, Topic};
use holdgate_holdout::Target;
use holdgate_ledger::{Event, Trial, TrialKind, now, timestamp};
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::promote::Promotion;
pub use self::rollback::Rollback;
use crate::decision::{Announcement, Cause, Decision, Label, Revision, State, Step};
use crate::error::Result;
use crate::registry::{Experiment, Registry};
use crate::webhooks::slack_text;

pub(crate) struct Change {
    pub(crate) registry: Arc<Registry>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) events: Vec<Event>,
    /// Lines for the log, once the change is stored.
    pub(crate) news: Vec<String>,
    /// Where the file says one thing and the replicas' ledger another.
    pub(crate) warnings: Vec<String>,
    label: Label,
    pub(crate) at: Timestamp,
}

impl Change {
    pub(crate) fn new(registry: Arc<Registry>, settings: Arc<Settings>, label: Label) -> Self {
        Self {
            registry,
            settings,
            events: vec![],
            news: vec![],
            warnings: vec![],
            label,
            at: timestamp(now()),
        }
    }

    pub(crate) fn decide(&mut self, decision: Decision) -> Result<()> {
        self.events.push(Event::Decision(serde_json::to_string(&decision)?));
        Arc::make_mut(&mut self.registry).apply(decision)
    }

    /// As it stands now; later decisions do not show in the copy.
    fn experiment(&self, name: &str) -> Result<Experiment> {
        self.registry.experiment(name).cloned()
    }

    fn step(&self, state: State, summary: impl Into<String>) -> Step {
        let (at, summary) = (self.at, summary.into());
        Step { at, state, summary, end_reason: None, arm: None, forced: false, reason: None }
    }

    fn record_step(&mut self, name: &str, step: Step) -> Result<()> {
        self.news.push(format!("experiment `{name}` is {}: {}", step.state, step.summary));
        self.decide(Decision::Moved { experiment: name.into(), step })
    }

    fn revise(
        &mut self,
        route: &str,
        cause: Cause,
        experiment: Option<&str>,
        [target, home]: [Target; 2],
    ) -> Result<()> {
        let earlier = self.registry.routes.get(route).map_or(0, |it| it.current.revision.revision);
        let (at, experiment) = (self.at, experiment.map(Into::into));
        let revision = Revision { revision: earlier + 1, at, cause, target, experiment };
        self.decide(Decision::Revised { route: route.into(), revision, home })
    }

    /// A revision in which only an experiment's split changes.
    fn revise_split(&mut self, experiment: &Experiment, cause: Cause) -> Result<()> {
        let plan = &experiment.plan;
        let stand = self.registry.route(&plan.route)?.current.clone();
        self.revise(&plan.route, cause, Some(&plan.name), [stand.revision.target, stand.home])
    }

    fn open_phase(&mut self, experiment: &Experiment, kind: TrialKind) -> Result<()> {
        let (id, plan) = (self.registry.last_trial + 1, experiment.plan.clone());
        self.close_phase(&plan.route)?;
        self.decide(Decision::PhaseOpened { experiment: plan.name.clone(), trial: id, kind })?;
        let opened = self.at.as_microsecond();
        self.events.push(Event::TrialOpened(Trial { id, kind, plan, opened }));
        Ok(())
    }

    fn close_phase(&mut self, route: &str) -> Result<()> {
        let Some(open) = self.registry.open_on(route) else { return Ok(()) };
        self.events.extend(open.open_phase().map(|phase| Event::TrialClosed(phase.trial)));
        self.decide(Decision::PhaseClosed { experiment: open.plan.name.clone() })
    }

    /// Ends the route's split. Jobs on a promoted target are still counted, for its savings.
    fn end_split(&mut self, route: &str) -> Result<()> {
        self.close_phase(route)?;
        let Some(standing) = self.registry.promotion_on(route).cloned() else { return Ok(()) };
        let winner = standing.promoted().map_or(0, |arm| arm.place);
        self.open_phase(&standing, TrialKind::Count { winner })
    }

    fn announce(&mut self, topic: Topic, text: &str, data: Value) -> Result<()> {
        let listening = self.settings.webhooks.iter().filter(|it| it.1.topics.contains(&topic));
        let webhooks: Vec<String> = listening.map(|(name, _)| name.clone()).collect();
        if webhooks.is_empty() {
            return Ok(());
        }
        let (id, at) = (format!("msg_{:032x}", rand::random::<u128>()), self.at);
        let body = json!({"type": topic, "timestamp": at, "text": slack_text(text), "data": data});
        self.decide(Decision::Announced(Announcement { id, at, body, webhooks }))
    }
}
