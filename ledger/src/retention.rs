//! Drops old calls by compacting the log. A separate thread drafts the compacted log and folds new
//! views from it, while the old views go on answering. Nothing is deleted until the new ones have
//! taken over.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use holdgate_store::log::Draft;
use holdgate_store::{At, data_dir, lock};
use tokio::sync::oneshot;

use crate::error::Result;
use crate::{Ledger, LedgerError, Micros, Views};

/// The most log bytes that the fold thread itself replays when new views take over.
const LAST_BYTES: u64 = 1 << 20;
const LEASE_POLL: Duration = Duration::from_millis(20);

/// A cancellation check that long work calls now and then. It fails once the work should stop.
pub(crate) type CancelCheck<'a> = &'a dyn Fn() -> Result<()>;

#[derive(Clone, Copy, Debug)]
pub struct Dropped {
    /// By how much the log has shrunk.
    pub bytes: u64,
}

/// The positions that recorded verdicts rest on, which must outlast their events.
#[derive(Clone, Debug)]
pub struct VerdictPositions {
    pub positions: BTreeSet<u64>,
    /// No verdict that is yet to be recorded rests on a position before this.
    pub whole_until: u64,
}

impl Ledger {
    /// Replaces with roll-ups the jobs that have no event from `before` on and that no test
    /// enrolled. `before` is the start of a day.
    pub async fn drop_detail(
        &self,
        before: Micros,
        verdicts: VerdictPositions,
    ) -> Result<Option<Dropped>> {
        self.on_retention_thread(async move |ledger| {
            let read = ledger.read(|views| Ok((views.compaction()?, views.reader()?.start())));
            let (mut compaction, start) = read.await?;
            let (kept_end, folder) = (compaction.kept_end(), compaction.data_folder());
            compaction.is_for_format_1 = ledger.is_shared_with_format_1();
            let drafted = compaction.draft(before, &verdicts, &|| ledger.check_open())?;
            let Some((draft, mut views)) = drafted else { return Ok(None) };
            ledger.catch_up_to_live(&mut views).await?;
            // Another replica may have repriced a dropped call since the draft was checked.
            let views = ledger.read(|live| live.check_costs_of(&mut views).map(|()| views)).await?;
            match ledger.link() {
                Some(link) => link.database.connect().await?.store_kept(kept_end, &draft).await?,
                // Roll-ups count cache writes, which format 1 has no place for.
                None => data_dir::raise_format(&folder)?,
            }
            let bytes = draft.positions().start.saturating_sub(start);
            ledger.switch_to(draft, views).await.map(|()| Some(Dropped { bytes }))
        })
        .await
    }

    /// Drops here what another replica has dropped in the database.
    pub async fn follow_dropped_detail(&self) -> Result<()> {
        let Some(shared_end) = self.link().map(|link| link.kept_end()) else { return Ok(()) };
        if self.read(move |views| Ok(views.kept_end() >= shared_end)).await? {
            return Ok(());
        }
        self.on_retention_thread(async |ledger| {
            let Some(link) = ledger.link() else { return Ok(()) };
            let builder = ledger.read(|views| Ok(views.builder())).await?;
            let mut session = link.database.connect().await?;
            let draft = session.fetch_kept(&builder.log_folder).await?;
            session.close().await;
            let end = draft.positions().end;
            if !ledger.read(move |it| Ok(it.kept_end() < end && end <= it.position())).await? {
                return Ok(());
            }
            let views = builder.views_of(draft.reader()?)?;
            ledger.switch_to(draft, views).await
        })
        .await
    }

    async fn catch_up_to_live(&self, views: &mut Views) -> Result<()> {
        loop {
            let end = self.read(|live| Ok(live.position())).await?;
            if end.saturating_sub(views.position()) <= LAST_BYTES {
                return Ok(());
            }
            views.catch_up_unless_cancelled(end, &|| self.check_open())?;
        }
    }

    async fn switch_to(&self, draft: Draft, mut views: Views) -> Result<()> {
        self.catch_up_to_live(&mut views).await?;
        draft.commit()?;
        views.follow_committed_draft()?;
        let lease = self.read(|live| live.hand_over(views)).await?.reader()?.into_lease();
        while lease.strong_count() > 0 {
            self.check_open()?;
            thread::sleep(LEASE_POLL);
        }
        Ok(())
    }

    /// Runs one piece of retention work at a time on its own thread, and then deletes unused files.
    /// [`Self::close`] waits for it.
    async fn on_retention_thread<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (ledger, (done, answer)) = (self.clone(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let run = move || {
            let guard = lock(ledger.retention_lock());
            let result =
                runtime.at("a runtime".as_ref()).map_err(LedgerError::from).and_then(|runtime| {
                    ledger.check_open()?;
                    let result = runtime.block_on(work(&ledger));
                    ledger.check_open()?;
                    runtime.block_on(ledger.read(|views| views.sweeper()))?();
                    result
                });
            // These are dropped before the answer is sent, so that its receiver can close the
            // ledger.
            drop(guard);
            drop(ledger);
            _ = done.send(result);
        };
        let thread = thread::Builder::new().name("ledger-retain".into());
        thread.spawn(run).at("a thread".as_ref())?;
        answer.await.unwrap_or(Err(LedgerError::Closed))
    }
}
