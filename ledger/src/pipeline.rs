//! The two threads behind a ledger: the writer appends queued events to the log and syncs it, and
//! the fold applies them to the views.

use std::mem::take;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use holdgate_store::log::{Appender, frame};
use holdgate_store::{FORMAT, data_dir, lock};
use tokio::sync::oneshot;

use crate::error::Result;
use crate::replica::Link;
use crate::views::Watermark;
use crate::{Event, Gap, LedgerError, Views, format};

/// The writer gathers for half of the 50 ms within which a call is on disk; the other half is the
/// disk's.
const GATHER: Duration = Duration::from_millis(25);
/// The pause between retries while writes to the disk fail.
const RETRY: Duration = Duration::from_millis(250);
const LARGE_BACKLOG: usize = 1 << 16;
/// How often calls that nobody waits for are folded. Folding seldom disturbs fewer calls in flight.
const FOLD_EVERY: Duration = Duration::from_millis(200);
const ENOUGH_TO_FOLD: usize = 256 << 10;
/// How far the fold may fall behind before the writer waits for it.
const UNFOLDED_BATCHES: usize = 1024;
/// How often the writer saves the log's length, by which a truncated log is detected.
const NOTE_EVERY: Duration = Duration::from_secs(10);

pub(crate) type Query = Box<dyn FnOnce(Result<&mut Views>) + Send>;
pub(crate) type Done = oneshot::Sender<Result<()>>;

pub(crate) enum Request {
    Commit { records: Vec<u8>, done: Done },
    Read(Query),
}

#[derive(Default)]
pub(crate) struct Requests {
    waiting: Vec<Request>,
    bytes: usize,
}

impl Requests {
    /// Queues `request`, but refuses a commit once `most_bytes` are waiting. A commit stays queued
    /// when its sender hangs up, so a stall would otherwise grow the queue without limit.
    pub(crate) fn push(&mut self, request: Request, most_bytes: usize) {
        match request {
            Request::Commit { records, done } if !records.is_empty() => {
                if self.bytes >= most_bytes {
                    let cause = "too much is waiting for the disk already".into();
                    _ = done.send(Err(LedgerError::Unwritable(cause)));
                    return;
                }
                self.bytes += records.len();
                self.waiting.push(Request::Commit { records, done });
            }
            request @ (Request::Commit { .. } | Request::Read(_)) => self.waiting.push(request),
        }
    }
}

pub(crate) struct Queues {
    /// Each recorder has a buffer of its own.
    pub(crate) buffers: Mutex<Vec<Arc<Mutex<Vec<u8>>>>>,
    /// The waiting commits and reads, or `None` once the writer has stopped.
    pub(crate) requests: Mutex<Option<Requests>>,
    /// A gap that covers everything missing from the log and not yet noted in it.
    gap: Mutex<Option<Gap>>,
    pub(crate) backlog: AtomicUsize,
    pub(crate) is_closing: AtomicBool,
    /// When the writer began the round that it is in.
    pub(crate) busy_since: Mutex<Option<Instant>>,
    pub(crate) write_fault: Mutex<Option<String>>,
    pub(crate) fold_fault: Mutex<Option<String>>,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            buffers: Mutex::default(),
            requests: Mutex::new(Some(Requests::default())),
            gap: Mutex::default(),
            backlog: AtomicUsize::new(0),
            is_closing: AtomicBool::new(false),
            busy_since: Mutex::default(),
            write_fault: Mutex::default(),
            fold_fault: Mutex::default(),
        }
    }
}

impl Queues {
    pub(crate) fn note_gap(&self, gap: Gap) {
        let mut noted = lock(&self.gap);
        *noted = Some(gap.joined(*noted));
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) position: u64,
    pub(crate) records: Vec<u8>,
    /// The positions that another process recorded, in order.
    pub(crate) elsewhere: Vec<Range<u64>>,
    /// The log's watermark once these records are in it. Only replicas have one.
    pub(crate) watermark: Option<Watermark>,
    pub(crate) queries: Vec<Query>,
}

/// Starts the fold thread, which ends once every sender has been dropped.
pub(crate) fn start_fold(
    queues: Arc<Queues>,
    views: Views,
) -> std::io::Result<(SyncSender<Batch>, JoinHandle<()>)> {
    let (batches, inbox) = sync_channel(UNFOLDED_BATCHES);
    let thread = thread::Builder::new().name("ledger-fold".into());
    Ok((batches, thread.spawn(move || fold(&queues, views, &inbox))?))
}

/// What the writer's appender writes to.
pub(crate) enum Destination {
    /// The log of this data folder.
    Folder(PathBuf),
    /// A replica's spool, which this link sends on.
    Spool(Arc<Link>),
}

