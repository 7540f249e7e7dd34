//! The sync rounds in which a replica sends its spool and copies the database's log. It polls, so
//! there is no notification that could be lost.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use holdgate_store::database::Session;
use holdgate_store::{FORMAT, data_dir, lock};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::link::{Link, Spooled};
use super::mirror::Mirror;
use super::spool::{Inherited, Spools};
use crate::error::Result;
use crate::pipeline::{Batch, Query, Queues};
use crate::views::Watermark;
use crate::{Event, Gap, LedgerError, Replica, format};

/// The longest pause between rounds, and the shortest between two reports to the other replicas.
const TICK: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(250);

pub(super) struct Synchronizer {
    link: Arc<Link>,
    queues: Arc<Queues>,
    spools: Spools,
    mirror: Mirror,
}

struct Connected {
    session: Session,
    since: Instant,
    last_tick: Option<Instant>,
    /// The position up to which the rows that compaction superseded have been deleted.
    deleted_until: u64,
}

fn watermark(roster: &[Replica]) -> Watermark {
    let live = roster.iter().filter(|replica| replica.lost_at.is_none());
    let until = live.map(|replica| replica.whole_until.as_microsecond()).min();
    let gap = |it: &Replica| {
        Some(Gap::crash(Some(it.whole_until.as_microsecond()), it.lost_at?.as_microsecond()))
    };
    let lost = roster.iter().filter_map(gap).collect();
    Watermark { until: until.unwrap_or_else(crate::now), lost }
}

impl Synchronizer {
    pub(super) fn new(
        link: Arc<Link>,
        queues: Arc<Queues>,
        spools: Spools,
        mirror: Mirror,
    ) -> Self {
        link.note_unsent(0, spools.inherited_bytes());
        Self { link, queues, spools, mirror }
    }

    pub(super) fn mirror_end(&self) -> u64 {
        self.mirror.end()
    }

    /// Fills the mirror before anything is served. Returns `None` if the database is unreachable
    /// and the replica starts from the mirror as it is.
    pub(super) async fn begin(&mut self) -> Result<Option<Watermark>> {
        match self.catch_up().await {
            Ok(watermark) => Ok(Some(watermark)),
            Err(error @ LedgerError::Unreachable(_)) if self.mirror.has_joined() => {
                self.link.fail_round(&error);
                Ok(None)
            }
            Err(error) => self.spools.own.delete().and(Err(error)),
        }
    }

    /// Sends earlier runs' spools and copies the log. This run is not on the roster yet, so a long
    /// start holds back no verdict.
    async fn catch_up(&mut self) -> Result<Watermark> {
        let mut session = self.link.database.connect_first().await?;
        let ledger = self.prepare(&mut session).await?;
        // A database that this folder has not joined cannot tell how much of these spools an import
        // has already brought it.
        if !self.mirror.has_joined() && self.spools.inherited_bytes() > 0 {
            return Err(LedgerError::Diverged(self.link.folder.clone()));
        }
        self.send_inherited(&mut session).await?;
        // The last older replica may have been this folder's own.
        self.upgrade(&mut session).await?;
        let watermark = watermark(&session.roster().await?);
        self.mirror.skip_dropped(&mut session).await?;
        let end = session.log_end().await?;
        while self.mirror.end() < end {
            self.mirror.extend(&mut session, &self.link.id).await?;
        }
        self.mirror.mark_joined(ledger)?;
        session.close().await;
        Ok(watermark)
    }

    /// Readies a new session, and returns the ledger's id.
    async fn prepare(&mut self, session: &mut Session) -> Result<String> {
        let ledger = session.migrate().await?;
        self.mirror.check(session, &ledger).await?;
        self.upgrade(session).await?;
        Ok(ledger)
    }

    async fn upgrade(&self, session: &mut Session) -> Result<()> {
        let format = session.upgrade().await?;
        if format == FORMAT {
            data_dir::raise_format(&self.link.folder)?;
        }
        self.link.note_writable_format(format);
        Ok(())
    }

    async fn send_inherited(&mut self, session: &mut Session) -> Result<()> {
        while let Some(Inherited { spool, end, crash }) = self.spools.inherited.first_mut() {
            spool.enter(session, &self.link.folder).await?;
            spool.send(session, &self.queues, self.link.writable_format(), *end, None).await?;
            session
                .leave(&spool.id, format::encode_group(crash.map(Event::Gap).as_slice())?)
                .await?;
            spool.delete()?;
            self.spools.inherited.remove(0);
            self.link.note_unsent(self.spools.own.sent, self.spools.inherited_bytes());
        }
        Ok(())
    }

    async fn copy_log(&mut self, session: &mut Session, batches: &SyncSender<Batch>) -> Result<()> {
        let (end, mut last_pause) = (session.log_end().await?, Instant::now());
        while self.mirror.end() < end {
            // A long copy must neither pile up before the fold nor look like this replica's death.
            if last_pause.elapsed() >= TICK {
                let (done, folded) = oneshot::channel();
                let queries: Vec<Query> = vec![Box::new(|_| _ = done.send(()))];
                _ = batches.send(Batch { queries, ..Batch::default() });
                _ = folded.await;
                session.report(&self.link.id, None).await?;
                last_pause = Instant::now();
            }
            let batch = self.mirror.extend(session, &self.link.id).await?;
            let decisions = format::decisions_in(&batch.records).collect();
            // The fold gets them first, so that any read made after seeing a decision holds it.
            _ = batches.send(batch);
            self.link.note_decisions(decisions, self.mirror.end());
        }
        Ok(())
    }

