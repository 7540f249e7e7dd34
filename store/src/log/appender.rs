//! Adds batches of records to the log, each on disk before the next begins.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Reader, frame, log_path};
use crate::Micros;
use crate::error::{At, Result};
use crate::fs::sync_folder;

const DAY: Micros = 86_400_000_000;
/// A probe writes a whole block, as a full disk may still have room in the file's last one.
const PROBE_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Appender {
    folder: PathBuf,
    file_bytes: u64,
    file_start: u64,
    /// The day of the current file's writes. Each day begins a new file, so that retention can
    /// delete the one before.
    day: Micros,
    file: File,
    end: u64,
    /// Whether a failed write may have left bytes past `end`.
    needs_cut: bool,
}

fn open_file(folder: &Path, start: u64) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(log_path(folder, start))?;
    sync_folder(folder).map(|()| file)
}

impl Appender {
    /// Continues the log at `end`. A torn tail beyond it is moved to a file of its own.
    pub fn open(reader: &Reader, end: u64, file_bytes: u64) -> Result<Self> {
        let (folder, last) = (reader.folder(), reader.last_file());
        if end < last.end {
            let aside = folder.join(format!("{end:020}.torn-{}", crate::now()));
            let (tail, mut file) = (reader.tail(end)?, File::create(&aside).at(&aside)?);
            file.write_all(&tail).and_then(|()| file.sync_all()).at(&aside)?;
            let (bytes, kept_in) = (last.end - end, aside.display());
            tracing::warn!(bytes, %kept_in, "cut an unfinished write from the end of the log");
        }
        let file = open_file(folder, last.start).at(folder)?;
        let modified = file.metadata().and_then(|it| it.modified()).at(folder)?;
        let day = Timestamp::try_from(modified).unwrap_or_default().as_microsecond() / DAY;
        let (file_start, needs_cut) = (last.start, true);
        let mut appender =
            Self { folder: folder.into(), file_bytes, file_start, day, file, end, needs_cut };
        appender.cut().at(folder)?;
        Ok(appender)
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    fn cut(&mut self) -> io::Result<()> {
        if self.needs_cut {
            self.file.set_len(self.end.saturating_sub(self.file_start))?;
            self.file.sync_all()?;
            self.needs_cut = false;
        }
        Ok(())
    }

    /// Puts `bytes` on disk past the end, where they stay only if the caller moves the end.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.cut()?;
        let (length, today) = (self.end - self.file_start, crate::now() / DAY);
        if length >= self.file_bytes || today != self.day {
            self.file = open_file(&self.folder, self.end)?;
            (self.file_start, self.day) = (self.end, today);
        }
        self.needs_cut = true;
        let written = self.file.write_all(bytes).and_then(|()| self.file.sync_data());
        written.inspect_err(|_| _ = self.cut())
    }

    /// Appends `batch` and syncs it. After an error the log is as it was, and the batch can be
    /// retried.
    pub fn append(&mut self, batch: &mut [u8]) -> io::Result<()> {
        frame::seal(batch, self.end);
        self.write(batch)?;
        (self.end, self.needs_cut) = (self.end + batch.len() as u64, false);
        Ok(())
    }

    /// Tests whether the disk takes writes. It writes zeros, which are not a record, so a crash
    /// leaves only a torn tail.
    pub fn probe(&mut self) -> io::Result<()> {
        self.write(&[0; PROBE_BYTES]).and_then(|()| self.cut())
    }
}
