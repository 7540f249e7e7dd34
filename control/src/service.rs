//! The one writer of routes and experiments.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use holdgate_config::{Routing, Settings};
use holdgate_holdout::plan::PlanSpec;
use holdgate_ledger::{Ledger, LedgerError, Look, TrialKind, Views};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::change::{Change, Expected, PromoteRequest, Rollback};
use crate::decision::{Label, State};
use crate::error::{ControlError, Result};
use crate::listing::{ExperimentView, RolledBack};
use crate::registry::{Experiment, Registry};
use crate::replicas::until_first;
use crate::routing;
use crate::unheard::Unheard;

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Clones share one state.
#[derive(Clone)]
pub struct Control {
    ledger: Ledger,
    routing: Arc<ArcSwap<Routing>>,
    pub(crate) published: watch::Sender<Arc<Registry>>,
    /// Held from drawing up a change until it is in force.
    pub(crate) turn: Arc<Mutex<Stored>>,
    /// Held while calls are given new costs, as each event names the cost that it replaces.
    pub(crate) repricing: Arc<Mutex<()>>,
    pub(crate) label: Label,
}

/// What the ledger holds, which is what is published unless a rollback is unheard.
pub(crate) struct Stored {
    pub(crate) registry: Arc<Registry>,
    /// The registry has every decision before this position.
    pub(crate) seen: u64,
    pub(crate) unheard: Unheard,
}

pub(crate) type Turn = OwnedMutexGuard<Stored>;

/// Whether `settings` could be served on a ledger that holds `decisions`. Returns warnings.
pub fn check(settings: Settings, decisions: &[String]) -> Result<Vec<String>> {
    let registry = Arc::new(Registry::from_log(decisions)?);
    let mut change = Change::new(registry, settings.into(), Label::Verified);
    change.follow_file()?;
    routing::build(&change.settings, &change.registry)?;
    Ok(change.warnings)
}

impl Control {
    /// Resumes from the ledger, and then follows the file. New experiments get `label`.
    pub async fn open(settings: Settings, ledger: Ledger, label: Label) -> Result<Self> {
        let registry = Registry::from_log(&ledger.read(Views::decisions).await?)?;
        let (settings, unheard) = (Arc::new(settings), Unheard::load(&ledger)?);
        let stored = Stored { registry: registry.into(), seen: 0, unheard };
        let routeless = routing::build(&settings, &Registry::default())?;
        let control = Self {
            ledger,
            routing: Arc::new(ArcSwap::from_pointee(routeless)),
            published: watch::Sender::new(stored.unheard.laid_over(&stored.registry, &settings)),
            turn: Arc::new(stored.into()),
            repricing: Arc::default(),
            label,
        };
        control.tell_unheard().await;
        control.reload(settings).await?;
        Ok(control)
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn is_synthetic(&self) -> bool {
        self.label == Label::Synthetic
    }

    pub fn routing(&self) -> &Arc<ArcSwap<Routing>> {
        &self.routing
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.routing.load().settings)
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        Arc::clone(&self.published.borrow())
    }

    pub async fn reload(&self, settings: Arc<Settings>) -> Result<()> {
        let started = until_first(|| async {
            let (turn, mut change) = self.begin().await;
            change.settings = Arc::clone(&settings);
            let started = change.follow_file()?;
            routing::build(&change.settings, &change.registry)?;
            change.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.commit(turn, change).await.map(|()| started)
        })
        .await?;
        for name in started {
            for warning in self.warnings(&name).await.into_sentences() {
                tracing::warn!("experiment `{name}`: {warning}");
            }
        }
        self.settle_prices().await;
        self.read_budgets().await;
        Ok(())
    }

    pub async fn start(&self, name: &str, spec: &PlanSpec) -> Result<ExperimentView> {
        self.start_if(name, spec, None).await
    }

    /// Refuses unless the route is at `if_revision`, whose target the planner took as control.
    pub async fn start_if(
        &self,
        name: &str,
        spec: &PlanSpec,
        if_revision: Option<u32>,
    ) -> Result<ExperimentView> {
        until_first(|| async {
            let (turn, mut change) = self.begin().await;
            let plan = change.freeze(name, spec);
            let plan = plan.map_err(|error| ControlError::BadValue(error.to_string()))?;
            change.check_revision(&plan.route, if_revision)?;
            change.start(plan)?;
            self.commit(turn, change).await
        })
        .await?;
        self.experiment(name).await
    }

    pub async fn promote(
        &self,
        name: &str,
        request: impl Into<PromoteRequest>,
    ) -> Result<ExperimentView> {
        let request = &request.into();
        until_first(|| async {
            let (turn, mut change) = self.begin().await;
            let look = self.look_at_test(name).await?;
            let is_judged = change.registry.experiment(name)?.conclusion.is_some();
            if let Some(why) = self.replica_behind(&turn).filter(|_| !is_judged) {
                return Err(LedgerError::Behind(why).into());
            }
            change.promote(name, request, &look)?;
            self.commit(turn, change).await
        })
        .await?;
        self.experiment(name).await
    }

    pub async fn stop(&self, name: &str) -> Result<ExperimentView> {
        self.stop_if(name, Expected::default()).await
    }

