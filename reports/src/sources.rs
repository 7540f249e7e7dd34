//! What every report reads from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdgate_config::Settings;
use holdgate_ledger::{Ledger, LedgerError, Look};
use holdgate_registry::{Experiment, Label, Registry, Result};

/// Looks at trials, by the trial's id.
pub type Looks = BTreeMap<u32, Arc<Look>>;

/// The ledger, with the routes, experiments and settings of one moment. Make one for each request.
#[derive(Clone)]
#[non_exhaustive]
pub struct Reports {
    pub(crate) ledger: Ledger,
    pub(crate) registry: Arc<Registry>,
    pub(crate) settings: Arc<Settings>,
    label: Label,
    looks: Arc<Looks>,
}

impl Reports {
    /// Creates the reports. `looks` are those that control has just acted on, so that a report
    /// shows the same figures.
    pub fn new(
        ledger: Ledger,
        registry: Arc<Registry>,
        settings: Arc<Settings>,
        label: Label,
        looks: Looks,
    ) -> Self {
        Self { ledger, registry, settings, label, looks: looks.into() }
    }

    pub fn is_synthetic(&self) -> bool {
        self.label == Label::Synthetic
    }

    /// A look at each of these trials, taken together where control has not brought one.
    pub(crate) async fn looks<'a>(
        &self,
        trials: impl IntoIterator<Item = (u32, &'a Experiment)>,
    ) -> Result<Looks> {
        let (mut looks, mut missing) = (Looks::new(), Vec::new());
        for (trial, experiment) in trials {
            match self.looks.get(&trial) {
                Some(look) => _ = looks.insert(trial, Arc::clone(look)),
                None => missing.push((trial, experiment.plan.clone())),
            }
        }
        if !missing.is_empty() {
            let taken = self.ledger.looks(&missing, Duration::ZERO).await?;
            looks.extend(missing.iter().map(|it| it.0).zip(taken.into_iter().map(Arc::new)));
        }
        Ok(looks)
    }

    pub(crate) async fn look(&self, experiment: &Experiment, trial: u32) -> Result<Arc<Look>> {
        Ok(self.looks([(trial, experiment)]).await?.remove(&trial).ok_or(LedgerError::Closed)?)
    }

    /// The experiment of this name, and a look at its test.
    pub(crate) async fn test(&self, name: &str) -> Result<(&Experiment, Arc<Look>)> {
        let experiment = self.registry.experiment(name)?;
        Ok((experiment, self.look(experiment, experiment.test_trial()).await?))
    }
}
