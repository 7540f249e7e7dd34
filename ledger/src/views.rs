//! Everything that is derived from the log.
//!
//! The log is folded in runs of a fixed number of events. The open run lives in memory; a full
//! one is written to sled in bulk, together with the small state that spans runs.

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
mod lookup;
mod milestones;
mod periods;
mod settle;
mod shares;
mod spend;
mod store;
mod trial;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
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
pub use self::health::{ArmHealth, Failing};
use self::index::Index;
use self::job::Job;
pub use self::lookup::JobDetail;
pub use self::milestones::Milestone;
pub use self::periods::{CostSums, Period};
pub use self::settle::{CallScan, Unsettled};
pub use self::spend::{GroupBy, QUARTER, Spend, SpendLine, Totals};
use self::spend::{Posting, SeriesTable};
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
    runs: u32,
    /// Where the open run begins.
    run_start: u64,
    decisions: Vec<u64>,
    gaps: Gaps,
    trials: BTreeMap<u32, TrialView>,
    series: SeriesTable,
    costliest: Costliest,
    keys: HashMap<CompactString, Trailing>,
    calibrations: HashMap<CompactString, Calibration>,
    unsettled: BTreeMap<CompactString, Unsettled>,
    /// Outcomes whose `response_id` no call has had yet: when each came, and where it is.
    waiting: HashMap<JobKey, Vec<(Micros, u64)>>,
    unmatched_outcomes: u64,
    has_reported_responses: bool,
    /// Reported calls that the gateway has since recorded too, until they are withdrawn.
    twins: HashSet<CallId>,
}

type Observer = Box<dyn FnMut(&Event) + Send>;

pub struct Views {
    state: State,
    store: Store,
    log: Reader,
    index: Index,
    postings: Vec<Posting>,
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
    pub(crate) fn open(path: &Path, log_folder: &Path, checkpoint_events: u64) -> Result<Self> {
        let mut log = Reader::open(log_folder)?;
        let mut resume = || -> Result<_> {
            let store = Store::open(path)?;
            let state: State = store.state()?.unwrap_or_default();
            if state
                .anchor
                .is_some_and(|(position, print)| log.fingerprint(position) != Some(print))
            {
                return Err(LedgerError::Views("they do not match the log".into()));
            }
            Ok((Index::open(store.clone(), state.runs)?, store, state))
        };
        let (index, store, state) = resume().or_else(|error| {
            tracing::warn!(%error, "rebuilding the views");
            let store = Store::create(path)?;
            Ok::<_, LedgerError>((Index::open(store.clone(), 0)?, store, State::default()))
        })?;
        Ok(Self {
            state,
            store,
            log,
            index,
            postings: Vec::new(),
            jobs: Default::default(),
            events_in_run: 0,
            checkpoint_events: checkpoint_events.max(1),
            tally: Arc::new(Tally::new()),
            recalibrated: HashSet::default(),
            observer: Box::new(|_| {}),
            horizon: Horizon::at(Micros::MAX),
        })
    }

    /// Where the next event will be.
    pub fn position(&self) -> u64 {
        self.state.position
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        Reader::open(self.log.folder())
    }

    /// Shows `observer` each event that this process records from now on, once it is on disk.
    pub fn observe(&mut self, observer: impl FnMut(&Event) + Send + 'static) {
        self.observer = Box::new(observer);
    }

    pub(crate) fn catch_up(&mut self, end: u64) -> Result<()> {
        self.log = Reader::open(self.log.folder())?;
        let mut log = Reader::open(self.log.folder())?;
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
        self.forget_stale_waits();
        let (mut pages, run) = (store::Pages::default(), self.state.runs);
        let filter = self.index.write_run(&mut pages)?;
        spend::write_run(&mut pages, run, &mut self.postings)?;
        self.write_agent_jobs(&mut pages)?;
        self.state.anchor = self.log.fingerprint(last_event).map(|print| (last_event, print));
        self.state.runs += 1;
        let run_start = std::mem::replace(&mut self.state.run_start, self.state.position);
        let undo = |state: &mut State| (state.runs, state.run_start) = (run, run_start);
        self.store.save(pages, &self.state).inspect_err(|_| undo(&mut self.state))?;
        self.index.close_run(filter);
        self.postings.clear();
        self.jobs.swap(0, 1);
        self.jobs[0].clear();
        self.events_in_run = 0;
        Ok(())
    }

    /// Makes the next start rebuild the views.
    pub(crate) fn discard(&self) {
        self.store.invalidate();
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
