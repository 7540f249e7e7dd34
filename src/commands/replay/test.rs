//! A replay's one experiment: its decisions, kept in its ledger as a server would keep them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use holdgate_config::{Mirror, Settings};
use holdgate_holdout::plan::{Plan, PlanSpec};
use holdgate_holdout::{Reason, Verdict};
use holdgate_ledger::{
    Event, FrozenPlan, Ledger, LedgerError, MirrorStep, Mirroring, Snapshot, Trial, TrialKind, now,
    timestamp,
};
use holdgate_registry::{Decision, Evaluation, Experiment, Label, Registry, State};
use holdgate_reports::{Looks, Reports};
use holdgate_shadow::Reviews;

use crate::Failure;

pub(super) const NAME: &str = "replay";
pub(super) const TRIAL: u32 = 1;

pub(super) struct Test {
    pub(super) ledger: Ledger,
    pub(super) settings: Arc<Settings>,
    registry: Registry,
    plan: FrozenPlan,
}

impl Test {
    /// Starts the test, or resumes the ledger's if that has the same plan.
    pub(super) async fn open(
        ledger: Ledger,
        settings: Arc<Settings>,
        spec: &PlanSpec,
        plan: Plan,
    ) -> Result<Self, Failure> {
        let registry = Registry::from_log(&ledger.query(Snapshot::decisions).await?)?;
        if let Some(earlier) = registry.experiments.get(NAME) {
            check_same_plan(spec, &plan, &earlier.plan)?;
            return Ok(Self { ledger, settings, plan: earlier.plan.clone(), registry });
        }
        let label = if plan.trust_judge { Label::Estimate } else { Label::Verified };
        let (plan, at, kind) = (FrozenPlan::from(plan), now(), TrialKind::Test);
        let mut test = Self { ledger, settings, registry, plan: plan.clone() };
        let decisions = vec![
            Decision::Started { plan: plan.clone(), label, at: timestamp(at) },
            Decision::PhaseOpened { experiment: NAME.into(), trial: TRIAL, kind },
        ];
        let mut events = test.decide(decisions)?;
        events.push(Event::TrialOpened(Trial { id: TRIAL, kind, plan, opened: at }));
        test.ledger.commit(&events).await?;
        Ok(test)
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.plan
    }

    fn experiment(&self) -> Result<&Experiment, Failure> {
        Ok(self.registry.experiment(NAME)?)
    }

    pub(super) fn is_decided(&self) -> bool {
        self.experiment().is_ok_and(|it| it.conclusion.is_some())
    }

    /// The test with the candidates that have no result yet.
    pub(super) fn mirror(&self) -> Result<Arc<Mirror>, Failure> {
        let mirror = Mirror::new(TRIAL, Arc::clone(&self.plan.plan), Arc::clone(&self.settings));
        let (mut mirror, experiment) = (mirror.map_err(|it| anyhow!(it))?, self.experiment()?);
        let is_open = |place| {
            experiment.arms().any(|it| it.place == place && experiment.result(it.name).is_none())
        };
        mirror.candidates.retain(|(place, _)| is_open(*place));
        Ok(mirror.into())
    }

    pub(super) fn reviews(&self) -> Reviews {
        let key = self.settings.server.text_key.clone();
        Reviews::new(self.ledger.clone(), TRIAL, Arc::clone(&self.plan.plan), key)
    }

    pub(super) async fn mirroring(&self) -> Result<Mirroring, LedgerError> {
        self.ledger.read(|views| views.mirroring(TRIAL, now())).await
    }

    async fn evaluate(&self) -> Result<Evaluation, Failure> {
        let mut looks = self.ledger.looks(&[(TRIAL, self.plan.clone())], Duration::ZERO).await?;
        Ok(self.experiment()?.evaluate(&looks.pop().ok_or(LedgerError::Closed)?))
    }

    /// Whether a label could still decide anything.
    pub(super) async fn waits_for_people(&self) -> Result<bool, Failure> {
        let candidates = self.evaluate().await?.candidates;
        let is_adopted = candidates.values().any(|it| it.comparison.verdict == Verdict::Adopt);
        Ok(!is_adopted
            && candidates.values().any(|it| it.comparison.reason == Reason::LabelsWaiting))
    }

    /// Stores the results that are final. Unless `is_at_the_end`, only a gate can give one, as more
    /// lines may yet be paid for.
    pub(super) async fn record_results(&mut self, is_at_the_end: bool) -> Result<(), Failure> {
        let mut results = self.evaluate().await?.only_results();
        let is_adopted =
            results.candidates.values().any(|it| it.comparison.verdict == Verdict::Adopt);
        results
            .candidates
            .retain(|_, it| is_at_the_end || is_adopted || it.comparison.verdict.rejects());
        if results.candidates.is_empty() {
            return Ok(());
        }
        let events = self.accept(results)?;
        Ok(self.ledger.commit(&events).await?)
    }

    fn accept(&mut self, results: Evaluation) -> Result<Vec<Event>, Failure> {
        let places =
            self.experiment()?.arms().filter(|it| results.candidates.contains_key(it.name));
        let dropped: Vec<_> =
            places.map(|it| MirrorStep::Dropped { arm: it.place }.at(TRIAL, now())).collect();
        let evaluation = results.into();
        let mut events =
            self.decide(vec![Decision::Evaluated { experiment: NAME.into(), evaluation }])?;
        let experiment = self.experiment()?;
        if self.plan.candidates.keys().any(|arm| experiment.result(arm).is_none()) {
            return Ok([events, dropped].concat());
        }
        let conclusion = experiment.conclude(&experiment.evaluations);
        events.extend(
            self.decide(vec![Decision::Concluded { experiment: NAME.into(), conclusion }])?,
        );
        events.push(Event::TrialClosed(TRIAL));
        Ok(events)
    }

    fn decide(&mut self, decisions: Vec<Decision>) -> Result<Vec<Event>, Failure> {
        let mut events = Vec::new();
        for decision in decisions {
            events.push(decision.to_event()?);
            self.registry.apply(decision)?;
        }
        Ok(events)
    }

    /// The reports on the verdict as it stands. One that the spend limit brought about is not
    /// stored, so that a higher limit can go on from it.
    pub(super) async fn reports(&mut self) -> Result<Reports, Failure> {
        if !self.is_decided() {
            let results = self.evaluate().await?;
            self.accept(results)?;
        }
        let mut registry = self.registry.clone();
        for experiment in registry.experiments.values_mut() {
            experiment.state =
                if experiment.winner().is_some() { State::Adopted } else { State::Ended };
        }
        let (ledger, settings) = (self.ledger.clone(), Arc::clone(&self.settings));
        Ok(Reports::new(ledger, registry.into(), settings, Label::Verified, Looks::new()))
    }
}

/// Only the spend limit may change from one run to the next.
fn check_same_plan(spec: &PlanSpec, plan: &Plan, frozen: &Plan) -> Result<(), Failure> {
    let spec = PlanSpec { spend_limit_usd: frozen.spend_limit_usd, ..spec.clone() };
    let changed = match spec.edited_key(frozen)? {
        _ if plan.route != frozen.route => "other requests".into(),
        _ if plan.control != frozen.control => "another `--control`".into(),
        Some(key) => {
            format!("another `--{}`", key.replace("candidates", "candidate").replace('_', "-"))
        }
        None if plan.judged_by != frozen.judged_by => "another judge's model or rubric".into(),
        None => return Ok(()),
    };
    Err(Failure::input(anyhow!(
        "the replay in `--out` began with {changed}; put that back, or choose a new folder"
    )))
}