    pub(super) async fn run(mut self, batches: SyncSender<Batch>) {
        let mut connected = None;
        loop {
            let spooled = self.link.begin_round();
            let round = self.round(connected.take(), spooled, &batches).await;
            connected = round.inspect_err(|error| self.link.fail_round(error)).ok();
            // Proposals are answered after the round, so that the views already hold their
            // decisions.
            self.link.answer_proposals();
            self.link.release_overdue(&batches);
            if let Some(is_whole) = spooled.stopped_whole {
                return self.leave(connected, is_whole).await;
            }
            let pause = if connected.is_some() { TICK } else { RETRY };
            _ = timeout(pause, self.link.wake.notified()).await;
        }
    }

    async fn round(
        &mut self,
        connected: Option<Connected>,
        spooled: Spooled,
        batches: &SyncSender<Batch>,
    ) -> Result<Connected> {
        let mut connected = match connected {
            Some(connected) => connected,
            None => {
                let mut session = self.link.database.connect().await?;
                self.prepare(&mut session).await?;
                self.spools.own.enter(&mut session, &self.link.folder).await?;
                self.send_inherited(&mut session).await?;
                Connected { session, since: Instant::now(), last_tick: None, deleted_until: 0 }
            }
        };
        let (session, own) = (&mut connected.session, &mut self.spools.own);
        let is_idle = own.sent == spooled.end;
        own.send(
            session,
            &self.queues,
            self.link.writable_format(),
            spooled.end,
            Some(spooled.whole_until),
        )
        .await?;
        self.link.note_unsent(own.sent, 0);
        self.link.confirm_commits();
        self.store_proposals(session).await?;
        // The roster is read before the log is copied, so that the copy holds all that it says was
        // sent.
        let mut roster = None;
        if connected.last_tick.is_none_or(|tick| tick.elapsed() >= TICK) {
            connected.last_tick = Some(Instant::now());
            if is_idle {
                session.report(&self.link.id, Some(spooled.whole_until)).await?;
            }
            roster = Some(session.roster().await?);
            if self.link.writable_format() < FORMAT {
                self.upgrade(session).await?;
            }
            self.link.note_kept_end(session.kept_end().await?);
        }
        self.copy_log(session, batches).await?;
        let (watermark, queries) = (roster.as_deref().map(watermark), self.link.take_queries());
        let is_a_tick = watermark.is_some();
        if is_a_tick || !queries.is_empty() {
            _ = batches.send(Batch { watermark, queries, ..Batch::default() });
        }
        self.link.end_round(roster);
        if is_a_tick && spooled.stopped_whole.is_none() {
            self.lead(&mut connected).await?;
        }
        Ok(connected)
    }

    async fn store_proposals(&self, session: &mut Session) -> Result<()> {
        while let Some((records, seen)) = self.link.next_proposal() {
            let is_stored =
                records.is_empty() || session.append_decided(&self.link.id, seen, records).await?;
            self.link.note_proposal_stored(is_stored);
        }
        Ok(())
    }

    /// Tries to become the leader, or does the leader's upkeep of the database.
    async fn lead(
        &self,
        Connected { session, since, deleted_until, .. }: &mut Connected,
    ) -> Result<()> {
        let timeout = self.link.database.replica_timeout;
        // A replica without views can review nothing, so another has to lead.
        if lock(&self.queues.fold_fault).is_some() {
            let was_leader = self.link.is_leader.send_if_modified(std::mem::take);
            return if was_leader { Ok(session.stop_leading().await?) } else { Ok(()) };
        }
        if !*self.link.is_leader.borrow() {
            if session.try_leading(&self.link.id).await? {
                tracing::info!(replica = self.link.id, "this replica is now the leader");
                self.link.is_leader.send_replace(true);
            }
            return Ok(());
        }
        // After an outage every replica is silent, and each gets the whole timeout to return.
        if since.elapsed() <= timeout {
            return Ok(());
        }
        if session.give_up_on_silent(timeout).await? > 0 {
            tracing::warn!("a replica has gone silent; verdicts no longer wait for its calls");
        }
        let kept_end = self.link.kept_end();
        if *deleted_until < kept_end && !session.delete_superseded(timeout).await? {
            *deleted_until = kept_end;
        }
        Ok(())
    }

    /// Gives up leadership and leaves the roster. An incomplete spool stays, for the next start to
    /// end it with a gap.
    async fn leave(&self, connected: Option<Connected>, is_whole: bool) {
        self.link.is_leader.send_replace(false);
        let Some(Connected { mut session, .. }) = connected else {
            let folder = self.link.folder.display();
            tracing::warn!(%folder, "calls wait in the spool; keep the folder, and start again");
            return;
        };
        if is_whole && session.leave(&self.link.id, Vec::new()).await.is_ok() {
            _ = self.spools.own.delete();
        }
        session.close().await;
    }
}
