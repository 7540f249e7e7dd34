//! From the hash of an id to the log positions of its events.
//!
//! Each closed run has sorted pages in sled. Its jobs also have a filter in memory, so that a new
//! job is known to be new without reading a page.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xorf::{BinaryFuse16, Filter};

use super::store::{Pages, Store, Table};
use crate::error::Result;
use crate::{JobKey, LedgerError};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    #[serde(with = "postcard::fixint::le")]
    hash: u64,
    position: u64,
}

/// `None` for a run without jobs.
pub(super) type RunFilter = Option<BinaryFuse16>;

#[derive(Clone)]
pub(super) struct Index {
    store: Store,
    filters: Vec<Arc<RunFilter>>,
    /// The open run's entries. One job's stay in the order they were folded.
    jobs: Vec<Entry>,
    /// The open run's call and response ids.
    ids: Vec<Entry>,
    is_sorted: bool,
}

fn positions_of(hash: u64, entries: &[Entry]) -> impl DoubleEndedIterator<Item = u64> {
    entries.iter().filter(move |entry| entry.hash == hash).map(|entry| entry.position)
}

impl Index {
    pub(super) fn open(store: Store, runs: u32) -> Result<Self> {
        let load = |run: u32| {
            let parts: Option<_> = store.blob(Table::Filters, run.into())?;
            Ok(Arc::new(
                parts.map(|(descriptor, fingerprints)| BinaryFuse16 { descriptor, fingerprints }),
            ))
        };
        let filters = (0..runs).map(load).collect::<Result<_>>()?;
        Ok(Self { store, filters, jobs: Vec::new(), ids: Vec::new(), is_sorted: false })
    }

    pub(super) fn add_job_event(&mut self, job: JobKey, position: u64) {
        self.jobs.push(Entry { hash: job.short(), position });
    }

    pub(super) fn add_id(&mut self, hash: u64, position: u64) {
        self.ids.push(Entry { hash, position });
    }

    /// A copy for many lookups of jobs, on another thread.
    pub(super) fn snapshot(&self) -> Self {
        let mut jobs = self.jobs.clone();
        jobs.sort_by_key(|entry| entry.hash);
        let (store, filters) = (self.store.clone(), self.filters.clone());
        Self { store, filters, jobs, ids: Vec::new(), is_sorted: true }
    }

    fn in_run(&self, run: usize, hash: u64, found: &mut Vec<u64>) -> Result<()> {
        self.store.visit(Table::Index, run as u64..run as u64 + 1, hash, |entry: Entry| {
            found.extend((entry.hash == hash).then_some(entry.position));
            entry.hash <= hash
        })
    }

    /// In the order they were folded. A clash of hashes may add another id's.
    pub(super) fn job_events_in_closed_runs(&self, job: JobKey) -> Result<Vec<u64>> {
        let (hash, mut found) = (job.short(), Vec::new());
        for (run, filter) in self.filters.iter().enumerate() {
            if filter.as_ref().as_ref().is_some_and(|filter| filter.contains(&hash)) {
                self.in_run(run, hash, &mut found)?;
            }
        }
        Ok(found)
    }

    pub(super) fn job_events(&self, job: JobKey) -> Result<Vec<u64>> {
        let (hash, mut open) = (job.short(), &self.jobs[..]);
        if self.is_sorted {
            open = &open[open.partition_point(|entry| entry.hash < hash)..];
            open = &open[..open.partition_point(|entry| entry.hash == hash)];
        }
        let mut found = self.job_events_in_closed_runs(job)?;
        found.extend(positions_of(hash, open));
        Ok(found)
    }

    /// Offers an id's positions to `accept`, newest first, until it takes one.
    pub(super) fn find<T>(
        &self,
        hash: u64,
        mut accept: impl FnMut(u64) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut offer = |position| accept(position).transpose();
        if let Some(found) = positions_of(hash, &self.ids).rev().find_map(&mut offer) {
            return found.map(Some);
        }
        for run in (0..self.filters.len()).rev() {
            let mut positions = Vec::new();
            self.in_run(run, hash, &mut positions)?;
            if let Some(found) = positions.into_iter().rev().find_map(&mut offer) {
                return found.map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn write_run(&mut self, pages: &mut Pages) -> Result<RunFilter> {
        let run = self.filters.len() as u64;
        self.jobs.sort_by_key(|entry| entry.hash);
        let mut hashes: Vec<u64> = self.jobs.iter().map(|entry| entry.hash).collect();
        hashes.dedup();
        let filter = (!hashes.is_empty()).then(|| BinaryFuse16::try_from(&hashes)).transpose();
        let filter = filter.map_err(|problem| LedgerError::Views(problem.into()))?;
        // The filter's own layout is flattened, which postcard cannot write.
        let parts = filter.as_ref().map(|it| (&it.descriptor, &it.fingerprints));
        pages.add_blob(Table::Filters, run, &parts)?;
        let mut entries = [&self.jobs[..], &self.ids].concat();
        entries.sort_by_key(|entry| entry.hash);
        pages.add_items(Table::Index, run, entries, |entry| entry.hash)?;
        Ok(filter)
    }

    pub(super) fn close_run(&mut self, filter: RunFilter) {
        self.filters.push(Arc::new(filter));
        self.jobs.clear();
        self.ids.clear();
    }
}
