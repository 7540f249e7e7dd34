//! A change being drawn up: decisions applied to a copy of the registry, and the events that will
//! store them. It does no I/O, so one that fails halfway is simply dropped.

mod alert;
mod apply;
mod contract;
mod expected;
mod file;
mod key;
mod phases;
mod promote;
mod review;
mod rollback;
mod route;
mod shadow;
mod start;
mod stop;

use std::sync::Arc;

use holdgate_config::{Settings, Topic};
use holdgate_ledger::{Event, now, timestamp};
use holdgate_registry::{
    Announcement, Cause, Decision, Door, Experiment, Label, Origin, Registry, Result, Revision,
    State, Step, Traffic,
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::apply::{Applied, Apply};
pub use self::expected::Expected;
pub(crate) use self::expected::check_version;
pub use self::promote::PromoteRequest;
pub use self::rollback::Rollback;

pub(crate) struct Change {
    pub(crate) registry: Arc<Registry>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) events: Vec<Event>,
    /// Lines for the log, once the change is stored.
    pub(crate) news: Vec<String>,
    /// What an operator should know before the change is made.
    pub(crate) warnings: Vec<String>,
    /// The action in it, if any, that a replica of format 1 would misread.
    pub(crate) needs_format_2: Option<&'static str>,
    /// Whether such a replica is known to be on the roster.
    pub(crate) has_older_replicas: bool,
    label: Label,
    pub(crate) at: Timestamp,
    pub(crate) door: Door,
}

impl Change {
    pub(crate) fn new(registry: Arc<Registry>, settings: Arc<Settings>, label: Label) -> Self {
        Self {
            registry,
            settings,
            events: vec![],
            news: vec![],
            warnings: vec![],
            needs_format_2: None,
            has_older_replicas: false,
            label,
            at: timestamp(now()),
            door: Door::Holdgate,
        }
    }

    fn origin(&self) -> Origin {
        Origin::new(self.at, self.door)
    }

    pub(crate) fn decide(&mut self, decision: Decision) -> Result<()> {
        self.events.push(decision.to_event()?);
        self.needs_format_2 = self.needs_format_2.or(decision.needs_format_2());
        Arc::make_mut(&mut self.registry).apply(decision)
    }

    /// The experiment as it stands now; later decisions do not show in the copy.
    fn experiment(&self, name: &str) -> Result<Experiment> {
        self.registry.experiment(name).cloned()
    }

    fn step(&self, state: State, summary: impl Into<String>) -> Step {
        let (at, summary) = (self.at, summary.into());
        Step {
            at,
            state,
            summary,
            end_reason: None,
            arm: None,
            forced: false,
            all_agents: false,
            reason: None,
            door: Some(self.door),
        }
    }

    fn record_step(&mut self, name: &str, step: Step) -> Result<()> {
        self.news.push(format!("experiment `{name}` is {}: {}", step.state, step.summary));
        let is_running = step.state == State::Running;
        self.decide(Decision::Moved { experiment: name.into(), step })?;
        if is_running { Ok(()) } else { self.stop_mirroring(name) }
    }

    fn revise(
        &mut self,
        route: &str,
        cause: Cause,
        experiment: Option<&str>,
        Traffic { target, agent_targets, home, .. }: Traffic,
    ) -> Result<()> {
        let earlier = self.registry.routes.get(route).map_or(0, |it| it.current.revision.revision);
        let (at, experiment) = (self.at, experiment.map(Into::into));
        let (is_return, is_edit) = (cause == Cause::Return, cause == Cause::Edit);
        let cause = match cause {
            Cause::Return => Cause::Rollback,
            Cause::Edit => Cause::File,
            other => other,
        };
        let (revision, door) = (earlier + 1, Some(self.door));
        let revision = Revision { revision, at, cause, target, agent_targets, experiment, door };
        self.decide(Decision::Revised { route: route.into(), revision, home, is_return, is_edit })?;
        self.end_outdated_shadow_tests(route)
    }

    /// Records a revision in which only an experiment's split changes.
    fn revise_split(&mut self, experiment: &Experiment, cause: Cause) -> Result<()> {
        let plan = &experiment.plan;
        // A shadow test moves no traffic until it is promoted.
        if plan.is_shadow() && experiment.promoted().is_none() {
            return Ok(());
        }
        let traffic = Traffic::from(&self.registry.route(&plan.route)?.current);
        self.revise(&plan.route, cause, Some(&plan.name), traffic)
    }

    fn announce(&mut self, topic: Topic, text: &str, data: Value) -> Result<()> {
        let listening = self.settings.webhooks.iter().filter(|it| it.1.topics.contains(&topic));
        let webhooks: Vec<String> = listening.map(|(name, _)| name.clone()).collect();
        if webhooks.is_empty() {
            return Ok(());
        }
        let (id, at) = (format!("msg_{:032x}", rand::random::<u128>()), self.at);
        let body = json!({"type": topic, "timestamp": at, "text": slack_text(text), "data": data});
        self.decide(Decision::Announced(Announcement::new(id, at, body, webhooks)))
    }
}

/// Escapes the three characters that Slack reads as markup, which a name could use to mention a
/// whole channel.
fn slack_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_mention_a_slack_channel() {
        assert_eq!(slack_text("<!channel> & co"), "&lt;!channel&gt; &amp; co");
    }
}
