//! Finds the log positions of the records that were filed under a hash.
//!
//! Each segment has sorted pages, and filters that stay in memory, so that a new id is known to be
//! new without reading a page.

use std::iter::successors;
use std::sync::Arc;

use foldhash::HashMap;
use xorf::{BinaryFuse8, Filter};

use crate::SharedList;
use crate::error::{Result, unusable};
use crate::merge::MergeInput;
use crate::segment::{Filters, Page, Segment, SegmentWriter, Table};

const ENTRIES_PER_PAGE: usize = 256;
/// Bounds the memory that making a filter takes.
const HASHES_PER_FILTER: usize = 1 << 17;
/// After this many scans of the open run, a hash table for it pays off.
const MOST_SCANS: u32 = 8;

#[derive(Clone, Copy, Debug)]
struct Entry {
    hash: u64,
    position: u64,
}

/// One of the two indexes that a segment has room for. An index's pages and filters are keyed by
/// their last hash.
#[derive(Clone, Copy)]
pub enum Slot {
    First,
    Second,
}

impl Slot {
    const ALL: [Self; 2] = [Self::First, Self::Second];

    fn filters(self) -> Table {
        Table(2 * self as u8)
    }

    fn entries(self) -> Table {
        Table(2 * self as u8 + 1)
    }

    fn filters_of(self, segment: &Segment) -> Result<&Filters> {
        let loaded = &segment.filters[self as usize];
        if let Some(filters) = loaded.get() {
            return Ok(filters);
        }
        let load = |page: &Page| {
            let bytes = segment.bytes(page)?;
            let (descriptor, fingerprints): (_, &[u8]) = postcard::from_bytes(&bytes)?;
            Ok((page.key.1, BinaryFuse8 { descriptor, fingerprints: fingerprints.into() }))
        };
        let filters = segment.table(self.filters()).iter().map(load).collect::<Result<_>>()?;
        Ok(loaded.get_or_init(|| Filters(filters)))
    }

    /// Adds a segment's positions of `hash`, in the order they were folded.
    fn look_up(self, segment: &Segment, hash: u64, found: &mut Vec<u64>) -> Result<()> {
        let Filters(filters) = self.filters_of(segment)?;
        let filter = filters.get(filters.partition_point(|(last, _)| *last < hash));
        if filter.is_none_or(|(_, filter)| !filter.contains(&hash)) {
            return Ok(());
        }
        for page in segment.pages((self.entries(), hash, 0)..(self.entries(), u64::MAX, 1)) {
            found.extend(positions_of(hash, &read_page(segment, page)?));
            if page.key.1 > hash {
                break;
            }
        }
        Ok(())
    }

    /// Writes an index to a segment. `next` must give the entries in the order of their hashes.
    fn write(
        self,
        writer: &mut SegmentWriter,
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
                writer.add((self.entries(), last, 0), &page)?;
                page.clear();
            }
            if hashes.len() == HASHES_PER_FILTER || coming.is_none() {
                // A filter's own layout is flattened, which postcard cannot write.
                let filter = BinaryFuse8::try_from(&hashes).map_err(unusable)?;
                writer.add((self.filters(), last, 0), &(filter.descriptor, filter.fingerprints))?;
                hashes.clear();
            }
        }
        Ok(())
    }
}

/// Decodes a page, which holds each hash as a delta from the one before.
fn read_page(segment: &Segment, page: &Page) -> Result<Vec<Entry>> {
    let mut hash = 0_u64;
    let entry = |(step, position)| {
        hash = hash.wrapping_add(step);
        Entry { hash, position }
    };
    Ok(segment.read::<Vec<_>>(page)?.into_iter().map(entry).collect())
}

fn positions_of(hash: u64, entries: &[Entry]) -> impl Iterator<Item = u64> {
    entries.iter().filter(move |entry| entry.hash == hash).map(|entry| entry.position)
}

/// One segment's entries, a page at a time.
struct Cursor<'a> {
    segment: &'a Segment,
    pages: std::slice::Iter<'a, Page>,
    entries: std::vec::IntoIter<Entry>,
}

