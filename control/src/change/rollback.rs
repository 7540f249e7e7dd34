//! Takes a route back.

use holdgate_config::Topic;
use holdgate_ledger::Look;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Change;
use crate::decision::{Cause, EndReason, State};
use crate::error::{ControlError, Result};
use crate::registry::{Experiment, RouteState, Stand};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// Go to this revision's target, in place of undoing the latest.
    pub to: Option<u32>,
    /// Refuse unless the route is at this revision.
    pub if_revision: Option<u32>,
}

impl Change {
    /// `look` is of the test that splits the route. Returns whether anything changed.
    pub(crate) fn roll_back(
        &mut self,
        route: &str,
        request: Rollback,
        look: Option<&Look>,
    ) -> Result<bool> {
        let state = self.registry.route(route)?;
        let current = state.current.revision.clone();
        if let Some(expected) = request.if_revision.filter(|it| *it != current.revision) {
            return Err(ControlError::WrongState(format!(
                "route `{route}` is at revision {}, not {expected}",
                current.revision
            )));
        }
        let destination = match request.to {
            Some(number) => stand(route, state, number)?,
            None => before_latest(state),
        }
        .clone();
        let test = self.registry.test_on(route).map(|it| it.plan.name.clone());
        if test.is_none() && self.registry.served(&self.settings, route).is_none() {
            return Err(ControlError::WrongState(format!(
                "route `{route}` is no longer served; put it back in the config first"
            )));
        }
        let undoes_a_promotion = request.to.is_none() && is_promotion(current.cause);
        let moves = undoes_a_promotion || destination.revision.target != current.target;
        if test.is_none() && !moves {
            return Ok(false);
        }
        let summary = format!("Rolled back to `{}`.", destination.revision.target.model);
        if let Some(test) = &test {
            look.map_or(Ok(()), |look| self.close_verdict(test, look))?;
            self.mark_over(test, State::Ended, EndReason::Rollback, &summary)?;
        }
        let promotion = self.registry.promotion_on(route).filter(|_| moves);
        let promotion = promotion.map(|it| it.plan.name.clone());
        if let Some(promotion) = &promotion {
            self.mark_over(promotion, State::RolledBack, EndReason::Rollback, &summary)?;
        }
        let experiment = test.or(promotion);
        self.return_to(route, experiment.as_deref(), destination)?;
        self.announce_rollback(route, experiment.as_deref(), EndReason::Rollback, &summary)?;
        Ok(true)
    }

    pub(super) fn undo_promotion(
        &mut self,
        experiment: &Experiment,
        reason: EndReason,
        summary: &str,
    ) -> Result<()> {
        let (name, route) = (&experiment.plan.name, &experiment.plan.route);
        let destination = before_latest(self.registry.route(route)?).clone();
        let summary = format!("{summary} Rolled back to `{}`.", destination.revision.target.model);
        self.mark_over(name, State::RolledBack, reason, &summary)?;
        self.return_to(route, Some(name), destination)?;
        self.announce_rollback(route, Some(name), reason, &summary)
    }

    fn return_to(&mut self, route: &str, experiment: Option<&str>, stand: Stand) -> Result<()> {
        self.revise(route, Cause::Rollback, experiment, [stand.revision.target, stand.home])?;
        self.end_split(route)
    }

    pub(super) fn announce_rollback(
        &mut self,
        route: &str,
        experiment: Option<&str>,
        reason: EndReason,
        summary: &str,
    ) -> Result<()> {
        let current = &self.registry.route(route)?.current.revision;
        let data = json!({
            "experiment": experiment,
            "route": route,
            "revision": current.revision,
            "target": current.target.model,
            "reason": reason,
        });
        self.announce(Topic::Rollback, &format!("Route `{route}`: {summary}"), data)
    }
}

fn stand<'a>(route: &str, state: &'a RouteState, number: u32) -> Result<&'a Stand> {
    let mut all = state.earlier.iter().chain([&state.current]);
    all.find(|it| it.revision.revision == number).ok_or_else(|| {
        let latest = state.current.revision.revision;
        ControlError::BadValue(format!("route `{route}` has revisions 1 to {latest}, not {number}"))
    })
}

/// Ending the retained share leaves the promotion as the thing to undo.
fn is_promotion(cause: Cause) -> bool {
    matches!(cause, Cause::Promotion | Cause::RetainEnded)
}

/// Where undoing the latest revision leads: nowhere new, unless that one changed the target.
fn before_latest(state: &RouteState) -> &Stand {
    let steps_back = match state.current.revision.cause {
        Cause::File | Cause::Promotion => 0,
        Cause::RetainEnded => 1,
        _ => return &state.current,
    };
    state.earlier.iter().nth_back(steps_back).unwrap_or(&state.current)
}
