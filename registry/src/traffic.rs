//! Where a route's calls go: to one target, except for the agents that a promotion has moved.

use std::collections::BTreeMap;

use holdgate_holdout::describe::planned_percent;
use holdgate_holdout::{PlanError, Target};
use holdgate_ledger::TrialKind;

use crate::decision::Revision;
use crate::experiment::Experiment;
use crate::registry::{Registry, RouteRevision};

/// What a new revision is to hold.
#[non_exhaustive]
pub struct Traffic {
    pub target: Target,
    pub agent_targets: BTreeMap<String, Target>,
    /// The target that clients were set up for.
    pub home: Target,
}

impl From<&RouteRevision> for Traffic {
    fn from(RouteRevision { revision, home }: &RouteRevision) -> Self {
        let (target, agent_targets) = (revision.target.clone(), revision.agent_targets.clone());
        Self { target, agent_targets, home: home.clone() }
    }
}

impl Traffic {
    pub fn all_to(model: &Target) -> Self {
        Self { target: model.clone(), agent_targets: BTreeMap::new(), home: model.clone() }
    }

    /// Moves `agents` to the target `to`, or every agent if that is `None`.
    pub fn moving(mut self, agents: Option<&[String]>, to: &Target) -> Self {
        match agents {
            None => (self.target, self.agent_targets) = (to.clone(), BTreeMap::new()),
            Some(agents) => {
                self.agent_targets.extend(agents.iter().map(|agent| (agent.clone(), to.clone())));
                self.agent_targets.retain(|_, target| *target != self.target);
            }
        }
        self
    }
}

/// Names agents in a phrase, such as ``agent `a` `` or ``agents `a`, `b` ``.
pub fn name_agents<'a>(agents: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = agents.into_iter().map(|agent| format!("`{agent}`")).collect();
    format!("agent{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}

impl Revision {
    pub fn target_for(&self, agent: &str) -> &Target {
        self.agent_targets.get(agent).unwrap_or(&self.target)
    }

    /// The target of `agent`. `None` stands for the agents that no promotion has moved.
    pub fn target_of(&self, agent: Option<&str>) -> &Target {
        agent.map_or(&self.target, |agent| self.target_for(agent))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        [&self.target].into_iter().chain(self.agent_targets.values())
    }

    /// Whether both send every call to the same target.
    pub fn sends_like(&self, other: &Self) -> bool {
        self.target == other.target && self.agent_targets == other.agent_targets
    }

    /// Describes the targets, such as `` `p/large` (agent `support`: `p/small`) ``.
    pub fn describe_targets(&self) -> String {
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        for (agent, target) in &self.agent_targets {
            by_model.entry(&target.model).or_default().push(agent);
        }
        let moved = by_model
            .into_iter()
            .map(|(model, agents)| format!("{}: `{model}`", name_agents(agents)));
        match moved.collect::<Vec<_>>().join("; ") {
            moved if moved.is_empty() => format!("`{}`", self.target.model),
            moved => format!("`{}` ({moved})", self.target.model),
        }
    }

    /// The one target that the jobs of a test on `agents` go to today.
    pub fn control_for(&self, agents: Option<&[String]>) -> Result<&Target, PlanError> {
        let mut targets: Vec<_> = match agents {
            None => self.targets().collect(),
            Some(agents) => agents.iter().map(|agent| self.target_for(agent)).collect(),
        };
        targets.dedup();
        match targets[..] {
            [] => Ok(&self.target),
            [control] => Ok(control),
            _ => Err(PlanError {
                key: "agents",
                problem: format!(
                    "must name agents that share one target, as a test has one control, but the \
                     route goes to {}; name some of them, or move them all with `holdgate promote \
                     NAME --all-agents`",
                    self.describe_targets()
                ),
            }),
        }
    }
}

impl Experiment {
    /// What its open phase takes from the route's targets, as the end of a sentence.
    fn describe_split(&self) -> Option<String> {
        let (plan, name) = (&self.plan, &self.plan.name);
        let whose = plan.agents.as_ref().map(|it| format!(" of {}", name_agents(it)));
        let whose = whose.unwrap_or_default();
        if self.open_phase()?.kind != TrialKind::Test {
            let (share, old) = (planned_percent(plan.retain), &plan.control.model);
            return Some(format!("`{name}` keeps {share}% of the units{whose} on `{old}`"));
        }
        let tried = self.arms().skip(1).filter(|arm| !self.dropped.contains_key(arm.name));
        let tried: Vec<_> = tried.map(|arm| format!("`{}`", arm.target.model)).collect();
        let (share, each) =
            (planned_percent(plan.share), if tried.len() > 1 { "each of " } else { "" });
        Some(format!("`{name}` sends {share}% of the units{whose} to {each}{}", tried.join(", ")))
    }
}

impl Registry {
    /// What serves the route's calls now, in a sentence.
    pub fn describe_traffic(&self, route: &str, current: &Revision) -> String {
        let split = self.splitting_on(route).and_then(Experiment::describe_split);
        let split = split.map(|it| format!(", except that {it}")).unwrap_or_default();
        let copies = self.mirroring_on(route).map(|test| {
            let (name, share) = (&test.plan.name, planned_percent(test.plan.share));
            format!(" `{name}` copies {share}% of the jobs, and no client sees a copy's reply.")
        });
        let (targets, copies) = (current.describe_targets(), copies.unwrap_or_default());
        format!("Route `{route}` now goes to {targets}{split}.{copies}")
    }
}
