//! Everything that is derived from the log.
//!
//! The log is folded in runs of a fixed number of events. The open run lives in memory; a full
//! one is written to a file, together with the small state that spans runs.

mod agents;
mod audits;
mod costliest;
mod duplicates;
mod evidence;
mod fold;
mod gaps;
mod health;
mod index;
mod job;
mod left_out;
mod lookup;
mod merge;
mod milestones;
mod periods;
mod postings;
mod reports;
mod roll_ups;
mod route_history;
mod series;
mod settle;
mod shares;
mod shorten;
mod sieve;
mod span;
mod spend;
mod store;
mod trial;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

pub use self::agents::{AgentJob, AgentJobs};
use self::costliest::Costliest;
pub use self::costliest::CostlyJob;
pub use self::evidence::Evidence;
use self::gaps::Gaps;
pub(crate) use self::gaps::{Horizon, whole_until};
pub use self::health::{ArmHealth, Failing, LastError};
use self::index::Index;
use self::job::Job;
pub use self::left_out::LeftOut;
pub use self::lookup::{JobDetail, JobInTrial};
pub use self::milestones::Milestone;
pub use self::periods::{CostSums, Period};
use self::postings::Postings;
use self::route_history::RouteHistory;
pub use self::series::GroupBy;
use self::series::SeriesTable;
pub use self::settle::{CallScan, Unsettled};
pub use self::spend::{DAY, QUARTER, Spend, SpendLine, Totals};
use self::store::Store;
pub use self::trial::Look;
use self::trial::TrialView;
use crate::error::Result;
use crate::log::{Reader, frame};
use crate::pipeline::lock;
use crate::tally::Trailing;
use crate::{Calibration, CallId, Event, JobKey, LedgerError, Micros, Tally};

/// What spans runs. Changing its shape needs only a new [`store::VERSION`].
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Where the next event is.
    position: u64,
    /// The position and fingerprint of the last event before the checkpoint.
    anchor: Option<(u64, u32)>,
    /// Where the open run begins.
    run_start: u64,
    decisions: Vec<u64>,
    dropped_before: Option<Micros>,
    /// From each [`Event::Moved`] to its own position.
    moved: BTreeMap<u64, u64>,
    gaps: Gaps,
    trials: BTreeMap<u32, TrialView>,
    series: SeriesTable,
    route_history: RouteHistory,
    costliest: Costliest,
    keys: HashMap<CompactString, Trailing>,
    calibrations: HashMap<CompactString, Calibration>,
    unsettled: BTreeMap<CompactString, Unsettled>,
    /// Outcomes whose `response_id` no call has had yet: when each came, and where it is.
    waiting: HashMap<JobKey, Vec<(Micros, u64)>>,
    latest_day: Micros,
    unmatched_outcomes: u64,
    has_reported_responses: bool,
    /// Reported calls that the gateway has since recorded too, until they are withdrawn.
    twins: HashSet<CallId>,
}

type Observer = Box<dyn FnMut(&Event) + Send>;

pub struct Views {
    state: State,
    /// Holds a store for each length of the log's kept start.
    folder: PathBuf,
    store: Store,
    log: Reader,
    index: Index,
    postings: Postings,
    /// The jobs touched in the open run, and in the one before. Others are replayed from the log.
    jobs: [HashMap<JobKey, Job>; 2],
    events_in_run: u64,
    checkpoint_events: u64,
    tally: Arc<Tally>,
    recalibrated: HashSet<CompactString>,
    observer: Observer,
    horizon: Horizon,
}

impl Views {
    /// Starts from the last checkpoint, or from nothing where that does not fit the log.
    pub(crate) fn open(folder: &Path, mut log: Reader, checkpoint_events: u64) -> Result<Self> {
        let path = Self::store_path(folder, &log);
        let resumed = Store::open::<State>(&path).and_then(|found| match found {
            Some((_, State { anchor: Some((position, print)), .. }))
                if log.fingerprint(position) != Some(print) =>
            {
                Err(LedgerError::Views("they do not match the log".into()))
            }
            found => Ok(found),
        });
        match resumed.inspect_err(|error| tracing::warn!(%error, "rebuilding the views")) {
            Ok(Some((store, state))) => Ok(Self::new(folder, store, state, log, checkpoint_events)),
            _ => Self::empty(folder, &path, log, checkpoint_events),
        }
    }

