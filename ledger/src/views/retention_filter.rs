//! Chooses how much of the log to compact, and which of its jobs must stay. A job stays or goes
//! whole.

use std::collections::BTreeSet;
use std::ops::Range;

use holdgate_store::log::Reader;

use super::records::Records;
use super::spend::DAY;
use crate::Micros;
use crate::error::Result;
use crate::log::ReadEvents;
use crate::retention::CancelCheck;

/// The position and time of the first event within `positions` that happened at `time` or later.
pub(super) fn first_since(
    log: &mut Reader,
    mut positions: Range<u64>,
    time: Micros,
    check_cancelled: CancelCheck<'_>,
) -> Result<Option<(u64, Micros)>> {
    while !positions.is_empty() {
        check_cancelled()?;
        let (event, next) = log.read(positions.start)?;
        if let Some(at) = event.job_time().filter(|at| *at >= time) {
            return Ok(Some((positions.start, at)));
        }
        positions.start = next;
    }
    Ok(None)
}

pub(super) struct RetentionFilter {
    pub(super) records: Records,
    /// Where the indexes of `records` end.
    pub(super) log_end: u64,
    /// The trials whose jobs are evidence.
    pub(super) tests: BTreeSet<u32>,
    /// The positions of the events that pairs are made of, among them repricings of jobs' calls.
    pub(super) of_pairs: BTreeSet<u64>,
}

/// The positions of the events that retention treats specially, each list in order.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) kept: Vec<u64>,
    /// Events that the fold skipped as duplicates, and would count once their originals are gone.
    pub(super) void: Vec<u64>,
    /// The time of the stretch's latest event.
    pub(super) latest: Micros,
}

impl RetentionFilter {
    /// The position of the first event from `from` on that happened at `time` or later.
    pub(super) fn position_at(
        &mut self,
        time: Micros,
        from: u64,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<u64> {
        let found = first_since(&mut self.records.log, from..self.log_end, time, check_cancelled)?;
        Ok(found.map_or(self.log_end, |(position, _)| position))
    }

    /// Selects the events to keep. A job stays if a test enrolled it or rests on it, or if it has
    /// an event from `end` on.
    pub(super) fn select(
        &mut self,
        before: Micros,
        end: u64,
        check_cancelled: CancelCheck<'_>,
    ) -> Result<Selection> {
        // An outcome may be all that an old stretch has of a job, as it can wait a day for its
        // call.
        let scan_end = self.position_at(before.saturating_add(DAY), end, check_cancelled)?;
        let (mut selection, mut settled) = (Selection::default(), BTreeSet::new());
        self.records.log.clone().scan(self.records.log.start()..scan_end, |position, event| {
            check_cancelled()?;
            if let Some(at) = event.job_time().filter(|_| position < end) {
                selection.latest = selection.latest.max(at);
            }
            let is_settled = settled.remove(&position);
            let Some(key) = event.job_key().filter(|_| !is_settled) else { return Ok(()) };
            let events = self.records.job_events(key)?;
            if !events.contains(&position) {
                selection.void.push(position);
                return Ok(());
            }
            if events.iter().any(|it| *it >= end) || self.is_evidence(&events)? {
                selection.kept.extend(events.iter().filter(|it| **it < end));
            }
            settled.extend(events.into_iter().filter(|it| (position + 1..scan_end).contains(it)));
            Ok(())
        })?;
        selection.kept.sort_unstable();
        Ok(selection)
    }

    fn is_evidence(&mut self, events: &[u64]) -> Result<bool> {
        for position in events.iter().filter(|_| !self.tests.is_empty()) {
            let event = self.records.event(*position)?;
            if event.enrolment().is_some_and(|it| self.tests.contains(&it.0.trial))
                || event.call_change().is_some_and(|it| it.call.shadow_test().is_some())
                || self.of_pairs.contains(position)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
