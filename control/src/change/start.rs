//! Freezes a plan and splits its route.

use holdgate_config::did_you_mean;
use holdgate_holdout::PlanError;
use holdgate_holdout::describe::planned_percent;
use holdgate_holdout::plan::{Differences, Plan, PlanSpec};
use holdgate_ledger::TrialKind;
use holdgate_registry::{Cause, ControlError, Decision, Label, Result, State};

use super::Change;

impl Change {
    /// Freezes `spec` into a plan. Control is the current target of the plan's agents, which after
    /// a promotion is not the file's `model`.
    pub(crate) fn freeze(&self, name: &str, spec: &PlanSpec) -> Result<Plan, PlanError> {
        let declared = self.registry.served(&spec.route).ok_or_else(|| {
            let (name, known) = (&spec.route, self.registry.defined.keys());
            let served = known.map(String::as_str).filter(|it| self.registry.served(it).is_some());
            let problem = match self.registry.defined.contains_key(name) {
                true => format!("route `{name}` was deleted or pruned; make it again first"),
                false => format!("there is no route `{name}`; {}", did_you_mean(name, served)),
            };
            PlanError { key: "route", problem: format!("is not usable: {problem}") }
        })?;
        let state = self.registry.routes.get(&spec.route);
        let control = state.map_or(Ok(&declared.model), |state| {
            state.current.revision.control_for(spec.agents.as_deref())
        })?;
        let mut plan = spec.freeze(name, control.clone(), rand::random())?;
        self.settings.check_arms(spec, &plan)?;
        if plan.differences == Some(Differences::Expected) {
            let problem = "= \"expected\" is only for `holdgate replay`; choose `repeat`, `review` or `judge`";
            return Err(PlanError { key: "differences", problem: problem.into() });
        }
        self.settings.check_text_key(&plan)?;
        plan.judged_by = self.settings.judged_by(&plan)?;
        self.settings.freeze_apis(&mut plan);
        Ok(plan)
    }

    pub(crate) fn start(&mut self, plan: Plan) -> Result<()> {
        let (name, route) = (plan.name.clone(), &plan.route);
        if self.registry.experiments.contains_key(&name) {
            return Err(ControlError::WrongState(format!(
                "experiment `{name}` exists, and its plan is frozen; choose a new name"
            )));
        }
        if let Some(other) = self.registry.test_on(route) {
            return Err(ControlError::WrongState(format!(
                "experiment `{0}` already splits route `{route}`; promote or stop `{0}` first",
                other.plan.name
            )));
        }
        if let Some(other) = self.registry.mirroring_on(route) {
            return Err(ControlError::WrongState(format!(
                "experiment `{0}` already mirrors route `{route}`; wait for its verdict or stop `{0}` first",
                other.plan.name
            )));
        }
        let share = planned_percent(plan.share);
        let summary = if plan.is_shadow() {
            format!("Started on route `{route}`, with {share}% of jobs copied to each candidate.")
        } else {
            self.note_end_of_watch(route, &format!("The start of `{name}`"))?;
            format!("Started on route `{route}`, with {share}% of units to each candidate.")
        };
        let is_estimate = plan.trust_judge && self.label != Label::Synthetic;
        let label = if is_estimate { Label::Estimate } else { self.label };
        self.decide(Decision::Started { plan: plan.into(), label, at: self.at })?;
        self.record_step(&name, self.step(State::Running, summary))?;
        let experiment = self.experiment(&name)?;
        if experiment.plan.is_shadow() {
            return self.add_phase(&experiment, TrialKind::Test);
        }
        self.open_phase(&experiment, TrialKind::Test)?;
        self.revise_split(&experiment, Cause::ExperimentStarted)
    }
}
