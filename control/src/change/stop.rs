//! Ends a test, or a retained share.

use holdgate_ledger::{Look, TrialKind};
use holdgate_registry::{Cause, ControlError, Door, EndReason, Result, State, Step};

use super::{Change, Expected};

impl Change {
    /// Stops a test or a retained share. Without a `look`, traffic still moves, and a later review
    /// closes the verdict.
    pub(crate) fn stop(
        &mut self,
        name: &str,
        expected: Expected,
        look: Option<&Look>,
    ) -> Result<()> {
        // A verdict that is due but not yet recorded is news to whoever saw the test running.
        if let Some(look) = look.filter(|_| expected.if_state.is_some()) {
            // The verdict is holdgate's own, whoever's request brought it to light.
            let door = std::mem::replace(&mut self.door, Door::Holdgate);
            self.record_final_results(name, look)?;
            self.door = door;
        }
        self.check_expected(name, expected)?;
        let experiment = self.experiment(name)?;
        match (experiment.state, experiment.open_phase().map(|phase| phase.kind)) {
            (State::Running | State::Adopted, _) => {
                look.map_or(Ok(()), |look| self.close_verdict(name, look))?;
                let effect = if experiment.plan.is_shadow() {
                    "no call is copied"
                } else {
                    "control takes all calls"
                };
                let summary = format!("Stopped; {effect}.{}", self.unused_adoption(name)?);
                self.end_test(name, EndReason::Stopped, None, &summary)
            }
            (State::Promoted, Some(TrialKind::Watch { .. })) => {
                let summary = "The retained share was stopped, so the winner takes its calls too, and \
                               harm is no longer watched for.";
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

    /// A further sentence for the history of a test that ends with a winner, or nothing.
    pub(super) fn unused_adoption(&self, name: &str) -> Result<String> {
        Ok(self.registry.experiment(name)?.winner().map_or(String::new(), |winner| {
            format!(
                " This threw away the `adopt` of `{}`; promoting it takes a new test.",
                winner.model
            )
        }))
    }

    /// Ends a test and its split. `arm` is the candidate whose calls ended it, if any did.
    pub(super) fn end_test(
        &mut self,
        name: &str,
        reason: EndReason,
        arm: Option<&str>,
        summary: &str,
    ) -> Result<()> {
        let (experiment, step) = (self.experiment(name)?, self.step(State::Ended, summary));
        self.record_step(
            name,
            Step { end_reason: Some(reason), arm: arm.map(Into::into), ..step },
        )?;
        if experiment.plan.is_shadow() {
            return Ok(());
        }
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
