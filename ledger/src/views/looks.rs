//! Takes a look at a trial: its sums at one moment. A look lets jobs mature, so it runs on the live
//! views and not on a snapshot.

use super::Views;
use super::snapshot::unknown_trial;
use super::trial::{Look, TrialView};
use crate::Micros;
use crate::error::Result;

impl Views {
    /// The trial with the jobs that are mature at `now`, which [`crate::FrozenPlan::steady_now`]
    /// gives. It may hold up the fold for a scan of all jobs, which [`crate::Ledger::looks`] does
    /// not.
    pub fn look(&mut self, trial: u32, now: Micros) -> Result<Look> {
        loop {
            let look = self.look_without_waiting(trial, now)?;
            if look.is_exact {
                return Ok(look);
            }
            self.trial_mut(trial)?.finish_scan(true)?;
        }
    }

    /// Takes a look without blocking. If an exact look needs a scan, this only starts it.
    pub(crate) fn look_without_waiting(&mut self, trial: u32, now: Micros) -> Result<Look> {
        let (position, whole_until) = (self.position(), self.watermark.until);
        if self.state.shadows.contains_key(&trial) {
            let shadow = Some(self.look_at_pairs(trial, now.min(whole_until))?);
            return Ok(Look { shadow, ..self.trial_mut(trial)?.look(now, position) });
        }
        if self.trial_mut(trial)?.is_ahead_of(now) {
            let (mut evidence, segments) =
                (self.snapshot().evidence(trial)?, self.records.segments.clone());
            self.trial_mut(trial)?.rewind(now, &mut evidence, &segments, position)?;
        }
        let view = self.trial_mut(trial)?;
        view.mature(now.min(whole_until));
        view.finish_scan(false)?;
        if view.needs_a_scan() {
            let evidence = self.snapshot().evidence(trial)?;
            self.trial_mut(trial)?.start_scan(evidence, position)?;
        }
        Ok(self.trial_mut(trial)?.look(now, position))
    }

    fn trial_mut(&mut self, id: u32) -> Result<&mut TrialView> {
        self.state.trials.get_mut(&id).ok_or_else(|| unknown_trial(id))
    }
}
