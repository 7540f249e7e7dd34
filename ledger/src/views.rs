//! Everything that is derived from the log.
//!
//! The log is folded in runs of a fixed number of events. The current, open run lives in memory. At
//! a checkpoint it is written to a segment file, and the small state that outlives runs is saved
//! beside it.
//!
//! [`Views`] belongs to the thread that folds: `fold` says what each event does to it. Reports read
//! a [`Snapshot`] of it.

mod agents;
mod audits;
mod checkpoint;
mod compaction;
mod costliest;
mod evidence;
mod facets;
mod failures;
mod first_calls;
mod fold;
mod gaps;
mod health;
mod job;
mod job_detail;
mod left_out;
mod looks;
mod milestones;
mod outcomes;
mod periods;
mod postings;
mod records;
mod retention_filter;
mod roll_ups;
mod route_apis;
mod route_history;
mod series;
mod settle;
mod shadow;
mod shares;
mod snapshot;
mod spend;
mod spend_rows;
mod split;
mod sums;
mod tables;
mod trial;
mod turns;
mod workloads;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use holdgate_store::checkpoint::Checkpoints;
use holdgate_store::lock;
use holdgate_store::log::{Reader, frame};
use serde::{Deserialize, Serialize};

pub use self::agents::{AgentJob, AgentJobs};
use self::checkpoint::LAYOUT;
pub use self::costliest::CostlyJob;
pub use self::evidence::Evidence;
pub use self::first_calls::{FirstCalls, LatestFailure};
pub(crate) use self::gaps::{Watermark, whole_until};
pub use self::health::{ArmHealth, Failing, LastError};
use self::job::Job;
pub use self::job_detail::{JobDetail, JobInTrial};
pub use self::left_out::LeftOut;
pub use self::milestones::Milestone;
pub use self::periods::{CostSums, Period};
use self::postings::Postings;
use self::records::Records;
pub use self::series::GroupBy;
use self::series::SeriesTable;
pub use self::settle::{CallScan, Unsettled};
use self::shadow::ShadowView;
pub use self::shadow::{MirroredJob, Mirroring, PairLog, Pairs, ReviewPair, ShadowLook};
use self::snapshot::Readable;
pub use self::snapshot::Snapshot;
pub use self::spend::{DAY, QUARTER, Spend, SpendLine, SpendTrends, Totals};
pub use self::trial::Look;
use self::trial::TrialView;
pub use self::workloads::{CallGroup, JobBucket, Workload, WorkloadKey, WorkloadSums, Workloads};
use crate::error::Result;
use crate::log::ReadEvents;
use crate::tally::Trailing;
use crate::{Calibration, Event, Gap, JobKey, LedgerError, Micros, Tally, format};

/// The state that each checkpoint saves. Changing its shape needs only a new [`tables::VERSION`].
#[derive(Default, Serialize, Deserialize)]
struct State {
    readable: Readable,
    /// The position and fingerprint of the last event before the checkpoint.
    anchor: Option<(u64, u32)>,
    /// Where the open run begins.
    run_start: u64,
    trials: BTreeMap<u32, TrialView>,
    /// What a shadow test has beside its entry in `trials`, in which no job is ever enrolled.
    shadows: BTreeMap<u32, ShadowView>,
    series: SeriesTable,
    keys: HashMap<CompactString, Trailing>,
    calibrations: HashMap<CompactString, Calibration>,
    /// Outcomes whose `response_id` no call has had yet: when each came, and where it is.
    waiting: HashMap<JobKey, Vec<(Micros, u64)>>,
    latest_day: Micros,
    has_reported_responses: bool,
}

type Observer = Box<dyn FnMut(&Event) + Send>;

pub struct Views {
    state: State,
    /// The folder that holds a subfolder of checkpoints for each compaction of the log.
    folder: PathBuf,
    checkpoints: Checkpoints,
    records: Records,
    postings: Postings,
    /// The jobs touched in the open run, and in the one before. Others are replayed from the log.
    jobs: [HashMap<JobKey, Job>; 2],
    events_in_run: u64,
    /// The position of the last event that this process has folded.
    last_event: Option<u64>,
    /// When a checkpoint last failed.
    last_failure: Option<Instant>,
    checkpoint_events: u64,
    tally: Arc<Tally>,
    recalibrated: HashSet<CompactString>,
    observer: Observer,
    watermark: Watermark,
}

impl Views {
    /// Opens the views at the last checkpoint, or empty if that does not match the log.
    pub(crate) fn open(folder: &Path, mut log: Reader, checkpoint_events: u64) -> Result<Self> {
        let path = Self::store_path(folder, &log);
        let resumed = Checkpoints::open::<State>(&path, LAYOUT)
            .map_err(LedgerError::from)
            .and_then(|found| match found {
                Some((_, State { anchor: Some((position, print)), .. }))
                    if log.fingerprint(position) != Some(print) =>
                {
                    Err(LedgerError::Views("they do not match the log".into()))
                }
                found => Ok(found),
            });
        match resumed.inspect_err(|error| tracing::warn!(%error, "rebuilding the views")) {
            Ok(Some((saved, state))) => Ok(Self::new(folder, saved, state, log, checkpoint_events)),
            _ => Self::empty(folder, &path, log, checkpoint_events),
        }
    }

    fn store_path(folder: &Path, log: &Reader) -> PathBuf {
        folder.join(log.kept_end().to_string())
    }

    fn empty(folder: &Path, path: &Path, log: Reader, checkpoint_events: u64) -> Result<Self> {
        // A file may stand where the folder belongs.
        _ = std::fs::remove_file(folder);
        let state = State {
            readable: Readable { position: log.start(), ..Readable::default() },
            ..State::default()
        };
        Ok(Self::new(folder, Checkpoints::create(path, LAYOUT)?, state, log, checkpoint_events))
    }

