//! [`Ledger`], the handle through which the rest of the program records, commits and reads events.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use holdgate_store::data_dir::{self, DataDir};
use holdgate_store::log::{Appender, Reader};
use holdgate_store::texts::Texts;
use holdgate_store::{At, lock};
use tokio::sync::oneshot;

use crate::error::Result;
use crate::pipeline::{self, Destination, Queues, Request};
use crate::replica::Link;
use crate::{CallId, Event, Gap, LedgerError, Micros, Tally, Views, folder, format};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The number of events between two checkpoints of the views, which a start may have to replay.
    pub checkpoint_events: u64,
    pub segment_bytes: u64,
    /// The most bytes that may wait for the disk before new calls, or new commits, are refused.
    pub backlog_bytes: usize,
    /// A write that takes longer than this is a fault, until it ends.
    pub stall_after: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            // This many jobs fill a hash table of 2¹⁵ slots.
            checkpoint_events: 28_672,
            segment_bytes: 64 << 20,
            backlog_bytes: 64 << 20,
            stall_after: Duration::from_secs(5),
        }
    }
}

/// A handle to the ledger, which its clones share. Call [`Ledger::close`] to be sure that
/// everything is on disk.
#[derive(Clone)]
pub struct Ledger(Arc<Open>);

struct Open {
    queues: Arc<Queues>,
    tally: Arc<Tally>,
    texts: Texts,
    options: Options,
    /// The link to the shared database, or `None` if this process has the log to itself.
    link: Option<Arc<Link>>,
    writer: std::thread::Thread,
    /// The lock that is held during a compaction.
    retention_lock: Mutex<()>,
    running: Mutex<Option<(JoinHandle<Result<()>>, DataDir)>>,
}

