//! Where calls go right now. `control` builds a snapshot; the gateway only reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use holdgate_economics::Budget;
use holdgate_holdout::plan::Plan;
use holdgate_holdout::{Assigner, Target};
use holdgate_pricing::Usd;
use holdgate_protocol::Api;
use http::HeaderValue;

use crate::judge::Judge;
use crate::keyring::Keyring;
use crate::route::{FallbackCause, TaskFrom};
use crate::settings::Settings;
use crate::upstream::Upstream;

#[derive(Debug)]
pub struct Routing {
    pub settings: Arc<Settings>,
    pub routes: HashMap<String, Route>,
    /// Each [`Split::max_job_cost`] in force, by trial.
    pub job_caps: HashMap<u32, Usd>,
    /// The budgets that are enforced, by agent.
    pub budgets: HashMap<String, Budget>,
    pub keys: Keyring,
}

impl Routing {
    /// The routing of a process that serves no client, and only makes calls of its own.
    pub fn without_routes(settings: Arc<Settings>) -> Self {
        let (routes, job_caps, budgets, keys) = Default::default();
        Self { settings, routes, job_caps, budgets, keys }
    }

    /// The route that takes a call in `api` which names `model`.
    pub fn route_for(&self, model: &str, api: Api, is_for_azure: bool) -> Option<&Route> {
        let route = self.routes.get(model)?;
        // One name can mean different providers in different APIs, each with its clients' own keys.
        let means_another_provider = || {
            let meant = self.settings.destination(model, api, is_for_azure);
            meant.is_ok_and(|(provider, _)| provider.name != route.home.provider.name)
        };
        (route.stand_in.is_none() || !means_another_provider()).then_some(route)
    }
}

#[derive(Clone, Debug)]
pub struct Route {
    pub target: Arc<Upstream>,
    /// The agents that a promotion has moved to another target, by name.
    pub agent_targets: HashMap<String, Arc<Upstream>>,
    /// The target that clients were set up for. Their own keys and files belong to its provider.
    pub home: Arc<Upstream>,
    pub fallbacks: Vec<Arc<Upstream>>,
    pub fallback_on: Vec<FallbackCause>,
    pub judge: Option<Arc<Judge>>,
    pub task_from: Option<TaskFrom>,
    /// The phase that splits the route, or else that of its latest promotion.
    pub split: Option<Split>,
    /// The phases of promotions for other agents, newest first. They only count jobs.
    pub counted: Vec<Split>,
    /// The shadow test that copies the route's calls.
    pub mirror: Option<Arc<Mirror>>,
    pub stand_in: Option<StandIn>,
}

/// Marks a route that was made for a test, under a model's name that clients were already sending.
/// It takes only the calls that would have gone to that model anyway, and is not listed as a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StandIn {
    /// The providers other than its home that may have answered its clients, by name.
    pub other_providers: BTreeSet<String>,
}

/// A shadow test that is running, with its targets joined to their providers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mirror {
    /// The ledger's name for the test.
    pub trial: u32,
    pub plan: Arc<Plan>,
    pub settings: Arc<Settings>,
    pub control: Arc<Upstream>,
    /// The candidates that still get copies, each with its place among the plan's arms.
    pub candidates: Vec<(u8, Arc<Upstream>)>,
    pub judge: Option<Arc<Judge>>,
    assigner: Assigner,
}

impl Mirror {
    /// Fails if a target names a provider that the settings lack.
    pub fn new(trial: u32, plan: Arc<Plan>, settings: Arc<Settings>) -> Result<Self, String> {
        let candidates = (1..).zip(plan.candidates.values());
        let candidates =
            candidates.map(|(place, it)| Ok((place, settings.upstream_in(&plan, it)?)));
        Ok(Self {
            trial,
            control: settings.upstream_in(&plan, &plan.control)?,
            candidates: candidates.collect::<Result<_, String>>()?,
            judge: plan.judged_by.as_ref().and_then(|it| settings.judges.get(&it.name)).cloned(),
            assigner: plan.shadow_assigner(),
            plan,
            settings,
        })
    }

    /// Whether the test draws this job. The answer is the same for each of the job's calls, on
    /// every replica.
    pub fn draws(&self, task: &str) -> bool {
        self.plan.share >= 1.0 || self.assigner.arm(task.as_bytes()) == 1
    }
}

impl Route {
    /// Every target that the route's settings and its experiment name.
    pub fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        let arms = self.split.iter().flat_map(|split| split.arms.iter().flatten());
        let own = [&self.target, &self.home].into_iter().chain(self.agent_targets.values());
        own.chain(arms.map(|arm| &arm.upstream)).chain(&self.fallbacks)
    }

    /// Where the calls of `agent` go, unless a split draws another arm for them.
    pub fn target_for(&self, agent: Option<&str>) -> &Arc<Upstream> {
        agent.and_then(|agent| self.agent_targets.get(agent)).unwrap_or(&self.target)
    }

    /// The phase that the jobs of `agent` belong to.
    pub fn split_for(&self, agent: Option<&str>) -> Option<&Split> {
        let target = &self.target_for(agent).target;
        let mut phases = self.split.iter().chain(&self.counted);
        phases.find(|split| split.plan.covers(agent) && split.main_arm_on(target).is_some())
    }
}

/// One phase of an experiment: the test itself, or the time after promotion.
#[derive(Clone, Debug)]
pub struct Split {
    /// The ledger's name for this phase.
    pub trial: u32,
    pub plan: Arc<Plan>,
    /// This is `None` after a promotion that retains nothing. Jobs are then only counted, in the
    /// first arm.
    pub assigner: Option<Assigner>,
    /// The arms, indexed by the assigner's draw. The first is the route's target, and a candidate
    /// that lost its traffic is `None`.
    pub arms: Vec<Option<SplitArm>>,
    /// Whether control answers a request that a candidate refuses.
    pub sends_refusals_to_control: bool,
}

impl Split {
    /// The first arm, if it leads to `target`.
    pub fn main_arm_on(&self, target: &Target) -> Option<&SplitArm> {
        self.arms.first()?.as_ref().filter(|arm| arm.upstream.target == *target)
    }

    /// A job's limit, which holds for as long as there are arms to compare.
    pub fn max_job_cost(&self) -> Option<Usd> {
        self.plan.max_job_cost.filter(|_| self.assigner.is_some())
    }
}

#[derive(Clone, Debug)]
pub struct SplitArm {
    /// The arm's place among the plan's arms; 0 is control.
    pub index: u8,
    pub name: HeaderValue,
    pub upstream: Arc<Upstream>,
}
