//! What is particular to a shadow test. It runs beside the route's other phases and moves no
//! traffic, so its start and its end make no revision.

use holdgate_holdout::plan::PlanSpec;
use holdgate_ledger::Event;
use holdgate_registry::{ControlError, Decision, EndReason, Experiment, PlanArm, Result, State};

use super::Change;

impl Change {
    /// Closes the phase of a shadow test that still takes jobs.
    pub(super) fn stop_mirroring(&mut self, name: &str) -> Result<()> {
        let experiment = self.registry.experiment(name)?;
        if !experiment.mirrors() {
            return Ok(());
        }
        self.events.push(Event::TrialClosed(experiment.test_trial()));
        self.decide(Decision::PhaseClosed { experiment: name.into() })
    }

    /// Ends the route's shadow tests whose control no longer serves their agents.
    pub(super) fn end_outdated_shadow_tests(&mut self, route: &str) -> Result<()> {
        let registry = self.registry.clone();
        let current = &registry.route(route)?.current.revision;
        for test in
            registry.on_route(route).filter(|it| it.plan.is_shadow() && it.state.is_testing())
        {
            let plan = &test.plan;
            if current.control_for(plan.agents.as_deref()).ok() != Some(&plan.control) {
                let summary =
                    format!("Ended, as `{}` is no longer the route's target.", plan.control.model);
                let ends =
                    format!("This ends `{}`, whose control is no longer the target.", plan.name);
                self.warnings.push(ends);
                self.mark_over(&plan.name, State::Ended, EndReason::Stopped, &summary)?;
            }
        }
        Ok(())
    }

    /// Ends the shadow tests whose winner the live test `name` has rejected, so that nobody
    /// promotes it on the weaker evidence.
    pub(super) fn end_refuted_shadow_tests(&mut self, name: &str) -> Result<()> {
        let registry = self.registry.clone();
        let live = registry.experiment(name)?;
        let is_rejected = |arm: &PlanArm<'_>| {
            live.result(arm.name).is_some_and(|it| it.comparison.verdict.rejects())
        };
        let is_adopted = |it: &&Experiment| it.plan.is_shadow() && it.state == State::Adopted;
        for test in registry.on_route(&live.plan.route).filter(is_adopted) {
            if !live.plan.is_shadow()
                && live.arms().filter(is_rejected).any(|arm| Some(arm.target) == test.winner())
            {
                let summary = format!("Ended, as the live test `{name}` rejected its winner.");
                self.mark_over(&test.plan.name, State::Ended, EndReason::Stopped, &summary)?;
            }
        }
        Ok(())
    }

    /// Ends the route's shadow tests, as the route is no longer served.
    pub(super) fn end_shadow_tests(&mut self, route: &str) -> Result<()> {
        let registry = self.registry.clone();
        for test in
            registry.on_route(route).filter(|it| it.plan.is_shadow() && it.state.is_testing())
        {
            let summary = "Ended, as its route is no longer served.";
            self.mark_over(&test.plan.name, State::Ended, EndReason::Stopped, summary)?;
        }
        Ok(())
    }

    /// Starts the live test that the plan's `then` asks for. If that cannot start, the `adopt`
    /// stands and the history says why.
    pub(super) fn follow_up(&mut self, name: &str) -> Result<()> {
        let experiment = self.experiment(name)?;
        let (Some(winner), Some(_)) = (experiment.winner(), &experiment.plan.then) else {
            return Ok(());
        };
        let live = experiment.plan.follow_up_name();
        let spec = PlanSpec::following(&experiment.plan, winner);
        let plan = spec.and_then(|spec| spec.map(|spec| self.freeze(&live, &spec)).transpose());
        let plan = plan.map_err(|error| ControlError::BadValue(error.to_string()));
        // `start` checks all that it can refuse before it decides anything.
        let summary = match plan.and_then(|plan| plan.map_or(Ok(()), |plan| self.start(plan))) {
            Ok(()) => format!("Started the live test `{live}`."),
            Err(error) => format!("The live test `{live}` could not start: {error}."),
        };
        self.record_step(name, self.step(State::Adopted, summary))
    }
}
