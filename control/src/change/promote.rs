//! Makes a candidate the target of the agents that it was tested on.

use holdgate_config::{Topic, did_you_mean};
use holdgate_holdout::Verdict;
use holdgate_holdout::describe::planned_percent;
use holdgate_ledger::{Look, TrialKind};
use holdgate_registry::ControlError::{BadValue, WrongState};
use holdgate_registry::{Cause, Experiment, PlanArm, Result, State, Step, Traffic, name_agents};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{Change, Expected};

const MAX_REASON_BYTES: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PromoteRequest {
    /// Promote without `adopt`. It needs a `reason`, and is recorded.
    pub force: bool,
    pub reason: Option<String>,
    /// The candidate to promote. By default it is the winner, or the only candidate.
    pub arm: Option<String>,
    /// Also move the agents that the plan's `agents` left out of the test. This is recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_agents: bool,
    /// Refuse unless the experiment is in this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_state: Option<State>,
    /// Refuse unless its route is at this revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_revision: Option<u32>,
}

impl From<&PromoteRequest> for PromoteRequest {
    fn from(request: &PromoteRequest) -> Self {
        request.clone()
    }
}

impl PromoteRequest {
    fn check(&self) -> Result<()> {
        let reason = self.reason.as_deref().unwrap_or_default();
        if self.force && reason.trim().is_empty() {
            return Err(BadValue("`force` needs a `reason`, which is kept on record".into()));
        }
        if reason.len() > MAX_REASON_BYTES {
            return Err(BadValue(format!("`reason` is over {MAX_REASON_BYTES} bytes")));
        }
        Ok(())
    }

    pub(crate) fn chosen<'a>(&self, experiment: &'a Experiment) -> Result<Option<PlanArm<'a>>> {
        let candidates = || experiment.arms().skip(1);
        let winner = experiment.conclusion.as_ref().and_then(|it| it.winner.as_deref());
        let promoted = experiment.promoted().map(|arm| arm.name);
        let Some(name) = self.arm.as_deref().or(promoted).or(winner) else {
            return Ok(candidates().next().filter(|_| candidates().count() == 1));
        };
        candidates().find(|arm| arm.name == name).map(Some).ok_or_else(|| {
            let hint = did_you_mean(name, candidates().map(|arm| arm.name));
            BadValue(format!("there is no candidate `{name}`; {hint}"))
        })
    }
}

impl Change {
    pub(crate) fn promote(
        &mut self,
        name: &str,
        request: &PromoteRequest,
        look: &Look,
    ) -> Result<()> {
        request.check()?;
        self.record_final_results(name, look)?;
        self.drop_failing(name, look)?;
        self.check_expected(name, Expected::new(request.if_state, request.if_revision))?;
        let experiment = self.experiment(name)?;
        let (arm, state) = (request.chosen(&experiment)?, experiment.state);
        if !state.is_testing() {
            let standing = self.registry.promotions_on(&experiment.plan.route);
            let promoted = experiment.promoted().filter(|promoted| {
                standing.iter().any(|it| it.plan.name == name)
                    && arm.is_some_and(|arm| arm.place == promoted.place)
            });
            return match promoted {
                Some(arm) if request.all_agents && experiment.plan.agents.is_some() => {
                    self.move_other_agents(&experiment, arm, request)
                }
                // The request is a retry.
                Some(_) => Ok(()),
                None => Err(WrongState(format!(
                    "experiment `{name}` is `{state}`; start a new one to promote"
                ))),
            };
        }
        let is_adopted = arm.is_some_and(|arm| {
            let verdict = experiment.result(arm.name).map(|it| it.comparison.verdict);
            verdict == Some(Verdict::Adopt) && !experiment.dropped.contains_key(arm.name)
        });
        if !is_adopted && !request.force {
            let standing = experiment.conclude(&experiment.evaluations_at(look));
            return Err(WrongState(format!(
                "only an adopted candidate is promoted, unless with `force` and a `reason` \
                 (`--force --reason TEXT`). {}",
                standing.summary
            )));
        }
        let arm = arm.ok_or_else(|| BadValue("name the candidate to promote in `arm`".into()))?;
        let is_unconfirmed = experiment.needs_a_live_test(arm.name);
        if is_unconfirmed && !request.force {
            return Err(WrongState(format!(
                "shadow test `{name}` compared single calls of conversations that control had led, \
                 so a live test must confirm it; or promote with `force` and a `reason` \
                 (`--force --reason TEXT`)"
            )));
        }
        self.check_no_other_test(&experiment)?;
        self.close_verdict(name, look)?;
        self.note_end_of_watch(&experiment.plan.route, &format!("The promotion of `{name}`"))?;
        let manner = match (is_adopted, is_unconfirmed) {
            (false, _) => " by force, without `adopt`",
            (true, true) => " by force, without a live test",
            (true, false) => "",
        };
        self.switch_to(&experiment, arm, manner, request)
    }

