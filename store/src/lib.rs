//! Durable storage for holdgate's ledger. It knows bytes and keys, and nothing of calls or jobs.
//!
//! - [`log`] is the append-only log in a folder, and [`database`] is the same log in PostgreSQL.
//! - [`segment`] files hold sorted pages of whatever is derived from the log. [`checkpoint`] names
//!   the current ones, [`merge`] keeps them few, and [`index`] finds log positions in them.
//! - [`texts`] are encrypted values that expire, and lie apart from the log.
//! - [`data_dir`] locks the folder that holds all of these.

pub mod checkpoint;
pub mod columns;
pub mod data_dir;
pub mod database;
mod error;
pub mod fs;
pub mod index;
pub mod log;
pub mod merge;
pub mod segment;
mod shared_list;
pub mod texts;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::error::{At, StoreError};
pub use crate::shared_list::SharedList;

/// The newest format that this release reads and writes, in a folder and in a database.
pub const FORMAT: u32 = 2;

/// Microseconds since the Unix epoch.
type Micros = i64;

fn now() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}

/// Locks `mutex` even if it is poisoned, so that one thread's panic does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
