//! The actions that an operator or a config file asks for.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use holdgate_config::{Routing, Settings};
use holdgate_economics::Contract;
use holdgate_holdout::Target;
use holdgate_holdout::plan::PlanSpec;
use holdgate_ledger::{Ledger, LedgerError};
use holdgate_registry::{ContractHistory, ControlError, Door, Label, Registry, Result};
use holdgate_reports::{ExperimentView, Looks, Reports};

use crate::change::{Applied, Apply, Change, Expected, PromoteRequest, Rollback, check_version};
use crate::repricing::{Reprice, Repricer, Repricing};
use crate::review::{PATIENCE, Reviewer};
use crate::rollback::{self, RollbackPreview, RolledBack};
use crate::writer::{Writer, retry_on_conflict};
use crate::{budgets, readiness, routing};

/// The handle through which routes, experiments and contracts are changed. Clones share one state.
#[derive(Clone)]
pub struct Control {
    pub(crate) writer: Writer,
    pub(crate) reviewer: Reviewer,
    pub(crate) repricer: Repricer,
    /// The door that this handle's changes are recorded under.
    pub(crate) door: Door,
}

/// Whether `settings` could be served on a ledger that holds `decisions`. Returns warnings.
pub fn check(settings: Settings, decisions: &[String]) -> Result<Vec<String>> {
    let registry = Arc::new(Registry::from_log(decisions)?);
    let mut change = Change::new(registry, settings.into(), Label::Verified);
    change.follow_file()?;
    routing::build(&change.settings, &change.registry)?;
    Ok(change.warnings)
}

impl Control {
    /// Resumes from the ledger, and then applies the config file. New experiments get `label`.
    pub async fn open(settings: Settings, ledger: Ledger, label: Label) -> Result<Self> {
        let settings = Arc::new(settings);
        let writer = Writer::open(&settings, ledger, label).await?;
        let (reviewer, repricer) = (Reviewer::new(writer.clone()), Repricer::new(writer.clone()));
        rollback::store_offline(&writer).await;
        let control = Self { writer, reviewer, repricer, door: Door::Api };
        control.reload(settings).await?;
        Ok(control)
    }

    /// The same handle, for changes that come in through `door`. The default is the API.
    pub fn through(&self, door: Door) -> Self {
        Self { door, ..self.clone() }
    }

    /// Draws up an operator's change with `draw` and commits it. Even to say that nothing changes, a
    /// replica has to know the latest state, so it fails without the database.
    pub(crate) async fn edit<T>(&self, draw: impl Fn(&mut Change) -> Result<T>) -> Result<T> {
        retry_on_conflict(|| async {
            let (guard, mut change) = self.writer.begin().await;
            self.writer.check_connected(&guard)?;
            change.door = self.door;
            let answer = draw(&mut change)?;
            self.writer.commit(guard, change).await.map(|()| answer)
        })
        .await
    }

    pub fn ledger(&self) -> &Ledger {
        &self.writer.ledger
    }

    pub fn is_synthetic(&self) -> bool {
        self.writer.label == Label::Synthetic
    }

    pub fn routing(&self) -> &Arc<ArcSwap<Routing>> {
        &self.writer.routing
    }

    /// Routes, experiments and contracts as they stand now.
    pub fn registry(&self) -> Arc<Registry> {
        self.writer.registry()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.writer.settings()
    }

    /// The reports on what is in force now.
    pub fn reports(&self) -> Reports {
        self.writer.reports(Looks::new())
    }

    /// The reports, once whatever is due for this experiment has been recorded. So no reader waits
    /// for the next background review, and none is shown a final verdict that is not on disk.
    pub async fn reviewed(&self, name: &str) -> Result<Reports> {
        self.reviewer.review(Some(name), PATIENCE).await
    }

    /// Like [`Self::reviewed`], for every experiment.
    pub async fn all_reviewed(&self) -> Result<Reports> {
        self.reviewer.review(None, PATIENCE).await
    }

    /// Like [`Self::reviewed`], but waits as long as it takes for the exact sums that a decision
    /// record needs.
    pub async fn reviewed_exactly(&self, name: &str) -> Result<Reports> {
        self.reviewer.review(Some(name), Duration::MAX).await
    }

    pub async fn experiment(&self, name: &str) -> Result<ExperimentView> {
        match self.writer.registry().experiment(name)?.conclusion {
            Some(_) => self.reports().experiment(name).await,
            None => self.reviewed(name).await?.experiment(name).await,
        }
    }

    pub async fn reload(&self, settings: Arc<Settings>) -> Result<()> {
        let started = self.writer.write(|change| {
            change.settings = Arc::clone(&settings);
            let started = change.follow_file()?;
            routing::build(&change.settings, &change.registry)?;
            change.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Ok(started)
        });
        for name in started.await? {
            for warning in self.reports().plan_warnings(&name).await.unwrap_or_default() {
                tracing::warn!("experiment `{name}`: {warning}");
            }
        }
        self.repricer.settle_prices().await;
        budgets::read(&self.writer).await;
        Ok(())
    }

