//! What can be done with an experiment in its present state.

use holdgate_control::{Control, Expected};
use holdgate_holdout::describe::planned_percent;
use holdgate_holdout::plan::Plan;
use holdgate_holdout::shadow::Scope;
use holdgate_registry::State;
use holdgate_reports::{ExperimentView, RouteView};
use serde_json::json;

use crate::dashboard::action::Action;
use crate::error::ApiError;

pub(super) fn open_to(
    control: &Control,
    view: &ExperimentView,
    scope: Option<Scope>,
    route: &RouteView,
) -> Result<Vec<Action>, ApiError> {
    let (plan, old) = (&view.plan, &view.plan.control.model);
    let action = |verb, consequence, path, flag: Option<&str>| {
        let mut body = json!(Expected::new(Some(view.state), Some(route.revision)));
        flag.into_iter().for_each(|flag| body[flag] = true.into());
        Action::new(verb, consequence, format!("/api/experiments/{}/{path}", view.name), body)
    };
    let calls = tested_calls(plan);
    let winner = view.winner.as_ref().and_then(|it| plan.candidates.get(it)).map(|it| &it.model);
    let stop = || {
        let effect = match plan.is_shadow() {
            true => "No more calls will be copied".into(),
            false => format!("`{old}` will take {calls}"),
        };
        let consequence = format!(
            "{effect}. The verdict becomes final as it stands, and the experiment \
             cannot be resumed."
        );
        let waste = winner.map(|new| {
            format!("This throws away the `adopt` of `{new}`. Promoting it later takes a new test.")
        });
        action("Stop", consequence, "stop", None).noting(waste)
    };
    let retained = (plan.retain > 0.0).then(|| {
        format!(", less {}% that stays on `{old}` for comparison", planned_percent(plan.retain))
    });
    let promotion =
        |new: &str| format!("{new} will take {calls}{}.", retained.as_deref().unwrap_or_default());
    let others = || {
        plan.agents
            .as_ref()
            .map(|_| "Other agents were not tested, and stay where they are.".into())
    };
    let is_split_by_a_test = control.registry().test_on(&plan.route).is_some();
    Ok(match (view.state, winner) {
        // The live test that follows a shadow test has the route now.
        (State::Adopted, _) if plan.is_shadow() && is_split_by_a_test => vec![stop()],
        (State::Adopted, Some(new)) if scope == Some(Scope::Call) => {
            let consequence = format!(
                "This test compared single calls only, and no live test has confirmed it. {} Your \
                 reason goes on record.",
                promotion(&format!("`{new}`"))
            );
            let force = action("Promote anyway", consequence, "promote", Some("force"));
            let arm = [view.winner.clone().unwrap_or_default(), new.clone()];
            vec![stop(), force.noting(others()).asking_why(vec![arm])]
        }
        (State::Adopted, Some(new)) => {
            let consequence = promotion(&format!("`{new}`")) + " A rollback undoes this.";
            vec![action("Promote", consequence, "promote", None).noting(others()).primary(), stop()]
        }
        (State::Running | State::Adopted, _) => {
            let arms: Vec<_> =
                plan.candidates.iter().map(|(arm, it)| [arm.clone(), it.model.clone()]).collect();
            let new = match &arms[..] {
                [[_, model]] => format!("`{model}`"),
                _ => "The candidate that you choose".into(),
            };
            let consequence = format!(
                "The evidence does not support this. {} Your reason goes on record.",
                promotion(&new)
            );
            let force = action("Promote anyway", consequence, "promote", Some("force"));
            vec![stop(), force.noting(others()).asking_why(arms)]
        }
        (State::Promoted, _) => {
            // After a later revision, a rollback would undo that one instead.
            let is_latest =
                route.history.last().is_some_and(|it| it.experiment.as_ref() == Some(&view.name));
            let back = Action::rollback(control, route, None)?.filter(|_| is_latest);
            let end = (route.experiment.as_ref() == Some(&view.name)).then(|| {
                let consequence = format!(
                    "The share on `{old}` will go to the winner too, so harm can no longer be seen, \
                     and savings become an estimate."
                );
                action("End the retained share", consequence, "stop", None)
            });
            let moved =
                plan.agents.iter().flatten().find_map(|agent| route.agent_targets.get(agent));
            let widen = moved.filter(|_| is_latest).map(|new| {
                let consequence = format!(
                    "`{}` will take every call on route `{}`, though it was not tested on the other \
                     agents. This goes on record, and a rollback undoes the whole promotion.",
                    new.model, route.name
                );
                action("Move all agents", consequence, "promote", Some("all_agents"))
            });
            back.into_iter().chain(end).chain(widen).collect()
        }
        (State::Ended | State::RolledBack, _) => Vec::new(),
    })
}

fn tested_calls(plan: &Plan) -> String {
    match &plan.agents {
        None => format!("all calls on route `{}`", plan.route),
        Some(agents) => format!("the calls of `{}` on route `{}`", agents.join("`, `"), plan.route),
    }
}
