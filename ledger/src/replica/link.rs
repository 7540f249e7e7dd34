//! The state that a replica's threads share: the commits, reads and decisions that wait for the
//! database, and their timeouts.

use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use holdgate_store::lock;
use tokio::sync::{Notify, watch};

use super::Replicas;
use super::spool::Spool;
use crate::pipeline::{Batch, Done, Query};
use crate::{DAY, Database, LedgerError, Micros, Replica};

/// Once no round has ended for this long, the spool alone confirms a commit.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);
/// After this long, reads are answered from the mirror as it is, and decisions are refused.
const READ_PATIENCE: Duration = Duration::from_secs(3);
/// The most that a replica may lag. It reports ten times a second, so more than this means trouble.
const MOST_LAG: Micros = 2_000_000;
/// Replicas that started during an outage get this long after it to put themselves on the roster.
const GRACE: Duration = Duration::from_secs(2);

/// Decisions to store, unless another replica has committed one after position `seen`. A proposal
/// with no records only waits for a sync round.
pub(super) struct Proposal {
    pub(super) records: Vec<u8>,
    pub(super) seen: u64,
    pub(super) done: Done,
}

/// The waiters that the current round will answer, and those that came after it began.
struct Waiters<T> {
    in_round: Vec<T>,
    later: Vec<T>,
}

impl<T> Waiters<T> {
    const NONE: Self = Self { in_round: Vec::new(), later: Vec::new() };

    fn begin_round(&mut self) {
        self.in_round.append(&mut self.later);
    }

    fn take_all(&mut self) -> Vec<T> {
        self.begin_round();
        take(&mut self.in_round)
    }
}

/// How far the writer has written the spool.
#[derive(Clone, Copy)]
pub(super) struct Spooled {
    pub(super) end: u64,
    /// The spool's watermark: everything recorded by this time is before `end`.
    pub(super) whole_until: Micros,
    /// Whether the writer stored everything, once it has stopped.
    pub(super) stopped_whole: Option<bool>,
}

struct State {
    spooled: Spooled,
    sent: u64,
    /// What earlier runs in this folder have left to send.
    inherited_bytes: u64,
    commits: Waiters<Done>,
    queries: Waiters<Query>,
    proposals: Vec<Proposal>,
    /// The proposals that this round has sent, and whether each was stored, once that is known.
    proposed: Vec<(Done, Option<bool>)>,
    /// Why the last round failed. A successful round clears it.
    fault: Option<String>,
    recovered: Option<Instant>,
    last_round: Instant,
    roster: Vec<Replica>,
    /// Where the compacted start of the database's log ends.
    kept_end: u64,
    /// The newest format that every running replica reads.
    writable_format: u32,
    /// Every decision that the mirror holds. Control reads them here, so it never waits for the
    /// fold.
    decisions: Vec<String>,
    mirror_end: u64,
}

impl State {
    fn trouble(&self, patience: Duration) -> Option<String> {
        let silence = self.last_round.elapsed();
        let slow = || format!("it has not caught up for {} s", silence.as_secs());
        self.fault.clone().or_else(|| (silence > patience).then(slow))
    }

    fn answer_proposals(&mut self) {
        for (done, is_stored) in take(&mut self.proposed) {
            _ = done.send(match is_stored {
                Some(true) => Ok(()),
                Some(false) => Err(LedgerError::Outrun),
                None => Err(LedgerError::Unreachable(format!(
                    "it may or may not have stored this change ({})",
                    self.trouble(Duration::ZERO).unwrap_or_default()
                ))),
            });
        }
    }
}

pub(crate) struct Link {
    pub(super) id: String,
    pub(crate) folder: PathBuf,
    pub(crate) database: Database,
    pub(super) is_leader: watch::Sender<bool>,
    pub(super) wake: Notify,
    state: Mutex<State>,
}

