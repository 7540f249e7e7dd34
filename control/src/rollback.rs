//! Carries out a rollback. It reads no figures, so it waits for nothing but its own write.

use std::sync::Arc;

use holdgate_ledger::{LedgerError, Replica};
use holdgate_registry::{ControlError, Door, Registry, Result, Revision};
use holdgate_reports::RouteView;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{Change, Rollback};
use crate::offline::OfflineRollbacks;
use crate::writer::{Stored, Writer, retry_on_conflict};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RolledBack {
    #[serde(flatten)]
    pub route: RouteView,
    pub changed: bool,
    /// Whether the rollback is in the ledger, which every replica reads. If not, it applies on this
    /// replica alone.
    pub replicated: bool,
    /// Which replicas may not have received the rollback, and why.
    pub warning: Option<String>,
    /// What else the rollback did, such as ending a test or putting back a target that was rolled
    /// back.
    #[serde(default)]
    pub notices: Vec<String>,
}

/// What a rollback would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RollbackPreview {
    /// The revision that it would make.
    pub revision: Revision,
    pub notices: Vec<String>,
}

impl RolledBack {
    fn new(registry: &Registry, route: &str, changed: bool, notices: Vec<String>) -> Result<Self> {
        let route = RouteView::new(registry, route)?;
        Ok(Self { route, changed, replicated: true, warning: None, notices })
    }
}

pub(crate) fn preview(
    mut draft: Change,
    route: &str,
    to: Option<u32>,
) -> Result<Option<RollbackPreview>> {
    if draft.registry.served(route).is_none() {
        return Ok(None);
    }
    let changes = draft.roll_back(route, Rollback { to, if_revision: None })?;
    let revision = draft.registry.route(route)?.current.revision.clone();
    Ok(changes.then_some(RollbackPreview { revision, notices: draft.warnings }))
}

pub(crate) async fn roll_back(
    writer: &Writer,
    route: &str,
    request: Rollback,
    door: Door,
) -> Result<RolledBack> {
    let stored = retry_on_conflict(|| async {
        let (guard, mut change) = writer.begin().await;
        change.door = door;
        // Even to say that nothing needs undoing, a replica has to know the latest revision.
        writer.check_connected(&guard)?;
        let changed = change.roll_back(route, request)?;
        let answer = RolledBack::new(&change.registry, route, changed, change.warnings.clone())?;
        writer.commit(guard, change).await.map(|()| answer)
    });
    match stored.await {
        Err(ControlError::Ledger(why @ (LedgerError::Unreachable(_) | LedgerError::Behind(_)))) => {
            roll_back_offline(writer, route, request, door, &why).await
        }
        answer => {
            Ok(RolledBack { warning: warning_of(&writer.ledger.silent_replicas()), ..answer? })
        }
    }
}

/// Names the replicas that have not been heard from, or returns `None` if there are none.
pub(crate) fn describe_silent(silent: &[Replica]) -> Option<String> {
    let describe = |it: &Replica| {
        let host = it.address.as_ref().unwrap_or(&it.id);
        format!("{host} with the folder {} since {:.0}", it.folder, it.whole_until)
    };
    (!silent.is_empty()).then(|| silent.iter().map(describe).collect::<Vec<_>>().join(", "))
}

fn warning_of(silent: &[Replica]) -> Option<String> {
    describe_silent(silent).map(|silent| {
        format!(
            "The rollback is stored, but not every replica is listening (silent: {silent}). Send it \
             to each of those that still serves."
        )
    })
}

/// Rolls back on this replica alone, and keeps that on its disk until the database is back.
async fn roll_back_offline(
    writer: &Writer,
    route: &str,
    request: Rollback,
    door: Door,
    why: &LedgerError,
) -> Result<RolledBack> {
    let (mut guard, mut change) = writer.begin().await;
    change.door = door;
    let changed = change.roll_back(route, request)?;
    if changed {
        let mut offline = guard.offline.clone();
        offline.add(route, guard.registry.route(route)?, &change.registry.route(route)?.current);
        offline.save(&writer.ledger)?;
        guard.offline = offline;
        writer.publish(&guard, &change.settings);
        tracing::warn!(route, "rolled back on this replica alone, until the database is back");
    }
    let warning = format!(
        "The other replicas have not heard, as {why}. This one tells them what it changed once it \
         can; until then, send the rollback to each of them."
    );
    let answer = RolledBack::new(&writer.registry(), route, changed, change.warnings)?;
    Ok(RolledBack { replicated: false, warning: Some(warning), ..answer })
}

/// Stores the rollbacks that were made offline, if there are any and the database answers.
pub(crate) async fn store_offline(writer: &Writer) {
    let mut guard = writer.lock().await;
    if !guard.offline.is_empty() && writer.ledger.database_fault().is_none() {
        // The ledger reports its own faults, and the next round tries again.
        _ = try_storing_offline(writer, &mut guard).await;
    }
}

async fn try_storing_offline(writer: &Writer, stored: &mut Stored) -> Result<()> {
    writer.ledger.copy_latest_decisions().await;
    writer.follow(stored)?;
    let mut change = writer.draft();
    change.registry = Arc::clone(&stored.registry);
    stored.offline.draw_up(&mut change);
    if !change.events.is_empty() {
        writer.ledger.decide(&change.events, stored.seen).await?;
        stored.registry = change.registry;
    }
    OfflineRollbacks::default().save(&writer.ledger)?;
    stored.offline = OfflineRollbacks::default();
    writer.publish(stored, &change.settings);
    change.news.iter().for_each(|line| tracing::info!("{line}"));
    Ok(())
}
