//! The append-only log: a series of files of checksummed records.
//!
//! A record's position is its byte offset in the whole log. Each file is named after the position
//! it starts at.

mod appender;
mod draft;
mod files;
pub mod frame;
mod kept;
mod reader;

use std::path::{Path, PathBuf};

pub use self::appender::Appender;
pub use self::draft::Draft;
pub use self::reader::Reader;
use crate::error::{At, Result};

fn log_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.log"))
}

/// The numbers of the files that are named by one and `suffix`, in order.
fn numbered_files(folder: &Path, suffix: &str) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir(folder).at(folder)? {
        let name = entry.at(folder)?.file_name();
        let digits = name.to_str().and_then(|name| name.strip_suffix(suffix));
        numbers.extend(digits.and_then(|digits| digits.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
