//! Routes and experiments, as the API shows them.

use std::collections::BTreeMap;

use holdgate_holdout::plan::{Mode, Plan};
use holdgate_holdout::{Target, Verdict};
use holdgate_ledger::Assignment;
use holdgate_registry::{EndReason, Label, Registry, Result, Revision, Stage, State, Step};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;
use crate::planner::Warnings;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExperimentView {
    pub name: String,
    pub route: String,
    #[serde(default)]
    pub mode: Mode,
    pub state: State,
    pub end_reason: Option<EndReason>,
    pub verdict: Verdict,
    #[serde(rename = "final")]
    pub is_final: bool,
    pub winner: Option<String>,
    pub more_units: Option<u64>,
    pub label: Label,
    pub started_at: Timestamp,
    /// The frozen plan, with every default filled in.
    #[schema(value_type = Object)]
    pub plan: Plan,
    pub plan_digest: String,
    pub history: Vec<Step>,
    /// Why a running test may not finish in reasonable time, or harms its jobs, and what to change.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RouteView {
    pub name: String,
    #[schema(value_type = Value)]
    pub target: Target,
    /// The agents that a promotion has moved to another target. All others go to `target`.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Value>)]
    pub agent_targets: BTreeMap<String, Target>,
    /// Where its calls go now, in a sentence.
    #[serde(default)]
    pub serving: String,
    pub revision: u32,
    /// The experiment that splits it.
    pub experiment: Option<String>,
    pub history: Vec<Revision>,
    /// Its keys, as in the file. Null once it is no longer served.
    #[serde(default)]
    #[schema(value_type = Option<Object>)]
    pub settings: Option<holdgate_config::RouteSettings>,
    /// The number of `settings`, which rises with each change of them. 0 once it is not served.
    #[serde(default)]
    pub version: u32,
}

/// A job's or a call's place in an experiment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    pub experiment: String,
    pub stage: Stage,
    /// The arm's name; null if the job or call takes no part.
    pub arm: Option<String>,
}

impl RouteView {
    pub fn new(registry: &Registry, name: &str) -> Result<Self> {
        let state = registry.route(name)?;
        Ok(Self {
            name: name.into(),
            target: state.current.revision.target.clone(),
            agent_targets: state.current.revision.agent_targets.clone(),
            serving: registry.describe_traffic(name, &state.current.revision),
            revision: state.current.revision.revision,
            experiment: registry.splitting_on(name).map(|it| it.plan.name.clone()),
            history: state.revisions().map(|stored| stored.revision.clone()).collect(),
            settings: registry.served(name).cloned(),
            version: registry.version(name),
        })
    }
}

impl Reports {
    /// The routes that are served.
    pub fn routes(&self) -> Vec<RouteView> {
        let served = self.registry.routes.keys().filter(|name| self.serves(name));
        served.filter_map(|name| self.route(name).ok()).collect()
    }

    pub fn route(&self, name: &str) -> Result<RouteView> {
        RouteView::new(&self.registry, name)
    }

    /// Whether the route is served. One that was pruned or has left the file is not, but its
    /// history and savings stay.
    pub fn serves(&self, route: &str) -> bool {
        self.registry.served(route).is_some()
    }

    /// All experiments, oldest first.
    pub async fn experiments(&self) -> Result<Vec<ExperimentView>> {
        let names = self.registry.experiments.keys();
        let (mut warnings, mut views) = (self.warnings(names.clone()).await?, Vec::new());
        for name in names {
            views.push(self.describe(name, warnings.remove(name).unwrap_or_default()).await?);
        }
        views.sort_by_key(|view| view.started_at);
        Ok(views)
    }

    pub async fn experiment(&self, name: &str) -> Result<ExperimentView> {
        // A change that is stored must not look refused because its warnings cannot be read.
        let mut warnings = self.warnings([name]).await.unwrap_or_default();
        self.describe(name, warnings.remove(name).unwrap_or_default()).await
    }

    async fn describe(&self, name: &str, warnings: Warnings) -> Result<ExperimentView> {
        let experiment = self.registry.experiment(name)?;
        let conclusion = match experiment.conclusion.clone() {
            Some(recorded) => recorded,
            None => experiment.conclude(&experiment.evaluations_at(&self.test(name).await?.1)),
        };
        Ok(ExperimentView {
            name: name.into(),
            route: experiment.plan.route.clone(),
            mode: experiment.plan.mode,
            state: experiment.state,
            end_reason: experiment.end_reason(),
            verdict: conclusion.verdict,
            is_final: experiment.conclusion.is_some(),
            winner: conclusion.winner,
            more_units: conclusion.more_units,
            label: experiment.label,
            started_at: experiment.started,
            plan: Plan::clone(&experiment.plan),
            plan_digest: experiment.digest(),
            history: experiment.history.clone(),
            warnings: warnings.into_sentences(),
        })
    }

    pub fn enrolment(&self, assignment: Assignment) -> Option<Enrolment> {
        self.registry.experiments.iter().find_map(|(name, experiment)| {
            let phase = experiment.phases.iter().find(|phase| phase.trial == assignment.trial)?;
            let arm = experiment.arms().find(|arm| Some(arm.place) == assignment.arm);
            let (stage, arm) = (phase.kind.into(), arm.map(|arm| arm.name.into()));
            Some(Enrolment { experiment: name.clone(), stage, arm })
        })
    }
}
