//! Looks at experiments, and records what follows: verdicts, dropped candidates, automatic
//! promotions and rollbacks for harm.
//!
//! A look is taken before the write lock, which is held only if there is something to store. So a
//! slow look delays no rollback.

use std::sync::Arc;
use std::time::Duration;

use holdgate_ledger::{LedgerError, Look};
use holdgate_registry::{Experiment, Registry, Result};
use holdgate_reports::{Looks, Reports};
use tokio::sync::RwLock;

use crate::change::Change;
use crate::writer::{Writer, retry_on_conflict};

/// How long a person waits for exact sums while a test's costs are changing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Reviewer {
    writer: Writer,
    /// A lock that is held for reading from a look until the resulting decisions are stored.
    looking: Arc<RwLock<()>>,
}

/// Fails with a conflict if the experiment has moved on since `looked_at`, as a look from before
/// that must not be recorded after it.
fn check_unchanged(looked_at: &Experiment, now: &Registry) -> Result<()> {
    let extent = |it: &Experiment| (it.history.len(), it.evaluations.len(), it.phases.len());
    match extent(looked_at) == extent(now.experiment(&looked_at.plan.name)?) {
        true => Ok(()),
        false => Err(LedgerError::Outrun.into()),
    }
}

fn draw_up(change: &mut Change, experiment: &Experiment, looks: &Looks) -> Result<()> {
    let name = &experiment.plan.name;
    if let Some(look) = looks.get(&experiment.test_trial()).filter(|look| look.is_exact) {
        change.review_test(name, look)?;
    }
    let watched = experiment.watch().and_then(|phase| looks.get(&phase.trial));
    watched.map_or(Ok(()), |look| change.review_watch(name, look))
}

impl Reviewer {
    pub(crate) fn new(writer: Writer) -> Self {
        Self { writer, looking: Arc::default() }
    }

    /// Looks at every experiment several times a second, so that nobody else has to.
    pub(crate) async fn keep_reviewing(self) {
        let mut last_problem = None;
        loop {
            let problem = self.review(None, Duration::ZERO).await.err().map(|it| it.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!("experiments cannot be reviewed: {problem}");
            }
            last_problem = problem;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Waits until every look that has been taken so far has had its verdict recorded.
    pub(crate) async fn wait_for_looks(&self) {
        // Queueing for the lock would hold up new reviews behind one slow look.
        while self.looking.try_write().is_err() {
            tokio::time::sleep(LOOK_EVERY / 10).await;
        }
    }

    /// Reviews one experiment, or all that need it. The reports show the looks that it acted on.
    pub(crate) async fn review(&self, name: Option<&str>, patience: Duration) -> Result<Reports> {
        let looks = retry_on_conflict(|| self.try_review(name, patience)).await?;
        Ok(self.writer.reports(looks))
    }

    async fn try_review(&self, name: Option<&str>, patience: Duration) -> Result<Looks> {
        let _looking = self.looking.read().await;
        let registry = self.writer.latest_registry().await;
        let experiments: Vec<_> = match name {
            Some(name) => vec![registry.experiment(name)?],
            None => registry.experiments.values().filter(|it| it.needs_review()).collect(),
        };
        let trials = experiments.iter().flat_map(|it| {
            let trials = [it.test_trial()].into_iter().chain(it.watch().map(|phase| phase.trial));
            trials.map(|trial| (trial, it.plan.clone()))
        });
        let (trials, ledger): (Vec<_>, _) = (trials.collect(), &self.writer.ledger);
        if trials.is_empty() {
            return Ok(Looks::new());
        }
        let was_behind = ledger.backlog() > 0;
        let taken = ledger.looks(&trials, patience).await?.into_iter().map(Arc::new);
        let looks: Looks = trials.iter().map(|(trial, _)| *trial).zip(taken).collect();
        // One experiment's trouble must not keep the others from their reviews.
        let mut result = Ok(());
        for experiment in experiments {
            result = result.and(self.act_on(experiment, &looks, was_behind).await);
            // Yield, as this thread also handles rollbacks.
            tokio::task::yield_now().await;
        }
        result.map(|()| looks)
    }

    async fn act_on(&self, experiment: &Experiment, looks: &Looks, was_behind: bool) -> Result<()> {
        let mut draft = self.writer.draft();
        check_unchanged(experiment, &draft.registry)?;
        draw_up(&mut draft, experiment, looks)?;
        if draft.events.is_empty() {
            return Ok(());
        }
        let (guard, mut change) = self.writer.begin().await;
        if self.writer.replica_behind(&guard).is_some() {
            return Ok(());
        }
        // The disk may be back by now, but the look lacked the calls that waited for it.
        if was_behind {
            return Err(LedgerError::Unwritable("calls are waiting for the disk".into()).into());
        }
        check_unchanged(experiment, &change.registry)?;
        draw_up(&mut change, experiment, looks)?;
        self.writer.commit(guard, change).await
    }

    /// Commits the change that `draw` makes from a look at the experiment's test. It is also told
    /// why a replica is behind, if one is.
    pub(crate) async fn write_after_a_look(
        &self,
        name: &str,
        patience: Duration,
        draw: impl Fn(&mut Change, Result<Look>, Option<String>) -> Result<()>,
    ) -> Result<()> {
        retry_on_conflict(|| async {
            let _looking = self.looking.read().await;
            let registry = self.writer.latest_registry().await;
            let experiment = registry.experiment(name)?;
            // Nothing more is recorded of a test that has its verdict.
            let patience = if experiment.conclusion.is_some() { Duration::ZERO } else { patience };
            let trial = [(experiment.test_trial(), experiment.plan.clone())];
            let looks = self.writer.ledger.looks(&trial, patience).await;
            let look = looks.and_then(|mut looks| looks.pop().ok_or(LedgerError::Closed));
            let (guard, mut change) = self.writer.begin().await;
            check_unchanged(experiment, &change.registry)?;
            draw(&mut change, look.map_err(Into::into), self.writer.replica_behind(&guard))?;
            self.writer.commit(guard, change).await
        })
        .await
    }
}
