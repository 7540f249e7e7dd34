//! Compaction: drafts a shorter start for the log, and checks that it gives the same figures.
//!
//! The draft holds every decision, the jobs that stay, and roll-ups of the rest. It ends where the
//! stretch that it replaces ended, so no later event moves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use holdgate_holdout::UnitRow;
use holdgate_store::At;
use holdgate_store::database::ENOUGH_BYTES;
use holdgate_store::fs::{delete_all_but, fresh_folder};
use holdgate_store::log::{Appender, Draft, Reader, frame};

use super::retention_filter::{RetentionFilter, Selection};
use super::{DAY, GroupBy, Period, Spend, Totals, Views, Watermark};
use crate::error::Result;
use crate::log::ReadEvents;
use crate::retention::CancelCheck;
use crate::{Event, LedgerError, Micros, RollUp, Shortened, TrialKind, VerdictPositions, format};

/// How much of the log is folded between two cancellation checks.
const STRIDE_BYTES: u64 = 1 << 20;

/// What retention must not change.
#[derive(PartialEq)]
struct Figures {
    spend: Spend,
    decisions: usize,
    /// Each trial's costs and, for a test, its arms' totals, mature or not.
    trials: BTreeMap<u32, (Period, Option<Vec<UnitRow>>)>,
}

/// All that is needed to fold other views of the same ledger on another thread.
pub(crate) struct ViewsBuilder {
    pub(crate) log_folder: PathBuf,
    folder: PathBuf,
    checkpoint_events: u64,
    watermark: Watermark,
}

/// One compaction of the log, with a snapshot of what it needs from the views.
pub(crate) struct Compaction {
    builder: ViewsBuilder,
    filter: RetentionFilter,
    dropped_before: Micros,
    figures: Figures,
    watches: Vec<RollUp>,
    /// Whether replicas of the first release will read the draft. They know of no cache writes.
    pub(crate) is_for_format_1: bool,
}

impl Views {
    fn figures(&self) -> Result<Figures> {
        let trials = self.state.trials.iter().map(|(id, it)| {
            let sums = (it.trial.kind == TrialKind::Test).then(|| it.totals());
            (*id, (it.periods.within(&(Micros::MIN..Micros::MAX)), sums))
        });
        Ok(Figures {
            spend: self.snapshot().spend(0..Micros::MAX, Some(GroupBy::Day))?,
            decisions: self.state.readable.decisions.len(),
            trials: trials.collect(),
        })
    }

    pub(crate) fn kept_end(&self) -> u64 {
        self.records.log.kept_end()
    }

    pub(crate) fn builder(&self) -> ViewsBuilder {
        ViewsBuilder {
            log_folder: self.records.log.folder().into(),
            folder: self.folder.clone(),
            checkpoint_events: self.checkpoint_events,
            watermark: self.watermark.clone(),
        }
    }

    pub(crate) fn compaction(&self) -> Result<Compaction> {
        if Reader::open(self.records.log.folder())?.kept_end() > self.kept_end() {
            return Err(LedgerError::HalfShortened);
        }
        let trials = &self.state.trials;
        let tests = trials.iter().filter(|(_, it)| it.trial.kind == TrialKind::Test);
        let watches = trials
            .iter()
            .filter_map(|(id, it)| Some(RollUp::Trial { id: *id, part: it.watched()? }));
        let filter = RetentionFilter {
            records: self.records.clone(),
            log_end: self.position(),
            tests: tests.map(|(id, _)| *id).collect(),
            of_pairs: self.state.shadows.values().flat_map(|it| it.positions()).collect(),
        };
        Ok(Compaction {
            builder: self.builder(),
            filter,
            dropped_before: self.state.readable.dropped_before.unwrap_or(Micros::MIN),
            figures: self.figures()?,
            watches: watches.collect(),
            is_for_format_1: false,
        })
    }

    pub(crate) fn catch_up_unless_cancelled(
        &mut self,
        end: u64,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<()> {
        while self.position() < end {
            check_cancelled()?;
            self.catch_up(end.min(self.position() + STRIDE_BYTES))?;
        }
        Ok(())
    }

    /// Fails unless `new` has the same spend. It ignores job counts, as late events for dropped
    /// jobs begin new jobs in `new`.
    pub(crate) fn check_costs_of(&self, new: &mut Self) -> Result<()> {
        new.catch_up(self.position())?;
        let costs = |views: &Self| {
            views.snapshot().spend(0..Micros::MAX, None).map(|it| Totals { jobs: 0, ..it.totals })
        };
        (costs(self)? == costs(new)?).then_some(()).ok_or(LedgerError::WouldChangeFigures)
    }

    /// Reopens the log. Call it once the draft that these views were folded from has been
    /// committed.
    pub(crate) fn follow_committed_draft(&mut self) -> Result<()> {
        self.records.log = Reader::open(self.records.log.folder())?;
        Ok(())
    }

    /// Lets `new` take over, and returns the views that it replaced.
    pub(crate) fn hand_over(&mut self, mut new: Self) -> Result<Self> {
        new.watermark = self.watermark.clone();
        new.catch_up(self.position())?;
        std::mem::swap(&mut self.tally, &mut new.tally);
        std::mem::swap(&mut self.observer, &mut new.observer);
        Ok(std::mem::replace(self, new))
    }

    /// Returns a closure that deletes the files that neither these views nor their log use.
    pub(crate) fn sweeper(&self) -> Result<impl FnOnce() + Send + use<>> {
        let (log, folder) = (self.records.log.reopen()?, self.folder.clone());
        Ok(move || {
            delete_all_but(&folder, &[Self::store_path(&folder, &log)]);
            log.delete_superseded();
        })
    }
}

impl ViewsBuilder {
    pub(crate) fn views_of(&self, log: Reader) -> Result<Views> {
        self.views_at(&Views::store_path(&self.folder, &log), log)
    }

