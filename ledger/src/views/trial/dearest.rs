//! Keeps each arm's `cost_max` true when its costliest unit gets cheaper.
//!
//! Sums cannot tell which unit is the next costliest, so a thread scans the trial's jobs. The fold
//! goes on meanwhile, and notes enough of what changes to bring the scan's answer up to date.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use super::TrialView;
use crate::LedgerError;
use crate::error::Result;
use crate::views::evidence::Evidence;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dearest {
    is_stale: bool,
    #[serde(skip)]
    scan: Option<Scan>,
}

struct Scan {
    thread: JoinHandle<Result<Vec<Usd>>>,
    /// The thread stops once this is dropped.
    _is_wanted: Arc<()>,
    /// What has changed in each arm since the scan's position.
    changes: Vec<Changes>,
}

#[derive(Clone, Copy, Default)]
struct Changes {
    highest_new_cost: Usd,
    highest_fallen_cost: Option<Usd>,
}

impl Dearest {
    pub(super) fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Notes a mature unit's new `cost`, and the cost that it has `fallen` from.
    pub(super) fn note(&mut self, place: usize, cost_max: Usd, cost: Usd, fallen: Option<Usd>) {
        self.is_stale |= fallen == Some(cost_max);
        if let Some(changes) = self.scan.as_mut().and_then(|scan| scan.changes.get_mut(place)) {
            changes.highest_new_cost = changes.highest_new_cost.max(cost);
            changes.highest_fallen_cost = changes.highest_fallen_cost.max(fallen);
        }
    }

    /// Marks the maxima as stale and cancels any scan. Call it when units have left the sums, which
    /// a running scan would not know.
    pub(super) fn forget(&mut self) {
        *self = Self { is_stale: true, scan: None };
    }
}

impl TrialView {
    pub(in crate::views) fn needs_a_scan(&self) -> bool {
        self.dearest.is_stale && self.dearest.scan.is_none()
    }

    /// Starts a scan of the log up to `position`, which is how far the view has been folded.
    pub(in crate::views) fn start_scan(
        &mut self,
        mut evidence: Evidence,
        position: u64,
    ) -> Result<()> {
        let (is_wanted, mature_before) = (Arc::new(()), self.mature_before);
        let wanted = Arc::downgrade(&is_wanted);
        let check_cancelled =
            move || (wanted.strong_count() > 0).then_some(()).ok_or(LedgerError::Closed);
        let scan = move || evidence.dearest_units(position, mature_before, &check_cancelled);
        let thread = thread::Builder::new().name("ledger-scan".into()).spawn(scan);
        let thread = thread.map_err(|cause| LedgerError::Io { path: "a thread".into(), cause })?;
        let changes = vec![Changes::default(); self.sums.len()];
        self.dearest.scan = Some(Scan { thread, _is_wanted: is_wanted, changes });
        Ok(())
    }

    /// Applies the result of a finished scan. With `waits`, it first waits for the scan to finish.
    pub(in crate::views) fn finish_scan(&mut self, waits: bool) -> Result<()> {
        let scan = self.dearest.scan.take_if(|scan| waits || scan.thread.is_finished());
        let Some(scan) = scan else { return Ok(()) };
        let found = scan.thread.join().unwrap_or(Err(LedgerError::Closed))?;
        self.dearest.is_stale = false;
        for ((sums, found), changes) in self.sums.iter_mut().zip(found).zip(scan.changes) {
            sums.cost_max = found.max(changes.highest_new_cost);
            self.dearest.is_stale |= changes.highest_fallen_cost >= Some(sums.cost_max);
        }
        Ok(())
    }
}