    /// Refuses to move traffic from under another experiment's live test.
    fn check_no_other_test(&self, experiment: &Experiment) -> Result<()> {
        let (name, route) = (&experiment.plan.name, &experiment.plan.route);
        match self.registry.test_on(route).filter(|it| it.plan.name != *name) {
            Some(test) => Err(WrongState(format!(
                "experiment `{0}` splits route `{route}`; promote or stop `{0}` first",
                test.plan.name
            ))),
            None => Ok(()),
        }
    }

    /// `manner` says in words what was forced, and is empty if nothing was.
    fn switch_to(
        &mut self,
        experiment: &Experiment,
        arm: PlanArm<'_>,
        manner: &str,
        request: &PromoteRequest,
    ) -> Result<()> {
        let (plan, winner) = (&experiment.plan, arm.place);
        let (kind, retained) = if plan.retain > 0.0 {
            let (share, old) = (planned_percent(plan.retain), &plan.control.model);
            (TrialKind::Watch { winner }, format!("; {share}% of units stay on `{old}`"))
        } else {
            (TrialKind::Count { winner }, String::new())
        };
        let forced = !manner.is_empty();
        let all_agents = request.all_agents && plan.agents.is_some();
        let scope = plan.agents.as_ref().map_or(String::new(), |tested| match all_agents {
            true => format!(" for all agents, though the test saw only {}", name_agents(tested)),
            false => format!(" for {} only", name_agents(tested)),
        });
        let (model, route) = (&arm.target.model, &plan.route);
        let summary = format!("Promoted `{model}` on route `{route}`{manner}{scope}{retained}.");
        let step = Step { forced, all_agents, ..self.step(State::Promoted, summary) };
        self.move_traffic(experiment, arm, step, request)?;
        self.open_phase(experiment, kind)
    }

    /// Widens a promotion that moved only the tested agents.
    fn move_other_agents(
        &mut self,
        experiment: &Experiment,
        arm: PlanArm<'_>,
        request: &PromoteRequest,
    ) -> Result<()> {
        let (name, route, model) =
            (&experiment.plan.name, &experiment.plan.route, &arm.target.model);
        if self.registry.route(route)?.current.revision.targets().all(|it| it == arm.target) {
            return Ok(());
        }
        self.check_no_other_test(experiment)?;
        let keeps_its_watch = self.registry.watch_on(route).is_some_and(|it| it.plan.name == *name);
        if !keeps_its_watch {
            self.note_end_of_watch(route, &format!("Moving all agents to `{model}`"))?;
        }
        let summary = format!(
            "Moved all other agents of route `{route}` to `{model}`, which was not tested on them."
        );
        let step = Step { all_agents: true, ..self.step(State::Promoted, summary) };
        self.move_traffic(experiment, arm, step, request)?;
        if keeps_its_watch { Ok(()) } else { self.end_split(route) }
    }

    fn move_traffic(
        &mut self,
        experiment: &Experiment,
        arm: PlanArm<'_>,
        step: Step,
        request: &PromoteRequest,
    ) -> Result<()> {
        let plan = &experiment.plan;
        let agents = plan.agents.as_deref().filter(|_| !step.all_agents);
        let traffic = Traffic::from(&self.registry.route(&plan.route)?.current);
        let step = Step { summary: step.summary + &displaced(&traffic, agents, arm), ..step };
        let (text, forced) = (format!("Experiment `{}`: {}", plan.name, step.summary), step.forced);
        let step = Step { arm: Some(arm.name.into()), reason: request.reason.clone(), ..step };
        self.record_step(&plan.name, step)?;
        let traffic = traffic.moving(agents, arm.target);
        self.revise(&plan.route, Cause::Promotion, Some(&plan.name), traffic)?;
        let data = json!({
            "experiment": plan.name,
            "route": plan.route,
            "revision": self.registry.route(&plan.route)?.current.revision.revision,
            "target": arm.target.model,
            "agents": agents,
            "arm": arm.name,
            "forced": forced,
            "reason": request.reason,
        });
        self.announce(Topic::Promotion, &text, data)
    }
}

/// A further sentence if moving all agents to `arm` takes some from the targets of their own
/// promotions.
fn displaced(traffic: &Traffic, agents: Option<&[String]>, arm: PlanArm<'_>) -> String {
    let moved = traffic.agent_targets.iter().filter(|it| agents.is_none() && it.1 != arm.target);
    let moved: Vec<_> =
        moved.map(|(agent, target)| format!("`{}` for agent `{agent}`", target.model)).collect();
    match moved.is_empty() {
        true => String::new(),
        false => format!(" This replaces the promoted {}.", moved.join(" and ")),
    }
}
