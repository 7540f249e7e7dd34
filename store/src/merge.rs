//! Joins segments of one size in the background, so that a lookup meets few of them however long
//! the log is. No figure depends on when that happens.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use crate::error::{Result, unusable};
use crate::segment::{Key, Page, Segment, SegmentWriter, Table, path_of};

const FAN_IN: usize = 8;
/// Pages of one key are joined up to this size.
const FULL_PAGE_BYTES: usize = 8 << 10;

/// Writes the merged form of every table.
pub type MergeTables = fn(&MergeInput, &mut SegmentWriter) -> Result<()>;

/// A merge under way. Dropping it stops the work and deletes the file.
pub(crate) struct Merge {
    pub(crate) runs: Range<u32>,
    places: Range<usize>,
    path: PathBuf,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<Segment>>>,
}

/// The segments that are being joined, oldest first.
pub struct MergeInput {
    pub(crate) segments: Vec<Arc<Segment>>,
    is_cancelled: Arc<AtomicBool>,
}

impl MergeInput {
    pub fn check_wanted(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(unusable("cancelled")) } else { Ok(()) }
    }

    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().map(Arc::as_ref)
    }

    pub fn pages_by_key(&self, table: Table) -> BTreeMap<Key, Vec<(&Segment, &Page)>> {
        let mut pages = BTreeMap::<_, Vec<_>>::new();
        for segment in &self.segments {
            segment
                .table(table)
                .iter()
                .for_each(|it| pages.entry(it.key).or_default().push((&**segment, it)));
        }
        pages
    }

    /// Merges a table by putting the pages of each key one after the other.
    pub fn concatenate(&self, table: Table, writer: &mut SegmentWriter) -> Result<()> {
        for (key, pages) in self.pages_by_key(table) {
            let (mut pages, mut joined) = (pages.into_iter().peekable(), Vec::new());
            while let Some((segment, page)) = pages.next() {
                self.check_wanted()?;
                joined.append(&mut segment.bytes(page)?);
                if joined.len() >= FULL_PAGE_BYTES || pages.peek().is_none() {
                    writer.add_bytes(key, &std::mem::take(&mut joined))?;
                }
            }
        }
        Ok(())
    }
}

impl Merge {
    /// Starts a merge. Returns `None` if there is nothing to merge, or no thread can be started.
    pub(crate) fn start(
        folder: &Path,
        segments: &[Arc<Segment>],
        tables: MergeTables,
    ) -> Option<Self> {
        let size = |segment: &Arc<Segment>| segment.id.runs.len();
        let first =
            segments.windows(FAN_IN).position(|it| size(&it[0]) == size(&it[FAN_IN - 1]))?;
        let (places, is_cancelled) = (first..first + FAN_IN, Arc::default());
        let runs = segments[first].id.runs.start..segments[places.end - 1].id.runs.end;
        let parts = MergeInput {
            segments: segments[places.clone()].into(),
            is_cancelled: Arc::clone(&is_cancelled),
        };
        let (path, folder, all) = (path_of(folder, &runs), folder.to_owned(), runs.clone());
        let work = move || SegmentWriter::write(&folder, all, |writer| tables(&parts, writer));
        let thread = Some(thread::Builder::new().name("ledger-merge".into()).spawn(work).ok()?);
        Some(Self { runs, places, path, is_cancelled, thread })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// The new segment, and the places of those that it replaces.
    pub(crate) fn finish(mut self) -> Result<(Range<usize>, Segment)> {
        let ended = self.thread.take().and_then(|thread| thread.join().ok());
        Ok((self.places.clone(), ended.ok_or_else(|| unusable("the merge stopped"))??))
    }
}

impl Drop for Merge {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.is_cancelled.store(true, Ordering::Relaxed);
            drop(thread.join());
            _ = std::fs::remove_file(&self.path);
        }
    }
}
