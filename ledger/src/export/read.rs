//! Turns an export back into records, and refuses one that was cut or edited.

use std::io::{BufRead, Read};
use std::ops::Range;

use holdgate_store::FORMAT;
use holdgate_store::database::ENOUGH_BYTES;
use holdgate_store::log::frame;
use sha2::{Digest, Sha256};

use super::{Header, Line};
use crate::error::Result;
use crate::{Event, LedgerError, format};

/// JSON may spend six bytes on each of an event's 1 MiB.
const LONGEST_LINE: u64 = 8 << 20;

/// An export that is being read. Its records count only once all of it has been read.
pub struct Export<R> {
    input: R,
    /// The last line that was read, without its ending.
    text: Vec<u8>,
    line: u64,
    digest: Sha256,
    pub(super) position: u64,
    pub(super) events: u64,
    /// The positions that compaction has rewritten.
    pub(super) kept: Range<u64>,
    is_whole: bool,
}

#[derive(Default)]
pub(super) struct Chunk {
    pub(super) records: Vec<u8>,
    pub(super) has_decisions: bool,
}

/// Whether a file that begins with `start` is meant as an export, of whichever format.
pub fn is_export(start: &[u8]) -> bool {
    let within = start.trim_ascii_start().strip_prefix(b"{");
    within.is_some_and(|it| it.trim_ascii_start().starts_with(b"\"holdgate_export\""))
}

impl<R: BufRead> Export<R> {
    pub fn open(input: R) -> Result<Self> {
        let (text, digest) = (Vec::new(), Sha256::new());
        let mut export = Self {
            input,
            text,
            line: 0,
            digest,
            position: 0,
            events: 0,
            kept: 0..0,
            is_whole: false,
        };
        export.read_line()?;
        match serde_json::from_slice(&export.text) {
            Ok(Header { holdgate_export: 1..=FORMAT }) => Ok(export),
            Ok(Header { holdgate_export: found }) => Err(export.refuse(format!(
                "this export has format {found}, and this holdgate reads format {FORMAT}; upgrade it"
            ))),
            Err(_) => Err(export.refuse("this is not the first line of `holdgate export --log`")),
        }
    }

    fn refuse(&self, problem: impl ToString) -> LedgerError {
        LedgerError::BadExport { line: self.line, problem: problem.to_string() }
    }

    /// Reads the next line, or returns `false` at the end. The digest ignores blank lines and the
    /// kind of line ending.
    fn read_line(&mut self) -> Result<bool> {
        if !self.text.is_empty() {
            self.digest.update(&self.text);
            self.digest.update(b"\n");
        }
        loop {
            self.text.clear();
            self.line += 1;
            let read = (&mut self.input).take(LONGEST_LINE).read_until(b'\n', &mut self.text);
            let length = read.map_err(|error| self.refuse(error))? as u64;
            if length == LONGEST_LINE {
                return Err(self.refuse("it is longer than 8 MiB, which no event is"));
            }
            self.text.truncate(self.text.trim_ascii_end().len());
            if length == 0 || !self.text.is_empty() {
                return Ok(length > 0);
            }
        }
    }

    /// The next event, and its stored bytes where the line gives those. Returns `None` after the
    /// last, once the digest has been found right.
    fn next_event(&mut self) -> Result<Option<(Event, Option<Vec<u8>>)>> {
        if !self.read_line()? {
            return Err(self.refuse("the file ends before its digest, so it was cut short"));
        }
        let line = serde_json::from_slice(&self.text).map_err(|error| {
            let column = error.column();
            self.refuse(format!(
                "column {column} does not read as an event; the file was cut or edited, or is from \
                 a newer holdgate"
            ))
        })?;
        if let Line { position: Some(start), event: Some(Event::Shortened(it)), .. } = line
            && self.events == 0
            && start < it.end
        {
            (self.position, self.kept) = (start, start..it.end);
        }
        let event = match line {
            Line { sha256: Some(digest), position: None, event: None, payload: None } => {
                return self.finish(&digest).map(|()| None);
            }
            Line { position, .. } if position != Some(self.position) => None,
            Line { event: Some(event), .. } => Some((event, None)),
            Line { payload, .. } => {
                let payload = payload.and_then(|digits| hex::decode(digits).ok());
                payload.and_then(|payload| Some((format::decode(&payload)?, Some(payload))))
            }
        };
        let position = self.position;
        let misplaced =
            || format!("this is not the event at position {position}, so the file was edited");
        event.map(Some).ok_or_else(|| self.refuse(misplaced()))
    }

    fn finish(&mut self, digest: &str) -> Result<()> {
        if hex::encode(self.digest.clone().finalize()) != digest {
            return Err(self.refuse("the digest does not match, so the file was edited"));
        }
        if self.position < self.kept.end {
            return Err(self.refuse("the file ends before its first event says"));
        }
        if self.read_line()? {
            return Err(self.refuse("the file goes on after its digest"));
        }
        self.is_whole = true;
        Ok(())
    }

    pub(super) fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let mut chunk = Chunk::default();
        while !self.is_whole && chunk.records.len() < ENOUGH_BYTES {
            let Some((event, payload)) = self.next_event()? else { break };
            let before = chunk.records.len();
            let added = match payload {
                Some(it) => frame::push_payload(&mut chunk.records, false, &it).map_err(Into::into),
                None => format::encode(&mut chunk.records, &event, false),
            };
            added.map_err(|error| self.refuse(error))?;
            chunk.has_decisions |= matches!(event, Event::Decision(_));
            let (start, length) = (self.position, (chunk.records.len() - before) as u64);
            (self.position, self.events) = (start.saturating_add(length), self.events + 1);
            if self.position > i64::MAX as u64
                || (start + 1..self.position).contains(&self.kept.end)
            {
                return Err(self.refuse("its position is wrong, so the file was edited"));
            }
            if self.position == self.kept.end {
                break;
            }
        }
        Ok(Some(chunk).filter(|chunk| !chunk.records.is_empty()))
    }
}
