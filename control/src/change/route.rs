//! Makes, changes and deletes a route without the file.

use holdgate_config::RouteSettings;
use holdgate_holdout::Target;
use holdgate_registry::ControlError::{BadValue, WrongState};
use holdgate_registry::{Cause, Decision, Edit, Result, Traffic};

use super::Change;

impl Change {
    /// Gives a route these settings. As in the file, an unchanged `model` moves no traffic.
    pub(crate) fn set_route(&mut self, name: &str, route: &RouteSettings) -> Result<()> {
        if self.registry.served(name) != Some(route) {
            self.edit_route(name, route, false)?;
        }
        let current = &self.registry.route(name)?.current.revision;
        if current.target != route.model {
            self.warnings.push(format!(
                "`model` is unchanged, so it does not undo a promotion or a rollback, and calls \
                 still go to {}. A rollback to an earlier revision moves them.",
                current.describe_targets()
            ));
        }
        let targets = [&route.model].into_iter().chain(&route.fallbacks);
        self.warnings.extend(targets.filter(|it| !self.settings.has_price(it)).map(|it| {
            format!(
                "`{}` has no price, so the cost of its calls is unknown unless the provider \
                 reports it.",
                it.model
            )
        }));
        Ok(())
    }

    fn edit_route(&mut self, name: &str, route: &RouteSettings, is_stand_in: bool) -> Result<()> {
        let checked = self.settings.check_route(name, route);
        checked.map_err(|(_, problem)| BadValue(format!("route `{name}`: {problem}")))?;
        let is_made_again =
            self.registry.served(name).is_none() && self.registry.routes.contains_key(name);
        self.decide(Decision::Defined {
            route: name.into(),
            settings: Some(route.clone()),
            origin: Some(self.origin()),
            edit: Edit::over(self.registry.in_file(name), Some(route)),
            is_stand_in,
        })?;
        if is_made_again {
            // A promotion from before the route was deleted must not come back with it.
            self.decide(Decision::Declared { route: name.into(), model: route.model.clone() })?;
            self.note_end_of_watch(name, "Making the route again")?;
            self.revise(name, Cause::Edit, None, Traffic::all_to(&route.model))?;
            self.end_split(name)?;
        }
        self.follow_model(name, &route.model, Cause::Edit)?;
        self.report_route(name)
    }

    /// Makes sure that a test on route `name` has `target` as its control. A route that is made for
    /// this moves no call.
    pub(crate) fn provide_route(
        &mut self,
        name: &str,
        target: &Target,
        agents: Option<&[String]>,
    ) -> Result<()> {
        if self.registry.served(name).is_some() {
            return match self.registry.route(name)?.current.revision.control_for(agents) {
                Ok(control) if control != target => Err(WrongState(format!(
                    "route `{name}` exists and goes to `{}`{}, which is not the `route_target`; \
                     leave that key out to test against it",
                    control.model,
                    if control.has_edits() { " with edits" } else { "" }
                ))),
                // Agents that have no one control are refused when the plan is frozen.
                _ => Ok(()),
            };
        }
        let destinations = self.settings.destinations(name);
        let is_stand_in = destinations.iter().any(|it| it.model == target.model);
        if is_stand_in && target.has_edits() {
            return Err(WrongState(format!(
                "a `route_target` with edits would change every call that names `{name}`; leave \
                 them out, or make the route first"
            )));
        }
        // A default provider is sent any name at all. A real model has a price, or its name has its
        // provider's in front.
        let is_real = |it: &&Target| it.model == name || self.settings.has_price(it);
        let displaced = destinations.iter().filter(|_| !is_stand_in).find(is_real);
        if let Some(displaced) = displaced {
            return Err(WrongState(format!(
                "calls that name `{name}` go to `{}`, and a route to `{}` would move them all; \
                 give that as the `route_target`, or make the route first",
                displaced.model, target.model
            )));
        }
        self.edit_route(name, &RouteSettings::to(target.clone()), is_stand_in)
    }

    /// Stops serving a route. Its revisions and savings stay.
    pub(crate) fn delete_route(&mut self, name: &str) -> Result<()> {
        self.registry.route(name)?;
        if self.registry.served(name).is_none() {
            return Ok(());
        }
        if let Some(test) = self.registry.test_on(name) {
            return Err(WrongState(format!(
                "route `{name}` cannot be deleted while experiment `{0}` splits it; stop `{0}` first",
                test.plan.name
            )));
        }
        let destinations = self.settings.destinations(name);
        self.warnings.push(match destinations.iter().find(|it| self.settings.has_price(it)) {
            Some(it) => format!("Calls that name `{name}` then go straight to `{}`.", it.model),
            None => format!(
                "Calls that still name `{name}` then fail, unless a provider has a model of that \
                 name."
            ),
        });
        let registry = self.registry.clone();
        let keys = registry.keys.in_force(&self.settings);
        let limited = keys.filter(|key| key.routes.iter().flatten().any(|it| it == name)).count();
        if limited > 0 {
            self.warnings
                .push(format!("Keys with it among their `routes` ({limited}) get 403 for it."));
        }
        let shadows = registry.on_route(name).filter(|it| it.state.is_testing());
        self.warnings.extend(shadows.map(|it| format!("This ends `{}`.", it.plan.name)));
        self.stop_serving(name, Edit::over(registry.in_file(name), None))
    }

    pub(super) fn stop_serving(&mut self, name: &str, edit: Option<Edit>) -> Result<()> {
        self.end_shadow_tests(name)?;
        self.news.push(format!("route `{name}` is no longer served"));
        self.store_route(name, None, edit)
    }

    pub(super) fn store_route(
        &mut self,
        name: &str,
        settings: Option<&RouteSettings>,
        edit: Option<Edit>,
    ) -> Result<()> {
        let (route, settings, origin) = (name.into(), settings.cloned(), Some(self.origin()));
        self.decide(Decision::Defined { route, settings, origin, edit, is_stand_in: false })
    }

    pub(super) fn report_route(&mut self, name: &str) -> Result<()> {
        let current = &self.registry.route(name)?.current.revision;
        let (number, target) = (current.revision, &current.target.model);
        self.news.push(format!("route `{name}` is set, at revision {number} on `{target}`"));
        Ok(())
    }
}
