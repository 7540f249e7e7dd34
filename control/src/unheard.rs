//! Rollbacks that a replica made while it could not reach the database. They are kept on its disk
//! and hold for its own calls, until the ledger takes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::Settings;
use holdgate_ledger::{Ledger, LedgerError, now, timestamp};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::change::{Change, Rollback};
use crate::decision::{Cause, Label};
use crate::error::Result;
use crate::registry::{Registry, RouteState, Stand};
use crate::service::Stored;
use crate::{Control, RolledBack};

/// By route. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unheard(BTreeMap<String, Wish>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Wish {
    /// A revision that the ledger holds, so that telling it twice changes nothing.
    to: u32,
    at: Timestamp,
}

impl Wish {
    fn rollback(self) -> Rollback {
        Rollback { to: Some(self.to), if_revision: None }
    }

    /// Whether someone has since chosen the route's traffic on another replica. A promotion does
    /// not count: it may have been automatic, and is what a rollback is for.
    fn is_overtaken(self, registry: &Registry, route: &str) -> bool {
        let stands = registry.routes.get(route).into_iter();
        let mut stands = stands.flat_map(RouteState::stands);
        stands.any(|stand| {
            let cause = stand.revision.cause;
            stand.revision.at > self.at
                && matches!(
                    cause,
                    Cause::File | Cause::ExperimentStarted | Cause::Rollback | Cause::Return
                )
        })
    }
}

impl Unheard {
    pub(crate) fn load(ledger: &Ledger) -> Result<Self> {
        Ok(ledger
            .unheard()?
            .map(|json| serde_json::from_str(&json))
            .transpose()?
            .unwrap_or_default())
    }

    fn save(&self, ledger: &Ledger) -> Result<()> {
        Ok(ledger.keep_unheard(&serde_json::to_string(self)?)?)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `stored` as this replica serves it.
    pub(crate) fn laid_over(&self, stored: &Arc<Registry>, file: &Arc<Settings>) -> Arc<Registry> {
        if self.is_empty() {
            return Arc::clone(stored);
        }
        let mut change = Change::new(Arc::clone(stored), Arc::clone(file), Label::Verified);
        for (route, wish) in self.0.iter().filter(|(route, it)| !it.is_overtaken(stored, route)) {
            _ = change.roll_back(route, wish.rollback(), None);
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

/// The latest stored revision that sends calls where `wanted` does.
fn revision_like(stored: &RouteState, wanted: &Stand) -> u32 {
    let is_like = |it: &&Stand| it.revision.sends_like(&wanted.revision) && it.home == wanted.home;
    let like = stored.stands().rfind(is_like);
    like.unwrap_or(&stored.current).revision.revision
}

impl Control {
    pub(crate) async fn roll_back_alone(
        &self,
        route: &str,
        request: Rollback,
        why: &LedgerError,
    ) -> Result<RolledBack> {
        let (mut turn, mut change) = self.begin().await;
        let changed = change.roll_back(route, request, None)?;
        if changed {
            let to =
                revision_like(turn.registry.route(route)?, &change.registry.route(route)?.current);
            let mut unheard = turn.unheard.clone();
            unheard.0.insert(route.into(), Wish { to, at: timestamp(now()) });
            unheard.save(self.ledger())?;
            turn.unheard = unheard;
            self.publish(&turn, &change.settings);
            tracing::warn!(route, "rolled back on this replica alone, until the database is back");
        }
        let warning = format!(
            "The other replicas have not heard, as {why}. This one tells them what it changed once \
             it can; until then, send the rollback to each of them."
        );
        let answer = RolledBack::new(&self.registry(), route, changed, change.warnings)?;
        Ok(RolledBack { replicated: false, warning: Some(warning), ..answer })
    }

    pub(crate) async fn tell_unheard(&self) {
        let mut turn = self.turn.lock().await;
        if !turn.unheard.is_empty() && self.ledger().database_fault().is_none() {
            // The ledger reports its own faults, and the next round tries again.
            _ = self.store_unheard(&mut turn).await;
        }
    }

    async fn store_unheard(&self, stored: &mut Stored) -> Result<()> {
        self.follow(stored).await?;
        let mut change = Change::new(Arc::clone(&stored.registry), self.settings(), self.label);
        for (route, wish) in &stored.unheard.0 {
            // Of two replicas' rollbacks the later one must win, whichever reconnects first.
            change.at = wish.at;
            let news = match wish.is_overtaken(&stored.registry, route) {
                true => format!("a later change of route `{route}` replaces its rollback"),
                false => match change.roll_back(route, wish.rollback(), None) {
                    Ok(_) => format!("all replicas now hear of the rollback of route `{route}`"),
                    // As after a restore. Kept, it would block every change on this replica.
                    Err(error) => {
                        tracing::warn!(route, "a rollback no longer fits, and is dropped: {error}");
                        continue;
                    }
                },
            };
            change.news.push(news);
        }
        if !change.events.is_empty() {
            self.ledger().decide(&change.events, stored.seen).await?;
            stored.registry = change.registry;
        }
        Unheard::default().save(self.ledger())?;
        stored.unheard = Unheard::default();
        self.publish(stored, &change.settings);
        change.news.iter().for_each(|line| tracing::info!("{line}"));
        Ok(())
    }
}
