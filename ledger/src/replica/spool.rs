//! The spool: a local log of what a replica has recorded, kept until the database holds it.
//!
//! Each run has a spool under a new id, so not even two copies of one folder share an id.

use std::fs;
use std::path::Path;

use holdgate_store::database::{ENOUGH_BYTES, Session};
use holdgate_store::fs::sync_folder;
use holdgate_store::log::{Appender, Reader};
use holdgate_store::{At, FORMAT};

use crate::error::Result;
use crate::log::ReadEvents;
use crate::pipeline::Queues;
use crate::views::whole_until;
use crate::{Event, Gap, LedgerError, Micros, format};

const SPOOL_FOLDER: &str = "spool";
/// The largest size of a spool file. A file is deleted once all of it has been sent.
const SEGMENT_BYTES: u64 = 16 << 20;

pub(super) struct Spool {
    /// The time of the start and a random number, in 16 hex digits each.
    pub(super) id: String,
    pub(super) started: Micros,
    /// How many of its bytes the database last said that it holds.
    pub(super) sent: u64,
    log: Reader,
}

/// The spool of an earlier run, to which nothing is added.
pub(super) struct Inherited {
    pub(super) spool: Spool,
    pub(super) end: u64,
    pub(super) crash: Option<Gap>,
}

pub(super) struct Spools {
    /// The spools of earlier runs, oldest first.
    pub(super) inherited: Vec<Inherited>,
    pub(super) own: Spool,
}

impl Spools {
    /// Opens the spools of earlier runs, and creates this run's. Also returns the appender for the
    /// new one.
    pub(super) fn open(folder: &Path, segment_bytes: u64) -> Result<(Self, Appender)> {
        let (all, segment_bytes) = (folder.join(SPOOL_FOLDER), segment_bytes.min(SEGMENT_BYTES));
        fs::create_dir_all(&all).and_then(|()| sync_folder(folder)).at(&all)?;
        let mut inherited = Vec::new();
        for entry in fs::read_dir(&all).at(&all)? {
            let id = entry.at(&all)?.file_name().to_string_lossy().into_owned();
            let started = id.get(..16).and_then(|digits| Micros::from_str_radix(digits, 16).ok());
            let Some(started) = started.filter(|_| id.len() == 32) else { continue };
            inherited.push(Spool::open(&all, id, started)?.inherit()?);
        }
        inherited.sort_by_key(|it| it.spool.started);
        let started = crate::now();
        // A crash's gap ends where the next run began.
        let mut next = started;
        for Inherited { spool, crash, .. } in inherited.iter_mut().rev() {
            crash.iter_mut().for_each(|gap| gap.until = next);
            next = spool.started;
        }
        let id = format!("{started:016x}{:016x}", rand::random::<u64>());
        fs::create_dir(all.join(&id)).and_then(|()| sync_folder(&all)).at(&all)?;
        let own = Spool::open(&all, id, started)?;
        let appender = Appender::open(&own.log, 0, segment_bytes)?;
        Ok((Self { inherited, own }, appender))
    }

    pub(super) fn inherited_bytes(&self) -> u64 {
        self.inherited.iter().map(|it| it.end.saturating_sub(it.spool.sent)).sum()
    }
}

impl Spool {
    fn open(all: &Path, id: String, started: Micros) -> Result<Self> {
        let log = Reader::open_trimmed(&all.join(&id))?;
        Ok(Self { id, started, sent: log.start(), log })
    }

    fn inherit(mut self) -> Result<Inherited> {
        let last_file = self.log.last_file().start;
        let end = self.log.intact_end(last_file)?;
        let (mut since, mut is_stopped) = (Some(self.started), false);
        self.log.scan(last_file..end, |_, event| {
            since = since.max(whole_until(&event));
            is_stopped = matches!(event, Event::Stopped(_));
            Ok(())
        })?;
        if !is_stopped {
            tracing::warn!("the last run did not stop in good order; its last calls may be lost");
        }
        let crash = (!is_stopped).then(|| Gap::crash(since, crate::now()));
        Ok(Inherited { spool: self, end, crash })
    }

    pub(super) async fn enter(&mut self, session: &mut Session, folder: &Path) -> Result<()> {
        let folder = std::path::absolute(folder).at(folder)?;
        self.sent = session.enter(&self.id, &folder.to_string_lossy(), self.started).await?;
        Ok(())
    }

    /// Sends the spool up to position `end`, which covers everything recorded by `whole_until`.
    pub(super) async fn send(
        &mut self,
        session: &mut Session,
        queues: &Queues,
        writable_format: u32,
        end: u64,
        whole_until: Option<Micros>,
    ) -> Result<()> {
        while self.sent < end {
            let from = self.sent.max(self.log.start());
            let records = self.log.copy(from..end, ENOUGH_BYTES)?;
            let to = from + records.len() as u64;
            let records =
                if writable_format < FORMAT { format::downgrade(&records)? } else { records };
            let whole_until = whole_until.filter(|_| to == end);
            if !session.append_spooled(&self.id, self.sent..to, whole_until, records).await? {
                // A write whose answer was lost has landed since. The next session asks again.
                return Err(LedgerError::Unreachable(
                    "it holds more of the spool than it said".into(),
                ));
            }
            if from > self.sent {
                tracing::error!("the database has lost calls that are no longer in the spool");
                queues.note_gap(Gap::crash(Some(self.started), crate::now()));
            }
            self.sent = to;
            self.log.trim(to)?;
        }
        Ok(())
    }

    /// Deletes the spool. Its folder is renamed first, as a spool that has lost only its files
    /// would read as a crash.
    pub(super) fn delete(&self) -> Result<()> {
        let (folder, aside) = (self.log.folder(), self.log.folder().with_file_name("sent"));
        _ = fs::remove_dir_all(&aside);
        Ok(fs::rename(folder, &aside).and_then(|()| fs::remove_dir_all(&aside)).at(folder)?)
    }
}
