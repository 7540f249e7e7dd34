//! Refuses a test or a promotion whose target could not take the route's calls.

use holdgate_holdout::plan::PlanSpec;
use holdgate_registry::{ControlError, Experiment, Result};
use holdgate_reports::{ObstacleKind, Reports};

use crate::change::PromoteRequest;

/// A test that could take only some of the calls starts, with a warning: control answers the rest.
pub(crate) async fn check_start(reports: &Reports, spec: &PlanSpec) -> Result<()> {
    // A plan without candidates is refused when it is frozen.
    let Ok((_, candidates)) = spec.arms() else { return Ok(()) };
    let obstacles =
        reports.obstacles(&spec.route, spec.agents.as_deref(), candidates.values().collect());
    match obstacles.await?.into_iter().find(|it| it.kind == ObstacleKind::EveryApi) {
        Some(obstacle) => Err(ControlError::BadValue(obstacle.summary)),
        None => Ok(()),
    }
}

pub(crate) async fn check_promotion(
    reports: &Reports,
    experiment: &Experiment,
    request: &PromoteRequest,
) -> Result<()> {
    let moves_calls = experiment.state.is_testing() || request.all_agents;
    let Some(arm) = request.chosen(experiment)?.filter(|_| moves_calls && !request.force) else {
        return Ok(());
    };
    let agents = experiment.plan.agents.as_deref().filter(|_| !request.all_agents);
    let obstacles = reports.obstacles(&experiment.plan.route, agents, vec![arm.target]).await?;
    match obstacles.into_iter().find(|it| it.kind != ObstacleKind::NoKey) {
        Some(obstacle) => Err(ControlError::WrongState(format!(
            "{} With `force` and a `reason` (`--force --reason TEXT`) it is promoted, and those \
             calls go to a fallback or to the target that the route's clients were set up for.",
            obstacle.summary
        ))),
        None => Ok(()),
    }
}
