//! The data folder: its format version, its lock, and where its parts are.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::log::Reader;
use crate::{Event, LedgerError};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "FORMAT";
const FORMAT_PREFIX: &str = "holdgate ledger format ";
const LOCK_FILE: &str = "LOCK";
/// Empty, so that it can be made on a full disk.
const RUNNING_FILE: &str = "RUNNING";
/// Holds one numbered data folder for each replica that runs from here.
pub(crate) const REPLICAS_FOLDER: &str = "replicas";
const NEW_FORMAT_FILE: &str = "FORMAT.new";

/// Holds the folder's lock for as long as it lives.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    lock: File,
}

/// Whether `path` is a ledger already; an error if it is anything but that or empty.
pub(crate) fn is_ledger(path: &Path) -> Result<bool> {
    let format_file = path.join(FORMAT_FILE);
    match fs::read(&format_file) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
                Some(FORMAT) => Ok(true),
                Some(found) if found > FORMAT => {
                    Err(LedgerError::Newer { path: path.into(), found, known: FORMAT })
                }
                _ => Err(LedgerError::Foreign(path.into())),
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
                Ok(false)
            } else {
                Err(LedgerError::Foreign(path.into()))
            }
        }
        Err(error) => Err(error).at(path),
    }
}

/// Makes a new or renamed entry of a folder durable.
pub(crate) fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// A crash leaves the old text or the new.
pub(crate) fn replace_file(folder: &Path, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    let draft = folder.join(format!("{name}.new"));
    let mut file = File::create(&draft).at(&draft)?;
    file.write_all(text.as_ref()).and_then(|()| file.sync_all()).at(&draft)?;
    fs::rename(&draft, folder.join(name)).and_then(|()| sync_folder(folder)).at(folder)
}

/// Makes an empty folder in place of whatever is at `path`.
pub(crate) fn fresh_folder(path: &Path) -> Result<()> {
    delete(path);
    fs::create_dir_all(path).at(path)
}

fn delete(path: &Path) {
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// What cannot be deleted now is tried again the next time.
pub(crate) fn delete_all_but(folder: &Path, wanted: &[PathBuf]) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| !wanted.contains(path)).for_each(|path| delete(&path));
}

/// `None` where there is no such file.
pub(crate) fn read_file(folder: &Path, name: &str) -> Result<Option<String>> {
    let path = folder.join(name);
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).at(&path),
    }
}

impl DataDir {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let exists = is_ledger(path)?;
        fs::create_dir_all(path).at(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK_FILE)).at(path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(LedgerError::Locked(path.into())),
            Err(TryLockError::Error(error)) => return Err(error).at(path),
        }
        if !exists {
            replace_file(path, FORMAT_FILE, format!("{FORMAT_PREFIX}{FORMAT}\n"))?;
        }
        let dir = Self { path: path.into(), lock };
        fs::create_dir_all(dir.log()).and_then(|()| sync_folder(path)).at(path)?;
        Ok(dir)
    }

    /// Returns whether the mark was still there, as it is after a crash.
    pub(crate) fn mark_running(&self) -> Result<bool> {
        match File::create_new(self.path.join(RUNNING_FILE)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(true),
            made => made.and_then(|_| sync_folder(&self.path)).map(|()| false).at(&self.path),
        }
    }

    pub(crate) fn mark_stopped(&self) -> Result<()> {
        let mark = self.path.join(RUNNING_FILE);
        fs::remove_file(&mark).and_then(|()| sync_folder(&self.path)).at(&mark)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub(crate) fn views(&self) -> PathBuf {
        self.path.join("views")
    }
}

impl Drop for DataDir {
    /// Closing is not enough while a child process that is being started shares the file.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

/// Every [`Event::Decision`] of a folder that may be in use, or not there yet. Writes nothing.
pub fn read_decisions(path: &Path) -> Result<Vec<String>> {
    let mut decisions = Vec::new();
    if is_ledger(path)? && path.join("log").is_dir() {
        let mut reader = Reader::open(&path.join("log"))?;
        let end = reader.intact_end(reader.start())?;
        reader.scan(reader.start()..end, |_, event| {
            if let Event::Decision(json) = event {
                decisions.push(json);
            }
            Ok(())
        })?;
    }
    Ok(decisions)
}
