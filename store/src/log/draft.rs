//! Writes the compacted file, and makes it the log's start in one step.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::frame;
use super::kept::{Kept, kept_path};
use super::reader::Reader;
use crate::error::{At, Result};
use crate::fs::sync_folder;

/// A new start for the log. It is no part of the log until it is committed, and is deleted if it
/// never is.
pub struct Draft {
    folder: PathBuf,
    kept: Kept,
    file: File,
    written: u64,
}

impl Draft {
    pub fn create(folder: &Path, positions: Range<u64>) -> Result<Self> {
        let path = kept_path(folder, positions.end).with_extension("draft");
        let (file, written) = (File::create(&path).at(&path)?, positions.start);
        Ok(Self { folder: folder.into(), kept: Kept { path, positions }, file, written })
    }

    pub fn positions(&self) -> Range<u64> {
        self.kept.positions.clone()
    }

    /// Where the next record goes.
    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn append(&mut self, records: &mut [u8]) -> Result<()> {
        frame::seal(records, self.written);
        self.written += records.len() as u64;
        self.file.write_all(records).at(&self.kept.path)
    }

    /// Reads the log as it would be after [`Self::commit`].
    pub fn reader(&self) -> Result<Reader> {
        Reader::with_start(&self.folder, Some(self.kept.clone()))
    }

    pub fn commit(self) -> Result<()> {
        let Kept { path, positions } = &self.kept;
        self.file.sync_all().at(path)?;
        fs::rename(path, kept_path(&self.folder, positions.end)).at(path)?;
        sync_folder(&self.folder).at(&self.folder)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.kept.path);
    }
}
