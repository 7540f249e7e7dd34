//! Opens and closes the phases that take a route's jobs: a test, a retained share, or a count.

use holdgate_ledger::{Event, Trial, TrialKind};
use holdgate_registry::{Decision, Experiment, Result, State};

use super::Change;

impl Change {
    /// Opens a phase and ends the route's others. Promotions for other agents go on counting in new
    /// phases.
    pub(super) fn open_phase(&mut self, experiment: &Experiment, kind: TrialKind) -> Result<()> {
        let route = &experiment.plan.route;
        self.close_phases(route)?;
        self.add_phase(experiment, kind)?;
        if experiment.plan.agents.is_some() { self.count_promoted_jobs(route) } else { Ok(()) }
    }

    /// Ends the route's split. Jobs on a promoted target are still counted, for its savings.
    pub(super) fn end_split(&mut self, route: &str) -> Result<()> {
        self.close_phases(route)?;
        self.count_promoted_jobs(route)
    }

    /// Warns and records that `action` ends a retained share. Call it before the phase is closed.
    pub(super) fn note_end_of_watch(&mut self, route: &str, action: &str) -> Result<()> {
        let Some(watch) = self.registry.watch_on(route) else { return Ok(()) };
        let name = watch.plan.name.clone();
        self.warnings.push(watch.warning_of_its_end(action));
        let summary = format!(
            "{action} ended the retained share. Harm is no longer watched for, and later savings \
             are an estimate."
        );
        self.record_step(&name, self.step(State::Promoted, summary))
    }

    fn count_promoted_jobs(&mut self, route: &str) -> Result<()> {
        let registry = self.registry.clone();
        for standing in registry.promotions_on(route).into_iter().filter(|it| !it.is_open) {
            let winner = standing.promoted().map_or(0, |arm| arm.place);
            self.add_phase(standing, TrialKind::Count { winner })?;
        }
        Ok(())
    }

    pub(super) fn add_phase(&mut self, experiment: &Experiment, kind: TrialKind) -> Result<()> {
        let (id, plan) = (self.registry.last_trial + 1, experiment.plan.clone());
        self.decide(Decision::PhaseOpened { experiment: plan.name.clone(), trial: id, kind })?;
        let opened = self.at.as_microsecond();
        self.events.push(Event::TrialOpened(Trial { id, kind, plan, opened }));
        Ok(())
    }

    fn close_phases(&mut self, route: &str) -> Result<()> {
        for open in self.registry.clone().open_on(route) {
            self.events.extend(open.open_phase().map(|phase| Event::TrialClosed(phase.trial)));
            self.decide(Decision::PhaseClosed { experiment: open.plan.name.clone() })?;
        }
        Ok(())
    }
}
