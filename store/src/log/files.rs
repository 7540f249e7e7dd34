//! Lists the log's files, and finds the one that holds a position.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::kept::Kept;
use super::{log_path, numbered_files};
use crate::StoreError;
use crate::error::{At, Result};
use crate::fs::sync_folder;

/// The log's files, as they were when the folder was last listed.
#[derive(Clone, Debug)]
pub(super) struct Files {
    pub(super) folder: PathBuf,
    kept: Option<Kept>,
    files: Vec<Range<u64>>,
    /// Whether the first files may have been deleted on purpose, with nothing in their place.
    is_trimmed: bool,
}

impl Files {
    pub(super) fn unlisted(folder: &Path, kept: Option<Kept>, is_trimmed: bool) -> Self {
        Self { folder: folder.into(), kept, files: Vec::new(), is_trimmed }
    }

    pub(super) fn start(&self) -> u64 {
        let first = self.kept.as_ref().map(|it| &it.positions).or(self.files.first());
        first.map_or(0, |positions| positions.start)
    }

    pub(super) fn kept_end(&self) -> u64 {
        self.kept.as_ref().map_or(0, |kept| kept.positions.end)
    }

    pub(super) fn last_file(&self) -> Range<u64> {
        self.files.last().cloned().unwrap_or(self.kept_end()..self.kept_end())
    }

    /// Where the file that holds `position` begins, and whether it is the compacted file.
    pub(super) fn place_of(&self, position: u64) -> (u64, bool) {
        if position < self.kept_end() {
            return (self.start(), true);
        }
        let earlier = self.files.partition_point(|file| file.start <= position);
        (self.files[..earlier].last().map_or(self.kept_end(), |file| file.start), false)
    }

    pub(super) fn path(&self, (start, is_kept): (u64, bool)) -> PathBuf {
        let kept = self.kept.as_ref().filter(|_| is_kept);
        kept.map_or_else(|| log_path(&self.folder, start), |kept| kept.path.clone())
    }

    pub(super) fn damage(&self, position: u64) -> StoreError {
        let place = self.place_of(position);
        StoreError::Damaged { path: self.path(place), offset: position.saturating_sub(place.0) }
    }

    pub(super) fn list(&mut self) -> Result<()> {
        let (mut starts, kept_end) = (numbered_files(&self.folder, ".log")?, self.kept_end());
        starts.drain(..starts.partition_point(|start| *start <= kept_end).saturating_sub(1));
        let first = starts.first().filter(|start| self.is_trimmed || **start <= kept_end);
        let first = first.copied().unwrap_or(kept_end);
        let (mut files, mut previous) = (Vec::new(), first..first);
        // Lengths are read after all names, as a file has stopped growing once the next one exists.
        for start in starts {
            if start != previous.end {
                let path = log_path(&self.folder, previous.start);
                return Err(StoreError::Damaged { path, offset: previous.end - previous.start });
            }
            let path = log_path(&self.folder, start);
            previous = start..start.saturating_add(fs::metadata(&path).at(&path)?.len());
            // The files of a mirror that was offline may end before the compacted start that it has
            // since fetched.
            files.extend((previous.end >= kept_end).then(|| previous.clone()));
        }
        self.files = files;
        Ok(())
    }

    pub(super) fn trim(&mut self, position: u64) -> Result<()> {
        while let [first, _, ..] = &self.files[..]
            && first.end <= position
        {
            let path = log_path(&self.folder, first.start);
            // Each deletion is synced before the next, so that a crash leaves no hole.
            fs::remove_file(&path).and_then(|()| sync_folder(&self.folder)).at(&path)?;
            self.files.remove(0);
        }
        Ok(())
    }

    pub(super) fn delete_superseded(&self) {
        let first = self.files.first().map_or(self.kept_end(), |file| file.start);
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path()) {
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok());
            let is_superseded = match path.extension().and_then(|it| it.to_str()) {
                Some("draft") => number.is_some(),
                Some("kept") => number.is_some_and(|end| end < self.kept_end()),
                _ => number.is_some_and(|start| start < first),
            };
            if is_superseded {
                _ = fs::remove_file(path);
            }
        }
    }
}
