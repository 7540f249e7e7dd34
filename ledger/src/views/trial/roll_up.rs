//! Writes and reads the roll-ups that a trial keeps of the jobs that retention drops.

use std::sync::Arc;

use holdgate_holdout::UnitRow;

use super::{Health, TrialView};
use crate::{Micros, TrialKind, TrialRollUp};

impl TrialView {
    /// Each arm's total, mature or not.
    pub(in crate::views) fn totals(&self) -> Vec<UnitRow> {
        let mut totals = self.pending_totals();
        totals.iter_mut().zip(&self.sums).for_each(|(total, mature)| total.add(&mature.total));
        totals
    }

    /// Returns the trial's roll-ups. Call it on a view that holds only the dropped jobs.
    pub(in crate::views) fn roll_up(&mut self) -> impl Iterator<Item = TrialRollUp> {
        self.mature(Micros::MAX);
        let users = self.users.rows().map(|((arm, hash), UnitRow { jobs, cost, estimate, .. })| {
            TrialRollUp::User { arm, hash, jobs, cost, estimate }
        });
        let unmatched =
            (self.unmatched > 0).then_some(TrialRollUp::UnmatchedOutcomes(self.unmatched));
        self.periods.quarters().cloned().map(TrialRollUp::Period).chain(users).chain(unmatched)
    }

    /// Returns the harm monitor's state as a roll-up. It must survive compaction, as testing the
    /// same jobs again in other blocks would add to the chance of a false alarm.
    pub(in crate::views) fn watched(&self) -> Option<TrialRollUp> {
        matches!(self.trial.kind, TrialKind::Watch { .. }).then(|| TrialRollUp::Watched {
            until: self.mature_before.max(self.watched_until),
            monitor: self.monitor.clone().into(),
            score_carry: self.score_carry,
        })
    }

    pub(in crate::views) fn take_in(&mut self, part: &TrialRollUp) {
        match *part {
            TrialRollUp::Period(ref quarter) => Arc::make_mut(&mut self.periods).add(quarter),
            TrialRollUp::User { arm, hash, jobs, cost, estimate } => {
                let Some(enrolled) = self.enrolled.get_mut(usize::from(arm)) else { return };
                *enrolled += u64::from(self.users.enrol((arm, hash)));
                let row = UnitRow { jobs, cost, estimate, ..UnitRow::default() };
                self.update_user((arm, hash), None, &row);
            }
            TrialRollUp::UnmatchedOutcomes(count) => {
                self.unmatched = self.unmatched.saturating_add(count);
            }
            TrialRollUp::Watched { until, ref monitor, score_carry } => {
                (self.watched_until, self.score_carry) = (until, score_carry);
                self.monitor.clone_from(monitor);
                // The few jobs that were kept are no fair sample of their arms.
                (self.harm, self.health) = (None, Health::new(self.sums.len()));
            }
        }
    }
}
