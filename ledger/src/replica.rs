//! A ledger that shares its log with others through PostgreSQL.
//!
//! The writer appends to a spool on the local disk. A third thread sends the spool to the database,
//! and copies the database's log into a local mirror, which the fold reads like any other log.

mod link;
mod mirror;
mod spool;
mod sync;

use std::path::Path;
use std::sync::Arc;
use std::thread;

use holdgate_store::data_dir::{self, DataDir, REPLICAS_FOLDER};
use holdgate_store::fs::{read_file, replace_file};
use holdgate_store::log::Reader;
use holdgate_store::{At, FORMAT, StoreError};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use utoipa::ToSchema;

pub(crate) use self::link::Link;
use self::link::Proposal;
use self::mirror::Mirror;
use self::spool::Spools;
use self::sync::Synchronizer;
use crate::error::Result;
use crate::pipeline::{self, Destination, Queues};
use crate::views::Watermark;
use crate::{Database, Event, Ledger, LedgerError, Micros, Options, Replica, Views, format};

const MOST_REPLICAS_PER_FOLDER: u32 = 1000;
const OFFLINE_ROLLBACKS_FILE: &str = "UNHEARD";

/// All replicas, as one of them last saw them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replicas {
    /// The id of the replica that gave this answer.
    pub id: String,
    #[serde(rename = "acting")]
    pub is_acting: bool,
    /// Why this replica cannot use the database.
    pub database_fault: Option<String>,
    /// The bytes that this replica has recorded and not yet sent to the database.
    pub spooled_bytes: u64,
    pub replicas: Vec<Replica>,
}

/// The first numbered folder that no other replica has locked.
fn free_folder(path: &Path) -> Result<DataDir> {
    data_dir::format_of(path)?;
    let open = |number: u32| DataDir::open(&path.join(REPLICAS_FOLDER).join(number.to_string()));
    let mut tries = (1..=MOST_REPLICAS_PER_FOLDER).map(open);
    let free = tries.find(|tried| !matches!(tried, Err(StoreError::Locked(_))));
    Ok(free.unwrap_or_else(|| Err(StoreError::Locked(path.into())))?)
}

fn start(path: &Path, options: Options, database: Database) -> Result<Ledger> {
    let dir = free_folder(path)?;
    let open_views =
        || Views::open(&dir.views(), Reader::open(&dir.log())?, options.checkpoint_events);
    let mut views = open_views()?;
    let mirror = Mirror::open(&dir, views.position(), options.segment_bytes)?;
    let (spools, appender) = Spools::open(dir.path(), options.segment_bytes)?;
    let link = Arc::new(Link::new(dir.path(), &spools.own, database));
    let queues = Arc::new(Queues::default());
    let mut synchronizer =
        Synchronizer::new(Arc::clone(&link), Arc::clone(&queues), spools, mirror);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().at(path)?;
    let watermark = runtime.block_on(synchronizer.begin())?;
    if views.kept_end() < Reader::open(&dir.log())?.kept_end() {
        views = open_views()?;
    }
    watermark.clone().into_iter().for_each(|watermark| views.set_watermark(watermark));
    let mut views = views.resume(synchronizer.mirror_end())?;
    views.set_watermark(watermark.unwrap_or(Watermark::at(Micros::MIN)));
    let tally = views.share_tally();
    link.note_decisions(views.snapshot().decisions()?, views.position());
    link.begin_waiting();
    let (batches, fold) = pipeline::start_fold(Arc::clone(&queues), views).at(path)?;
    let (thread, mirrored) = (thread::Builder::new().name("ledger-link".into()), batches.clone());
    let thread = thread.spawn(move || runtime.block_on(synchronizer.run(mirrored))).at(path)?;
    let (spool, behind) = (Destination::Spool(Arc::clone(&link)), vec![thread, fold]);
    let writer = pipeline::start_writer(Arc::clone(&queues), appender, batches, spool, behind);
    Ok(Ledger::new(dir, options, queues, tally, Some(link), writer.at(path)?))
}

