//! Makes a candidate the route's target.

use holdgate_config::{Topic, did_you_mean};
use holdgate_holdout::Verdict;
use holdgate_holdout::describe::planned_percent;
use holdgate_ledger::{Look, TrialKind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Change;
use crate::decision::{Cause, State, Step};
use crate::error::ControlError::{BadValue, WrongState};
use crate::error::Result;
use crate::judgement::conclusion;
use crate::registry::{Experiment, PlanArm};

const MAX_REASON_BYTES: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Promotion {
    /// Promote without `adopt`. It needs a `reason`, and is recorded.
    pub force: bool,
    pub reason: Option<String>,
    /// The winner by default, or the only candidate.
    pub arm: Option<String>,
}

impl Promotion {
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

    fn chosen<'a>(&self, experiment: &'a Experiment) -> Result<Option<PlanArm<'a>>> {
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
    pub(crate) fn promote(&mut self, name: &str, request: &Promotion, look: &Look) -> Result<()> {
        request.check()?;
        self.judge(name, look)?;
        self.drop_failing(name, look)?;
        let experiment = self.experiment(name)?;
        let (arm, state) = (request.chosen(&experiment)?, experiment.state);
        if !state.is_testing() {
            let standing = self.registry.promotion_on(&experiment.plan.route);
            let is_a_retry = standing.is_some_and(|it| it.plan.name == name)
                && arm.map(|it| it.place) == experiment.promoted().map(|it| it.place);
            return is_a_retry.then_some(()).ok_or_else(|| {
                WrongState(format!("experiment `{name}` is `{state}`; start a new one to promote"))
            });
        }
        let is_adopted = arm.is_some_and(|arm| {
            let verdict = experiment.result(arm.name).map(|it| it.comparison.verdict);
            verdict == Some(Verdict::Adopt) && !experiment.dropped.contains_key(arm.name)
        });
        if !is_adopted && !request.force {
            let standing = conclusion(&experiment.plan.rules(), &experiment.judgements_at(look));
            return Err(WrongState(format!(
                "only an adopted candidate is promoted, unless with `force` and a `reason` \
                 (`--force --reason TEXT`). {}",
                standing.summary
            )));
        }
        let arm = arm.ok_or_else(|| BadValue("name the candidate to promote in `arm`".into()))?;
        self.close_verdict(name, look)?;
        self.switch_to(&experiment, arm, !is_adopted, request.reason.clone())
    }

    fn switch_to(
        &mut self,
        experiment: &Experiment,
        arm: PlanArm<'_>,
        forced: bool,
        reason: Option<String>,
    ) -> Result<()> {
        let (plan, winner) = (&experiment.plan, arm.place);
        let (kind, retained) = if plan.retain > 0.0 {
            let (share, old) = (planned_percent(plan.retain), &plan.control.model);
            (TrialKind::Watch { winner }, format!("; {share}% of units stay on `{old}`"))
        } else {
            (TrialKind::Count { winner }, String::new())
        };
        let manner = if forced { " by force, without `adopt`" } else { "" };
        let summary =
            format!("Promoted `{}` on route `{}`{manner}{retained}.", arm.target.model, plan.route);
        let step = self.step(State::Promoted, &summary);
        let step = Step { arm: Some(arm.name.into()), forced, reason: reason.clone(), ..step };
        self.record_step(&plan.name, step)?;
        let home = self.registry.route(&plan.route)?.current.home.clone();
        self.revise(&plan.route, Cause::Promotion, Some(&plan.name), [arm.target.clone(), home])?;
        self.open_phase(experiment, kind)?;
        let data = json!({
            "experiment": plan.name,
            "route": plan.route,
            "revision": self.registry.route(&plan.route)?.current.revision.revision,
            "target": arm.target.model,
            "arm": arm.name,
            "forced": forced,
            "reason": reason,
        });
        self.announce(Topic::Promotion, &format!("Experiment `{}`: {summary}", plan.name), data)
    }
}
