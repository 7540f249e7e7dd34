//! What can be done with a data folder without starting a ledger in it.

use std::io::{self, ErrorKind};
use std::path::Path;

use holdgate_store::At;
use holdgate_store::data_dir::{self, DataDir};
use holdgate_store::fs::fresh_folder;
use holdgate_store::log::{Appender, Reader};

use crate::error::Result;
use crate::log::ReadEvents;
use crate::views::whole_until;
use crate::{Event, Gap, LedgerError, Options, format};

/// Every [`Event::Decision`] of a folder that may be in use, or not there yet. Writes nothing.
pub fn read_decisions(path: &Path) -> Result<Vec<String>> {
    let mut decisions = Vec::new();
    if data_dir::format_of(path)?.is_some() && path.join("log").is_dir() {
        // This is read first, as a running server may move it on.
        let reached = data_dir::reached(path);
        let mut reader = Reader::open(&path.join("log"))?;
        let end = reader.intact_end(reader.start())?;
        check_length(path, end, reached)?;
        reader.scan(reader.start()..end, |_, event| {
            decisions.extend(event.into_decision());
            Ok(())
        })?;
    }
    Ok(decisions)
}

/// Refuses a log that ends at `end` although it had `reached` further.
pub(crate) fn check_length(path: &Path, end: u64, reached: u64) -> Result<()> {
    if end >= reached {
        return Ok(());
    }
    let problem = format!(
        "the log ends at byte {end}, but it had reached byte {reached}, so its last {} bytes or more \
         are missing: the latest calls and outcomes, and any promotion or rollback among them. \
         Nothing was changed. Restore the files from a backup, or go on without them with \
         `holdgate serve --accept-lost-log`, which records a gap",
        reached - end
    );
    let cause = io::Error::new(ErrorKind::UnexpectedEof, problem);
    Err(LedgerError::Io { path: path.join("log"), cause })
}

/// Lets a folder whose log has lost its end be opened again, with a gap from its last call until
/// now. Returns that gap, or `None` where nothing is missing.
pub fn accept_lost_log(path: &Path) -> Result<Option<Gap>> {
    let dir = DataDir::open(path)?;
    let mut reader = Reader::open(&dir.log())?;
    let end = reader.intact_end(reader.start())?;
    if end >= data_dir::reached(path) {
        return Ok(None);
    }
    let mut since = None;
    reader.scan(reader.start()..end, |_, event| {
        since = since.max(whole_until(&event));
        Ok(())
    })?;
    let gap = Gap::crash(since, crate::now());
    let mut appender = Appender::open(&reader, end, Options::default().segment_bytes)?;
    fresh_folder(&dir.views())?;
    // The gap is stored before the proof of the loss is replaced, so that a crash hides nothing.
    appender.append(&mut format::encode_group(&[Event::Gap(gap)])?).at(path)?;
    data_dir::note_reached(path, appender.end())?;
    Ok(Some(gap))
}
