//! From the hash of an id to the log positions of its events.
//!
//! Each span has sorted pages, and filters that stay in memory, so that a new id is known to be new
//! without reading a page.

use std::iter::successors;
use std::sync::Arc;

use foldhash::HashMap;
use xorf::{BinaryFuse8, Filter};

use super::merge::Parts;
use super::span::{Page, Span, Table, Writer, unusable};
use crate::JobKey;
use crate::error::Result;

const ENTRIES_PER_PAGE: usize = 256;
/// Bounds the memory that making a filter takes.
const HASHES_PER_FILTER: usize = 1 << 17;
/// An id's event is read back and compared, so a short hash is enough.
const ID_BITS: u32 = 36;

#[derive(Clone, Copy, Debug)]
struct Entry {
    hash: u64,
    position: u64,
}

/// Pages and filters are filed under their last hash.
#[derive(Clone, Copy)]
struct Kind {
    place: usize,
    entries: Table,
    filters: Table,
}

const JOBS: Kind = Kind { place: 0, entries: Table::Jobs, filters: Table::JobFilters };
const IDS: Kind = Kind { place: 1, entries: Table::Ids, filters: Table::IdFilters };

/// Each with its last hash.
pub(super) struct Filters(Vec<(u64, BinaryFuse8)>);

impl Kind {
    fn filters_of(self, span: &Span) -> Result<&Filters> {
        let loaded = &span.filters[self.place];
        if let Some(filters) = loaded.get() {
            return Ok(filters);
        }
        let load = |page: &Page| {
            let bytes = span.bytes(page)?;
            let (descriptor, fingerprints): (_, &[u8]) = postcard::from_bytes(&bytes)?;
            Ok((page.key.1, BinaryFuse8 { descriptor, fingerprints: fingerprints.into() }))
        };
        let filters = span.table(self.filters).iter().map(load).collect::<Result<_>>()?;
        Ok(loaded.get_or_init(|| Filters(filters)))
    }

    /// Adds a span's positions of `hash`, in the order they were folded.
    fn look_up(self, span: &Span, hash: u64, found: &mut Vec<u64>) -> Result<()> {
        let Filters(filters) = self.filters_of(span)?;
        let filter = filters.get(filters.partition_point(|(last, _)| *last < hash));
        if filter.is_none_or(|(_, filter)| !filter.contains(&hash)) {
            return Ok(());
        }
        for page in span.pages((self.entries, hash, 0)..(self.entries, u64::MAX, 1)) {
            found.extend(positions_of(hash, &read_page(span, page)?));
            if page.key.1 > hash {
                break;
            }
        }
        Ok(())
    }

    /// `next` gives the entries in the order of their hashes.
    fn write(
        self,
        writer: &mut Writer,
        mut next: impl FnMut() -> Result<Option<Entry>>,
    ) -> Result<()> {
        let (mut page, mut hashes, mut last) = (Vec::new(), Vec::new(), 0);
        let mut coming = next()?;
        while let Some(Entry { hash, position }) = coming {
            coming = next()?;
            page.push((if page.is_empty() { hash } else { hash - last }, position));
            hashes.extend((hashes.last() != Some(&hash)).then_some(hash));
            last = hash;
            if page.len() == ENTRIES_PER_PAGE || coming.is_none() {
                writer.add((self.entries, last, 0), &page)?;
                page.clear();
            }
            if hashes.len() == HASHES_PER_FILTER || coming.is_none() {
                // A filter's own layout is flattened, which postcard cannot write.
                let filter = BinaryFuse8::try_from(&hashes).map_err(unusable)?;
                writer.add((self.filters, last, 0), &(filter.descriptor, filter.fingerprints))?;
                hashes.clear();
            }
        }
        Ok(())
    }
}

/// A page holds each hash as its distance from the one before.
fn read_page(span: &Span, page: &Page) -> Result<Vec<Entry>> {
    let mut hash = 0_u64;
    let entry = |(step, position)| {
        hash = hash.wrapping_add(step);
        Entry { hash, position }
    };
    Ok(span.read::<Vec<_>>(page)?.into_iter().map(entry).collect())
}

fn positions_of(hash: u64, entries: &[Entry]) -> impl Iterator<Item = u64> {
    entries.iter().filter(move |entry| entry.hash == hash).map(|entry| entry.position)
}

/// One span's entries, a page at a time.
struct Cursor<'a> {
    span: &'a Span,
    pages: std::slice::Iter<'a, Page>,
    entries: std::vec::IntoIter<Entry>,
}

