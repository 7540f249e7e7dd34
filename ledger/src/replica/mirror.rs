//! A replica's copy of the database's log, with every record at the same position.

use std::path::PathBuf;

use crate::LedgerError;
use crate::data_dir::{DataDir, read_file, replace_file};
use crate::database::{ENOUGH_BYTES, Session};
use crate::error::{At, Result};
use crate::log::{Appender, Reader, frame};
use crate::pipeline::Batch;

/// Holds the id of the ledger that this folder has joined.
const LEDGER_FILE: &str = "LEDGER";

pub(super) struct Mirror {
    folder: PathBuf,
    ledger: Option<String>,
    log: Reader,
    appender: Appender,
}

impl Mirror {
    /// The log is known to be intact before `checked`.
    pub(super) fn open(dir: &DataDir, checked: u64, segment_bytes: u64) -> Result<Self> {
        let mut log = Reader::open(&dir.log())?;
        let end = log.intact_end(checked)?;
        let appender = Appender::open(&log, end, segment_bytes)?;
        let ledger = read_file(dir.path(), LEDGER_FILE)?.map(|text| text.trim().into());
        Ok(Self { folder: dir.path().into(), ledger, log, appender })
    }

    pub(super) fn end(&self) -> u64 {
        self.appender.end()
    }

    pub(super) fn has_joined(&self) -> bool {
        self.ledger.is_some()
    }

    /// Once the mirror has caught up: a part of the log would serve routes that are long gone.
    pub(super) fn mark_joined(&mut self, ledger: String) -> Result<()> {
        if self.ledger.is_none() {
            replace_file(&self.folder, LEDGER_FILE, &format!("{ledger}\n"))?;
            self.ledger = Some(ledger);
        }
        Ok(())
    }

    /// Fails unless the database has the ledger that this folder joined, and all that it copied.
    pub(super) async fn check(&mut self, session: &mut Session, ledger: &str) -> Result<()> {
        let is_the_same = self.ledger.as_ref().is_none_or(|joined| joined == ledger);
        match is_the_same && self.ends_alike(session).await? {
            true => Ok(()),
            false => Err(LedgerError::Diverged(self.folder.clone())),
        }
    }

    async fn ends_alike(&mut self, session: &mut Session) -> Result<bool> {
        let Some(last_byte) = self.end().checked_sub(1) else { return Ok(true) };
        if session.log_end().await? <= last_byte {
            return Ok(false);
        }
        Ok(session.rows_from(last_byte, 1).await?.first().is_some_and(|row| {
            let ours = self.log.copy(row.positions.start..self.appender.end(), usize::MAX);
            ours.is_ok_and(|mut ours| {
                frame::seal(&mut ours, 0);
                row.records.starts_with(&ours)
            })
        }))
    }

    /// Copies the next rows, which must be there. `own` is this run's id.
    pub(super) async fn extend(&mut self, session: &mut Session, own: &str) -> Result<Batch> {
        let mut batch = Batch { position: self.end(), ..Batch::default() };
        for row in session.rows_from(batch.position, ENOUGH_BYTES).await? {
            // A crash can leave the mirror with a part of a row.
            let copied = batch.position.saturating_sub(row.positions.start) as usize;
            batch.records.extend_from_slice(row.records.get(copied..).unwrap_or_default());
            if row.replica.as_deref() != Some(own) {
                batch.elsewhere.push(row.positions);
            }
        }
        self.appender.append(&mut batch.records).at(self.log.folder())?;
        Ok(batch)
    }
}
