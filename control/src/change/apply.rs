//! Stores routes' settings in the ledger, which is what every server serves from.
//!
//! On one machine, each start and reload stores what has changed in its file. Replicas' files may
//! differ, so theirs only add what is new, and `holdgate apply` alone changes the rest. A table that
//! the file had before is no change, so it never undoes one that was made through another door.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::RouteSettings;
use holdgate_economics::Contract;
use holdgate_registry::ControlError::{BadValue, WrongState};
use holdgate_registry::{Cause, Decision, Edit, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Change;

/// The `[routes]` and `[contracts]` tables of a config file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    #[schema(value_type = Object)]
    pub routes: BTreeMap<String, RouteSettings>,
    pub contracts: BTreeMap<String, Contract>,
    /// Also stop serving the other routes, and end the other contracts that came from a file.
    pub prune: bool,
    /// Only say what would change.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// The changes, one sentence each.
    pub changes: Vec<String>,
    pub dry_run: bool,
    /// What else follows, and which tables were passed over for a later change.
    #[serde(default)]
    pub notices: Vec<String>,
}

impl Change {
    pub(super) fn add_what_is_new(&mut self) -> Result<()> {
        let (file, known) = (self.settings.clone(), self.registry.clone());
        let mut differing = Vec::new();
        for (name, route) in &file.routes {
            if !known.defined.contains_key(name) {
                // A format 1 log from one machine has the route's model, and leaves the rest to the
                // file.
                let model = known.declared.get(name).unwrap_or(&route.model).clone();
                let mut settings = RouteSettings { model, ..route.clone() };
                // A replica of format 1 could not read this key. The warning below names the route.
                settings.fallback_on.retain(|_| !self.has_older_replicas);
                self.define(name, &settings)?;
            }
            if self.registry.served(name) == Some(route) {
                continue;
            }
            match self.registry.in_file(name) == Some(route) {
                true => self.warn_of_a_later_change(&format!("route `{name}`")),
                false => differing.push(format!("route `{name}`")),
            }
        }
        let mut new_or_same = BTreeMap::new();
        for (name, contract) in &file.contracts {
            match known.agents.get(name) {
                Some(agent) if agent.declared != Some(contract.digest()) => {
                    differing.push(format!("contract `{name}`"));
                }
                _ => _ = new_or_same.insert(name.clone(), contract.clone()),
            }
        }
        self.warnings.extend(differing.iter().map(|what| {
            format!(
                "{what} differs from the one that all replicas use; `holdgate apply` changes it"
            )
        }));
        self.follow_contracts(&new_or_same, false)
    }

    pub(crate) fn apply(&mut self, request: &Apply) -> Result<()> {
        for (name, route) in &request.routes {
            let checked = self.settings.check_route(name, route);
            checked.map_err(|(_, problem)| BadValue(format!("route `{name}`: {problem}")))?;
            self.define(name, route)?;
        }
        if request.prune {
            self.prune_all_but(&request.routes)?;
        }
        for (name, contract) in &request.contracts {
            contract
                .check(name)
                .map_err(|error| BadValue(format!("contract `{name}`: {error}")))?;
        }
        self.follow_contracts(&request.contracts, request.prune)
    }

    /// Takes in one of the file's routes.
    pub(super) fn define(&mut self, name: &str, route: &RouteSettings) -> Result<()> {
        if self.registry.in_file(name) == Some(route) {
            if self.registry.served(name) != Some(route) {
                self.warn_of_a_later_change(&format!("route `{name}`"));
            }
            return Ok(());
        }
        self.store_route(name, Some(route), None)?;
        self.follow_model(name, &route.model, Cause::File)?;
        self.report_route(name)
    }

    pub(super) fn warn_of_a_later_change(&mut self, what: &str) {
        self.warnings.push(format!(
            "{what} was changed outside the file, and that stands until its table in the file is \
             edited; `holdgate changes` shows what was done"
        ));
    }

    /// Deletes the routes that came from a file and are not among `routes`.
    pub(super) fn prune_all_but(&mut self, routes: &BTreeMap<String, RouteSettings>) -> Result<()> {
        let known = Arc::clone(&self.registry);
        let is_gone = |name: &&String| known.in_file(name).is_some() && !routes.contains_key(*name);
        for name in known.defined.keys().filter(is_gone) {
            if known.edits.contains_key(name) {
                self.keep_without_the_file(name)?;
            } else if let Some(test) = known.test_on(name) {
                return Err(WrongState(format!(
                    "route `{name}` cannot be pruned while experiment `{0}` splits it; run \
                     `holdgate stop {0}` first",
                    test.plan.name
                )));
            } else {
                self.stop_serving(name, None)?;
            }
        }
        Ok(())
    }

    /// Notes that an edited route has left the file, so that its table is a change if it returns.
    fn keep_without_the_file(&mut self, name: &str) -> Result<()> {
        let settings = self.registry.served(name).cloned();
        if settings.is_some() {
            self.warnings.push(format!(
                "route `{name}` has left the file, but stays, as it was changed elsewhere; \
                 `holdgate routes {name} --delete` removes it"
            ));
        }
        let (route, edit) = (name.into(), Edit::over(None, settings.as_ref()));
        self.decide(Decision::Defined { route, settings, origin: None, edit, is_stand_in: false })
    }
}