/// Starts the writer thread. Before it ends, it joins the threads in `behind`.
pub(crate) fn start_writer(
    queues: Arc<Queues>,
    appender: Appender,
    batches: SyncSender<Batch>,
    destination: Destination,
    behind: Vec<JoinHandle<()>>,
) -> std::io::Result<JoinHandle<Result<()>>> {
    thread::Builder::new().name("ledger-write".into()).spawn(move || {
        let (folder, link) = match destination {
            Destination::Folder(path) => (Some(path), None),
            Destination::Spool(link) => (None, Some(link)),
        };
        let own = folder.as_ref().or(link.as_ref().map(|link| &link.folder));
        let is_older = |path: &&PathBuf| data_dir::format_of(path).ok() != Some(Some(FORMAT));
        let writer = Writer {
            older_folder: own.filter(is_older).cloned(),
            folder,
            last_note: (Instant::now(), appender.end()),
            queues,
            appender,
            batches,
            link: link.clone(),
            unwritten: Vec::new(),
            unfolded: Batch::default(),
            last_fold: Instant::now(),
        };
        let result = writer.run();
        link.inspect(|link| link.close(result.is_ok()));
        behind.into_iter().for_each(|thread| _ = thread.join());
        result
    })
}

struct Writer {
    /// The folder that is written to, until it is marked with this release's format.
    older_folder: Option<PathBuf>,
    folder: Option<PathBuf>,
    /// When the log's length was last considered, and what it was.
    last_note: (Instant, u64),
    queues: Arc<Queues>,
    appender: Appender,
    batches: SyncSender<Batch>,
    link: Option<Arc<Link>>,
    /// Records that wait to be written. Calls stay here for as long as writes to the disk fail.
    unwritten: Vec<u8>,
    /// These records are on disk, and not yet given to the fold.
    unfolded: Batch,
    last_fold: Instant,
}

impl Writer {
    fn run(mut self) -> Result<()> {
        while !self.queues.is_closing.load(Ordering::Acquire) {
            let started = Instant::now();
            let requests = lock(&self.queues.requests).as_mut().map(take);
            *lock(&self.queues.busy_since) = Some(started);
            let written = self.write(requests.unwrap_or_default().waiting);
            self.probe_after_fault();
            self.note_earlier_length();
            *lock(&self.queues.busy_since) = None;
            let pause = if written.is_ok() { GATHER } else { RETRY };
            thread::park_timeout(pause.saturating_sub(started.elapsed()));
        }
        let requests = lock(&self.queues.requests).take();
        self.write(requests.unwrap_or_default().waiting).map_err(|cause| {
            let unrecorded = lock(&self.queues.gap).map_or(0, |gap| gap.unrecorded_calls);
            let lost = frame::payloads(&self.unwritten).count() as u64 + unrecorded;
            LedgerError::Unwritable(format!("{cause}; {lost} calls were not recorded"))
        })?;
        self.note_length(self.appender.end());
        // The stop marker gets a write of its own, which proves that all earlier writes were
        // complete.
        format::encode(&mut self.unwritten, &Event::Stopped(crate::now()), false)?;
        self.write(Vec::new()).map_err(LedgerError::Unwritable)
    }

    /// Writes the recorders' buffers, and then `requests`. The buffers are drained after `requests`
    /// were taken, so each request follows every call that was recorded before it.
    fn write(&mut self, requests: Vec<Request>) -> Result<(), String> {
        let began = crate::now();
        for buffer in lock(&self.queues.buffers).iter() {
            self.unwritten.append(&mut lock(buffer));
        }
        let calls_end = self.unwritten.len();
        let gap = lock(&self.queues.gap).take();
        if let Some(gap) = gap {
            _ = format::encode(&mut self.unwritten, &Event::Gap(gap), false);
        }
        let (mut commits, mut queries) = (Vec::new(), Vec::new());
        for request in requests {
            match request {
                Request::Commit { mut records, done } => {
                    self.unwritten.append(&mut records);
                    commits.push(done);
                }
                Request::Read(query) => queries.push(query),
            }
        }
        let position = self.appender.end();
        let result = if self.unwritten.is_empty() { Ok(()) } else { self.append() };
        let records = match result {
            Ok(()) => take(&mut self.unwritten),
            Err(_) => {
                self.unwritten.truncate(calls_end);
                gap.into_iter().for_each(|gap| self.queues.note_gap(gap));
                Vec::new()
            }
        };
        if let Some(calls) = gap.map(|gap| gap.unrecorded_calls).filter(|calls| *calls > 0)
            && result.is_ok()
        {
            tracing::warn!(calls, "calls went unrecorded; spend and running tests are incomplete");
        }
        self.queues.backlog.store(self.unwritten.len(), Ordering::Relaxed);
        if let Some(link) = &self.link
            && result.is_ok()
        {
            link.note_spooled(self.appender.end(), began, commits, queries);
        } else {
            let is_awaited = !commits.is_empty();
            for done in commits {
                _ = done.send(result.clone().map_err(LedgerError::Unwritable));
            }
            self.pass_on(Batch { position, records, queries, ..Batch::default() }, is_awaited);
        }
        self.link.iter().for_each(|link| link.release_overdue(&self.batches));
        result
    }