impl Ledger {
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        let dir = DataDir::open(path)?;
        let mut reader = Reader::open(&dir.log())?;
        let reached = data_dir::reached(path);
        // Opening deletes views that do not match the log, so a truncated log is refused first.
        if reader.last_file().end < reached {
            folder::check_length(path, reader.intact_end(reader.start())?, reached)?;
        }
        let views = Views::open(&dir.views(), reader.reopen()?, options.checkpoint_events)?;
        let end = reader.intact_end(views.position())?;
        folder::check_length(path, end, reached)?;
        let appender = Appender::open(&reader, end, options.segment_bytes)?;
        let mut views = views.resume(end)?;
        let (tally, queues) = (views.share_tally(), Arc::new(Queues::default()));
        if dir.mark_running()? {
            tracing::warn!("the last run did not stop in good order; its last calls may be lost");
            queues.note_gap(views.gap_until(crate::now()));
        }
        let (batches, fold) = pipeline::start_fold(Arc::clone(&queues), views).at(path)?;
        let writer = pipeline::start_writer(
            Arc::clone(&queues),
            appender,
            batches,
            Destination::Folder(path.into()),
            vec![fold],
        );
        Ok(Self::new(dir, options, queues, tally, None, writer.at(path)?))
    }

    pub(crate) fn new(
        dir: DataDir,
        options: Options,
        queues: Arc<Queues>,
        tally: Arc<Tally>,
        link: Option<Arc<Link>>,
        thread: JoinHandle<Result<()>>,
    ) -> Self {
        let shared = link.as_ref().map(|link| Texts::in_database(link.database.url.clone()));
        let texts = shared.unwrap_or_else(|| Texts::in_folder(dir.texts()));
        let (writer, running) = (thread.thread().clone(), Mutex::new(Some((thread, dir))));
        let retention_lock = Mutex::default();
        Self(Arc::new(Open {
            queues,
            tally,
            texts,
            options,
            link,
            writer,
            retention_lock,
            running,
        }))
    }

    pub(crate) fn link(&self) -> Option<&Link> {
        self.0.link.as_deref()
    }

    pub(crate) fn retention_lock(&self) -> &Mutex<()> {
        &self.0.retention_lock
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.0.queues.is_closing.load(Ordering::Relaxed) {
            Err(LedgerError::Closed)
        } else {
            Ok(())
        }
    }

    /// Returns a recorder with a queue of its own, for a thread that records calls.
    pub fn recorder(&self) -> Recorder {
        let buffer = Arc::default();
        lock(&self.0.queues.buffers).push(Arc::clone(&buffer));
        let (counter, suffix) = (AtomicU64::new(rand::random()), rand::random());
        Recorder { buffer, counter, suffix }
    }

    fn submit(&self, request: Request) {
        if let Some(requests) = lock(&self.0.queues.requests).as_mut() {
            requests.push(request, self.0.options.backlog_bytes);
        }
        self.0.writer.unpark();
    }

    /// Queues `events` now, and resolves once they and all earlier ones are on disk. They are
    /// stored all together or not at all. A replica waits for the database too, if that answers.
    pub fn commit(&self, events: &[Event]) -> impl Future<Output = Result<()>> + Send + use<> {
        let (done, answer) = oneshot::channel();
        match format::encode_group(events) {
            Ok(records) => self.submit(Request::Commit { records, done }),
            Err(error) => _ = done.send(Err(error)),
        }
        async { answer.await.unwrap_or(Err(LedgerError::Closed)) }
    }

    /// Runs `query` on the fold thread, once everything recorded so far is folded. It blocks every
    /// other read, so it should only copy data out. Reports use [`Self::query`].
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Views) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, answer) = oneshot::channel();
        let run = |views: &mut Views| {
            let answer = query(views);
            if let Err(LedgerError::Views(_)) = answer {
                views.discard();
            }
            answer
        };
        self.submit(Request::Read(Box::new(move |views| _ = done.send(views.and_then(run)))));
        answer.await.unwrap_or(Err(LedgerError::Closed))
    }

    /// A new handle to the encrypted texts, which lie apart from the log.
    pub fn texts(&self) -> Texts {
        self.0.texts.clone()
    }

    pub fn tally(&self) -> &Tally {
        &self.0.tally
    }

    /// Bytes of calls that the disk has refused so far. While there are any, figures lack them.
    pub fn backlog(&self) -> usize {
        self.0.queues.backlog.load(Ordering::Relaxed)
    }

    /// Whether another call could be kept, while the disk refuses or stalls.
    pub fn has_room(&self, recorder: &Recorder) -> bool {
        self.backlog() + lock(&recorder.buffer).len() < self.0.options.backlog_bytes
    }

    /// Counts a call that ended without room for it. The count is stored once the disk is back.
    pub fn leave_unrecorded(&self, ended: Micros) {
        self.0.queues.note_gap(Gap::unrecorded_call(ended));
    }

    /// Why events cannot be written or folded right now.
    pub fn fault(&self) -> Option<String> {
        let queues = &self.0.queues;
        let written = lock(&queues.write_fault).clone();
        written.or_else(|| self.stall()).or_else(|| lock(&queues.fold_fault).clone())
    }

    pub(crate) fn stall(&self) -> Option<String> {
        let busy = lock(&self.0.queues.busy_since).map(|since| since.elapsed());
        let seconds = busy.filter(|busy| *busy > self.0.options.stall_after)?.as_secs();
        Some(format!("the ledger has stalled: a write has been under way for {seconds} s"))
    }

    /// Writes what is queued, and unlocks the folder. It blocks until then.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }
}

impl Open {
    fn close(&self) -> Result<()> {
        let Some((thread, dir)) = lock(&self.running).take() else { return Ok(()) };
        self.queues.is_closing.store(true, Ordering::Release);
        self.writer.unpark();
        let written = thread.join().unwrap_or(Err(LedgerError::Closed));
        drop(lock(&self.retention_lock));
        written?;
        if self.link.is_some() { Ok(()) } else { Ok(dir.mark_stopped()?) }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("{error}");
        }
    }
}

/// Queues events without waiting. It does not wake the writer, which polls the queue.
#[derive(Debug)]
pub struct Recorder {
    buffer: Arc<Mutex<Vec<u8>>>,
    counter: AtomicU64,
    suffix: [u8; 4],
}

impl Recorder {
    pub fn record(&self, event: &Event) {
        if let Err(error) = format::encode(&mut lock(&self.buffer), event, false) {
            tracing::error!(%error, "an event was not recorded");
        }
    }

    pub fn next_call_id(&self) -> CallId {
        // An odd step visits every value once, and spreads neighbours over the index.
        let count = self.counter.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed);
        let mut id = [0; 12];
        id[..8].copy_from_slice(&count.to_le_bytes());
        id[8..].copy_from_slice(&self.suffix);
        CallId(id)
    }
}
