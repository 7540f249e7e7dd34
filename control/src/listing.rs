//! Routes and experiments, as the API shows them.

use std::collections::BTreeMap;

use holdgate_holdout::plan::Plan;
use holdgate_holdout::{Target, Verdict};
use holdgate_ledger::Assignment;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Control;
use crate::change::{Change, Rollback};
use crate::decision::{EndReason, Label, Revision, Stage, State, Step};
use crate::error::Result;
use crate::registry::{Experiment, Registry};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExperimentView {
    pub name: String,
    pub route: String,
    pub state: State,
    pub end_reason: Option<EndReason>,
    pub verdict: Verdict,
    #[serde(rename = "final")]
    pub is_final: bool,
    pub winner: Option<String>,
    pub more_units: Option<u64>,
    pub label: Label,
    pub started_at: Timestamp,
    /// With every default filled in.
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
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RolledBack {
    #[serde(flatten)]
    pub route: RouteView,
    pub changed: bool,
    /// Whether it is in the ledger, which every replica reads. If not, it holds on this one alone.
    pub replicated: bool,
    /// Which replicas may not have heard, and why.
    pub warning: Option<String>,
    /// What else it did, such as ending a test or putting back a target that was rolled back.
    #[serde(default)]
    pub notices: Vec<String>,
}

/// What a rollback would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RollbackPreview {
    /// The revision that it would make.
    pub revision: Revision,
    pub notices: Vec<String>,
}

/// A job's or a call's place in an experiment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Enrolment {
    pub experiment: String,
    pub stage: Stage,
    /// Null where it takes no part.
    pub arm: Option<String>,
}

impl Experiment {
    pub(crate) fn end_reason(&self) -> Option<EndReason> {
        let is_over = matches!(self.state, State::Ended | State::RolledBack);
        self.history.last().filter(|_| is_over)?.end_reason
    }
}

impl RouteView {
    fn new(registry: &Registry, name: &str) -> Result<Self> {
        let state = registry.route(name)?;
        Ok(Self {
            name: name.into(),
            target: state.current.revision.target.clone(),
            agent_targets: state.current.revision.agent_targets.clone(),
            serving: registry.describe_traffic(name, &state.current.revision),
            revision: state.current.revision.revision,
            experiment: registry.splitting_on(name).map(|it| it.plan.name.clone()),
            history: state.stands().map(|stand| stand.revision.clone()).collect(),
        })
    }
}

impl RolledBack {
    pub(crate) fn new(
        registry: &Registry,
        route: &str,
        changed: bool,
        notices: Vec<String>,
    ) -> Result<Self> {
        Ok(Self {
            route: RouteView::new(registry, route)?,
            changed,
            replicated: true,
            warning: None,
            notices,
        })
    }
}

impl Control {
    /// Those that are served.
    pub fn routes(&self) -> Vec<RouteView> {
        let (registry, settings) = (self.registry(), self.settings());
        let served =
            registry.routes.keys().filter(|name| registry.served(&settings, name).is_some());
        served.filter_map(|name| RouteView::new(&registry, name).ok()).collect()
    }

    pub fn route(&self, name: &str) -> Result<RouteView> {
        RouteView::new(&self.registry(), name)
    }

    /// False once a route has been pruned or has left the file. Its history and savings stay.
    pub fn serves(&self, route: &str) -> bool {
        self.registry().served(&self.settings(), route).is_some()
    }

    /// Where a plain rollback would lead, if it would change anything.
    pub fn rollback_target(&self, route: &str) -> Result<Option<Target>> {
        Ok(self.preview_rollback(route, None)?.map(|preview| preview.revision.target))
    }

    /// `None` where a rollback, plain or `to` a revision, would change nothing.
    pub fn preview_rollback(
        &self,
        route: &str,
        to: Option<u32>,
    ) -> Result<Option<RollbackPreview>> {
        if !self.serves(route) {
            return Ok(None);
        }
        let mut draft = Change::new(self.registry(), self.settings(), self.label);
        let changes = draft.roll_back(route, Rollback { to, if_revision: None }, None)?;
        let revision = draft.registry.route(route)?.current.revision.clone();
        Ok(changes.then_some(RollbackPreview { revision, notices: draft.warnings }))
    }

    /// Oldest first.
    pub async fn experiments(&self) -> Result<Vec<ExperimentView>> {
        let mut views = Vec::new();
        for name in self.registry().experiments.keys() {
            views.push(self.experiment(name).await?);
        }
        views.sort_by_key(|view| view.started_at);
        Ok(views)
    }

    pub async fn experiment(&self, name: &str) -> Result<ExperimentView> {
        let mut registry = self.registry();
        let conclusion = match registry.experiment(name)?.conclusion.clone() {
            Some(recorded) => recorded,
            None => {
                let (reviewed, look) = self.review(name).await?;
                registry = reviewed;
                let experiment = registry.experiment(name)?;
                experiment.conclude(&experiment.judgements_at(&look))
            }
        };
        let experiment = registry.experiment(name)?;
        Ok(ExperimentView {
            name: name.into(),
            route: experiment.plan.route.clone(),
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
            warnings: self.warnings(name).await.into_sentences(),
        })
    }

    pub fn enrolment(&self, assignment: Assignment) -> Option<Enrolment> {
        self.registry().experiments.iter().find_map(|(name, experiment)| {
            let phase = experiment.phases.iter().find(|phase| phase.trial == assignment.trial)?;
            let arm = experiment.arms().find(|arm| Some(arm.place) == assignment.arm);
            let (stage, arm) = (phase.kind.into(), arm.map(|arm| arm.name.into()));
            Some(Enrolment { experiment: name.clone(), stage, arm })
        })
    }
}
