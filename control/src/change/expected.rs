//! The state in which an action was offered. An action that finds another is refused, as it would
//! do something that nobody agreed to.

use holdgate_registry::ControlError::WrongState;
use holdgate_registry::{Result, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Change;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Expected {
    /// Refuse unless the experiment is in this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_state: Option<State>,
    /// Refuse unless its route is at this revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_revision: Option<u32>,
}

impl Expected {
    pub fn new(if_state: Option<State>, if_revision: Option<u32>) -> Self {
        Self { if_state, if_revision }
    }
}

impl Change {
    pub(super) fn check_expected(&self, name: &str, expected: Expected) -> Result<()> {
        let experiment = self.registry.experiment(name)?;
        if let Some(state) = expected.if_state.filter(|it| *it != experiment.state) {
            return Err(WrongState(format!(
                "experiment `{name}` is now `{}`, not `{state}`, so nothing was changed",
                experiment.state
            )));
        }
        self.check_revision(&experiment.plan.route, expected.if_revision)
    }

    pub(crate) fn check_revision(&self, route: &str, expected: Option<u32>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        match self.registry.route(route)?.current.revision.revision {
            current if current == expected => Ok(()),
            current => Err(WrongState(format!(
                "route `{route}` is at revision {current}, not {expected}, so nothing was changed"
            ))),
        }
    }
}

/// Refuses a change to `what` that was drawn up from another version. Version 0 is one that does
/// not exist.
pub(crate) fn check_version(what: &str, current: u32, expected: Option<u32>) -> Result<()> {
    let problem = match (current, expected.unwrap_or(current)) {
        (current, expected) if current == expected => return Ok(()),
        (_, 0) => "already exists".into(),
        (0, _) => "does not exist any more".into(),
        (current, expected) => {
            format!("has been changed meanwhile, and is at version {current}, not {expected}")
        }
    };
    Err(WrongState(format!("{what} {problem}, so nothing was changed")))
}
