//! Routes and contracts among replicas, whose files may differ. A start or a reload only adds to
//! them, and `holdgate apply` alone changes them.

use std::collections::BTreeMap;

use holdgate_config::RouteSettings;

use super::Change;
use crate::Apply;
use crate::decision::Decision;
use crate::error::ControlError::{BadValue, WrongState};
use crate::error::Result;

impl Change {
    pub(super) fn add_what_is_new(&mut self) -> Result<()> {
        let (file, known) = (self.settings.clone(), self.registry.clone());
        let mut differing = Vec::new();
        for (name, route) in &file.routes {
            if !known.defined.contains_key(name) {
                // A log from one machine has the route's model, and leaves the rest to the file.
                let model = known.declared.get(name).unwrap_or(&route.model).clone();
                self.define(name, &RouteSettings { model, ..route.clone() })?;
            }
            if self.registry.served(&file, name) != Some(route) {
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
        let known = self.registry.clone();
        for (name, route) in &known.defined {
            if request.prune && route.is_some() && !request.routes.contains_key(name) {
                self.prune(name)?;
            }
        }
        for (name, contract) in &request.contracts {
            contract
                .check(name)
                .map_err(|error| BadValue(format!("contract `{name}`: {error}")))?;
        }
        self.follow_contracts(&request.contracts, request.prune)
    }

    fn define(&mut self, name: &str, route: &RouteSettings) -> Result<()> {
        if self.registry.served(&self.settings, name) == Some(route) {
            return Ok(());
        }
        self.decide(Decision::Defined { route: name.into(), settings: Some(route.clone()) })?;
        self.follow_model(name, &route.model)?;
        let current = &self.registry.route(name)?.current.revision;
        let (number, target) = (current.revision, &current.target.model);
        self.news.push(format!("route `{name}` is set, at revision {number} on `{target}`"));
        Ok(())
    }

    fn prune(&mut self, route: &str) -> Result<()> {
        if let Some(test) = self.registry.test_on(route) {
            return Err(WrongState(format!(
                "route `{route}` cannot be pruned while experiment `{0}` splits it; run \
                 `holdgate stop {0}` first",
                test.plan.name
            )));
        }
        self.news.push(format!("route `{route}` is no longer served"));
        self.decide(Decision::Defined { route: route.into(), settings: None })
    }
}