impl Link {
    pub(super) fn new(folder: &Path, spool: &Spool, database: Database) -> Self {
        let state = State {
            spooled: Spooled { end: 0, whole_until: spool.started, stopped_whole: None },
            sent: 0,
            inherited_bytes: 0,
            commits: Waiters::NONE,
            queries: Waiters::NONE,
            proposals: Vec::new(),
            proposed: Vec::new(),
            fault: None,
            recovered: None,
            last_round: Instant::now(),
            roster: Vec::new(),
            kept_end: 0,
            writable_format: 1,
            decisions: Vec::new(),
            mirror_end: 0,
        };
        let (id, folder, is_leader) = (spool.id.clone(), folder.into(), watch::Sender::new(false));
        Self { id, folder, database, is_leader, wake: Notify::new(), state: Mutex::new(state) }
    }

    /// Restarts the timeouts, so that the time spent on start-up does not count against the
    /// database.
    pub(super) fn begin_waiting(&self) {
        lock(&self.state).last_round = Instant::now();
    }

    /// Notes the spool's new end, and who now waits for the database. The writer calls this after
    /// each write.
    pub(crate) fn note_spooled(
        &self,
        end: u64,
        whole_until: Micros,
        mut commits: Vec<Done>,
        mut queries: Vec<Query>,
    ) {
        let mut state = lock(&self.state);
        let is_news = end > state.spooled.end || !commits.is_empty() || !queries.is_empty();
        (state.spooled.end, state.spooled.whole_until) = (end, whole_until);
        state.commits.later.append(&mut commits);
        state.queries.later.append(&mut queries);
        if is_news && state.fault.is_none() {
            self.wake.notify_one();
        }
    }

    pub(super) fn propose(&self, proposal: Proposal) {
        let mut state = lock(&self.state);
        if state.spooled.stopped_whole.is_none() {
            state.proposals.push(proposal);
            self.wake.notify_one();
        }
    }

    /// Answers, without the database, the commits, proposals and reads that have waited too long
    /// for it.
    pub(crate) fn release_overdue(&self, batches: &SyncSender<Batch>) {
        let mut state = lock(&self.state);
        if state.trouble(COMMIT_PATIENCE).is_some() {
            state.commits.take_all().into_iter().for_each(|done| _ = done.send(Ok(())));
        }
        let Some(trouble) = state.trouble(READ_PATIENCE) else { return };
        state.answer_proposals();
        for Proposal { done, .. } in take(&mut state.proposals) {
            _ = done.send(Err(LedgerError::Unreachable(trouble.clone())));
        }
        let queries = state.queries.take_all();
        drop(state);
        if !queries.is_empty() {
            _ = batches.send(Batch { queries, ..Batch::default() });
        }
    }

    /// Notes that the writer has stopped, and whether it stored everything.
    pub(crate) fn close(&self, is_whole: bool) {
        lock(&self.state).spooled.stopped_whole = Some(is_whole);
        self.wake.notify_one();
    }

    pub(super) fn begin_round(&self) -> Spooled {
        let mut state = lock(&self.state);
        state.commits.begin_round();
        state.queries.begin_round();
        state.spooled
    }

    pub(super) fn note_unsent(&self, sent: u64, inherited_bytes: u64) {
        let mut state = lock(&self.state);
        (state.sent, state.inherited_bytes) = (sent, inherited_bytes);
    }

    pub(super) fn note_kept_end(&self, end: u64) {
        lock(&self.state).kept_end = end;
    }

    pub(crate) fn kept_end(&self) -> u64 {
        lock(&self.state).kept_end
    }

    pub(super) fn note_writable_format(&self, format: u32) {
        lock(&self.state).writable_format = format;
    }

    pub(super) fn writable_format(&self) -> u32 {
        lock(&self.state).writable_format
    }

    pub(super) fn note_decisions(&self, mut more: Vec<String>, mirror_end: u64) {
        let mut state = lock(&self.state);
        state.decisions.append(&mut more);
        state.mirror_end = mirror_end;
    }

