//! The append-only log: segment files of checksummed records.
//!
//! A record's position is its byte offset in the whole log. Each file is named after the position
//! it starts at.

mod appender;
pub(crate) mod frame;
mod reader;

use std::path::{Path, PathBuf};

pub(crate) use self::appender::Appender;
pub(crate) use self::reader::Reader;

fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.log"))
}
