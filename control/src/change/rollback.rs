//! Rolls a route back to an earlier revision.

use std::collections::BTreeSet;

use holdgate_config::Topic;
use holdgate_registry::{
    Cause, ControlError, EndReason, Experiment, Lineage, Result, Revision, RouteRevision,
    RouteState, State, Traffic,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Change;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// Go to this revision's target, in place of undoing the latest.
    pub to: Option<u32>,
    /// Refuse unless the route is at this revision.
    pub if_revision: Option<u32>,
}

impl Change {
    /// Rolls `route` back, and returns whether anything changed.
    pub(crate) fn roll_back(&mut self, route: &str, request: Rollback) -> Result<bool> {
        let state = self.registry.route(route)?;
        let current = state.current.revision.clone();
        self.check_revision(route, request.if_revision)?;
        let destination = match request.to {
            Some(number) => numbered(route, state, number)?,
            None => before_latest(state),
        }
        .clone();
        let test = self.registry.test_on(route).map(|it| it.plan.name.clone());
        if test.is_none() && self.registry.served(route).is_none() {
            return Err(ControlError::WrongState(format!(
                "route `{route}` is no longer served; make it again first"
            )));
        }
        let is_latest = |it: &&Experiment| {
            it.plan.is_shadow() && it.state.is_testing() && it.started >= current.at
        };
        let shadow = self.registry.on_route(route).filter(is_latest).max_by_key(|it| it.started);
        if let Some(name) =
            shadow.map(|it| it.plan.name.clone()).filter(|_| request.to.is_none() && test.is_none())
        {
            return self.roll_back_shadow_test(route, &name);
        }
        let undoes_a_promotion = request.to.is_none() && is_promotion(current.cause);
        let moves = undoes_a_promotion || !destination.revision.sends_like(&current);
        if test.is_none() && !moves {
            let mirroring = self.registry.mirroring_on(route).map(|it| it.plan.name.clone());
            return mirroring.map_or(Ok(false), |name| self.roll_back_shadow_test(route, &name));
        }
        let (number, targets) =
            (destination.revision.revision, destination.revision.describe_targets());
        let revived = self.warning_of_a_return(route, &destination.revision)?;
        let (cause, summary) = match &revived {
            None => (Cause::Rollback, format!("Rolled back to {targets}.")),
            Some(warning) => {
                (Cause::Return, format!("Returned to revision {number}, on {targets}. {warning}"))
            }
        };
        self.warnings.extend(revived);
        if let Some(test) = &test {
            let winner = self.registry.experiment(test)?.winner().map(|it| it.model.clone());
            self.warnings.push(match winner {
                Some(model) => {
                    format!("This ends `{test}`, and throws away its `adopt` of `{model}`.")
                }
                None => format!("This ends `{test}`, which cannot be resumed."),
            });
            let summary = format!("{summary}{}", self.unused_adoption(test)?);
            self.mark_over(test, State::Ended, EndReason::Rollback, &summary)?;
        }
        let undone =
            if moves { self.promotions_undone_by(route, &destination.revision)? } else { vec![] };
        for promotion in &undone {
            self.mark_over(promotion, State::RolledBack, EndReason::Rollback, &summary)?;
        }
        self.note_end_of_watch(route, &format!("The return to revision {number}"))?;
        let experiment = test.or(undone.into_iter().next());
        self.return_to(route, cause, experiment.as_deref(), &destination)?;
        self.announce_rollback(route, experiment.as_deref(), EndReason::Rollback, &summary)?;
        Ok(true)
    }

    /// Ends a shadow test. That moves no traffic, so it makes no revision.
    fn roll_back_shadow_test(&mut self, route: &str, name: &str) -> Result<bool> {
        let unused = self.unused_adoption(name)?;
        self.warnings.push(format!(
            "This only ends the shadow test `{name}`, which cannot be resumed.{unused}"
        ));
        let summary = format!("Rolled back; no call is copied.{unused}");
        self.mark_over(name, State::Ended, EndReason::Rollback, &summary)?;
        self.announce_rollback(route, Some(name), EndReason::Rollback, &summary)?;
        Ok(true)
    }