    pub(super) fn decisions_after(&self, known: usize) -> (Vec<String>, u64) {
        let state = lock(&self.state);
        (state.decisions.get(known..).unwrap_or_default().into(), state.mirror_end)
    }

    pub(super) fn confirm_commits(&self) {
        let commits = take(&mut lock(&self.state).commits.in_round);
        commits.into_iter().for_each(|done| _ = done.send(Ok(())));
    }

    /// Takes the next proposal. Returns its records, and the log position that they are based on.
    pub(super) fn next_proposal(&self) -> Option<(Vec<u8>, u64)> {
        let mut state = lock(&self.state);
        let Proposal { records, seen, done } =
            (!state.proposals.is_empty()).then(|| state.proposals.remove(0))?;
        state.proposed.push((done, None));
        Some((records, seen))
    }

    /// Notes what became of the last proposal that [`Self::next_proposal`] gave.
    pub(super) fn note_proposal_stored(&self, is_stored: bool) {
        lock(&self.state).proposed.last_mut().into_iter().for_each(|it| it.1 = Some(is_stored));
    }

    pub(super) fn answer_proposals(&self) {
        lock(&self.state).answer_proposals();
    }

    pub(super) fn take_queries(&self) -> Vec<Query> {
        take(&mut lock(&self.state).queries.in_round)
    }

    /// Ends a successful round. Call it once the fold has been given all that the round copied.
    pub(super) fn end_round(&self, roster: Option<Vec<Replica>>) {
        let mut state = lock(&self.state);
        state.last_round = Instant::now();
        roster.into_iter().for_each(|roster| state.roster = roster);
        if state.fault.take().is_some() {
            state.recovered = Some(state.last_round);
            tracing::info!("the database is back, and holds what was spooled");
        }
    }

    pub(super) fn fail_round(&self, error: &LedgerError) {
        self.is_leader.send_if_modified(take);
        let cause = if let LedgerError::Unreachable(cause) = error {
            cause.clone()
        } else {
            error.to_string()
        };
        if lock(&self.state).fault.replace(cause.clone()) != Some(cause) {
            tracing::error!("{error}; calls are served on the last routes, and wait on this disk");
        }
    }

    pub(super) fn fault(&self) -> Option<String> {
        lock(&self.state).trouble(READ_PATIENCE)
    }

    pub(super) fn behind(&self) -> Option<String> {
        let (state, now) = (lock(&self.state), crate::now());
        if let Some(trouble) = state.trouble(READ_PATIENCE) {
            return Some(LedgerError::Unreachable(trouble).to_string());
        }
        if state.recovered.is_some_and(|at| at.elapsed() < GRACE) {
            return Some("other replicas may still be reconnecting to the database".into());
        }
        let live = state.roster.iter().filter(|replica| replica.lost_at.is_none());
        let last = live.min_by_key(|replica| replica.whole_until)?;
        (now - last.whole_until.as_microsecond() > MOST_LAG).then(|| {
            format!("replica {} has yet to send its calls since {:.0}", last.id, last.whole_until)
        })
    }

    pub(super) fn silent(&self) -> Vec<Replica> {
        let (state, now) = (lock(&self.state), crate::now());
        let is_silent = |it: &&Replica| {
            it.id != self.id && (MOST_LAG..DAY).contains(&(now - it.whole_until.as_microsecond()))
        };
        state.roster.iter().filter(is_silent).cloned().collect()
    }

    pub(super) fn replicas(&self) -> Replicas {
        let state = lock(&self.state);
        Replicas {
            id: self.id.clone(),
            is_acting: *self.is_leader.borrow(),
            database_fault: state.trouble(READ_PATIENCE),
            spooled_bytes: state.spooled.end.saturating_sub(state.sent) + state.inherited_bytes,
            replicas: state.roster.clone(),
        }
    }
}
