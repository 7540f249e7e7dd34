//! From the hash of an id to the log positions of its events.
//!
//! Each closed run has sorted pages in sled. Its jobs and ids also have filters in memory, so that
//! a new one is known to be new without reading a page.

use std::iter::successors;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xorf::{BinaryFuse8, BinaryFuse16, Filter};

use super::store::{Pages, Store, Table};
use crate::error::Result;
use crate::{JobKey, LedgerError};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    #[serde(with = "postcard::fixint::le")]
    hash: u64,
    position: u64,
}

/// `None` where a run has none. Every call asks for its job, so that filter is the finer.
pub(super) struct RunFilter {
    jobs: Option<BinaryFuse16>,
    ids: Option<BinaryFuse8>,
}

/// Finds the open run's ids. It catches up only when asked, so proxying never pays for it.
#[derive(Clone, Default)]
struct Chains {
    latest: HashMap<u64, u32>,
    /// For each entry, the one before it with the same hash.
    earlier: Vec<Option<u32>>,
}

impl Chains {
    /// Newest first.
    fn positions(&mut self, hash: u64, entries: &[Entry]) -> impl Iterator<Item = u64> {
        for (place, entry) in entries.iter().enumerate().skip(self.earlier.len()) {
            self.earlier.push(self.latest.insert(entry.hash, place as u32));
        }
        let places = successors(self.latest.get(&hash).copied(), |it| self.earlier[*it as usize]);
        places.map(|place| entries[place as usize].position)
    }
}

fn filter_of<F: for<'a> TryFrom<&'a Vec<u64>, Error = &'static str>>(
    entries: &[Entry],
) -> Result<Option<F>> {
    let mut hashes: Vec<u64> = entries.iter().map(|entry| entry.hash).collect();
    hashes.sort_unstable();
    hashes.dedup();
    let filter = (!hashes.is_empty()).then(|| F::try_from(&hashes)).transpose();
    filter.map_err(|problem| LedgerError::Views(problem.into()))
}

#[derive(Clone)]
pub(super) struct Index {
    store: Store,
    filters: Vec<Arc<RunFilter>>,
    /// The open run's entries. One job's stay in the order they were folded.
    jobs: Vec<Entry>,
    /// The open run's call and response ids.
    ids: Vec<Entry>,
    chains: Chains,
    is_sorted: bool,
}

fn positions_of(hash: u64, entries: &[Entry]) -> impl Iterator<Item = u64> {
    entries.iter().filter(move |entry| entry.hash == hash).map(|entry| entry.position)
}

impl Index {
    pub(super) fn open(store: Store, runs: u32) -> Result<Self> {
        let load = |run: u32| {
            let (jobs, ids): (Option<_>, Option<_>) = store.blob(Table::Filters, run.into())?;
            Ok(Arc::new(RunFilter {
                jobs: jobs
                    .map(|(descriptor, fingerprints)| BinaryFuse16 { descriptor, fingerprints }),
                ids: ids.map(|(descriptor, fingerprints)| BinaryFuse8 { descriptor, fingerprints }),
            }))
        };
        let filters = (0..runs).map(load).collect::<Result<_>>()?;
        Ok(Self {
            store,
            filters,
            jobs: Vec::new(),
            ids: Vec::new(),
            chains: Chains::default(),
            is_sorted: false,
        })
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
        Self { store, filters, jobs, ids: Vec::new(), chains: Chains::default(), is_sorted: true }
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
            if filter.jobs.as_ref().is_some_and(|filter| filter.contains(&hash)) {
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
        &mut self,
        hash: u64,
        mut accept: impl FnMut(u64) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut offer = |position| accept(position).transpose();
        if let Some(found) = self.chains.positions(hash, &self.ids).find_map(&mut offer) {
            return found.map(Some);
        }
        for (run, filter) in self.filters.iter().enumerate().rev() {
            if !filter.ids.as_ref().is_some_and(|filter| filter.contains(&hash)) {
                continue;
            }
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
        let filter = RunFilter { jobs: filter_of(&self.jobs)?, ids: filter_of(&self.ids)? };
        // A filter's own layout is flattened, which postcard cannot write.
        let jobs = filter.jobs.as_ref().map(|it| (&it.descriptor, &it.fingerprints));
        let ids = filter.ids.as_ref().map(|it| (&it.descriptor, &it.fingerprints));
        pages.add_blob(Table::Filters, run, &(jobs, ids))?;
        let mut entries = [&self.jobs[..], &self.ids].concat();
        entries.sort_by_key(|entry| entry.hash);
        pages.add_items(Table::Index, run, entries, |entry| entry.hash)?;
        Ok(filter)
    }

    pub(super) fn close_run(&mut self, filter: RunFilter) {
        self.filters.push(Arc::new(filter));
        self.jobs.clear();
        self.ids.clear();
        self.chains = Chains::default();
    }
}
