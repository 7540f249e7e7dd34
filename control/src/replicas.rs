//! Keeps control safe where several replicas share one ledger.
//!
//! Each follows the ledger's decisions, and any may draw up a change from them. The ledger stores a
//! change only if no other came first, so nothing is decided twice even if two believe they act.

use std::time::Duration;

use holdgate_ledger::{LedgerError, Replica};

use crate::Control;
use crate::error::{ControlError, Result};
use crate::registry::Registry;
use crate::service::Stored;

const FOLLOW_EVERY: Duration = Duration::from_millis(100);
/// Each failed try is another replica's success, so only a crowd uses them up.
const MOST_TRIES: usize = 32;

/// Draws up and commits a change again, for as long as another replica's comes first.
pub(crate) async fn until_first<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for _ in 1..MOST_TRIES {
        match attempt().await {
            Err(ControlError::Ledger(LedgerError::Outrun)) => {}
            result => return result,
        }
    }
    attempt().await
}

impl Control {
    /// Puts the other replicas' decisions in force, and tells them of rollbacks made alone.
    pub async fn keep_following(self) {
        let mut last_problem = None;
        while self.ledger().is_shared() {
            tokio::time::sleep(FOLLOW_EVERY).await;
            let followed = self.follow(&mut *self.turn.lock().await).await;
            let problem = followed.err().map(|error| error.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!("this replica cannot follow the others' changes: {problem}");
            }
            last_problem = problem;
            self.tell_unheard().await;
        }
    }

    /// Runs `chore` whenever this is the replica that acts, and drops it when it no longer is.
    pub async fn while_acting<F: Future<Output = ()>>(self, chore: impl Fn(Self) -> F) {
        let mut acting = self.ledger().acting();
        if !self.ledger().is_shared() {
            return chore(self).await;
        }
        while acting.wait_for(|is_acting| *is_acting).await.is_ok() {
            tokio::select! {
                () = chore(self.clone()) => return,
                _ = acting.wait_for(|is_acting| !is_acting) => {}
            }
        }
    }

    pub(crate) async fn follow(&self, stored: &mut Stored) -> Result<()> {
        if !self.ledger().is_shared() {
            return Ok(());
        }
        let known = stored.registry.decisions;
        let read = self.ledger().read(move |it| Ok((it.decisions_after(known)?, it.position())));
        let (decisions, position) = read.await?;
        if !decisions.is_empty() {
            stored.registry = Registry::clone(&stored.registry).after(&decisions)?.into();
            self.publish(stored, &self.settings());
        }
        stored.seen = position;
        Ok(())
    }

    /// Why nothing may become final among replicas right now.
    pub(crate) fn replica_behind(&self, stored: &Stored) -> Option<String> {
        let unheard = self.check_heard(stored).err().map(|error| error.to_string());
        self.ledger().behind().filter(|_| self.ledger().is_shared()).or(unheard)
    }

    pub(crate) fn warning_of_silent_replicas(&self) -> Option<String> {
        let silent = self.ledger().silent_replicas();
        let describe = |it: &Replica| {
            let host = it.address.as_ref().unwrap_or(&it.id);
            format!("{host} with the folder {} since {:.0}", it.folder, it.whole_until)
        };
        let silent: Vec<_> = silent.iter().map(describe).collect();
        (!silent.is_empty()).then(|| {
            format!(
                "The rollback is stored, but not every replica is listening (silent: {}). Send it \
                 to each of those that still serves.",
                silent.join(", ")
            )
        })
    }

    /// Fails where this replica's routes may differ from the ledger's.
    pub(crate) fn check_heard(&self, stored: &Stored) -> Result<(), LedgerError> {
        match self.ledger().database_fault() {
            Some(fault) => Err(LedgerError::Unreachable(fault)),
            None if stored.unheard.is_empty() => Ok(()),
            None => Err(LedgerError::Behind("it has yet to take this replica's rollback".into())),
        }
    }
}