pub(super) fn merge(parts: &Parts, writer: &mut Writer) -> Result<()> {
    for kind in [JOBS, IDS] {
        let cursors = parts.spans.iter().map(|span| Cursor {
            span,
            pages: span.table(kind.entries).iter(),
            entries: Default::default(),
        });
        let mut cursors: Vec<_> = cursors.collect();
        kind.write(writer, || {
            for cursor in cursors.iter_mut().filter(|it| it.entries.len() == 0) {
                let Some(page) = cursor.pages.next() else { continue };
                parts.check_wanted()?;
                cursor.entries = read_page(cursor.span, page)?.into_iter();
            }
            // Of equal hashes this takes the oldest span's.
            let heads =
                cursors.iter_mut().filter_map(|it| Some((it.entries.as_slice().first()?.hash, it)));
            Ok(heads.min_by_key(|(hash, _)| *hash).and_then(|(_, it)| it.entries.next()))
        })?;
    }
    Ok(())
}

/// Finds the open run's ids. It catches up only when asked, so proxying never pays for it.
#[derive(Default)]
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

/// In the order they were folded. A clash of hashes may add another id's.
pub(super) fn job_events_in(spans: &[Arc<Span>], job: JobKey) -> Result<Vec<u64>> {
    let mut found = Vec::new();
    spans.iter().try_for_each(|span| JOBS.look_up(span, job.short(), &mut found))?;
    Ok(found)
}

/// The open run's entries. One hash's stay in the order they were folded.
#[derive(Default)]
pub(super) struct Index {
    jobs: Vec<Entry>,
    /// Of calls, responses and imported outcomes.
    ids: Vec<Entry>,
    chains: Chains,
}

/// Every job's events as they stood, for many lookups on another thread.
pub(super) struct JobIndex {
    spans: Vec<Arc<Span>>,
    /// Sorted.
    open_run: Vec<Entry>,
}

impl JobIndex {
    pub(super) fn job_events(&self, job: JobKey) -> Result<Vec<u64>> {
        let (mut found, hash) = (job_events_in(&self.spans, job)?, job.short());
        let open = &self.open_run[self.open_run.partition_point(|entry| entry.hash < hash)..];
        found.extend(open.iter().take_while(|it| it.hash == hash).map(|it| it.position));
        Ok(found)
    }
}

impl Index {
    pub(super) fn add_job_event(&mut self, job: JobKey, position: u64) {
        self.jobs.push(Entry { hash: job.short(), position });
    }

    pub(super) fn add_id(&mut self, hash: u64, position: u64) {
        self.ids.push(Entry { hash: hash >> (u64::BITS - ID_BITS), position });
    }

    pub(super) fn snapshot(&self, spans: &[Arc<Span>]) -> JobIndex {
        let mut open_run = self.jobs.clone();
        open_run.sort_by_key(|entry| entry.hash);
        JobIndex { spans: spans.into(), open_run }
    }

    pub(super) fn job_events(&self, spans: &[Arc<Span>], job: JobKey) -> Result<Vec<u64>> {
        let mut found = job_events_in(spans, job)?;
        found.extend(positions_of(job.short(), &self.jobs));
        Ok(found)
    }

    /// Offers an id's positions to `accept`, newest first, until it takes one.
    pub(super) fn find<T>(
        &mut self,
        spans: &[Arc<Span>],
        hash: u64,
        mut accept: impl FnMut(u64) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let hash = hash >> (u64::BITS - ID_BITS);
        let mut offer = |position| accept(position).transpose();
        if let Some(found) = self.chains.positions(hash, &self.ids).find_map(&mut offer) {
            return found.map(Some);
        }
        for span in spans.iter().rev() {
            let mut positions = Vec::new();
            IDS.look_up(span, hash, &mut positions)?;
            if let Some(found) = positions.into_iter().rev().find_map(&mut offer) {
                return found.map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn write_run(&mut self, writer: &mut Writer) -> Result<()> {
        self.chains = Chains::default();
        for (kind, entries) in [(JOBS, &mut self.jobs), (IDS, &mut self.ids)] {
            entries.sort_by_key(|entry| entry.hash);
            let mut entries = entries.iter().copied();
            kind.write(writer, || Ok(entries.next()))?;
        }
        Ok(())
    }

    pub(super) fn close_run(&mut self) {
        self.jobs.clear();
        self.ids.clear();
    }
}