    /// Changes routes and contracts for all replicas, wholly or not at all.
    pub async fn apply(&self, request: &Apply) -> Result<Applied> {
        if !self.ledger().is_shared() {
            return Err(ControlError::WrongState(
                "this server has no replicas, so it follows its own file; edit that and send it SIGHUP".into(),
            ));
        }
        let (changes, notices) = retry_on_conflict(|| async {
            let (guard, mut change) = self.writer.begin().await;
            self.writer.check_connected(&guard)?;
            change.door = self.door;
            change.apply(request)?;
            let changes = (change.news.clone(), change.warnings.clone());
            if !request.dry_run {
                self.writer.commit(guard, change).await?;
            }
            Ok(changes)
        })
        .await?;
        budgets::read(&self.writer).await;
        Ok(Applied { changes, dry_run: request.dry_run, notices })
    }

    pub async fn start(&self, name: &str, spec: &PlanSpec) -> Result<ExperimentView> {
        self.start_if(name, spec, None).await
    }

    /// Starts an experiment, but only if the route is at `if_revision`, whose target the planner
    /// took as control.
    pub async fn start_if(
        &self,
        name: &str,
        spec: &PlanSpec,
        if_revision: Option<u32>,
    ) -> Result<ExperimentView> {
        self.start_on(name, spec, None, if_revision).await
    }

    /// Like [`Self::start_if`]. With a `route_target`, it also makes the plan's route if there is
    /// none, and refuses one that goes elsewhere.
    pub async fn start_on(
        &self,
        name: &str,
        spec: &PlanSpec,
        route_target: Option<&Target>,
        if_revision: Option<u32>,
    ) -> Result<ExperimentView> {
        readiness::check_start(&self.reports(), spec).await?;
        let started = self.writer.write(|change| {
            change.door = self.door;
            if let Some(target) = route_target {
                change.provide_route(&spec.route, target, spec.agents.as_deref())?;
            }
            let plan = change.freeze(name, spec);
            let plan = plan.map_err(|error| ControlError::BadValue(error.to_string()))?;
            change.check_revision(&plan.route, if_revision)?;
            change.start(plan)
        });
        started.await?;
        self.experiment(name).await
    }

    pub async fn promote(
        &self,
        name: &str,
        request: impl Into<PromoteRequest>,
    ) -> Result<ExperimentView> {
        let request = &request.into();
        // Another replica may have only just started the test.
        let registry = self.writer.latest_registry().await;
        readiness::check_promotion(&self.reports(), registry.experiment(name)?, request).await?;
        let promoted =
            self.reviewer.write_after_a_look(name, Duration::MAX, |change, look, behind| {
                change.door = self.door;
                let is_decided = change.registry.experiment(name)?.conclusion.is_some();
                match behind.filter(|_| !is_decided) {
                    Some(why) => Err(LedgerError::Behind(why).into()),
                    None => change.promote(name, request, &look?),
                }
            });
        promoted.await?;
        self.experiment(name).await
    }

    pub async fn stop(&self, name: &str) -> Result<ExperimentView> {
        self.stop_if(name, Expected::default()).await
    }

    pub async fn stop_if(&self, name: &str, expected: Expected) -> Result<ExperimentView> {
        let stopped = self.reviewer.write_after_a_look(name, PATIENCE, |change, look, behind| {
            let look = look.ok().filter(|look| look.is_exact && behind.is_none());
            change.door = self.door;
            change.stop(name, expected, look.as_ref())
        });
        stopped.await?;
        self.experiment(name).await
    }

    /// Rolls a route back, waiting only for its own write. The verdict of a test that it ends is
    /// closed afterwards.
    pub async fn roll_back(&self, route: &str, request: Rollback) -> Result<RolledBack> {
        rollback::roll_back(&self.writer, route, request, self.door).await
    }

    /// Describes what a rollback, plain or `to` a revision, would do. Returns `None` if it would
    /// change nothing.
    pub fn preview_rollback(
        &self,
        route: &str,
        to: Option<u32>,
    ) -> Result<Option<RollbackPreview>> {
        rollback::preview(self.writer.draft(), route, to)
    }

    /// Sets an agent's contract, or ends it with `None`.
    pub async fn set_contract(
        &self,
        agent: &str,
        contract: Option<Contract>,
    ) -> Result<ContractHistory> {
        self.set_contract_if(agent, contract, None).await
    }

    /// Like [`Self::set_contract`], but only if `if_version` is in force. 0 stands for no contract.
    pub async fn set_contract_if(
        &self,
        agent: &str,
        contract: Option<Contract>,
        if_version: Option<u32>,
    ) -> Result<ContractHistory> {
        let checked = contract.as_ref().map_or(Ok(()), |it| it.check(agent));
        checked.map_err(|error| ControlError::BadValue(error.to_string()))?;
        let stored = self.edit(|change| {
            let current = change.registry.agents.get(agent).and_then(|it| it.current());
            let what = format!("the contract of agent `{agent}`");
            check_version(&what, current.map_or(0, |it| it.version), if_version)?;
            change.set_contract(agent, contract.clone())
        });
        stored.await?;
        budgets::read(&self.writer).await;
        self.reports().contracts(agent).await
    }

    /// Prices recorded calls again. A cost that the provider reported is left as it is.
    pub async fn reprice(&self, request: Reprice) -> Result<Repricing> {
        self.repricer.reprice(request).await
    }
}
