//! The whole log as JSON Lines: a header, a line for each event, and a digest of all that.
//! `docs/backup.md` gives the format.

mod read;
mod restore;

use holdgate_store::FORMAT;
use holdgate_store::log::{Reader, frame};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::{IntoParams, ToSchema};

pub use self::read::{Export, is_export};
use crate::error::Result;
use crate::log::ReadEvents;
use crate::{Event, Gap, Ledger, LedgerError, format};

/// A page ends with the first line that takes it past this size.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Header {
    holdgate_export: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Line {
    /// The event's log position. Records and verdicts name positions, so an import has to reach the
    /// same ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Event>,
    /// The stored bytes in hex, in place of an event whose JSON would not give them back.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<String>,
    /// The digest of all earlier lines, each ended by a line feed. Only the last line has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

impl Line {
    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

/// The line for `event`, which is stored as `payload`.
fn line_of(position: u64, event: Event, payload: &[u8]) -> Result<String> {
    let line = Line { position: Some(position), event: Some(event), ..Line::default() };
    let text = line.text();
    let read_back = serde_json::from_str(&text).ok().and_then(|read: Line| read.event);
    let record = format::encode_group(read_back.as_slice())?;
    // JSON loses a field from a newer release, and a cost above a billion dollars.
    Ok(match record.get(frame::HEADER..) == Some(payload) {
        true => text,
        false => Line { event: None, payload: Some(hex::encode(payload)), ..line }.text(),
    })
}

/// Which page to give. By default the first, of the log as it is now.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogStretch {
    /// The last page's `next`.
    pub from: Option<u64>,
    /// The first page's `start`.
    pub start: Option<u64>,
    /// The first page's `end`.
    pub end: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogPage {
    /// One event a line.
    pub lines: String,
    /// Where the next page begins; null after the last.
    pub next: Option<u64>,
    /// The log's first position, which is above 0 once retention has compacted the log.
    pub start: u64,
    pub end: u64,
    /// Why the log may lack calls that have ended.
    pub behind: Option<String>,
}

impl LogPage {
    pub fn following(&self) -> Option<LogStretch> {
        Some(LogStretch { from: Some(self.next?), start: Some(self.start), end: Some(self.end) })
    }
}

fn page(mut log: Reader, from: u64, end: u64, lost: Vec<Gap>) -> Result<(String, Option<u64>)> {
    let (mut lines, mut position) = (String::new(), from);
    while position < end {
        if lines.len() >= PAGE_BYTES {
            return Ok((lines, Some(position)));
        }
        let (event, next) = match log.read(position) {
            Err(LedgerError::Damaged { .. }) if position == from => {
                Err(LedgerError::NoRecord(from))
            }
            read => read,
        }?;
        lines += &line_of(position, event, log.payload(position)?.0)?;
        position = next;
    }
    // Only the database knows of these gaps, and the store that imports them will not hear from the
    // lost replicas.
    for gap in lost {
        let record = format::encode_group(&[Event::Gap(gap)])?;
        lines += &line_of(position, Event::Gap(gap), &record[frame::HEADER..])?;
        position += record.len() as u64;
    }
    Ok((lines, None))
}

impl Ledger {
    pub async fn log_page(&self, LogStretch { from, start, end }: LogStretch) -> Result<LogPage> {
        let read = self.query(|it| Ok((it.reader()?, it.position(), it.gaps_of_lost_replicas())));
        let (log, log_end, lost) = read.await?;
        let (end, behind) = (end.unwrap_or(log_end), self.behind());
        let start = start.unwrap_or(log.start());
        let from = from.unwrap_or(start);
        if start != log.start() {
            return Err(LedgerError::ShortenedMeanwhile);
        }
        if from < log.start() || from > end || end > log_end {
            return Err(LedgerError::NoRecord(if end > log_end { end } else { from }));
        }
        let paged = tokio::task::spawn_blocking(move || page(log, from, end, lost)).await;
        let (lines, next) = paged.unwrap_or(Err(LedgerError::Closed))?;
        Ok(LogPage { lines, next, start, end, behind })
    }
}

/// Makes the first and the last line of an export.
pub struct Exporter(Sha256);

impl Exporter {
    pub fn begin() -> (Self, String) {
        let header = format!("{{\"holdgate_export\":{FORMAT}}}\n");
        (Self(Sha256::new_with_prefix(&header)), header)
    }

    pub fn note(&mut self, page: &LogPage) {
        self.0.update(&page.lines);
    }

    pub fn finish(self) -> String {
        Line { sha256: Some(hex::encode(self.0.finalize())), ..Line::default() }.text()
    }
}
