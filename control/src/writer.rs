//! Stores changes one at a time, and publishes the routing that follows from them.
//!
//! Several replicas may share one ledger. Each follows the ledger's decisions, and any may draw up
//! a change from them. The ledger stores a change only if no other came first, so nothing is
//! decided twice even if two believe that they lead.

use std::sync::Arc;

use arc_swap::ArcSwap;
use holdgate_config::{Routing, Settings};
use holdgate_ledger::{Ledger, LedgerError, Snapshot};
use holdgate_registry::{ControlError, Label, Registry, Result};
use holdgate_reports::{Looks, Reports};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::change::Change;
use crate::offline::OfflineRollbacks;
use crate::routing;

/// How often a change is tried. A conflict means that another replica committed first, so retries
/// run out only under heavy contention.
const MOST_TRIES: usize = 32;

/// Commits changes and publishes their routing. Clones share one state.
#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) ledger: Ledger,
    pub(crate) routing: Arc<ArcSwap<Routing>>,
    pub(crate) published: watch::Sender<Arc<Registry>>,
    stored: Arc<Mutex<Stored>>,
    /// The label that new experiments get.
    pub(crate) label: Label,
}

/// What the ledger holds. It is also what is published, unless a rollback was made offline.
pub(crate) struct Stored {
    pub(crate) registry: Arc<Registry>,
    /// The registry has every decision before this position.
    pub(crate) seen: u64,
    pub(crate) offline: OfflineRollbacks,
}

/// The write lock, held from drawing up a change until it is in force. A rollback waits for it, so
/// its holder may wait for nothing but the write itself, and never for a read of the ledger.
pub(crate) type WriteGuard = OwnedMutexGuard<Stored>;

/// Runs `attempt` again after each write conflict, up to [`MOST_TRIES`] times in all.
pub(crate) async fn retry_on_conflict<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for _ in 1..MOST_TRIES {
        match attempt().await {
            Err(ControlError::Ledger(error)) if error.is_write_conflict() => {}
            result => return result,
        }
    }
    attempt().await
}

impl Writer {
    /// Resumes from the ledger. No route is served until the first commit.
    pub(crate) async fn open(
        settings: &Arc<Settings>,
        ledger: Ledger,
        label: Label,
    ) -> Result<Self> {
        let registry = Arc::new(Registry::from_log(&ledger.query(Snapshot::decisions).await?)?);
        let offline = OfflineRollbacks::load(&ledger)?;
        let routeless = routing::build(settings, &Registry::default())?;
        Ok(Self {
            ledger,
            routing: Arc::new(ArcSwap::from_pointee(routeless)),
            published: watch::Sender::new(offline.applied_to(&registry, settings)),
            stored: Arc::new(Stored { registry, seen: 0, offline }.into()),
            label,
        })
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.routing.load().settings)
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        Arc::clone(&self.published.borrow())
    }

    pub(crate) fn reports(&self, looks: Looks) -> Reports {
        Reports::new(self.ledger.clone(), self.registry(), self.settings(), self.label, looks)
    }

    /// The registry with every decision that other replicas have made by now.
    pub(crate) async fn latest_registry(&self) -> Arc<Registry> {
        if self.ledger.is_shared() { self.begin().await.1.registry } else { self.registry() }
    }

    /// An empty change to what is published. Only one from [`Self::begin`] may be committed.
    pub(crate) fn draft(&self) -> Change {
        let mut change = Change::new(self.registry(), self.settings(), self.label);
        change.has_older_replicas = self.ledger.has_older_replicas();
        change
    }

    pub(crate) async fn lock(&self) -> WriteGuard {
        Arc::clone(&self.stored).lock_owned().await
    }

    pub(crate) async fn begin(&self) -> (WriteGuard, Change) {
        self.ledger.copy_latest_decisions().await;
        let mut guard = self.lock().await;
        // If this fails, so does any commit that it would have changed.
        _ = self.follow(&mut guard);
        (guard, self.draft())
    }

    /// Draws up a change with `draw` and commits it.
    pub(crate) async fn write<T>(&self, draw: impl Fn(&mut Change) -> Result<T>) -> Result<T> {
        retry_on_conflict(|| async {
            let (guard, mut change) = self.begin().await;
            let answer = draw(&mut change)?;
            self.commit(guard, change).await.map(|()| answer)
        })
        .await
    }

    pub(crate) async fn commit(&self, mut guard: WriteGuard, change: Change) -> Result<()> {
        if !self.ledger.is_shared() {
            routing::build(&change.settings, &change.registry)?;
        }
        let writer = self.clone();
        // This is a task of its own, so that a caller who hangs up leaves no stored change
        // unapplied.
        let stored = tokio::spawn(async move {
            if !change.events.is_empty() {
                writer.check_connected(&guard)?;
                change.needs_format_2.map_or(Ok(()), |it| writer.ledger.check_upgraded(it))?;
                writer.ledger.decide(&change.events, guard.seen).await?;
                guard.registry = change.registry;
            }
            writer.publish(&guard, &change.settings);
            drop(guard);
            change.news.iter().for_each(|line| tracing::info!("{line}"));
            Ok(())
        });
        stored.await?
    }

    pub(crate) fn publish(&self, stored: &Stored, settings: &Arc<Settings>) {
        let registry = stored.offline.applied_to(&stored.registry, settings);
        let (routing, problems) =
            routing::build_over(settings, &registry, Some(&self.routing.load()));
        for problem in problems {
            tracing::error!("this replica keeps a route as it was: {problem}");
        }
        self.routing.store(routing.into());
        self.published.send_replace(registry);
    }

    /// Puts in force the decisions that this replica has copied from the others.
    pub(crate) fn follow(&self, stored: &mut Stored) -> Result<()> {
        let Some((decisions, position)) = self.ledger.copied_decisions(stored.registry.decisions)
        else {
            return Ok(());
        };
        if !decisions.is_empty() {
            stored.registry = Registry::clone(&stored.registry).after(&decisions)?.into();
            self.publish(stored, &self.settings());
        }
        stored.seen = position;
        Ok(())
    }

    /// Why this replica may not make a result final now: it, or another replica, is behind.
    pub(crate) fn replica_behind(&self, stored: &Stored) -> Option<String> {
        let cut_off = self.check_connected(stored).err().map(|error| error.to_string());
        self.ledger.behind().filter(|_| self.ledger.is_shared()).or(cut_off)
    }

    /// Fails where this replica's routes may differ from the ledger's.
    pub(crate) fn check_connected(&self, stored: &Stored) -> Result<(), LedgerError> {
        match self.ledger.database_fault() {
            Some(fault) => Err(LedgerError::Unreachable(fault)),
            None if stored.offline.is_empty() => Ok(()),
            None => Err(LedgerError::Behind("it has yet to take this replica's rollback".into())),
        }
    }
}
