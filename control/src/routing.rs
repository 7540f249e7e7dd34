//! Builds the gateway's routing snapshot from the config file's settings and the registry's state.

use std::sync::Arc;

use holdgate_config::{
    ConfigError, Mirror, Route, RouteSettings, Routing, Settings, Split, SplitArm, StandIn,
};
use holdgate_holdout::Target;
use holdgate_ledger::TrialKind;
use holdgate_registry::{Experiment, Phase, PlanArm, Registry, RouteRevision};
use http::HeaderValue;

pub(crate) fn build(settings: &Arc<Settings>, registry: &Registry) -> Result<Routing, ConfigError> {
    let (routing, problems) = build_over(settings, registry, None);
    problems.into_iter().next().map_or(Ok(routing), Err)
}

/// Builds the routing, and lists its problems. A route that names a provider which the file lacks
/// stays as it is in `running`.
pub(crate) fn build_over(
    settings: &Arc<Settings>,
    registry: &Registry,
    running: Option<&Routing>,
) -> (Routing, Vec<ConfigError>) {
    let mut problems = Vec::new();
    let mut routing = Routing {
        settings: Arc::clone(settings),
        routes: Default::default(),
        job_caps: Default::default(),
        budgets: (registry.agents.iter())
            .filter_map(|(name, agent)| Some((name.clone(), agent.current()?.contract.budget?)))
            .filter(|(_, budget)| budget.enforce)
            .collect(),
        keys: registry.keys.keyring(settings),
    };
    for (name, state) in &registry.routes {
        let Some(declared) = registry.served(name) else { continue };
        let route = route(settings, (name, declared), &state.current, registry);
        let route = route.or_else(|problem| {
            let message = format!("route `{name}` sends calls to a missing provider: {problem}");
            problems.push(settings.error(&["routes", name], message));
            running.and_then(|it| it.routes.get(name)).cloned().ok_or(())
        });
        let Ok(route) = route else { continue };
        let cap = route.split.as_ref().and_then(|it| Some((it.trial, it.max_job_cost()?)));
        routing.job_caps.extend(cap);
        routing.routes.insert(name.clone(), route);
    }
    (routing, problems)
}

fn route(
    settings: &Arc<Settings>,
    (name, declared): (&str, &RouteSettings),
    stored: &RouteRevision,
    registry: &Registry,
) -> Result<Route, String> {
    let open = registry.open_on(name).into_iter();
    let mut splits = open.filter_map(|it| Some(split(settings, it, it.open_phase()?)));
    // A shadow test's judge grades its pairs, and never the route's own jobs.
    let live_plan = registry.splitting_on(name).map(|it| &*it.plan).filter(|it| !it.is_shadow());
    let moved = stored.revision.agent_targets.iter();
    // A test's control is called the way that its plan froze, also by jobs that take no part.
    let test = registry.test_on(name).or(registry.mirroring_on(name)).map(|it| &*it.plan);
    let current = |target: &Target| match test.filter(|plan| plan.control == *target) {
        Some(plan) => settings.upstream_in(plan, target),
        None => settings.upstream(target),
    };
    Ok(Route {
        target: current(&stored.revision.target)?,
        agent_targets: moved
            .map(|(agent, target)| Ok((agent.clone(), current(target)?)))
            .collect::<Result<_, String>>()?,
        home: settings.upstream(&stored.home).or_else(|_| settings.upstream(&declared.model))?,
        fallbacks: (declared.fallbacks.iter().map(|target| settings.upstream(target)))
            .collect::<Result<_, _>>()?,
        fallback_on: declared.fallback_on.clone(),
        judge: settings.judge_on(name, live_plan).cloned(),
        task_from: declared.task_from.clone(),
        split: splits.next().transpose()?,
        counted: splits.collect::<Result<_, _>>()?,
        mirror: registry.mirroring_on(name).map(|it| mirror(settings, it)).transpose()?,
        stand_in: stand_in((name, declared), &stored.home, registry),
    })
}

/// A route that has been given another `model` is an ordinary one.
fn stand_in(
    (name, declared): (&str, &RouteSettings),
    home: &Target,
    registry: &Registry,
) -> Option<StandIn> {
    registry.stand_ins.get(name).filter(|made_for| made_for.model == home.model)?;
    let served = registry.routes.get(name)?.revisions().flat_map(|it| it.revision.targets());
    let live_tests = registry.on_route(name).filter(|it| !it.plan.is_shadow());
    let tried = live_tests.flat_map(|it| it.plan.candidates.values());
    let providers = served.chain(tried).chain(&declared.fallbacks).map(|it| it.split().0);
    let mut stand_in = StandIn::default();
    stand_in.other_providers.extend(providers.filter(|it| *it != home.split().0).map(Into::into));
    Some(stand_in)
}

fn mirror(settings: &Arc<Settings>, test: &Experiment) -> Result<Arc<Mirror>, String> {
    let plan = Arc::clone(&test.plan.plan);
    let mut mirror = Mirror::new(test.test_trial(), plan, Arc::clone(settings))?;
    let gets_copies =
        |place| test.arms().any(|it| it.place == place && !test.dropped.contains_key(it.name));
    mirror.candidates.retain(|(place, _)| gets_copies(*place));
    Ok(mirror.into())
}

fn split(settings: &Settings, experiment: &Experiment, phase: Phase) -> Result<Split, String> {
    let plan = &experiment.plan;
    let at = |place| experiment.arms().find(|arm| arm.place == place);
    let has_traffic = |arm: &PlanArm<'_>| !experiment.dropped.contains_key(arm.name);
    let (assigner, by_draw) = match phase.kind {
        TrialKind::Test => {
            let arms = experiment.arms().map(|arm| Some(arm).filter(has_traffic));
            (Some(plan.assigner()), arms.collect())
        }
        TrialKind::Watch { winner } => (Some(plan.retained_assigner()), vec![at(winner), at(0)]),
        TrialKind::Count { winner } => (None, vec![at(winner)]),
    };
    let joined = |arm: PlanArm<'_>| {
        let name = HeaderValue::from_str(arm.name).map_err(|error| error.to_string())?;
        let upstream = match assigner {
            Some(_) => settings.upstream_in(plan, arm.target)?,
            None => settings.upstream(arm.target)?,
        };
        Ok(SplitArm { index: arm.place, name, upstream })
    };
    let arms = by_draw.into_iter().map(|arm| arm.map(joined).transpose());
    let arms = arms.collect::<Result<_, String>>()?;
    Ok(Split {
        trial: phase.trial,
        plan: Arc::clone(&plan.plan),
        assigner,
        arms,
        sends_refusals_to_control: phase.kind.sends_refusals_to_control(plan),
    })
}
