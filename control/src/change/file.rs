//! Applies a config file's routes, contracts and experiments, at a start or a reload.

use holdgate_holdout::plan::{Plan, PlanSpec};
use holdgate_holdout::{Target, reporting_assumption};
use holdgate_registry::{Cause, ControlError, Decision, Door, Experiment, Result, Traffic};

use super::Change;

impl Change {
    /// Applies the config file, and returns the names of the experiments that it started.
    pub(crate) fn follow_file(&mut self) -> Result<Vec<String>> {
        self.door = Door::File;
        let settings = self.settings.clone();
        let takes_jobs = |it: &&Experiment| it.state.is_testing() && it.is_open;
        for experiment in self.registry.experiments.values().filter(takes_jobs) {
            let (name, route) = (&experiment.plan.name, &experiment.plan.route);
            let has_key = settings.check_text_key(&experiment.plan);
            has_key.map_err(|error| settings.plan_error(name, &error))?;
            let is_the_files = !settings.is_shared() && !self.registry.edits.contains_key(route);
            if is_the_files && !settings.routes.contains_key(route) {
                let message = format!(
                    "route `{route}` is gone, but experiment `{name}` runs on it; put the route \
                     back and run `holdgate stop {name}` first"
                );
                return Err(settings.error(&["routes"], message).into());
            }
            if settings.judged_by(&experiment.plan).ok().as_ref()
                != Some(&experiment.plan.judged_by)
            {
                let frozen = experiment.plan.judged_by.as_ref();
                let message = format!(
                    "the judge of experiment `{name}` differs from the one that its plan froze; put \
                     its model, rubric and coverage back, or run `holdgate stop {name}` first"
                );
                return Err(settings
                    .error(&["judges", frozen.map_or("", |it| &it.name)], message)
                    .into());
            }
        }
        let running = self.registry.experiments.values().filter(|it| it.state.is_testing());
        self.warnings.extend(running.filter_map(|it| warning_of_an_unscaled_margin(&it.plan)));
        self.warn_of_overruled_keys();
        if settings.is_shared() {
            self.add_what_is_new()?;
        } else {
            for (name, route) in &settings.routes {
                self.define(name, route).map_err(|error| match error {
                    ControlError::WrongState(message) => {
                        settings.error(&["routes", name, "model"], message).into()
                    }
                    other => other,
                })?;
            }
            self.prune_all_but(&settings.routes)?;
            self.follow_contracts(&settings.contracts, true)?;
        }
        let mut started = Vec::new();
        for (name, spec) in &settings.experiments {
            if self.registry.experiments.contains_key(name) {
                self.check_unedited(name, spec)?;
            } else if self.has_older_replicas {
                self.put_off(&format!("experiment `{name}`"));
                continue;
            } else {
                self.start_from_file(name, spec)?;
                started.push(name.clone());
            }
            let experiment = self.registry.experiment(name)?;
            if spec.reporting_rate.is_none() && experiment.state.is_testing() {
                let assumption = reporting_assumption(&experiment.plan.stated_rules());
                let warning = |it| format!("experiment `{name}` sets no `reporting_rate`. {it}");
                self.warnings.extend(assumption.map(warning));
            }
        }
        Ok(started)
    }

    pub(super) fn follow_model(&mut self, route: &str, model: &Target, cause: Cause) -> Result<()> {
        if self.registry.declared.get(route) == Some(model) {
            return Ok(());
        }
        self.decide(Decision::Declared { route: route.into(), model: model.clone() })?;
        // The settings have caught up with a promotion or a rollback.
        if self.registry.route(route).is_ok_and(|it| it.current.revision.target == *model) {
            return Ok(());
        }
        if let Some(test) = self.registry.test_on(route) {
            let message = format!(
                "the `model` of route `{route}` cannot change while experiment `{0}` splits it; \
                 put it back, and run `holdgate stop {0}` first",
                test.plan.name
            );
            return Err(ControlError::WrongState(message));
        }
        self.note_end_of_watch(route, "A new `model`")?;
        self.revise(route, cause, None, Traffic::all_to(model))?;
        self.end_split(route)
    }

    fn check_unedited(&self, name: &str, spec: &PlanSpec) -> Result<()> {
        let edited = spec.edited_key(&self.registry.experiment(name)?.plan);
        let Some(key) = edited.map_err(|error| self.settings.plan_error(name, &error))? else {
            return Ok(());
        };
        let message = format!(
            "`{key}` differs from the plan that experiment `{name}` was frozen with; put it back, \
             or stop that experiment and start one under a new name"
        );
        Err(self.settings.error(&["experiments", name, &key], message).into())
    }

    /// Failing the start instead would leave nobody to notice that an older replica has died.
    fn put_off(&mut self, what: &str) {
        self.warnings.push(format!(
            "{what} is not started, as a replica still runs an older holdgate; reload once all are \
             upgraded"
        ));
    }

    fn start_from_file(&mut self, name: &str, spec: &PlanSpec) -> Result<()> {
        let plan = self.freeze(name, spec).map_err(|it| self.settings.plan_error(name, &it))?;
        self.start(plan).map_err(|error| match error {
            ControlError::WrongState(message) => {
                self.settings.error(&["experiments", name, "route"], message).into()
            }
            other => other,
        })
    }
}

/// Warns about a plan of the first method, which keeps its meaning: under sparse feedback, a very
/// wide margin.
fn warning_of_an_unscaled_margin(plan: &Plan) -> Option<String> {
    let is_sparse = plan.stated_rules().scores_missing_outcomes() && plan.reporting_rate < 1.0;
    (plan.follows_first_method() && is_sparse).then(|| {
        format!(
            "experiment `{}` was frozen with a margin on reported outcomes, not on true ones, so at \
             its `reporting_rate` a much worse candidate can pass; stop it and start a new one",
            plan.name
        )
    })
}

#[cfg(test)]
mod tests {
    use holdgate_holdout::plan::FIRST_METHOD;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_first_method_plan_on_sparse_feedback_is_warned_of() {
        for (reporting_rate, is_first_method, warns) in
            [(0.2, true, true), (1.0, true, false), (0.2, false, false)]
        {
            let spec = json!({
                "route": "support", "candidate": "mock/small", "margin": 0.2, "min_saving": 0.2,
                "outcome_window": "1h", "missing_outcome": "success", "reporting_rate": reporting_rate,
            });
            let spec: PlanSpec = serde_json::from_value(spec).unwrap();
            let mut plan = spec.freeze("trial", Target::new("mock/large"), 7).unwrap();
            if is_first_method {
                plan.method = FIRST_METHOD.into();
            }
            assert_eq!(warning_of_an_unscaled_margin(&plan).is_some(), warns, "{reporting_rate}");
        }
    }
}