    /// Notes the length of a while ago, so that a torn last write is never taken for a lost log.
    fn note_earlier_length(&mut self) {
        let (at, length) = self.last_note;
        if at.elapsed() >= NOTE_EVERY && length < self.appender.end() {
            self.note_length(length);
            self.last_note = (Instant::now(), self.appender.end());
        }
    }

    fn note_length(&self, length: u64) {
        // If this write fails, the earlier note is still true.
        self.folder.iter().for_each(|folder| _ = data_dir::note_reached(folder, length));
    }

    fn pass_on(&mut self, mut batch: Batch, is_awaited: bool) {
        if !self.unfolded.records.is_empty() {
            self.unfolded.records.append(&mut batch.records);
            batch = Batch { queries: batch.queries, ..take(&mut self.unfolded) };
        }
        let is_due = is_awaited
            || batch.records.len() >= ENOUGH_TO_FOLD
            || self.last_fold.elapsed() >= FOLD_EVERY;
        if batch.queries.is_empty() && (batch.records.is_empty() || !is_due) {
            self.unfolded = batch;
        } else {
            self.last_fold = Instant::now();
            _ = self.batches.send(batch);
        }
    }

    fn append(&mut self) -> Result<(), String> {
        // Checksumming a full backlog takes far longer than a probe that shows the disk still
        // fails.
        let is_large = self.queues.backlog.load(Ordering::Relaxed) > LARGE_BACKLOG;
        let probed = if is_large { self.appender.probe() } else { Ok(()) };
        let ready = probed.and_then(|()| self.raise_format_if_needed());
        let result = ready.and_then(|()| self.appender.append(&mut self.unwritten));
        self.report(result)
    }

    /// A folder keeps its older format for as long as it can, so that a start which fails leaves it
    /// to the release that wrote it.
    fn raise_format_if_needed(&mut self) -> std::io::Result<()> {
        if let Some(folder) = &self.older_folder
            && format::needs_format_2(&self.unwritten)
        {
            data_dir::raise_format(folder).map_err(std::io::Error::other)?;
            self.older_folder = None;
        }
        Ok(())
    }

    /// Probes the disk after a write fault, as a server that is not ready may get no call whose
    /// write would clear it.
    fn probe_after_fault(&mut self) {
        if self.unwritten.is_empty() && lock(&self.queues.write_fault).is_some() {
            let result = self.appender.probe();
            _ = self.report(result);
        }
    }

    fn report(&self, result: std::io::Result<()>) -> Result<(), String> {
        let result = result.map_err(|error| error.to_string());
        let fault = result.clone().err().map(|cause| LedgerError::Unwritable(cause).to_string());
        let earlier = std::mem::replace(&mut *lock(&self.queues.write_fault), fault.clone());
        match (earlier, fault) {
            (None, Some(fault)) => tracing::error!("{fault}; calls wait in memory"),
            (Some(_), None) => tracing::info!("the ledger can be written again"),
            _ => {}
        }
        result
    }
}

fn fold(queues: &Queues, mut views: Views, inbox: &Receiver<Batch>) {
    let mut fault = None;
    for batch in inbox {
        if fault.is_none()
            && let Err(error) = views.fold_batch(batch.position, &batch.records, &batch.elsewhere)
        {
            tracing::error!(%error, "figures are unavailable; calls are still recorded");
            views.discard();
            *lock(&queues.fold_fault) = Some(error.to_string());
            fault = Some(error);
        }
        batch.watermark.into_iter().for_each(|watermark| views.set_watermark(watermark));
        for query in batch.queries {
            query(fault.as_ref().map_or(Ok(&mut views), |fault| Err(as_told_to_readers(fault))));
        }
        if fault.is_none() {
            views.release_ended_trials();
        }
    }
}

/// Returns the error that readers get after `fault`. A restart repairs every fault of the fold
/// except a record from a newer release.
fn as_told_to_readers(fault: &LedgerError) -> LedgerError {
    if let LedgerError::Newer { path, found, known } = fault {
        return LedgerError::Newer { path: path.clone(), found: *found, known: *known };
    }
    LedgerError::Views(fault.to_string())
}
