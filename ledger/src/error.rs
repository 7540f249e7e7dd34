//! What can go wrong with a data folder or a database, and what to do about it.

use std::io;
use std::path::PathBuf;

use holdgate_store::{FORMAT, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("{0} is locked by another holdgate; stop that one, or choose another `data_dir`")]
    Locked(PathBuf),
    #[error(
        "{path} has format {found}, from a newer holdgate; this one reads format {known}, so \
         upgrade it or choose another `data_dir`"
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{0} holds files that are not holdgate's; choose an empty or new folder as `data_dir`")]
    Foreign(PathBuf),
    #[error(
        "the log is damaged at byte {offset} of {path}, and was left untouched; restore that file \
         from a backup, or move the data folder aside to start a new ledger"
    )]
    Damaged { path: PathBuf, offset: u64 },
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("the views cannot be used ({0}); a restart rebuilds them from the log")]
    Views(String),
    #[error("the ledger cannot be written: {0}")]
    Unwritable(String),
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the database cannot be used: {0}")]
    Database(String),
    #[error(
        "{0} holds a log that the database does not continue: it is another database, or was \
         restored from a backup. Correct the URL, or see \"Restoring\" in docs/deployment.md"
    )]
    Diverged(PathBuf),
    #[error("another replica made a change at the same moment; try again")]
    Outrun,
    #[error("the ledger is not whole yet: {0}")]
    Behind(String),
    #[error("no intact record begins at position {0}; `holdgate check` says if the log is damaged")]
    NoRecord(u64),
    #[error("line {line}: {problem}; nothing was imported")]
    BadExport { line: u64, problem: String },
    #[error("{0} holds a ledger already, and a whole log goes only into an empty one")]
    NotEmpty(String),
    #[error("dropping old calls would have changed a figure, so all were kept")]
    WouldChangeFigures,
    #[error("an earlier round shortened the log and then failed; a restart completes it")]
    HalfShortened,
    #[error("retention has shortened the log since the first page; begin the export again")]
    ShortenedMeanwhile,
    #[error("an event is larger than the 1 MiB that the ledger holds")]
    TooLarge,
    #[error("the ledger is closed, as holdgate is stopping")]
    Closed,
}

pub(crate) type Result<T, E = LedgerError> = std::result::Result<T, E>;

impl LedgerError {
    /// Whether another replica committed first, so that the change can be drawn up again.
    pub fn is_write_conflict(&self) -> bool {
        matches!(self, Self::Outrun)
    }
}

impl From<StoreError> for LedgerError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Locked(path) => Self::Locked(path),
            StoreError::Newer { path, found } => Self::Newer { path, found, known: FORMAT },
            StoreError::Foreign(path) => Self::Foreign(path),
            StoreError::Damaged { path, offset } => Self::Damaged { path, offset },
            StoreError::Io { path, cause } => Self::Io { path, cause },
            StoreError::Unreachable(cause) => Self::Unreachable(cause),
            StoreError::Database(cause) => Self::Database(cause),
            StoreError::WriteConflict => Self::Outrun,
            StoreError::TooLarge => Self::TooLarge,
            StoreError::Unusable(cause) => Self::Views(cause),
            other => Self::Views(other.to_string()),
        }
    }
}

impl From<postcard::Error> for LedgerError {
    fn from(error: postcard::Error) -> Self {
        StoreError::from(error).into()
    }
}
