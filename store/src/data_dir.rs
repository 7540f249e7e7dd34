//! The data folder: its format version, its lock, and where its parts are.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::fs::{read_file, replace_file, sync_folder};
use crate::{FORMAT, StoreError};

const FORMAT_FILE: &str = "FORMAT";
const FORMAT_PREFIX: &str = "holdgate ledger format ";
const LOCK_FILE: &str = "LOCK";
/// This marker file is empty, so that it can be made on a full disk.
const RUNNING_FILE: &str = "RUNNING";
/// Holds one numbered data folder for each replica that runs from here.
pub const REPLICAS_FOLDER: &str = "replicas";
/// Holds a position that the log has reached, to tell a log that was cut from one that is whole.
const REACHED_FILE: &str = "REACHED";
const NEW_FORMAT_FILE: &str = "FORMAT.new";

/// An open data folder, which stays locked until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    lock: File,
}

/// The format of the ledger at `path`, or `None` for an empty folder. Anything else is an error.
pub fn format_of(path: &Path) -> Result<Option<u32>> {
    let format_file = path.join(FORMAT_FILE);
    match fs::read(&format_file) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
                Some(found @ 1..=FORMAT) => Ok(Some(found)),
                Some(found) if found > FORMAT => {
                    Err(StoreError::Newer { path: path.into(), found })
                }
                _ => Err(StoreError::Foreign(path.into())),
            }
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // A fresh volume comes with `lost+found`, and a fresh checkout with `.gitkeep`.
            let is_harmless = |name: &str| {
                name.starts_with('.')
                    || [LOCK_FILE, NEW_FORMAT_FILE, REPLICAS_FOLDER, "lost+found"].contains(&name)
            };
            let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
            if entries.all(|entry| is_harmless(&entry.file_name().to_string_lossy())) {
                Ok(None)
            } else {
                Err(StoreError::Foreign(path.into()))
            }
        }
        Err(error) => Err(error).at(path),
    }
}

/// A position that the log of the folder at `path` is known to have reached.
pub fn reached(path: &Path) -> u64 {
    // A crash may leave the file empty, which is read as no known position.
    let text = read_file(path, REACHED_FILE).ok().flatten();
    text.and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

/// Saves `position` as reached. Call it only once the log is on disk up to there.
pub fn note_reached(path: &Path, position: u64) -> Result<()> {
    replace_file(path, REACHED_FILE, format!("{position}\n"))
}

/// Marks the folder as of this release's format, which makes earlier releases refuse it. Records of
/// every earlier format stay as they are.
pub fn raise_format(path: &Path) -> Result<()> {
    match format_of(path)? {
        Some(FORMAT) => Ok(()),
        _ => replace_file(path, FORMAT_FILE, format!("{FORMAT_PREFIX}{FORMAT}\n")),
    }
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self> {
        let format = format_of(path)?;
        fs::create_dir_all(path).at(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK_FILE)).at(path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::Locked(path.into())),
            Err(TryLockError::Error(error)) => return Err(error).at(path),
        }
        if format.is_none() {
            raise_format(path)?;
        }
        let dir = Self { path: path.into(), lock };
        fs::create_dir_all(dir.log()).and_then(|()| sync_folder(path)).at(path)?;
        Ok(dir)
    }

    /// Marks the folder as in use. Returns whether the mark was already there, as it is after a
    /// crash.
    pub fn mark_running(&self) -> Result<bool> {
        match File::create_new(self.path.join(RUNNING_FILE)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(true),
            made => made.and_then(|_| sync_folder(&self.path)).map(|()| false).at(&self.path),
        }
    }

    pub fn mark_stopped(&self) -> Result<()> {
        let mark = self.path.join(RUNNING_FILE);
        fs::remove_file(&mark).and_then(|()| sync_folder(&self.path)).at(&mark)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn texts(&self) -> PathBuf {
        self.path.join("pairs")
    }

    pub fn views(&self) -> PathBuf {
        self.path.join("views")
    }
}

impl Drop for DataDir {
    /// Unlocks explicitly, as closing is not enough while a child process that is being started
    /// shares the file.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}