/// Merges both indexes of the input's segments.
pub fn merge(parts: &MergeInput, writer: &mut SegmentWriter) -> Result<()> {
    for slot in Slot::ALL {
        let cursors = parts.segments.iter().map(|segment| Cursor {
            segment,
            pages: segment.table(slot.entries()).iter(),
            entries: Default::default(),
        });
        let mut cursors: Vec<_> = cursors.collect();
        slot.write(writer, || {
            for cursor in cursors.iter_mut().filter(|it| it.entries.len() == 0) {
                let Some(page) = cursor.pages.next() else { continue };
                parts.check_wanted()?;
                cursor.entries = read_page(cursor.segment, page)?.into_iter();
            }
            // Among equal hashes, the oldest segment's entry comes first.
            let heads =
                cursors.iter_mut().filter_map(|it| Some((it.entries.as_slice().first()?.hash, it)));
            Ok(heads.min_by_key(|(hash, _)| *hash).and_then(|(_, it)| it.entries.next()))
        })?;
    }
    Ok(())
}

/// An index from hashes to log positions. It holds the entries that are not yet in a segment file,
/// and looks up both those and the segments' entries.
pub struct Index {
    slot: Slot,
    open_run: SharedList<Entry>,
    scans: u32,
    /// The place of each hash's latest entry. It is filled only by lookups, so adding never pays
    /// for it.
    latest: HashMap<u64, u32>,
    /// For each entry, the place of the one before it with the same hash.
    earlier: Vec<Option<u32>>,
}

impl Clone for Index {
    fn clone(&self) -> Self {
        Self { open_run: self.open_run.clone(), ..Self::new(self.slot) }
    }
}

impl Index {
    pub fn new(slot: Slot) -> Self {
        let (open_run, latest, earlier) = Default::default();
        Self { slot, open_run, scans: 0, latest, earlier }
    }

    pub fn add(&mut self, hash: u64, position: u64) {
        self.open_run.push(Entry { hash, position });
    }

    /// The positions of `hash` that are not yet in a segment file, newest first.
    fn open_positions(&mut self, hash: u64) -> Vec<u64> {
        if self.scans < MOST_SCANS {
            self.scans += 1;
            let entries = self.open_run.iter().rev().filter(|entry| entry.hash == hash);
            return entries.map(|entry| entry.position).collect();
        }
        while let Some(entry) = self.open_run.get(self.earlier.len()) {
            self.earlier.push(self.latest.insert(entry.hash, self.earlier.len() as u32));
        }
        let places = successors(self.latest.get(&hash).copied(), |it| self.earlier[*it as usize]);
        places.filter_map(|place| Some(self.open_run.get(place as usize)?.position)).collect()
    }

    /// The positions of `hash` in `segments` alone, in the order they were added.
    pub fn closed_positions(&self, segments: &[Arc<Segment>], hash: u64) -> Result<Vec<u64>> {
        let mut found = Vec::new();
        segments.iter().try_for_each(|segment| self.slot.look_up(segment, hash, &mut found))?;
        Ok(found)
    }

    /// All positions of `hash`, in the order they were added.
    pub fn positions(&mut self, segments: &[Arc<Segment>], hash: u64) -> Result<Vec<u64>> {
        let mut found = self.closed_positions(segments, hash)?;
        found.extend(self.open_positions(hash).into_iter().rev());
        Ok(found)
    }

    /// Offers the positions of `hash` to `accept`, newest first, until it takes one.
    pub fn find<T, E: From<crate::StoreError>>(
        &mut self,
        segments: &[Arc<Segment>],
        hash: u64,
        mut accept: impl FnMut(u64) -> Result<Option<T>, E>,
    ) -> Result<Option<T>, E> {
        let mut offer = |position| accept(position).transpose();
        if let Some(found) = self.open_positions(hash).into_iter().find_map(&mut offer) {
            return found.map(Some);
        }
        for segment in segments.iter().rev() {
            let mut positions = Vec::new();
            self.slot.look_up(segment, hash, &mut positions)?;
            if let Some(found) = positions.into_iter().rev().find_map(&mut offer) {
                return found.map(Some);
            }
        }
        Ok(None)
    }

    pub fn write_run(&self, writer: &mut SegmentWriter) -> Result<()> {
        let mut entries: Vec<_> = self.open_run.iter().copied().collect();
        entries.sort_by_key(|entry| entry.hash);
        let mut entries = entries.into_iter();
        self.slot.write(writer, || Ok(entries.next()))
    }

    /// Clears the entries in memory. Call it once lookups are given the segment that
    /// [`Self::write_run`] wrote.
    pub fn close_run(&mut self) {
        *self = Self::new(self.slot);
    }
}