    /// The names of the promotions that going to `destination` undoes, newest first.
    fn promotions_undone_by(&self, route: &str, destination: &Revision) -> Result<Vec<String>> {
        let state = self.registry.route(route)?;
        let is_undone = |it: &&Experiment| {
            let made = state.revisions().map(|stored| &stored.revision).find(|revision| {
                revision.cause == Cause::Promotion
                    && revision.experiment.as_ref() == Some(&it.plan.name)
            });
            !it.serves_in(destination)
                || made.is_some_and(|made| made.revision > destination.revision)
        };
        let standing = self.registry.promotions_on(route).into_iter();
        Ok(standing.filter(is_undone).map(|it| it.plan.name.clone()).collect())
    }

    /// Returns a warning if `destination` sends some agent back to a target that was rolled back
    /// for it.
    fn warning_of_a_return(&self, route: &str, destination: &Revision) -> Result<Option<String>> {
        let revisions = self.registry.route(route)?.revisions().map(|stored| &stored.revision);
        let moved: BTreeSet<_> = revisions.clone().flat_map(|it| it.agent_targets.keys()).collect();
        let mut agents = [None].into_iter().chain(moved.into_iter().map(|it| Some(it.as_str())));
        let revived = agents.find_map(|agent| {
            let target = destination.target_of(agent);
            Some((&target.model, Lineage::of(revisions.clone(), agent).rollback_of(target)?))
        });
        Ok(revived.map(|(model, undoing)| {
            let undone =
                undoing.experiment.as_ref().and_then(|it| self.registry.experiments.get(it));
            let why = match undone.and_then(Experiment::end_reason) {
                Some(EndReason::Harm) => " because it harmed quality",
                Some(EndReason::CandidateFailing) => " because its calls failed",
                _ => "",
            };
            format!(
                "`{model}` was rolled back in revision {}{why}, and no retained share will watch \
                 it. A rollback undoes this return.",
                undoing.revision
            )
        }))
    }

    pub(super) fn undo_promotion(
        &mut self,
        experiment: &Experiment,
        reason: EndReason,
        summary: &str,
    ) -> Result<()> {
        let (name, route) = (&experiment.plan.name, &experiment.plan.route);
        let destination = before_latest(self.registry.route(route)?).clone();
        let summary =
            format!("{summary} Rolled back to {}.", destination.revision.describe_targets());
        self.mark_over(name, State::RolledBack, reason, &summary)?;
        self.return_to(route, Cause::Rollback, Some(name), &destination)?;
        self.announce_rollback(route, Some(name), reason, &summary)
    }

    fn return_to(
        &mut self,
        route: &str,
        cause: Cause,
        experiment: Option<&str>,
        stored: &RouteRevision,
    ) -> Result<()> {
        self.revise(route, cause, experiment, Traffic::from(stored))?;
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

fn numbered<'a>(route: &str, state: &'a RouteState, number: u32) -> Result<&'a RouteRevision> {
    state.revisions().find(|it| it.revision.revision == number).ok_or_else(|| {
        let latest = state.current.revision.revision;
        ControlError::BadValue(format!("route `{route}` has revisions 1 to {latest}, not {number}"))
    })
}

/// Whether a revision with this cause is part of a promotion. Ending the retained share, or moving
/// the other agents too, leaves the promotion as the thing to undo.
fn is_promotion(cause: Cause) -> bool {
    matches!(cause, Cause::Promotion | Cause::RetainEnded)
}

/// The revision that undoing the latest one leads to. It is the current one, unless the latest
/// changed the target.
fn before_latest(state: &RouteState) -> &RouteRevision {
    let before = match state.current.revision.cause {
        Cause::File | Cause::Edit | Cause::Return => state.earlier.last(),
        cause if is_promotion(cause) => before_promotion(state),
        _ => None,
    };
    before.unwrap_or(&state.current)
}

/// The revision before the latest promotion, which may span several revisions, with tests between
/// them that moved no target.
fn before_promotion(state: &RouteState) -> Option<&RouteRevision> {
    let (latest, mut before) = (&state.current.revision, None::<&RouteRevision>);
    for stored in state.earlier.iter().rev() {
        if before.is_some_and(|later| !later.revision.sends_like(&stored.revision)) {
            break;
        }
        let revision = &stored.revision;
        match is_promotion(revision.cause) && revision.experiment == latest.experiment {
            true => before = None,
            false => _ = before.get_or_insert(stored),
        }
    }
    before
}
