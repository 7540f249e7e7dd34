//! Ends a test, or a retained share.

use holdgate_ledger::{Look, TrialKind};

use super::Change;
use crate::decision::{Cause, EndReason, State, Step};
use crate::error::{ControlError, Result};

impl Change {
    /// Without a `look`, traffic still moves, and a later review closes the verdict.
    pub(crate) fn stop(&mut self, name: &str, look: Option<&Look>) -> Result<()> {
        let experiment = self.experiment(name)?;
        match (experiment.state, experiment.open_phase().map(|phase| phase.kind)) {
            (State::Running | State::Adopted, _) => {
                look.map_or(Ok(()), |look| self.close_verdict(name, look))?;
                self.end_test(name, EndReason::Stopped, "Stopped; control takes all calls.")
            }
            (State::Promoted, Some(TrialKind::Watch { .. })) => {
                let summary = "The retained share was stopped; the winner takes all calls.";
                self.record_step(name, self.step(State::Promoted, summary))?;
                self.revise_split(&experiment, Cause::RetainEnded)?;
                self.end_split(&experiment.plan.route)
            }
            (State::Promoted, _) => Ok(()),
            (state, _) => Err(ControlError::WrongState(format!(
                "experiment `{name}` is already `{state}`, so there is nothing to stop"
            ))),
        }
    }

    pub(super) fn end_test(&mut self, name: &str, reason: EndReason, summary: &str) -> Result<()> {
        let experiment = self.experiment(name)?;
        self.mark_over(name, State::Ended, reason, summary)?;
        self.revise_split(&experiment, Cause::ExperimentEnded)?;
        self.end_split(&experiment.plan.route)
    }

    pub(super) fn mark_over(
        &mut self,
        name: &str,
        state: State,
        reason: EndReason,
        summary: &str,
    ) -> Result<()> {
        self.record_step(name, Step { end_reason: Some(reason), ..self.step(state, summary) })
    }
}