    fn new(
        folder: &Path,
        checkpoints: Checkpoints,
        state: State,
        log: Reader,
        checkpoint_events: u64,
    ) -> Self {
        // The first reading is what later steps of the system's clock are measured against.
        crate::clock::steady_now(0);
        Self {
            state,
            folder: folder.into(),
            records: Records::new(log, checkpoints.segments().clone()),
            checkpoints,
            last_event: None,
            last_failure: None,
            postings: Postings::default(),
            jobs: Default::default(),
            events_in_run: 0,
            checkpoint_events: checkpoint_events.max(1),
            tally: Arc::new(Tally::new()),
            recalibrated: HashSet::default(),
            observer: Box::new(|_| {}),
            watermark: Watermark::at(Micros::MAX),
        }
    }

    /// The log position of the next event.
    pub fn position(&self) -> u64 {
        self.state.readable.position
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            state: self.state.readable.clone(),
            records: self.records.clone(),
            postings: self.postings.clone(),
            series: self.state.series.all.clone(),
            trials: self.state.trials.iter().map(|(id, view)| (*id, view.history())).collect(),
            watermark: self.watermark.clone(),
        }
    }

    /// The jobs of `agent` that began within `times`, to be read on another thread.
    pub fn agent_jobs(&self, agent: &str, times: Range<Micros>) -> Result<AgentJobs> {
        Ok(AgentJobs::new(agent, times, (&self.jobs[0], self.state.run_start), &self.records))
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        Ok(self.records.log.reopen()?)
    }

    pub(crate) fn set_watermark(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    /// Returns the gap that a crash left between the last event and `restart`.
    pub(crate) fn gap_until(&self, restart: Micros) -> Gap {
        self.state.readable.gaps.of_a_crash(restart)
    }

    /// Shows `observer` each event that this process records from now on, once it is on disk.
    pub fn observe(&mut self, observer: impl FnMut(&Event) + Send + 'static) {
        self.observer = Box::new(observer);
    }

    /// Folds the log from the checkpoint to `end`. If the views turn out to be damaged, it rebuilds
    /// them.
    pub(crate) fn resume(mut self, end: u64) -> Result<Self> {
        match self.catch_up(end) {
            Err(error @ LedgerError::Views(_)) => {
                tracing::warn!(%error, "rebuilding the views");
                let (builder, log) = (self.builder(), self.reader()?);
                drop(self);
                self = builder.views_of(log)?;
                self.catch_up(end)?;
            }
            result => result?,
        }
        self.sweeper()?();
        Ok(self)
    }

    pub(crate) fn catch_up(&mut self, end: u64) -> Result<()> {
        self.records.log = self.reader()?;
        let mut log = self.records.log.clone();
        while self.position() < end {
            let (event, next) = log.read(self.position())?;
            self.fold(&event, next).inspect_err(|_| self.discard())?;
        }
        Ok(())
    }

    pub(crate) fn fold_batch(
        &mut self,
        position: u64,
        records: &[u8],
        mut elsewhere: &[Range<u64>],
    ) -> Result<()> {
        self.records.log.forget_read_ahead();
        for (offset, payload) in frame::payloads(records) {
            let event = format::decode(payload)
                .ok_or_else(|| format::newer(payload, self.records.log.folder().into()))?;
            while elsewhere.first().is_some_and(|it| it.end <= position + offset) {
                elsewhere = &elsewhere[1..];
            }
            match elsewhere.first().is_some_and(|it| it.contains(&(position + offset))) {
                true => self.tally_elsewhere(&event),
                false => (self.observer)(&event),
            }
            self.fold(&event, position + offset + (frame::HEADER + payload.len()) as u64)?;
        }
        let mut shared = lock(&self.tally.calibrations);
        for target in self.recalibrated.drain() {
            shared.extend(self.state.calibrations.get(&target).map(|latest| (target, *latest)));
        }
        Ok(())
    }

    /// Adds another process's call to its key's spend, as the gateway adds only its own calls.
    fn tally_elsewhere(&self, event: &Event) {
        if let Event::Call(call) = event
            && let Some(key) = call.key.as_ref().filter(|_| call.is_proxied())
        {
            self.tally.add_key_spend(key, call.ended(), call.cost.for_limits());
        }
    }

    fn fold(&mut self, event: &Event, next: u64) -> Result<()> {
        let position = self.position();
        self.apply(event, position)?;
        self.state.readable.gaps.observe(event);
        (self.last_event, self.state.readable.position) = (Some(position), next);
        self.events_in_run += 1;
        if self.events_in_run.is_multiple_of(self.checkpoint_events) {
            self.checkpoint();
        }
        Ok(())
    }

    /// Makes the next start rebuild the views.
    pub(crate) fn discard(&mut self) {
        self.checkpoints.set_aside();
    }

    /// Fills the tally from the log so far. From here on the gateway adds its own calls to it.
    pub(crate) fn share_tally(&mut self) -> Arc<Tally> {
        self.tally.keys.clear();
        for (key, spend) in &self.state.keys {
            self.tally.keys.insert(key.clone(), spend.clone());
        }
        lock(&self.tally.calibrations).clone_from(&self.state.calibrations);
        for (id, trial) in &self.state.trials {
            for (job, spent) in trial.spent_out() {
                self.tally.change_job_spend(*job, Some(*id), |known| known.max(*spent));
            }
        }
        Arc::clone(&self.tally)
    }
}
