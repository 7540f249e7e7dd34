//! The compacted file, which replaces the log's start once retention has dropped old records. It is
//! named after the position that it ends at. Where it and another file cover the same bytes, this
//! one is read.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::numbered_files;
use crate::error::{At, Result};

#[derive(Clone, Debug)]
pub(super) struct Kept {
    pub(super) path: PathBuf,
    pub(super) positions: Range<u64>,
}

pub(super) fn kept_path(folder: &Path, end: u64) -> PathBuf {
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
