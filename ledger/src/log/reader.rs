//! Reads records by position, and tells a torn tail from damage.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Weak};

use super::files::Files;
use super::frame::{self, HEADER, Header};
use super::kept::Kept;
use super::segment_path;
use crate::Event;
use crate::error::{At, Result};

#[derive(Debug)]
pub(crate) struct Reader {
    files: Files,
    /// Shared by all that were reopened from one reader. Their files stay while any is alive.
    lease: Arc<()>,
    cursor: Option<Cursor>,
    payload: Vec<u8>,
}

#[derive(Debug)]
struct Cursor {
    place: (u64, bool),
    position: u64,
    file: BufReader<File>,
}

impl Reader {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Self::with_start(folder, Kept::latest(folder)?)
    }

    pub(super) fn with_start(folder: &Path, kept: Option<Kept>) -> Result<Self> {
        Self::new(Files::unlisted(folder, kept, false), Arc::default())
    }

    pub(crate) fn open_trimmed(folder: &Path) -> Result<Self> {
        Self::new(Files::unlisted(folder, None, true), Arc::default())
    }

    /// Another that finds the same events at the same positions, whatever retention does.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Self::new(self.files.clone(), Arc::clone(&self.lease))
    }

    fn new(mut files: Files, lease: Arc<()>) -> Result<Self> {
        files.list()?;
        Ok(Self { files, lease, cursor: None, payload: Vec::new() })
    }

    pub(crate) fn into_lease(self) -> Weak<()> {
        Arc::downgrade(&self.lease)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.files.folder
    }

    /// The last file's positions, intact or not.
    pub(crate) fn last_segment(&self) -> Range<u64> {
        self.files.last_segment()
    }

    /// The first position that is still there.
    pub(crate) fn start(&self) -> u64 {
        self.files.start()
    }

    /// Where the stretch ends that retention has rewritten; 0 if there is none.
    pub(crate) fn kept_end(&self) -> u64 {
        self.files.kept_end()
    }

    /// Deletes the files that end by `position`, but never the last.
    pub(crate) fn trim(&mut self, position: u64) -> Result<()> {
        self.files.trim(position)
    }

    /// Deletes drafts, and the files that the kept one stands for.
    pub(crate) fn delete_superseded(&self) {
        self.files.delete_superseded();
    }

    fn list_segments(&mut self) -> Result<()> {
        self.forget_read_ahead();
        self.files.list()
    }

    /// What was buffered beyond the log's end may since have been cut and written again.
    pub(crate) fn forget_read_ahead(&mut self) {
        self.cursor = None;
    }

    /// Loads the record's payload; `None` where there is no intact record.
    fn load(&mut self, position: u64) -> Result<Option<Header>> {
        let place = self.files.place_of(position);
        let mut read = || -> std::io::Result<Option<Header>> {
            let mut cursor = match self.cursor.take() {
                Some(cursor) if cursor.place == place => cursor,
                _ => {
                    let file = File::open(self.files.path(place))?;
                    Cursor { place, position: place.0, file: BufReader::new(file) }
                }
            };
            cursor.file.seek_relative(position as i64 - cursor.position as i64)?;
            let mut bytes = [0; HEADER];
            cursor.file.read_exact(&mut bytes)?;
            let Some(header) = Header::parse(&bytes) else { return Ok(None) };
            self.payload.resize(header.length, 0);
            cursor.file.read_exact(&mut self.payload)?;
            cursor.position = position + (HEADER + header.length) as u64;
            self.cursor = Some(cursor);
            Ok(header.matches(position, &self.payload).then_some(header))
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            result => result.at(self.folder()),
        }
    }

    fn load_intact(&mut self, position: u64) -> Result<Header> {
        if position >= self.last_segment().end {
            self.list_segments()?;
        }
        let loaded = match self.load(position)? {
            None => self.list_segments().and_then(|()| self.load(position))?,
            loaded => loaded,
        };
        loaded.ok_or_else(|| self.files.damage(position))
    }

    /// The event at `position`, and the position of the next.
    pub(crate) fn read(&mut self, position: u64) -> Result<(Event, u64)> {
        let next = position + (HEADER + self.load_intact(position)?.length) as u64;
        frame::decode(&self.payload)
            .map(|event| (event, next))
            .ok_or_else(|| self.files.damage(position))
    }

    /// Whole groups of records from the start of `positions`, until they pass `enough` bytes.
    pub(crate) fn copy(&mut self, positions: Range<u64>, enough: usize) -> Result<Vec<u8>> {
        self.forget_read_ahead();
        let mut records = Vec::new();
        while positions.start + (records.len() as u64) < positions.end {
            let header = self.load_intact(positions.start + records.len() as u64)?;
            records.extend_from_slice(&header.unsealed());
            records.extend_from_slice(&self.payload);
            if records.len() >= enough && !header.continues() {
                break;
            }
        }
        Ok(records)
    }

    pub(crate) fn scan(
        &mut self,
        positions: Range<u64>,
        mut visit: impl FnMut(u64, Event) -> Result<()>,
    ) -> Result<()> {
        let mut position = positions.start;
        while position < positions.end {
            let (event, next) = self.read(position)?;
            visit(position, event)?;
            position = next;
        }
        Ok(())
    }

    /// The checksum of the record at `position`, which tells this log from any other.
    pub(crate) fn fingerprint(&mut self, position: u64) -> Option<u32> {
        self.read(position).ok().map(|_| crc32fast::hash(&self.payload))
    }

    /// Where the last whole group of records ends. What follows it was torn by a crash, unless a
    /// later write shows that it had reached the disk: then it is damage.
    pub(crate) fn intact_end(&mut self, from: u64) -> Result<u64> {
        let last = self.last_segment();
        let (mut position, mut end) = (from, from);
        while position < last.end {
            let Some(header) = self.load(position)? else {
                if position < last.start.max(self.kept_end()) || self.has_later_write(position)? {
                    return Err(self.files.damage(position));
                }
                break;
            };
            position += (HEADER + header.length) as u64;
            if !header.continues() {
                end = position;
            }
        }
        Ok(end)
    }

    fn has_later_write(&self, position: u64) -> Result<bool> {
        let tail = self.tail(position)?;
        Ok((1..tail.len()).any(|offset| {
            Header::parse(&tail[offset..]).filter(|it| it.follows_sync()).is_some_and(|header| {
                let payload = tail.get(offset + HEADER..offset + HEADER + header.length);
                payload.is_some_and(|payload| header.matches(position + offset as u64, payload))
            })
        }))
    }

    /// The last file's bytes from `position` on, as far as they went when it was listed.
    pub(crate) fn tail(&self, position: u64) -> Result<Vec<u8>> {
        let last = self.last_segment();
        let (path, mut bytes) = (segment_path(self.folder(), last.start), Vec::new());
        let mut file = File::open(&path).at(&path)?;
        file.seek(SeekFrom::Start(position.saturating_sub(last.start))).at(&path)?;
        file.take(last.end.saturating_sub(position)).read_to_end(&mut bytes).at(&path)?;
        Ok(bytes)
    }
}