impl Ledger {
    /// Opens one replica of the database's ledger, in a folder of its own under `path`. One that
    /// has joined before also starts while the database is down.
    pub fn join(path: &Path, options: Options, database: Database) -> Result<Self> {
        // The caller's thread may be driving a runtime already.
        let started = thread::scope(|scope| scope.spawn(|| start(path, options, database)).join());
        started.unwrap_or(Err(LedgerError::Closed))
    }

    pub fn is_shared(&self) -> bool {
        self.link().is_some()
    }

    /// Like [`Self::commit`], for events that are based on the log up to position `seen`. A replica
    /// stores them in the database or not at all, and fails with a conflict if another has
    /// committed a decision since.
    pub async fn decide(&self, events: &[Event], seen: u64) -> Result<()> {
        let Some(link) = self.link() else { return self.commit(events).await };
        let (done, answer) = oneshot::channel();
        link.propose(Proposal { records: format::encode_group(events)?, seen, done });
        answer.await.unwrap_or(Err(LedgerError::Closed))
    }

    /// Waits until this replica has copied every decision that the database holds, unless the
    /// database does not answer. It does not wait for the fold.
    pub async fn copy_latest_decisions(&self) {
        if self.link().is_some_and(|link| link.fault().is_none()) {
            _ = self.decide(&[], 0).await;
        }
    }

    /// Returns the decisions that this replica has copied, without the first `known`, and the
    /// position up to which that list is complete. Returns `None` if the ledger is not shared.
    pub fn copied_decisions(&self, known: usize) -> Option<(Vec<String>, u64)> {
        self.link().map(|link| link.decisions_after(known))
    }

    /// Whether the database is known to be kept at an earlier format for a replica's sake.
    pub fn has_older_replicas(&self) -> bool {
        self.link().is_some_and(|link| link.fault().is_none() && link.writable_format() < FORMAT)
    }

    /// Whether a replica of the first release may be reading the log.
    pub(crate) fn is_shared_with_format_1(&self) -> bool {
        self.link().is_some_and(|link| link.writable_format() < FORMAT)
    }

    /// Refuses `action`, which begins a sentence, while a replica of an older release may be
    /// reading the log and would not understand it.
    pub fn check_upgraded(&self, action: &str) -> Result<()> {
        match self.is_shared_with_format_1() {
            false => Ok(()),
            true => Err(LedgerError::Behind(format!(
                "a replica still runs an older holdgate. {action} works once all are upgraded"
            ))),
        }
    }

    /// Whether this replica is the leader, which runs background reviews and sends webhooks. A
    /// process whose ledger is not shared always is.
    pub fn leadership(&self) -> watch::Receiver<bool> {
        self.link().map_or_else(|| watch::channel(true).1, |link| link.is_leader.subscribe())
    }

    /// Why the views may lack calls that have ended, here or on another replica.
    pub fn behind(&self) -> Option<String> {
        let for_the_disk = (self.backlog() > 0).then(|| "calls are waiting for the disk".into());
        for_the_disk.or_else(|| self.link()?.behind())
    }

    /// Why this replica cannot use the database right now.
    pub fn database_fault(&self) -> Option<String> {
        self.link()?.fault()
    }

    /// The other replicas that may be serving without the database. After a day, one is taken for
    /// dead.
    pub fn silent_replicas(&self) -> Vec<Replica> {
        self.link().map(Link::silent).unwrap_or_default()
    }

    /// Returns the state of all replicas, or `None` if the ledger is not shared.
    pub fn replicas(&self) -> Option<Replicas> {
        self.link().map(Link::replicas)
    }

    /// Keeps, on this replica's disk, the rollbacks that the database has yet to be told of.
    pub fn save_offline_rollbacks(&self, text: &str) -> Result<()> {
        Ok(self
            .link()
            .map_or(Ok(()), |link| replace_file(&link.folder, OFFLINE_ROLLBACKS_FILE, text))?)
    }

    pub fn offline_rollbacks(&self) -> Result<Option<String>> {
        Ok(self.link().map_or(Ok(None), |link| read_file(&link.folder, OFFLINE_ROLLBACKS_FILE))?)
    }
}
