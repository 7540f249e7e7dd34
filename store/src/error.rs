//! Why storage failed. The ledger adds what a user can do about it.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("{0} is locked by another process")]
    Locked(PathBuf),
    #[error("{path} has format {found}, which is newer than this release")]
    Newer { path: PathBuf, found: u32 },
    #[error("{0} holds another program's files")]
    Foreign(PathBuf),
    #[error("the log is damaged at byte {offset} of {path}")]
    Damaged { path: PathBuf, offset: u64 },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    /// A segment or a checkpoint cannot be used. Both can be rebuilt from the log.
    #[error("{0}")]
    Unusable(String),
    /// The database cannot be reached, but a retry may succeed.
    #[error("{0}")]
    Unreachable(String),
    /// The database gave an error that needs a person to fix it.
    #[error("{0}")]
    Database(String),
    #[error("another writer committed first")]
    WriteConflict,
    #[error("a record is larger than 1 MiB")]
    TooLarge,
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

pub trait At<T> {
    /// Names the file behind an I/O error.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StoreError::Io { path: path.into(), cause })
    }
}

pub(crate) fn unusable(cause: impl ToString) -> StoreError {
    StoreError::Unusable(cause.to_string())
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        unusable(error)
    }
}
