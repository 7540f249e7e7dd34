//! Rollbacks that a replica made while it could not reach the database. They are kept on its disk
//! and apply to its own calls, until the ledger stores them.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::Settings;
use holdgate_ledger::{Ledger, now, timestamp};
use holdgate_registry::{Cause, Door, Label, Registry, Result, RouteRevision, RouteState};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::change::{Change, Rollback};

/// The pending rollback of each route. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct OfflineRollbacks(BTreeMap<String, PendingRollback>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct PendingRollback {
    /// The revision to return to. The ledger already holds it, so applying the rollback twice
    /// changes nothing.
    to: u32,
    at: Timestamp,
    #[serde(default)]
    door: Option<Door>,
}

impl PendingRollback {
    fn rollback(self) -> Rollback {
        Rollback { to: Some(self.to), if_revision: None }
    }

    /// Whether someone has since chosen the route's traffic on another replica. A promotion does
    /// not count: it may have been automatic, and is what a rollback is for.
    fn is_overtaken(self, registry: &Registry, route: &str) -> bool {
        let mut revisions = registry.routes.get(route).into_iter().flat_map(RouteState::revisions);
        revisions.any(|stored| {
            let cause = stored.revision.cause;
            stored.revision.at > self.at
                && matches!(
                    cause,
                    Cause::File
                        | Cause::Edit
                        | Cause::ExperimentStarted
                        | Cause::Rollback
                        | Cause::Return
                )
        })
    }
}

impl OfflineRollbacks {
    pub(crate) fn load(ledger: &Ledger) -> Result<Self> {
        Ok(ledger
            .offline_rollbacks()?
            .map(|json| serde_json::from_str(&json))
            .transpose()?
            .unwrap_or_default())
    }

    pub(crate) fn save(&self, ledger: &Ledger) -> Result<()> {
        Ok(ledger.save_offline_rollbacks(&serde_json::to_string(self)?)?)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a rollback of `route` to the latest revision in `stored` that sends calls where
    /// `wanted` does.
    pub(crate) fn add(&mut self, route: &str, stored: &RouteState, wanted: &RouteRevision) {
        let is_like = |it: &&RouteRevision| {
            it.revision.sends_like(&wanted.revision) && it.home == wanted.home
        };
        let to = stored.revisions().rfind(is_like).unwrap_or(&stored.current).revision.revision;
        self.0.insert(
            route.into(),
            PendingRollback { to, at: timestamp(now()), door: wanted.revision.door },
        );
    }

    /// Adds the rollbacks that still apply to `change`, which must be based on the stored registry.
    pub(crate) fn draw_up(&self, change: &mut Change) {
        let stored = Arc::clone(&change.registry);
        for (route, pending) in &self.0 {
            // Of two replicas' rollbacks the later one must win, whichever reconnects first.
            change.at = pending.at;
            change.door = pending.door.unwrap_or(Door::Api);
            let news = match pending.is_overtaken(&stored, route) {
                true => format!("a later change of route `{route}` replaces its rollback"),
                false => match change.roll_back(route, pending.rollback()) {
                    Ok(_) => format!("all replicas now hear of the rollback of route `{route}`"),
                    // This happens after a restore. If the rollback were kept, it would block every
                    // change on this replica.
                    Err(error) => {
                        tracing::warn!(route, "a rollback no longer fits, and is dropped: {error}");
                        continue;
                    }
                },
            };
            change.news.push(news);
        }
    }

    /// The `stored` registry as this replica serves it.
    pub(crate) fn applied_to(&self, stored: &Arc<Registry>, file: &Arc<Settings>) -> Arc<Registry> {
        if self.is_empty() {
            return Arc::clone(stored);
        }
        let mut change = Change::new(Arc::clone(stored), Arc::clone(file), Label::Verified);
        for (route, pending) in self.0.iter().filter(|(route, it)| !it.is_overtaken(stored, route))
        {
            change.door = pending.door.unwrap_or(Door::Api);
            _ = change.roll_back(route, pending.rollback());
        }
        // Nothing may be sent, and no call may name a trial, that the ledger does not hold.
        let mut registry = Arc::unwrap_or_clone(change.registry);
        registry.outbox.clone_from(&stored.outbox);
        for experiment in registry.experiments.values_mut() {
            if experiment.phases.pop_if(|phase| phase.trial > stored.last_trial).is_some() {
                experiment.is_open = false;
            }
        }
        registry.into()
    }
}
