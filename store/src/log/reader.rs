//! Reads records by position, and tells a torn tail from damage.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::files::Files;
use super::frame::{HEADER, Header};
use super::kept::Kept;
use super::log_path;
use crate::StoreError;
use crate::error::{At, Result};

#[derive(Debug)]
pub struct Reader {
    files: Files,
    /// All clones of a reader share this. Retention deletes none of their files while any is alive.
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

impl Clone for Reader {
    /// The clone finds the same records at the same positions, whatever retention does.
    fn clone(&self) -> Self {
        let (files, lease) = (self.files.clone(), Arc::clone(&self.lease));
        Self { files, lease, cursor: None, payload: Vec::new() }
    }
}

impl Reader {
    pub fn open(folder: &Path) -> Result<Self> {
        Self::with_start(folder, Kept::latest(folder)?)
    }

    pub(super) fn with_start(folder: &Path, kept: Option<Kept>) -> Result<Self> {
        Self::new(Files::unlisted(folder, kept, false), Arc::default())
    }

    pub fn open_trimmed(folder: &Path) -> Result<Self> {
        Self::new(Files::unlisted(folder, None, true), Arc::default())
    }

    /// Like `clone`, but it also sees the files that have been added since.
    pub fn reopen(&self) -> Result<Self> {
        Self::new(self.files.clone(), Arc::clone(&self.lease))
    }

    fn new(mut files: Files, lease: Arc<()>) -> Result<Self> {
        files.list()?;
        Ok(Self { files, lease, cursor: None, payload: Vec::new() })
    }

    pub fn into_lease(self) -> Weak<()> {
        Arc::downgrade(&self.lease)
    }

    pub fn folder(&self) -> &Path {
        &self.files.folder
    }

    /// The last file's positions, intact or not.
    pub fn last_file(&self) -> Range<u64> {
        self.files.last_file()
    }

    /// The first position that is still there.
    pub fn start(&self) -> u64 {
        self.files.start()
    }

    /// Where the compacted start of the log ends, or 0 if there is none.
    pub fn kept_end(&self) -> u64 {
        self.files.kept_end()
    }

    /// Deletes the files that end by `position`, but never the last.
    pub fn trim(&mut self, position: u64) -> Result<()> {
        self.files.trim(position)
    }

    /// Deletes drafts, and the files that the compacted file replaces.
    pub fn delete_superseded(&self) {
        self.files.delete_superseded();
    }

    fn list_files(&mut self) -> Result<()> {
        self.forget_read_ahead();
        self.files.list()
    }

    /// Discards the read buffer, as bytes beyond the log's end may since have been cut and written
    /// again.
    pub fn forget_read_ahead(&mut self) {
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
        if position >= self.last_file().end {
            self.list_files()?;
        }
        let loaded = match self.load(position)? {
            None => self.list_files().and_then(|()| self.load(position))?,
            loaded => loaded,
        };
        loaded.ok_or_else(|| self.files.damage(position))
    }

    /// The payload of the record at `position`, and the position of the next.
    pub fn payload(&mut self, position: u64) -> Result<(&[u8], u64)> {
        let next = position + (HEADER + self.load_intact(position)?.length) as u64;
        Ok((&self.payload, next))
    }

    /// The file that holds `position`.
    pub fn path_of(&self, position: u64) -> PathBuf {
        self.files.path(self.files.place_of(position))
    }

    /// The error for a record at `position` that cannot be read.
    pub fn damage(&self, position: u64) -> StoreError {
        self.files.damage(position)
    }

    /// Whole groups of records from the start of `positions`, until they pass `enough` bytes.
    pub fn copy(&mut self, positions: Range<u64>, enough: usize) -> Result<Vec<u8>> {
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

    /// The checksum of the record at `position`, which tells this log from any other.
    pub fn fingerprint(&mut self, position: u64) -> Option<u32> {
        self.payload(position).ok().map(|(payload, _)| crc32fast::hash(payload))
    }

    /// Where the last whole group of records ends. What follows it was torn by a crash, unless a
    /// later write shows that it had reached the disk: then it is damage.
    pub fn intact_end(&mut self, from: u64) -> Result<u64> {
        let last = self.last_file();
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
    pub fn tail(&self, position: u64) -> Result<Vec<u8>> {
        let last = self.last_file();
        let (path, mut bytes) = (log_path(self.folder(), last.start), Vec::new());
        let mut file = File::open(&path).at(&path)?;
        file.seek(SeekFrom::Start(position.saturating_sub(last.start))).at(&path)?;
        file.take(last.end.saturating_sub(position)).read_to_end(&mut bytes).at(&path)?;
        Ok(bytes)
    }
}
