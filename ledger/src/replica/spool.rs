//! What a replica has recorded, until the database holds it.
//!
//! Each run has a spool under a new id, so not even two copies of one folder write to the same.

use std::fs;
use std::path::Path;

use crate::data_dir::sync_folder;
use crate::database::{ENOUGH_BYTES, Session};
use crate::error::{At, Result};
use crate::log::{Appender, Reader, frame};
use crate::pipeline::Queues;
use crate::views::whole_until;
use crate::{Event, Gap, LedgerError, Micros};

const SPOOL_FOLDER: &str = "spool";
/// A file goes once all of it is sent.
const SEGMENT_BYTES: u64 = 16 << 20;

pub(super) struct Spool {
    /// The time of the start and a random number, in 16 hex digits each.
    pub(super) id: String,
    pub(super) started: Micros,
    /// As the database last said.
    pub(super) sent: u64,
    log: Reader,
}

pub(super) struct Spools {
    /// Of earlier runs, oldest first, each with its end.
    pub(super) inherited: Vec<(Spool, u64)>,
    pub(super) own: Spool,
}

impl Spools {
    /// Also returns the writer's end of this run's spool.
    pub(super) fn open(folder: &Path, segment_bytes: u64) -> Result<(Self, Appender)> {
        let (all, segment_bytes) = (folder.join(SPOOL_FOLDER), segment_bytes.min(SEGMENT_BYTES));
        fs::create_dir_all(&all).and_then(|()| sync_folder(folder)).at(&all)?;
        let mut inherited = Vec::new();
        for entry in fs::read_dir(&all).at(&all)? {
            let id = entry.at(&all)?.file_name().to_string_lossy().into_owned();
            let started = id.get(..16).and_then(|digits| Micros::from_str_radix(digits, 16).ok());
            let Some(started) = started.filter(|_| id.len() == 32) else { continue };
            let mut spool = Spool::open(&all, id, started)?;
            let end = spool.finish(segment_bytes)?;
            inherited.push((spool, end));
        }
        inherited.sort_by_key(|(spool, _)| spool.started);
        let started = crate::now();
        let id = format!("{started:016x}{:016x}", rand::random::<u64>());
        fs::create_dir(all.join(&id)).and_then(|()| sync_folder(&all)).at(&all)?;
        let own = Spool::open(&all, id, started)?;
        let appender = Appender::open(&own.log, 0, segment_bytes)?;
        Ok((Self { inherited, own }, appender))
    }

    pub(super) fn inherited_bytes(&self) -> u64 {
        self.inherited.iter().map(|(spool, end)| end.saturating_sub(spool.sent)).sum()
    }
}

impl Spool {
    fn open(all: &Path, id: String, started: Micros) -> Result<Self> {
        let log = Reader::open_trimmed(&all.join(&id))?;
        Ok(Self { id, started, sent: log.start(), log })
    }

    /// Ends an earlier run's spool, with a gap if that run crashed. Returns its end.
    fn finish(&mut self, segment_bytes: u64) -> Result<u64> {
        let last_file = self.log.last_segment().start;
        let end = self.log.intact_end(last_file)?;
        let (mut since, mut is_stopped) = (Some(self.started), false);
        self.log.scan(last_file..end, |_, event| {
            since = since.max(whole_until(&event));
            is_stopped = matches!(event, Event::Stopped(_));
            Ok(())
        })?;
        let mut appender = Appender::open(&self.log, end, segment_bytes)?;
        if !is_stopped {
            tracing::warn!("the last run did not stop in good order; its last calls may be lost");
            let now = crate::now();
            let ending = [Event::Gap(Gap::crash(since, now)), Event::Stopped(now)];
            appender.append(&mut frame::encode_group(&ending)?).at(self.log.folder())?;
        }
        Ok(appender.end())
    }

    pub(super) async fn enter(&mut self, session: &mut Session, folder: &Path) -> Result<()> {
        let folder = std::path::absolute(folder).at(folder)?;
        self.sent = session.enter(&self.id, &folder.to_string_lossy(), self.started).await?;
        Ok(())
    }

    /// Sends all that is before `end`, which holds what was recorded by `whole_until`.
    pub(super) async fn send(
        &mut self,
        session: &mut Session,
        queues: &Queues,
        end: u64,
        whole_until: Option<Micros>,
    ) -> Result<()> {
        while self.sent < end {
            let from = self.sent.max(self.log.start());
            let records = self.log.copy(from..end, ENOUGH_BYTES)?;
            let to = from + records.len() as u64;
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

    /// Renamed first, as a spool that has lost only its files would read as a crash.
    pub(super) fn delete(&self) -> Result<()> {
        let (folder, aside) = (self.log.folder(), self.log.folder().with_file_name("sent"));
        _ = fs::remove_dir_all(&aside);
        fs::rename(folder, &aside).and_then(|()| fs::remove_dir_all(&aside)).at(folder)
    }
}
