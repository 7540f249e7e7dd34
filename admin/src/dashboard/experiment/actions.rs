//! What can be done with an experiment in its present state.

use holdgate_control::{Control, ExperimentView, Promotion, State};
use holdgate_holdout::describe::planned_percent;
use serde_json::json;

use crate::dashboard::action::Action;
use crate::error::ApiError;

pub(super) fn open_to(control: &Control, view: &ExperimentView) -> Result<Vec<Action>, ApiError> {
    let (plan, route) = (&view.plan, control.route(&view.route)?);
    let (old, name) = (&plan.control.model, &route.name);
    let path = |verb| format!("/api/experiments/{}/{verb}", view.name);
    let winner = view.winner.as_ref().and_then(|it| plan.candidates.get(it));
    let stop = || {
        let consequence = format!(
            "`{old}` will take all calls on route `{name}`. The verdict becomes final as it \
             stands, and the experiment cannot be resumed."
        );
        Action::new("Stop", consequence, path("stop"), json!({}))
    };
    Ok(match (view.state, winner) {
        (State::Adopted, Some(winner)) => {
            let retained = (plan.retain > 0.0).then(|| {
                format!(
                    ", less {}% that stays on `{old}` for comparison",
                    planned_percent(plan.retain)
                )
            });
            let (new, retained) = (&winner.model, retained.unwrap_or_default());
            let consequence = format!(
                "`{new}` will take the traffic of route `{name}`{retained}. A rollback undoes this."
            );
            vec![
                Action::new("Promote", consequence, path("promote"), Promotion::default())
                    .primary(),
                stop(),
            ]
        }
        (State::Running | State::Adopted, _) => {
            let consequence = format!(
                "The evidence does not support this. The candidate will take the traffic of route \
                 `{name}`, and your reason goes on record."
            );
            let force =
                Action::new("Promote anyway", consequence, path("promote"), json!({"force": true}));
            vec![stop(), force.asking_why(plan.candidates.keys().cloned().collect())]
        }
        (State::Promoted, _) => {
            // After a later revision, a rollback would undo that one instead.
            let is_latest =
                route.history.last().is_some_and(|it| it.experiment.as_ref() == Some(&view.name));
            let back = control.rollback_target(name)?.filter(|_| is_latest);
            let retains = route.experiment.as_ref() == Some(&view.name);
            let end = retains.then(|| {
                let consequence = format!("No more calls will go to `{old}`, so harm can no longer be seen, and savings become an estimate.");
                Action::new("End the retained share", consequence, path("stop"), json!({}))
            });
            back.map(|target| Action::rollback(&route, &target, None))
                .into_iter()
                .chain(end)
                .collect()
        }
        (State::Ended | State::RolledBack, _) => Vec::new(),
    })
}
