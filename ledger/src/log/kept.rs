//! The file that stands for the log's start once retention has shortened it. It is named after the
//! position that it ends at, and outranks what any other file holds before that.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Reader, frame, numbered_files};
use crate::data_dir::sync_folder;
use crate::error::{At, Result};

#[derive(Clone, Debug)]
pub(super) struct Kept {
    pub(super) path: PathBuf,
    pub(super) positions: Range<u64>,
}

fn kept_path(folder: &Path, end: u64) -> PathBuf {
    folder.join(format!("{end:020}.kept"))
}

impl Kept {
    pub(super) fn latest(folder: &Path) -> Result<Option<Self>> {
        let Some(end) = numbered_files(folder, ".kept")?.pop() else { return Ok(None) };
        let path = kept_path(folder, end);
        let length = fs::metadata(&path).at(&path)?.len();
        Ok(Some(Self { path, positions: end.saturating_sub(length)..end }))
    }
}

/// No part of the log until it is committed, and deleted if it never is.
pub(crate) struct Draft {
    folder: PathBuf,
    kept: Kept,
    file: File,
    written: u64,
}

impl Draft {
    pub(crate) fn create(folder: &Path, positions: Range<u64>) -> Result<Self> {
        let path = kept_path(folder, positions.end).with_extension("draft");
        let (file, written) = (File::create(&path).at(&path)?, positions.start);
        Ok(Self { folder: folder.into(), kept: Kept { path, positions }, file, written })
    }

    pub(crate) fn positions(&self) -> Range<u64> {
        self.kept.positions.clone()
    }

    /// Where the next record goes.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    pub(crate) fn append(&mut self, records: &mut [u8]) -> Result<()> {
        frame::seal(records, self.written);
        self.written += records.len() as u64;
        self.file.write_all(records).at(&self.kept.path)
    }

    /// The log as it would be.
    pub(crate) fn reader(&self) -> Result<Reader> {
        Reader::with_start(&self.folder, Some(self.kept.clone()))
    }

    pub(crate) fn commit(self) -> Result<()> {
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
