//! Puts an export into an empty store, all of it or nothing.

use std::fs;
use std::io::BufRead;
use std::path::Path;

use holdgate_store::data_dir::{self, DataDir};
use holdgate_store::fs::{fresh_folder, sync_folder};
use holdgate_store::log::{Appender, Draft, Reader};
use holdgate_store::{At, FORMAT};

use super::Export;
use crate::error::Result;
use crate::{Database, LedgerError, Options};

/// The folder that an import writes to. It is renamed to `log/` once it is complete.
const DRAFT_FOLDER: &str = "log.new";

impl<R: BufRead> Export<R> {
    /// Imports the export into the empty data folder at `path`. Returns the number of events.
    pub fn into_folder(mut self, path: &Path) -> Result<u64> {
        let dir = DataDir::open(path)?;
        if Reader::open(&dir.log())?.last_file().end > 0 {
            return Err(LedgerError::NotEmpty(path.display().to_string()));
        }
        data_dir::raise_format(path)?;
        let draft = path.join(DRAFT_FOLDER);
        fresh_folder(&draft)?;
        self.write_log(&draft).inspect_err(|_| _ = fs::remove_dir_all(&draft))?;
        fs::remove_dir_all(dir.log()).and_then(|()| fs::rename(&draft, dir.log())).at(path)?;
        sync_folder(path).at(path)?;
        Ok(self.events)
    }

    fn write_log(&mut self, folder: &Path) -> Result<()> {
        let mut coming = self.next_chunk()?;
        if !self.kept.is_empty() {
            let mut draft = Draft::create(folder, self.kept.clone())?;
            while let Some(mut chunk) = coming.take_if(|_| self.position <= self.kept.end) {
                draft.append(&mut chunk.records)?;
                coming = self.next_chunk()?;
            }
            draft.commit()?;
        }
        let segment_bytes = Options::default().segment_bytes;
        let mut log = Appender::open(&Reader::open(folder)?, self.kept.end, segment_bytes)?;
        while let Some(mut chunk) = coming {
            log.append(&mut chunk.records).at(folder)?;
            coming = self.next_chunk()?;
        }
        Ok(())
    }

    /// Imports the export into an empty database. Returns the number of events.
    pub async fn into_database(mut self, database: &Database) -> Result<u64> {
        let mut session = database.connect_first().await?;
        session.migrate().await?;
        if session.upgrade().await? < FORMAT {
            return Err(LedgerError::Database(
                "an older holdgate is running on it; stop that one".into(),
            ));
        }
        session.begin().await?;
        if session.lock_log().await? > 0 {
            return Err(LedgerError::NotEmpty("the database".into()));
        }
        while let Some(chunk) = self.next_chunk()? {
            match self.position <= self.kept.end {
                true => session.insert_kept(self.position, chunk.records).await?,
                false => {
                    session
                        .insert_imported(self.position, chunk.records, chunk.has_decisions)
                        .await?
                }
            }
        }
        session.end_import(self.position).await?;
        session.close().await;
        Ok(self.events)
    }
}