    fn store_path(folder: &Path, log: &Reader) -> PathBuf {
        folder.join(log.kept_end().to_string())
    }

    fn empty(folder: &Path, path: &Path, log: Reader, checkpoint_events: u64) -> Result<Self> {
        // In case a file stands in its place.
        _ = std::fs::remove_file(folder);
        let state = State { position: log.start(), ..State::default() };
        Ok(Self::new(folder, Store::create(path)?, state, log, checkpoint_events))
    }

    fn new(folder: &Path, store: Store, state: State, log: Reader, checkpoint_events: u64) -> Self {
        // The first reading is what later steps of the system's clock are measured against.
        crate::clock::steady_now(0);
        Self {
            state,
            folder: folder.into(),
            store,
            log,
            index: Index::default(),
            postings: Postings::default(),
            jobs: Default::default(),
            events_in_run: 0,
            checkpoint_events: checkpoint_events.max(1),
            tally: Arc::new(Tally::new()),
            recalibrated: HashSet::default(),
            observer: Box::new(|_| {}),
            horizon: Horizon::at(Micros::MAX),
        }
    }

    /// Where the next event will be.
    pub fn position(&self) -> u64 {
        self.state.position
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        self.log.reopen()
    }

    /// Shows `observer` each event that this process records from now on, once it is on disk.
    pub fn observe(&mut self, observer: impl FnMut(&Event) + Send + 'static) {
        self.observer = Box::new(observer);
    }

    /// At a start. Damage that this meets in the views makes it begin again from nothing.
    pub(crate) fn resume(mut self, end: u64) -> Result<Self> {
        match self.catch_up(end) {
            Err(error @ LedgerError::Views(_)) => {
                tracing::warn!(%error, "rebuilding the views");
                let (blueprint, log) = (self.blueprint(), self.reader()?);
                drop(self);
                self = blueprint.views_of(log)?;
                self.catch_up(end)?;
            }
            result => result?,
        }
        self.sweeper()?();
        Ok(self)
    }

    pub(crate) fn catch_up(&mut self, end: u64) -> Result<()> {
        self.log = self.log.reopen()?;
        let mut log = self.log.reopen()?;
        while self.state.position < end {
            let (event, next) = log.read(self.state.position)?;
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
        self.log.forget_read_ahead();
        for (offset, payload) in frame::payloads(records) {
            let event = frame::decode(payload)
                .ok_or_else(|| LedgerError::Views("an event does not read back".into()))?;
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

    /// The gateway adds only its own calls to a key's spend.
    fn tally_elsewhere(&self, event: &Event) {
        if let Event::Call(call) = event
            && let Some(key) = call.key.as_ref().filter(|_| call.is_proxied())
        {
            self.tally.add_key_spend(key, call.ended(), call.cost.for_limits());
        }
    }

    fn fold(&mut self, event: &Event, next: u64) -> Result<()> {
        let position = self.state.position;
        self.apply(event, position)?;
        self.state.gaps.observe(event);
        self.state.position = next;
        self.events_in_run += 1;
        if self.events_in_run.is_multiple_of(self.checkpoint_events)
            && let Err(error) = self.checkpoint(position)
        {
            tracing::error!(%error, "the views were not saved; they grow in memory until they are");
        }
        Ok(())
    }

    fn checkpoint(&mut self, last_event: u64) -> Result<()> {
        let run = self.store.write_run(|writer| {
            self.index.write_run(writer)?;
            self.postings.write_run(writer)?;
            agents::write_run(writer, &self.jobs[0], self.state.run_start)
        })?;
        self.state.anchor = self.log.fingerprint(last_event).map(|print| (last_event, print));
        let run_start = std::mem::replace(&mut self.state.run_start, self.state.position);
        self.store
            .save(run, self.events_in_run, &self.state)
            .inspect_err(|_| self.state.run_start = run_start)?;
        self.index.close_run();
        self.postings.close_run();
        self.jobs.swap(0, 1);
        self.jobs[0].clear();
        self.events_in_run = 0;
        Ok(())
    }

    /// Makes the next start rebuild the views.
    pub(crate) fn discard(&mut self) {
        self.store.set_aside();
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
