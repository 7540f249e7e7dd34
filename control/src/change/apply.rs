//! Stores routes' settings in the ledger, which is what every server serves from.
//!
//! On one machine, each start and reload stores what its file says. Replicas' files may differ, so
//! theirs only add what is new, and `holdgate apply` alone changes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::RouteSettings;
use holdgate_economics::Contract;
use holdgate_registry::ControlError::{BadValue, WrongState};
use holdgate_registry::{Decision, Result};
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
            if self.registry.served(name) != Some(route) {
                differing.push(format!("route `{name}`"));
            }
        }
        let mut new = BTreeMap::new();
        for (name, contract) in &file.contracts {
            match known.agents.get(name) {
                None => _ = new.insert(name.clone(), contract.clone()),
                Some(agent) if agent.declared == Some(contract.digest()) => {}
                Some(_) => differing.push(format!("contract `{name}`")),
            }
        }
        self.warnings.extend(differing.iter().map(|what| {
            format!(
                "{what} differs from the one that all replicas use; `holdgate apply` changes it"
            )
        }));
        self.follow_contracts(&new, false)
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

    pub(super) fn define(&mut self, name: &str, route: &RouteSettings) -> Result<()> {
        if self.registry.served(name) == Some(route) {
            return Ok(());
        }
        self.decide(Decision::Defined { route: name.into(), settings: Some(route.clone()) })?;
        self.follow_model(name, &route.model)?;
        let current = &self.registry.route(name)?.current.revision;
        let (number, target) = (current.revision, &current.target.model);
        self.news.push(format!("route `{name}` is set, at revision {number} on `{target}`"));
        Ok(())
    }

    pub(super) fn prune_all_but(&mut self, routes: &BTreeMap<String, RouteSettings>) -> Result<()> {
        let known = Arc::clone(&self.registry);
        let served = known.defined.keys().filter(|name| known.served(name).is_some());
        served.filter(|name| !routes.contains_key(*name)).try_for_each(|name| self.prune(name))
    }

    fn prune(&mut self, route: &str) -> Result<()> {
        if let Some(test) = self.registry.test_on(route) {
            return Err(WrongState(format!(
                "route `{route}` cannot be pruned while experiment `{0}` splits it; run \
                 `holdgate stop {0}` first",
                test.plan.name
            )));
        }
        self.end_shadow_tests(route)?;
        self.news.push(format!("route `{route}` is no longer served"));
        self.decide(Decision::Defined { route: route.into(), settings: None })
    }
}
