//! A ledger that shares its log with others through PostgreSQL.
//!
//! The writer appends to a spool on the local disk. A third thread sends the spool to the database,
//! and copies the database's log into a local mirror, which the fold reads like any other log.

mod exchange;
mod link;
mod mirror;
mod spool;

use std::path::Path;
use std::sync::Arc;
use std::thread;

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use utoipa::ToSchema;

use self::exchange::Exchange;
pub(crate) use self::link::Link;
use self::link::Proposal;
use self::mirror::Mirror;
use self::spool::Spools;
use crate::data_dir::{DataDir, REPLICAS_FOLDER, is_ledger, read_file, replace_file};
use crate::error::{At, Result};
use crate::log::{Reader, frame};
use crate::pipeline::{self, Queues};
use crate::views::Horizon;
use crate::{Database, Event, Ledger, LedgerError, Micros, Options, Replica, Views};

const MOST_REPLICAS_PER_FOLDER: u32 = 1000;
const UNHEARD_FILE: &str = "UNHEARD";

/// All replicas, as one of them last saw them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Replicas {
    /// The replica that answers.
    pub id: String,
    #[serde(rename = "acting")]
    pub is_acting: bool,
    /// Why it cannot use the database.
    pub database_fault: Option<String>,
    /// What it has recorded and not yet sent.
    pub spooled_bytes: u64,
    pub replicas: Vec<Replica>,
}

/// The first numbered folder that no other replica has locked.
fn free_folder(path: &Path) -> Result<DataDir> {
    is_ledger(path)?;
    let open = |number: u32| DataDir::open(&path.join(REPLICAS_FOLDER).join(number.to_string()));
    let mut tries = (1..=MOST_REPLICAS_PER_FOLDER).map(open);
    let free = tries.find(|tried| !matches!(tried, Err(LedgerError::Locked(_))));
    free.unwrap_or_else(|| Err(LedgerError::Locked(path.into())))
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
    let mut exchange = Exchange::new(Arc::clone(&link), Arc::clone(&queues), spools, mirror);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().at(path)?;
    let horizon = runtime.block_on(exchange.begin())?;
    if views.kept_end() < Reader::open(&dir.log())?.kept_end() {
        views = open_views()?;
    }
    horizon.clone().into_iter().for_each(|horizon| views.set_horizon(horizon));
    let mut views = views.resume(exchange.mirror_end())?;
    views.set_horizon(horizon.unwrap_or(Horizon::at(Micros::MIN)));
    let tally = views.share_tally();
    link.begin_waiting();
    let (batches, fold) = pipeline::start_fold(Arc::clone(&queues), views).at(path)?;
    let (thread, mirrored) = (thread::Builder::new().name("ledger-link".into()), batches.clone());
    let thread = thread.spawn(move || runtime.block_on(exchange.run(mirrored))).at(path)?;
    let (link, behind) = (Some(link), vec![thread, fold]);
    let writer =
        pipeline::start_writer(Arc::clone(&queues), appender, batches, link.clone(), behind);
    Ok(Ledger::new(dir, options, queues, tally, link, writer.at(path)?))
}

impl Ledger {
    /// Opens one replica of the database's ledger, in a folder of its own under `path`. One that has
    /// joined before also starts while the database is down.
    pub fn join(path: &Path, options: Options, database: Database) -> Result<Self> {
        // The caller's thread may be driving a runtime already.
        let started = thread::scope(|scope| scope.spawn(|| start(path, options, database)).join());
        started.unwrap_or(Err(LedgerError::Closed))
    }

    pub fn is_shared(&self) -> bool {
        self.link().is_some()
    }

    /// Like [`Self::commit`], for events that were drawn up from the log as far as `seen`. A replica
    /// stores them in the database or not at all, and fails if another has decided anything since.
    pub async fn decide(&self, events: &[Event], seen: u64) -> Result<()> {
        let Some(link) = self.link() else { return self.commit(events).await };
        let (done, answer) = oneshot::channel();
        link.propose(Proposal { records: frame::encode_group(events)?, seen, done });
        answer.await.unwrap_or(Err(LedgerError::Closed))
    }

    /// Whether this process is the one that acts unasked. A ledger of its own always is.
    pub fn acting(&self) -> watch::Receiver<bool> {
        self.link().map_or_else(|| watch::channel(true).1, |link| link.acting.subscribe())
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

    /// The others that may be serving without the database. After a day, one is taken for dead.
    pub fn silent_replicas(&self) -> Vec<Replica> {
        self.link().map(Link::silent).unwrap_or_default()
    }

    /// `None` for a ledger of its own.
    pub fn replicas(&self) -> Option<Replicas> {
        self.link().map(Link::replicas)
    }

    /// Keeps a text on this replica's disk about what the database has yet to be told.
    pub fn keep_unheard(&self, text: &str) -> Result<()> {
        self.link().map_or(Ok(()), |link| replace_file(&link.folder, UNHEARD_FILE, text))
    }

    pub fn unheard(&self) -> Result<Option<String>> {
        self.link().map_or(Ok(None), |link| read_file(&link.folder, UNHEARD_FILE))
    }
}
