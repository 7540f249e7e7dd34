//! Reads records by position, and tells a torn tail from damage.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::frame::{self, HEADER, Header};
use super::segment_path;
use crate::data_dir::sync_folder;
use crate::error::{At, Result};
use crate::{Event, LedgerError};

#[derive(Debug)]
pub(crate) struct Reader {
    folder: PathBuf,
    /// The positions that each file held when the folder was last listed.
    segments: Vec<Range<u64>>,
    /// Whether the first files may have been deleted on purpose.
    is_trimmed: bool,
    cursor: Option<Cursor>,
    payload: Vec<u8>,
}

#[derive(Debug)]
struct Cursor {
    segment_start: u64,
    position: u64,
    file: BufReader<File>,
}

impl Reader {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Self::new(folder, false)
    }

    pub(crate) fn open_trimmed(folder: &Path) -> Result<Self> {
        Self::new(folder, true)
    }

    fn new(folder: &Path, is_trimmed: bool) -> Result<Self> {
        let (folder, segments, payload) = (folder.into(), Vec::new(), Vec::new());
        let mut reader = Self { folder, segments, is_trimmed, cursor: None, payload };
        reader.list_segments()?;
        Ok(reader)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The last file's positions, intact or not.
    pub(crate) fn last_segment(&self) -> Range<u64> {
        self.segments.last().cloned().unwrap_or_default()
    }

    /// The first position that is still there.
    pub(crate) fn start(&self) -> u64 {
        self.segments.first().map_or(0, |segment| segment.start)
    }

    /// Deletes the files that end by `position`, but never the last.
    pub(crate) fn trim(&mut self, position: u64) -> Result<()> {
        while let [first, _, ..] = &self.segments[..]
            && first.end <= position
        {
            let path = segment_path(&self.folder, first.start);
            // One by one on disk too, so that a crash leaves no hole.
            fs::remove_file(&path).and_then(|()| sync_folder(&self.folder)).at(&path)?;
            self.segments.remove(0);
        }
        Ok(())
    }

    fn list_segments(&mut self) -> Result<()> {
        let mut starts = Vec::new();
        for entry in fs::read_dir(&self.folder).at(&self.folder)? {
            let name = entry.at(&self.folder)?.file_name();
            let digits = name.to_str().and_then(|name| name.strip_suffix(".log"));
            starts.extend(digits.and_then(|digits| digits.parse::<u64>().ok()));
        }
        starts.sort_unstable();
        // Lengths come after all names: a file has stopped growing once the next one exists.
        let first = starts.first().copied().filter(|_| self.is_trimmed).unwrap_or(0);
        let (mut segments, mut previous) = (Vec::new(), first..first);
        for start in starts {
            if start != previous.end {
                let path = segment_path(&self.folder, previous.start);
                return Err(LedgerError::Damaged { path, offset: previous.end - previous.start });
            }
            let path = segment_path(&self.folder, start);
            previous = start..start.saturating_add(fs::metadata(&path).at(&path)?.len());
            segments.push(previous.clone());
        }
        self.segments = segments;
        self.forget_read_ahead();
        Ok(())
    }

    /// What was buffered beyond the log's end may since have been cut and written again.
    pub(crate) fn forget_read_ahead(&mut self) {
        self.cursor = None;
    }

    fn segment_start(&self, position: u64) -> u64 {
        let earlier = self.segments.partition_point(|segment| segment.start <= position);
        self.segments[..earlier].last().map_or(0, |segment| segment.start)
    }

    fn damage(&self, position: u64) -> LedgerError {
        let start = self.segment_start(position);
        LedgerError::Damaged { path: segment_path(&self.folder, start), offset: position - start }
    }

    /// Loads the record's payload; `None` where there is no intact record.
    fn load(&mut self, position: u64) -> Result<Option<Header>> {
        let segment_start = self.segment_start(position);
        let mut read = || -> std::io::Result<Option<Header>> {
            let mut cursor = match self.cursor.take() {
                Some(cursor) if cursor.segment_start == segment_start => cursor,
                _ => {
                    let file = File::open(segment_path(&self.folder, segment_start))?;
                    Cursor { segment_start, position: segment_start, file: BufReader::new(file) }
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
            result => result.at(&self.folder),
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
        loaded.ok_or_else(|| self.damage(position))
    }

    /// The event at `position`, and the position of the next.
    pub(crate) fn read(&mut self, position: u64) -> Result<(Event, u64)> {
        let next = position + (HEADER + self.load_intact(position)?.length) as u64;
        frame::decode(&self.payload).map(|event| (event, next)).ok_or_else(|| self.damage(position))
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
                if position < last.start || self.has_later_write(position)? {
                    return Err(self.damage(position));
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
        let (path, mut bytes) = (segment_path(&self.folder, last.start), Vec::new());
        let mut file = File::open(&path).at(&path)?;
        file.seek(SeekFrom::Start(position.saturating_sub(last.start))).at(&path)?;
        file.take(last.end.saturating_sub(position)).read_to_end(&mut bytes).at(&path)?;
        Ok(bytes)
    }
}
