//! Joins spans of one size in the background, so that a lookup meets few of them however long the
//! log is. No figure depends on when that happens.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::span::{Key, Page, Span, Table, Writer, path_of, unusable};
use super::{index, postings};
use crate::error::Result;

const FAN_IN: usize = 8;
/// Pages of one key are joined up to this size.
const FULL_PAGE_BYTES: usize = 8 << 10;

/// Dropping it stops the work and deletes the file.
pub(super) struct Merging {
    pub(super) runs: Range<u32>,
    places: Range<usize>,
    path: PathBuf,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<Span>>>,
}

/// The spans that are being joined, oldest first.
pub(super) struct Parts {
    pub(super) spans: Vec<Arc<Span>>,
    is_cancelled: Arc<AtomicBool>,
}

impl Parts {
    pub(super) fn check_wanted(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(unusable("cancelled")) } else { Ok(()) }
    }

    pub(super) fn pages_by_key(&self, table: Table) -> BTreeMap<Key, Vec<(&Span, &Page)>> {
        let mut pages = BTreeMap::<_, Vec<_>>::new();
        for span in &self.spans {
            span.table(table)
                .iter()
                .for_each(|it| pages.entry(it.key).or_default().push((&**span, it)));
        }
        pages
    }

    fn join_blocks(&self, table: Table, writer: &mut Writer) -> Result<()> {
        for (key, pages) in self.pages_by_key(table) {
            let (mut pages, mut joined) = (pages.into_iter().peekable(), Vec::new());
            while let Some((span, page)) = pages.next() {
                self.check_wanted()?;
                joined.append(&mut span.bytes(page)?);
                if joined.len() >= FULL_PAGE_BYTES || pages.peek().is_none() {
                    writer.add_bytes(key, &std::mem::take(&mut joined))?;
                }
            }
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        index::merge(self, writer)?;
        postings::merge(self, writer)?;
        self.join_blocks(Table::SpendByCall, writer)?;
        self.join_blocks(Table::AgentJobs, writer)
    }
}

impl Merging {
    /// `None` where there is nothing to join, or no thread to be had.
    pub(super) fn start(folder: &Path, spans: &[Arc<Span>]) -> Option<Self> {
        let size = |span: &Arc<Span>| span.label.runs.len();
        let first = spans.windows(FAN_IN).position(|it| size(&it[0]) == size(&it[FAN_IN - 1]))?;
        let (places, is_cancelled) = (first..first + FAN_IN, Arc::default());
        let runs = spans[first].label.runs.start..spans[places.end - 1].label.runs.end;
        let parts =
            Parts { spans: spans[places.clone()].into(), is_cancelled: Arc::clone(&is_cancelled) };
        let (path, folder, all) = (path_of(folder, &runs), folder.to_owned(), runs.clone());
        let work = move || Writer::write(&folder, all, |writer| parts.write(writer));
        let thread = Some(thread::Builder::new().name("ledger-merge".into()).spawn(work).ok()?);
        Some(Self { runs, places, path, is_cancelled, thread })
    }

    pub(super) fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// The new span, and the places of those that it replaces.
    pub(super) fn finish(mut self) -> Result<(Range<usize>, Span)> {
        let ended = self.thread.take().and_then(|thread| thread.join().ok());
        Ok((self.places.clone(), ended.ok_or_else(|| unusable("the merge stopped"))??))
    }
}

impl Drop for Merging {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.is_cancelled.store(true, Ordering::Relaxed);
            drop(thread.join());
            _ = std::fs::remove_file(&self.path);
        }
    }
}
