//! A replica's copy of the database's log, with every record at the same position.

use std::path::PathBuf;

use holdgate_store::At;
use holdgate_store::data_dir::DataDir;
use holdgate_store::database::{ENOUGH_BYTES, Session};
use holdgate_store::fs::{read_file, replace_file};
use holdgate_store::log::{Appender, Reader, frame};

use crate::LedgerError;
use crate::error::Result;
use crate::pipeline::Batch;

/// Holds the id of the ledger that this folder has joined.
const LEDGER_FILE: &str = "LEDGER";

pub(super) struct Mirror {
    folder: PathBuf,
    ledger: Option<String>,
    log_folder: PathBuf,
    segment_bytes: u64,
    appender: Appender,
}

impl Mirror {
    /// Opens the mirror, whose log is known to be intact before position `checked`.
    pub(super) fn open(dir: &DataDir, checked: u64, segment_bytes: u64) -> Result<Self> {
        let mut log = Reader::open(&dir.log())?;
        let end = log.intact_end(checked)?;
        let appender = Appender::open(&log, end, segment_bytes)?;
        let ledger = read_file(dir.path(), LEDGER_FILE)?.map(|text| text.trim().into());
        Ok(Self {
            folder: dir.path().into(),
            ledger,
            log_folder: dir.log(),
            segment_bytes,
            appender,
        })
    }

    pub(super) fn end(&self) -> u64 {
        self.appender.end()
    }

    pub(super) fn has_joined(&self) -> bool {
        self.ledger.is_some()
    }

    /// Records that this folder has joined `ledger`. Call it only once the mirror has caught up, as
    /// a partial log would serve routes that are long gone.
    pub(super) fn mark_joined(&mut self, ledger: String) -> Result<()> {
        if self.ledger.is_none() {
            replace_file(&self.folder, LEDGER_FILE, format!("{ledger}\n"))?;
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
        let (end, kept_end) = (self.end(), session.kept_end().await?);
        if end <= kept_end {
            return Ok(true);
        }
        if session.log_end().await? < end {
            return Ok(false);
        }
        let mut log = Reader::open(&self.log_folder)?;
        Ok(session.rows_from(end - 1, 1).await?.first().is_some_and(|row| {
            let from = row.positions.start.max(kept_end).max(log.kept_end());
            let mut theirs = row.records_from(from).to_vec();
            frame::seal(&mut theirs, 0);
            log.copy(from..end, usize::MAX).is_ok_and(|mut ours| {
                frame::seal(&mut ours, 0);
                theirs.starts_with(&ours)
            })
        }))
    }

    /// Fetches the database's compacted start, if the mirror ends before it, as the rows that it
    /// replaced may be gone. Call it before anything is folded.
    pub(super) async fn skip_dropped(&mut self, session: &mut Session) -> Result<()> {
        if self.end() < session.kept_end().await? {
            session.fetch_kept(&self.log_folder).await?.commit()?;
            let log = Reader::open(&self.log_folder)?;
            self.appender = Appender::open(&log, log.kept_end(), self.segment_bytes)?;
        }
        Ok(())
    }

    /// Copies the next rows, which must be there. `own` is this run's id.
    pub(super) async fn extend(&mut self, session: &mut Session, own: &str) -> Result<Batch> {
        let mut batch = Batch { position: self.end(), ..Batch::default() };
        for row in session.rows_from(batch.position, ENOUGH_BYTES).await? {
            // A crash can leave the mirror with a part of a row.
            batch.records.extend_from_slice(row.records_from(batch.position));
            if row.replica.as_deref() != Some(own) {
                batch.elsewhere.push(row.positions);
            }
        }
        self.appender.append(&mut batch.records).at(&self.log_folder)?;
        Ok(batch)
    }
}
