//! What waits for a person: decisions to take, and gaps in the data.

use std::cmp::Reverse;

use holdgate_economics::Grade;
use holdgate_holdout::Verdict;
use holdgate_holdout::describe::count;
use holdgate_ledger::GroupBy;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::decision::State;
use crate::error::Result;
use crate::{Control, ExperimentView, TimeStep, Window};

const DAYS: u32 = 30;
/// Clients name models, so only those with the most calls are listed.
const MOST_MODELS: usize = 10;

/// Most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConcernKind {
    LedgerFault,
    ReadyToPromote,
    IncompleteExperiment,
    MissedTerms,
    AuditsWaiting,
    UnpricedModel,
    SlowExperiment,
    UnmatchedOutcomes,
    LedgerGaps,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    /// The experiment, agent or model.
    pub subject: Option<String>,
    /// Of calls, jobs, outcomes, terms or gaps.
    pub count: Option<u64>,
    pub summary: String,
}

impl Concern {
    fn new(kind: ConcernKind, subject: Option<&str>, count: Option<u64>, summary: String) -> Self {
        Self { kind, subject: subject.map(Into::into), count, summary }
    }

    fn of_experiment(experiment: &ExperimentView) -> Option<Self> {
        let (kind, summary) = match (experiment.state, experiment.verdict) {
            (State::Adopted, _) => (
                ConcernKind::ReadyToPromote,
                "Both gates passed. The route stays split until you promote or stop it.".into(),
            ),
            (State::Running, Verdict::Incomplete) => (
                ConcernKind::IncompleteExperiment,
                "Its data cannot support a verdict until that is repaired.".into(),
            ),
            _ => (ConcernKind::SlowExperiment, experiment.warnings.first()?.clone()),
        };
        Some(Self::new(kind, Some(&experiment.name), None, summary))
    }
}

impl Control {
    pub async fn attention(&self) -> Result<Vec<Concern>> {
        let behind = || Some(format!("Figures may lack calls, as {}.", self.ledger().behind()?));
        let fault = self.ledger().fault().or_else(behind);
        let mut concerns =
            Vec::from_iter(fault.map(|it| Concern::new(ConcernKind::LedgerFault, None, None, it)));
        concerns.extend(self.experiments().await?.iter().filter_map(Concern::of_experiment));
        concerns.extend(self.missed_terms().await?);
        let waiting = self.audits(0).await?.waiting;
        concerns.extend((waiting > 0).then(|| {
            let summary = format!("Jobs that wait for a person's label: {}.", count(waiting));
            Concern::new(ConcernKind::AuditsWaiting, None, Some(waiting), summary)
        }));
        concerns.extend(self.gaps_in_the_data().await?);
        concerns.sort_by_key(|concern| concern.kind);
        Ok(concerns)
    }

    async fn missed_terms(&self) -> Result<Vec<Concern>> {
        let (registry, mut concerns) = (self.registry(), Vec::new());
        for (agent, _) in registry.agents.iter().filter(|(_, it)| it.current().is_some()) {
            let card = self.grade(agent, Window::default()).await?;
            let missed = card.terms.iter().filter(|it| it.grade == Grade::Misses);
            let missed: Vec<_> = missed.map(|it| format!("`{}`", it.term)).collect();
            if !missed.is_empty() {
                let summary = format!("{}: it misses {}.", card.decision, missed.join(", "));
                let terms = Some(missed.len() as u64);
                concerns.push(Concern::new(ConcernKind::MissedTerms, Some(agent), terms, summary));
            }
        }
        Ok(concerns)
    }

    async fn gaps_in_the_data(&self) -> Result<Vec<Concern>> {
        let times = TimeStep::Day.latest(DAYS);
        let read = self.ledger().read(move |views| {
            let gaps = views.gaps(&times).len() as u64;
            let spend = views.spend(times, Some(GroupBy::Model))?;
            Ok((spend, views.unsettled(), views.unmatched_outcomes(), gaps))
        });
        let (spend, unsettled, unmatched, gaps) = read.await?;
        let mut models: Vec<_> = spend.groups.iter().filter(|it| it.1.unpriced_calls > 0).collect();
        models.sort_by_key(|(_, totals)| Reverse(totals.unpriced_calls));
        let unpriced = models.into_iter().take(MOST_MODELS).map(|(model, totals)| {
            let (model, calls) = (model.as_deref(), totals.unpriced_calls);
            let cause = match model.and_then(|it| unsettled.get(it)) {
                Some(it) if it.lacking_a_price > 0 => "Add its price under `[prices]` and reload.",
                _ => "Their usage did not arrive in full.",
            };
            let summary =
                format!("Calls of unknown cost in {DAYS} days: {}. {cause}", count(calls));
            Concern::new(ConcernKind::UnpricedModel, model, Some(calls), summary)
        });
        let counted = [
            (
                ConcernKind::UnmatchedOutcomes,
                unmatched,
                "Outcomes that name no known job",
                "Check that `task` is the `x-holdgate-task` of its calls.",
            ),
            (
                ConcernKind::LedgerGaps,
                gaps,
                "Recent stretches in which calls may have gone unrecorded",
                "Spend over them is a lower bound.",
            ),
        ];
        let others =
            counted.into_iter().filter(|it| it.1 > 0).map(|(kind, number, what, advice)| {
                Concern::new(
                    kind,
                    None,
                    Some(number),
                    format!("{what}: {}. {advice}", count(number)),
                )
            });
        Ok(unpriced.chain(others).collect())
    }
}
