//! Takes jobs out of a trial's mature sums again, after a clock that was ahead has been set right.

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

    /// `position` is the end of the log that the view was folded from.
    pub(in crate::views) fn rewind(
        &mut self,
        now: Micros,
        evidence: &mut Evidence,
        position: u64,
    ) -> crate::error::Result<()> {
        let too_young = self.maturity_bound(now)..self.mature_before;
        let mut jobs = Vec::new();
        evidence.visit_jobs(position, |_, job, enrolment, arm| {
            if too_young.contains(&job.started) && usize::from(arm) < self.sums.len() {
                jobs.push((job.started, (arm, enrolment.user), job.row(enrolment, &self.trial)));
            }
        })?;
        // The monitor may have seen these jobs, and must see none twice.
        let after_the_last = jobs.iter().map(|(started, ..)| started.saturating_add(1)).max();
        self.watched_until = self.watched_until.max(after_the_last.unwrap_or(Micros::MIN));
        for (started, user @ (arm, _), row) in jobs {
            let sums = &mut self.sums[usize::from(arm)];
            match self.users.get_mut(&user) {
                None => sums.remove(&row),
                Some(all_of_user) => {
                    sums.remove(all_of_user);
                    all_of_user.remove(&row);
                    if all_of_user.jobs > 0 {
                        sums.add(all_of_user);
                    }
                }
            }
            self.update_pending(started, user, None, &row);
        }
        (self.mature_before, self.has_stale_max) = (too_young.start, true);
        self.milestones.forget_after(now);
        Ok(())
    }
}
