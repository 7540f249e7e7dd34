//! The views on disk: spans of closed runs, and one file that names them and holds the state.
//! Renaming that file is the checkpoint.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::merge::Merging;
use super::span::{Label, Span, Writer, path_of, unusable};
use crate::data_dir::{delete_all_but, fresh_folder, replace_file};
use crate::error::Result;

/// Of everything under `views/`. A mismatch rebuilds them, so this is no released format.
pub(super) const VERSION: u32 = 8;
const STATE_FILE: &str = "state";
/// A large state, as with millions of users, is saved only as often as this pays for.
const STATE_BYTES_PER_EVENT: u64 = 128;

/// Oldest first. A copy stays readable whatever the store does next.
pub(super) type Spans = Vec<Arc<Span>>;

pub(super) struct Store {
    folder: PathBuf,
    pub(super) spans: Spans,
    merging: Option<Merging>,
    /// The spans that the state's file names.
    saved: Vec<Range<u32>>,
    events_until_saving: u64,
    is_set_aside: bool,
}

fn checksum(body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(VERSION);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

impl Store {
    /// With the state of its last checkpoint; `None` before the first.
    pub(super) fn open<T: DeserializeOwned>(folder: &Path) -> Result<Option<(Self, T)>> {
        let bytes = match fs::read(folder.join(STATE_FILE)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(unusable)?,
        };
        let (body, _) = (bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum))
            .ok_or_else(|| unusable("they are damaged, or from another version"))?;
        let (labels, state): (Vec<Label>, T) = postcard::from_bytes(body)?;
        let spans = labels.into_iter().map(|label| Span::open(folder, label).map(Arc::new));
        let store = Self::holding(folder, spans.collect::<Result<_>>()?);
        store.sweep();
        Ok(Some((store, state)))
    }

    /// Deletes whatever is at `folder` first.
    pub(super) fn create(folder: &Path) -> Result<Self> {
        fresh_folder(folder)?;
        Ok(Self::holding(folder, Spans::new()))
    }

    fn holding(folder: &Path, spans: Spans) -> Self {
        let saved = spans.iter().map(|span| span.label.runs.clone()).collect();
        Self {
            folder: folder.into(),
            spans,
            merging: None,
            saved,
            events_until_saving: 0,
            is_set_aside: false,
        }
    }

    pub(super) fn write_run(&self, fill: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Span> {
        let run = self.spans.last().map_or(0, |span| span.label.runs.end);
        Writer::write(&self.folder, run..run + 1, fill)
    }

    pub(super) fn save(&mut self, run: Span, events: u64, state: &impl Serialize) -> Result<()> {
        self.take_in_merge();
        self.events_until_saving = self.events_until_saving.saturating_sub(events);
        if self.events_until_saving == 0 && !self.is_set_aside {
            let labels: Vec<_> =
                self.spans.iter().map(|it| &it.label).chain([&run.label]).collect();
            let mut bytes = postcard::to_stdvec(&(&labels, state))?;
            bytes.extend(checksum(&bytes));
            replace_file(&self.folder, STATE_FILE, &bytes)?;
            self.saved = labels.iter().map(|label| label.runs.clone()).collect();
            self.events_until_saving = bytes.len() as u64 / STATE_BYTES_PER_EVENT;
        }
        self.spans.push(run.into());
        self.sweep();
        self.merging = self.merging.take().or_else(|| Merging::start(&self.folder, &self.spans));
        Ok(())
    }

    fn take_in_merge(&mut self) {
        match self.merging.take_if(|it| it.is_finished()).map(Merging::finish) {
            Some(Ok((places, span))) => _ = self.spans.splice(places, [span.into()]),
            Some(Err(error)) => tracing::warn!(%error, "the views were not merged"),
            None => {}
        }
    }

    /// Deletes merged spans, and what a crash left.
    fn sweep(&self) {
        let runs = self.spans.iter().map(|span| &span.label.runs).chain(&self.saved);
        let runs = runs.chain(self.merging.as_ref().map(|merging| &merging.runs));
        let mut used: Vec<_> = runs.map(|runs| path_of(&self.folder, runs)).collect();
        used.push(self.folder.join(STATE_FILE));
        delete_all_but(&self.folder, &used);
    }

    pub(super) fn set_aside(&mut self) {
        self.is_set_aside = true;
        _ = fs::remove_file(self.folder.join(STATE_FILE));
    }
}
