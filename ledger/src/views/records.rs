//! Finds single events in the log, by their job or their id.
//!
//! That also keeps anything reported from counting twice, however often and in whatever order it
//! arrives.

use holdgate_store::StoreError;
use holdgate_store::checkpoint::Segments;
use holdgate_store::index::{Index, Slot};
use holdgate_store::log::Reader;
use holdgate_store::segment::SegmentWriter;

use crate::error::Result;
use crate::log::ReadEvents;
use crate::{Call, CallId, Event, JobKey, Outcome};

/// An id's event is read back and compared, so a short hash is enough.
const ID_BITS: u32 = 36;

/// The log and its indexes. A clone is a cheap snapshot.
#[derive(Clone)]
pub(super) struct Records {
    pub(super) log: Reader,
    pub(super) segments: Segments,
    jobs: Index,
    /// The ids of calls, replies and imported outcomes.
    ids: Index,
}

fn id_hash(id: CallId) -> u64 {
    id.short() >> (u64::BITS - ID_BITS)
}

fn response_hash(response: JobKey) -> u64 {
    !response.short() >> (u64::BITS - ID_BITS)
}

impl Call {
    /// Whether a reported call with the same response id is this one again. Some local servers
    /// reuse ids, so between two reports the output must match too.
    pub(crate) fn is_repeated_by(&self, report: &Call) -> bool {
        self.response_id == report.response_id
            && (self.is_proxied() || self.usage.output == report.usage.output)
    }
}

impl Records {
    pub(super) fn new(log: Reader, segments: Segments) -> Self {
        Self { log, segments, jobs: Index::new(Slot::First), ids: Index::new(Slot::Second) }
    }

    pub(super) fn add_job_event(&mut self, job: JobKey, position: u64) {
        self.jobs.add(job.short(), position);
    }

    pub(super) fn add_id(&mut self, id: CallId, position: u64) {
        self.ids.add(id_hash(id), position);
    }

    pub(super) fn add_response(&mut self, response: JobKey, position: u64) {
        self.ids.add(response_hash(response), position);
    }

    pub(super) fn write_run(&self, writer: &mut SegmentWriter) -> Result<(), StoreError> {
        self.jobs.write_run(writer)?;
        self.ids.write_run(writer)
    }

    /// Starts a new run. `segments` must include the run that has just been written.
    pub(super) fn close_run(&mut self, segments: Segments) {
        self.segments = segments;
        self.jobs.close_run();
        self.ids.close_run();
    }

    pub(super) fn event(&mut self, position: u64) -> Result<Event> {
        Ok(self.log.read(position)?.0)
    }

    /// The positions of a job's events, in the order they were folded. A clash of hashes may add
    /// another job's.
    pub(super) fn job_events(&mut self, job: JobKey) -> Result<Vec<u64>> {
        Ok(self.jobs.positions(&self.segments, job.short())?)
    }

    /// Like [`Self::job_events`], for a job that the open run has not touched.
    pub(super) fn earlier_job_events(&self, job: JobKey) -> Result<Vec<u64>> {
        Ok(self.jobs.closed_positions(&self.segments, job.short())?)
    }

    /// The latest call under `hash` that `is_it` accepts, unless it has been withdrawn.
    fn find_call(&mut self, hash: u64, is_it: impl Fn(&Call) -> bool) -> Result<Option<Call>> {
        let found: Result<_> = self.ids.find(&self.segments, hash, |position| {
            let event = self.log.read(position)?.0;
            let change = event.call_change().filter(|change| is_it(change.call));
            Ok(change.map(|change| change.is.map(|_| change.call.clone())))
        });
        Ok(found?.flatten())
    }

    pub(super) fn call(&mut self, id: CallId) -> Result<Option<Call>> {
        self.find_call(id_hash(id), |call| call.id == id)
    }

    pub(super) fn call_with_response(&mut self, id: &str) -> Result<Option<Call>> {
        self.find_call(response_hash(JobKey::of(id)), |call| {
            call.response_id.as_deref() == Some(id)
        })
    }

    /// Whether the views already hold what `event` says. The fold skips such an event.
    pub(super) fn is_duplicate(&mut self, event: &Event) -> Result<bool> {
        if let Event::Outcome(Outcome { import_id: Some(id), .. }) = event {
            return self.has_imported_outcome(*id);
        }
        let Some(change) = event.call_change() else { return Ok(false) };
        Ok(match change.was {
            // A change names the cost that it replaces, so it applies once.
            Some(was) => self.call(change.call.id)?.is_none_or(|call| call.cost != was),
            None if change.call.is_proxied() => false,
            None => self.call(change.call.id)?.is_some() || self.has_response_of(change.call)?,
        })
    }

    fn has_imported_outcome(&mut self, id: CallId) -> Result<bool> {
        let found: Result<_> = self.ids.find(&self.segments, id_hash(id), |position| {
            let event = self.log.read(position)?.0;
            Ok(matches!(event, Event::Outcome(it) if it.import_id == Some(id)).then_some(()))
        });
        Ok(found?.is_some())
    }

    fn has_response_of(&mut self, report: &Call) -> Result<bool> {
        let Some(id) = &report.response_id else { return Ok(false) };
        let hash = response_hash(JobKey::of(id));
        Ok(self.find_call(hash, |call| call.is_repeated_by(report))?.is_some())
    }
}