    fn views_at(&self, path: &Path, log: Reader) -> Result<Views> {
        let mut views = Views::empty(&self.folder, path, log, self.checkpoint_events)?;
        views.watermark = self.watermark.clone();
        Ok(views)
    }
}

/// The draft's records, in a log of their own until their length says where they begin.
struct Gathered {
    appender: Appender,
    log: Reader,
    unwritten: Vec<u8>,
}

impl Gathered {
    fn create(folder: &Path) -> Result<Self> {
        fresh_folder(folder)?;
        let log = Reader::open(folder)?;
        Ok(Self { appender: Appender::open(&log, 0, u64::MAX)?, log, unwritten: Vec::new() })
    }

    fn push(&mut self, event: &Event) -> Result<()> {
        format::encode(&mut self.unwritten, event, false)?;
        self.flush_if_full()
    }

    /// Copies a record as it is, so that fields from a newer release stay in it.
    fn copy(&mut self, payload: &[u8]) -> Result<()> {
        frame::push_payload(&mut self.unwritten, false, payload)?;
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.unwritten.len() >= 8 * ENOUGH_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.appender.append(&mut std::mem::take(&mut self.unwritten)).at(self.log.folder())?)
    }

    /// Copies the records to a draft that ends at `end`. Returns `None` if they do not fit before
    /// it.
    fn into_draft(mut self, folder: &Path, end: u64) -> Result<Option<Draft>> {
        self.flush()?;
        let length = self.appender.end();
        let Some(start) = end.checked_sub(length) else { return Ok(None) };
        let mut draft = Draft::create(folder, start..end)?;
        while draft.written() < end {
            draft.append(&mut self.log.copy(draft.written() - start..length, ENOUGH_BYTES)?)?;
        }
        Ok(Some(draft))
    }
}

impl Compaction {
    /// The data folder, which holds the log's.
    pub(crate) fn data_folder(&self) -> PathBuf {
        self.builder.log_folder.parent().map(Into::into).unwrap_or_default()
    }

    pub(crate) fn kept_end(&self) -> u64 {
        self.filter.records.log.kept_end()
    }

    /// Returns the draft and its views, folded as far as the snapshot, or `None` if there is
    /// nothing to drop.
    pub(crate) fn draft(
        mut self,
        before: Micros,
        verdicts: &VerdictPositions,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<Option<(Draft, Views)>> {
        let before = before.max(self.dropped_before);
        let end = self
            .filter
            .position_at(before, self.kept_end(), check_cancelled)?
            .min(verdicts.whole_until);
        if end <= self.kept_end() {
            return Ok(None);
        }
        let selection = self.filter.select(before, end, check_cancelled)?;
        // Reports from before then are refused for good, so a clock that is far ahead must not set
        // it.
        let before = before.min((selection.latest / DAY + 1) * DAY).max(self.dropped_before);
        let gathered = self.gather(
            Shortened { before, end },
            &selection,
            &verdicts.positions,
            check_cancelled,
        )?;
        let Some(draft) = gathered.into_draft(&self.builder.log_folder, end)? else {
            return Ok(None);
        };
        let mut views = self.builder.views_of(draft.reader()?)?;
        views.catch_up_unless_cancelled(self.filter.log_end, check_cancelled)?;
        match views.figures()? == self.figures {
            true => Ok(Some((draft, views))),
            false => Err(LedgerError::WouldChangeFigures),
        }
    }

    fn gather(
        &mut self,
        head: Shortened,
        Selection { kept, void, .. }: &Selection,
        verdicts: &BTreeSet<u64>,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<Gathered> {
        let (log, folder) = (&mut self.filter.records.log, &self.builder.folder);
        let mut gathered = Gathered::create(&folder.join("gathered"))?;
        let mut dropped = self.builder.views_at(&folder.join("dropped"), log.reopen()?)?;
        // Verdict positions before this range got their `Moved` events in an earlier compaction.
        let unmoved = log.kept_end()..head.end;
        gathered.push(&Event::Shortened(head))?;
        log.clone().scan(log.start()..head.end, |position, event| {
            check_cancelled()?;
            if unmoved.contains(&position) && verdicts.contains(&position) {
                gathered.push(&Event::Moved(position))?;
            }
            let (stays, is_summed) = match event {
                Event::Shortened(_) => (false, false),
                Event::RolledUp(_) => (false, true),
                Event::TrialOpened(_) | Event::TrialClosed(_) => (true, true),
                Event::Decision(_)
                | Event::Stopped(_)
                | Event::Gap(_)
                | Event::Moved(_)
                | Event::Mirrored(_) => (true, false),
                Event::Call(_)
                | Event::Repriced(_)
                | Event::Withdrawn(_)
                | Event::Outcome(_)
                | Event::Capped(_)
                | Event::Enrolled(_)
                | Event::Graded(_)
                | Event::Labelled(_)
                | Event::ErrorCode(_)
                | Event::Refused(_) => {
                    let stays = kept.binary_search(&position).is_ok();
                    (stays, !stays && void.binary_search(&position).is_err())
                }
            };
            if is_summed {
                dropped.state.readable.position = position;
                dropped.fold(&event, position)?;
            }
            if stays { gathered.copy(log.payload(position)?.0) } else { Ok(()) }
        })?;
        let mut keep = |mut roll_up| {
            if let (RollUp::Spend(spend), true) = (&mut roll_up, self.is_for_format_1) {
                spend.cache_writes = None;
            }
            gathered.push(&Event::RolledUp(roll_up))
        };
        dropped.roll_up(&mut keep)?;
        self.watches.drain(..).try_for_each(keep)?;
        Ok(gathered)
    }
}
