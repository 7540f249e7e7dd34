//! A folder of segments, and one file that names them and holds the caller's state. Renaming that
//! file into place is the checkpoint.

use std::fs;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::CrcWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, unusable};
use crate::fs::{delete_all_but, fresh_folder, replace_file_with};
use crate::merge::{Merge, MergeTables};
use crate::segment::{Segment, SegmentId, SegmentWriter, path_of};

const STATE_FILE: &str = "state";
/// After each save, the state waits one event for every this many bytes that it took. So a large
/// state, as with millions of users, is saved less often.
const STATE_BYTES_PER_EVENT: u64 = 128;

/// Segments, oldest first. A copy stays readable whatever is merged or deleted later.
pub type Segments = Vec<Arc<Segment>>;

/// The version and the merge function of the tables that a folder's owner keeps in it.
#[derive(Clone, Copy)]
pub struct Layout {
    /// A folder that was written with another version is refused.
    pub version: u32,
    pub merge_tables: MergeTables,
}

pub struct Checkpoints {
    folder: PathBuf,
    layout: Layout,
    segments: Segments,
    merging: Option<Merge>,
    /// The segments that the state's file names.
    saved: Vec<Range<u32>>,
    events_until_saving: u64,
    is_set_aside: bool,
}

impl Layout {
    /// The bytes that end the state's file.
    fn seal(self, checksum: u32) -> [u8; 4] {
        (checksum ^ self.version).to_le_bytes()
    }
}

impl Checkpoints {
    /// Opens the last checkpoint, and returns it with its state. Returns `None` if there is none
    /// yet.
    pub fn open<T: DeserializeOwned>(folder: &Path, layout: Layout) -> Result<Option<(Self, T)>> {
        let bytes = match fs::read(folder.join(STATE_FILE)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(unusable)?,
        };
        let (body, _) = (bytes
            .split_last_chunk()
            .filter(|(body, sum)| layout.seal(crc32fast::hash(body)) == **sum))
        .ok_or_else(|| unusable("they are damaged, or from another version"))?;
        let (ids, state): (Vec<SegmentId>, T) = postcard::from_bytes(body)?;
        let segments = ids.into_iter().map(|id| Segment::open(folder, id).map(Arc::new));
        let store = Self::holding(folder, layout, segments.collect::<Result<_>>()?);
        store.sweep();
        Ok(Some((store, state)))
    }

    /// Creates an empty folder of checkpoints, deleting whatever is at `folder`.
    pub fn create(folder: &Path, layout: Layout) -> Result<Self> {
        fresh_folder(folder)?;
        Ok(Self::holding(folder, layout, Segments::new()))
    }

    fn holding(folder: &Path, layout: Layout, segments: Segments) -> Self {
        let saved = segments.iter().map(|segment| segment.id.runs.clone()).collect();
        Self {
            folder: folder.into(),
            layout,
            segments,
            merging: None,
            saved,
            events_until_saving: 0,
            is_set_aside: false,
        }
    }

    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// Writes the segment of the next run, which counts only once it is given to [`Self::save`].
    pub fn write_run(
        &self,
        fill: impl FnOnce(&mut SegmentWriter) -> Result<()>,
    ) -> Result<Segment> {
        let run = self.segments.last().map_or(0, |segment| segment.id.runs.end);
        SegmentWriter::write(&self.folder, run..run + 1, fill)
    }

    pub fn save(&mut self, run: Segment, events: u64, state: &impl Serialize) -> Result<()> {
        self.take_in_merge();
        self.events_until_saving = self.events_until_saving.saturating_sub(events);
        if self.events_until_saving == 0 && !self.is_set_aside {
            let ids: Vec<_> = self.segments.iter().map(|it| &it.id).chain([&run.id]).collect();
            let bytes = self.write_state(&(&ids, state))?;
            self.saved = ids.iter().map(|id| id.runs.clone()).collect();
            self.events_until_saving = bytes / STATE_BYTES_PER_EVENT;
        }
        self.segments.push(run.into());
        self.sweep();
        self.merging = self
            .merging
            .take()
            .or_else(|| Merge::start(&self.folder, &self.segments, self.layout.merge_tables));
        Ok(())
    }

    /// Streams the state to its file, as it may be large. Returns the file's length.
    fn write_state(&self, state: &impl Serialize) -> Result<u64> {
        let mut length = 0;
        replace_file_with(&self.folder, STATE_FILE, |file| {
            let mut body = BufWriter::with_capacity(64 << 10, CrcWriter::new(&mut *file));
            postcard::to_io(state, &mut body).map_err(std::io::Error::other)?;
            let seal = self.layout.seal(body.into_inner()?.crc().sum());
            file.write_all(&seal)?;
            length = file.metadata()?.len();
            Ok(())
        })?;
        Ok(length)
    }

    fn take_in_merge(&mut self) {
        match self.merging.take_if(|it| it.is_finished()).map(Merge::finish) {
            Some(Ok((places, segment))) => _ = self.segments.splice(places, [segment.into()]),
            Some(Err(error)) => tracing::warn!(%error, "the views were not merged"),
            None => {}
        }
    }

    /// Deletes merged segments, and what a crash left.
    fn sweep(&self) {
        let runs = self.segments.iter().map(|segment| &segment.id.runs).chain(&self.saved);
        let runs = runs.chain(self.merging.as_ref().map(|merging| &merging.runs));
        let mut used: Vec<_> = runs.map(|runs| path_of(&self.folder, runs)).collect();
        used.push(self.folder.join(STATE_FILE));
        delete_all_but(&self.folder, &used);
    }

    /// Deletes the checkpoint and saves no other, so that the next start begins from nothing.
    pub fn set_aside(&mut self) {
        self.is_set_aside = true;
        _ = fs::remove_file(self.folder.join(STATE_FILE));
    }
}