    pub async fn stop_if(&self, name: &str, expected: Expected) -> Result<ExperimentView> {
        until_first(|| async {
            let (turn, mut change) = self.begin().await;
            let look = self.whole_look(&turn, change.registry.experiment(name)?).await;
            change.stop(name, expected, look.as_ref())?;
            self.commit(turn, change).await
        })
        .await?;
        self.experiment(name).await
    }

    pub async fn roll_back(&self, route: &str, request: Rollback) -> Result<RolledBack> {
        let stored = until_first(|| async {
            let (turn, mut change) = self.begin().await;
            // Even to say that nothing needs undoing, a replica has to know the latest revision.
            self.check_heard(&turn)?;
            let look = match change.registry.test_on(route) {
                Some(test) => self.whole_look(&turn, test).await,
                None => None,
            };
            let changed = change.roll_back(route, request, look.as_ref())?;
            let answer =
                RolledBack::new(&change.registry, route, changed, change.warnings.clone())?;
            self.commit(turn, change).await.map(|()| answer)
        });
        match stored.await {
            Err(ControlError::Ledger(
                why @ (LedgerError::Unreachable(_) | LedgerError::Behind(_)),
            )) => self.roll_back_alone(route, request, &why).await,
            answer => Ok(RolledBack { warning: self.warning_of_silent_replicas(), ..answer? }),
        }
    }

    /// Looks at every experiment several times a second, so that nobody else has to.
    pub async fn keep_reviewing(self) {
        let mut last_problem = None;
        loop {
            let mut problem = None;
            for (name, experiment) in &self.registry().experiments {
                let kind = experiment.open_phase().map(|phase| phase.kind);
                let is_watched = matches!(kind, Some(TrialKind::Test | TrialKind::Watch { .. }));
                if is_watched || experiment.conclusion.is_none() {
                    problem = self.review(name).await.err().map(|it| it.to_string()).or(problem);
                }
            }
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!("experiments cannot be reviewed: {problem}");
            }
            last_problem = problem;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Acts on a fresh look, and returns it with the state that it led to. So no reader is shown
    /// a final verdict that is not on disk.
    pub(crate) async fn review(&self, name: &str) -> Result<(Arc<Registry>, Look)> {
        until_first(|| self.try_review(name)).await
    }

    async fn try_review(&self, name: &str) -> Result<(Arc<Registry>, Look)> {
        let (turn, mut change) = self.begin().await;
        let was_behind = self.ledger.backlog() > 0;
        let look = self.look_at_test(name).await?;
        change.review_test(name, &look)?;
        let before = self.registry();
        let experiment = before.experiment(name)?;
        if let Some(phase) = experiment.open_phase().filter(|_| experiment.state == State::Promoted)
            && matches!(phase.kind, TrialKind::Watch { .. })
        {
            change.review_watch(name, &self.look(experiment, phase.trial).await?)?;
        }
        let registry = Arc::clone(&change.registry);
        if !change.events.is_empty() {
            if self.replica_behind(&turn).is_some() {
                return Ok((before, look));
            }
            // The disk may be back by now, but the look lacked the calls that waited for it.
            if was_behind {
                return Err(LedgerError::Unwritable("calls are waiting for the disk".into()).into());
            }
            self.commit(turn, change).await?;
        }
        Ok((registry, look))
    }

    async fn look_at_test(&self, name: &str) -> Result<Look> {
        let registry = self.registry();
        let experiment = registry.experiment(name)?;
        self.look(experiment, experiment.test_trial()).await
    }

    /// `None` where no verdict may rest on it. A later review then closes the verdict.
    async fn whole_look(&self, stored: &Stored, experiment: &Experiment) -> Option<Look> {
        let look = self.look(experiment, experiment.test_trial()).await;
        look.ok().filter(|_| self.replica_behind(stored).is_none())
    }

    pub(crate) async fn look(&self, experiment: &Experiment, trial: u32) -> Result<Look> {
        // Taken before the read is queued, so that every outcome received by then is folded.
        let at = experiment.plan.steady_now();
        Ok(self.ledger.read(move |views| views.look(trial, at)).await?)
    }

    pub(crate) async fn begin(&self) -> (Turn, Change) {
        let mut turn = Arc::clone(&self.turn).lock_owned().await;
        // If this fails, so does any commit that it would have changed.
        _ = self.follow(&mut turn).await;
        (turn, Change::new(self.registry(), self.settings(), self.label))
    }

    pub(crate) async fn commit(&self, mut turn: Turn, change: Change) -> Result<()> {
        if !self.ledger.is_shared() {
            routing::build(&change.settings, &change.registry)?;
        }
        let control = self.clone();
        // On a task of its own: a caller that hangs up must not leave a stored change unapplied.
        let stored = tokio::spawn(async move {
            if !change.events.is_empty() {
                control.check_heard(&turn)?;
                control.ledger.decide(&change.events, turn.seen).await?;
                turn.registry = change.registry;
            }
            control.publish(&turn, &change.settings);
            drop(turn);
            change.news.iter().for_each(|line| tracing::info!("{line}"));
            Ok(())
        });
        stored.await?
    }

    pub(crate) fn publish(&self, stored: &Stored, settings: &Arc<Settings>) {
        let registry = stored.unheard.laid_over(&stored.registry, settings);
        let (routing, problems) =
            routing::build_over(settings, &registry, Some(&self.routing.load()));
        for problem in problems {
            tracing::error!("this replica keeps a route as it was: {problem}");
        }
        self.routing.store(routing.into());
        self.published.send_replace(registry);
    }
}
