//! Takes jobs out of a trial's mature sums again, after a clock that was ahead has been set right.

use holdgate_holdout::UnitRow;
use holdgate_store::checkpoint::Segments;

use super::TrialView;
use crate::Micros;
use crate::views::evidence::Evidence;

/// A look may wait this long behind later events, which is no sign that a clock went back.
const SMALLEST_REWIND: Micros = 60_000_000;

impl TrialView {
    /// Whether it holds jobs as mature that are still too young at `now`.
    pub(in crate::views) fn is_ahead_of(&self, now: Micros) -> bool {
        self.maturity_bound(now).saturating_add(SMALLEST_REWIND) < self.mature_before
    }

    /// Makes the jobs that are too young at `now` pending again. `position` is how far the view has
    /// been folded.
    pub(in crate::views) fn rewind(
        &mut self,
        now: Micros,
        evidence: &mut Evidence,
        segments: &Segments,
        position: u64,
    ) -> crate::error::Result<()> {
        let too_young = self.maturity_bound(now)..self.mature_before;
        let mut jobs = Vec::new();
        evidence.visit_jobs(position, &|| Ok(()), |_, job, enrolment, arm| {
            if too_young.contains(&job.started) && usize::from(arm) < self.sums.len() {
                jobs.push((job.started, (arm, enrolment.user), job.row(enrolment, &self.trial)));
            }
        })?;
        // The monitor may have seen these jobs, and must see none twice.
        let after_the_last = jobs.iter().map(|(started, ..)| started.saturating_add(1)).max();
        self.watched_until = self.watched_until.max(after_the_last.unwrap_or(Micros::MIN));
        for (_, user, _) in &jobs {
            self.users.recall(self.trial.id, *user, segments)?;
        }
        for (started, user @ (arm, _), row) in jobs {
            let sums = &mut self.sums[usize::from(arm)];
            if self.trial.has_user_units() {
                let (before, after) = self.users.replace(user, Some(&row), &UnitRow::default());
                sums.remove(&before);
                if after.jobs > 0 {
                    sums.add(&after);
                }
            } else {
                sums.remove(&row);
            }
            self.update_pending(started, user, None, &row);
        }
        self.mature_before = too_young.start;
        self.dearest.forget();
        self.milestones.forget_after(now);
        Ok(())
    }
}
