//! What waits for a person: decisions to take, and gaps in the data.

mod limits;
mod lost_savings;

mod unknown_cost;

use holdgate_economics::Grade;
use holdgate_holdout::Verdict;
use holdgate_holdout::describe::count;
use holdgate_ledger::{DAY, GroupBy, Series, now, timestamp};
use holdgate_registry::{Experiment, LimitLevel, Result, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;
use crate::planner::Warnings;
use crate::scorecard::Window;
use crate::spending::TimeStep;

const DAYS: u32 = 30;
/// How long a candidate that was dropped for failing stays on the list once its test is over.
const FAILURE_DAYS: i64 = 7;
/// Clients name models, so only those with the most calls are listed.
const MOST_MODELS: usize = 10;

/// A kind of concern. The most pressing kinds come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConcernKind {
    LedgerFault,
    LimitReached,
    CandidateFailing,
    JudgeFailing,
    CappedJobs,
    SavingGone,
    ReadyToPromote,
    IncompleteExperiment,
    MissedTerms,
    LimitNear,
    AuditsWaiting,
    UnpricedModel,
    /// The price catalog is too old to be trusted.
    OldPrices,
    SlowExperiment,
    UnknownField,
    UnmatchedOutcomes,
    LedgerGaps,
    TooManySeries,
    /// Calls that failed or were cut off before their usage arrived.
    FailedCalls,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    /// The experiment, agent, key or model.
    pub subject: Option<String>,
    /// How many calls, jobs, outcomes, terms or gaps it is about.
    pub count: Option<u64>,
    pub summary: String,
}

impl Concern {
    fn new(kind: ConcernKind, subject: Option<&str>, count: Option<u64>, summary: String) -> Self {
        Self { kind, subject: subject.map(Into::into), count, summary }
    }
}

fn recent_failures(experiment: &Experiment) -> Vec<String> {
    let since = if experiment.state.is_testing() { 0 } else { now() - FAILURE_DAYS * DAY };
    let recent = experiment.failures().filter(|step| step.at.as_microsecond() >= since);
    recent.map(|step| step.summary.clone()).collect()
}

impl Reports {
    pub async fn attention(&self) -> Result<Vec<Concern>> {
        let behind = || Some(format!("Figures may lack calls, as {}.", self.ledger.behind()?));
        let fault = self.ledger.fault().or_else(behind);
        let mut concerns =
            Vec::from_iter(fault.map(|it| Concern::new(ConcernKind::LedgerFault, None, None, it)));
        let mut warnings = self.warnings(self.registry.experiments.keys()).await?;
        for name in self.registry.experiments.keys() {
            let warnings = warnings.remove(name).unwrap_or_default();
            concerns.extend(self.concerns_of_experiment(name, warnings).await?);
        }
        concerns.extend(self.missed_terms().await?);
        for (name, summary) in self.lost_savings().await? {
            concerns.push(Concern::new(ConcernKind::SavingGone, Some(&name), None, summary));
        }
        concerns.extend(self.limits().await?.iter().filter_map(|limit| {
            let kind = match limit.level()? {
                LimitLevel::Reached => ConcernKind::LimitReached,
                _ => ConcernKind::LimitNear,
            };
            Some(Concern::new(kind, Some(limit.spender.name()), None, limit.summary()))
        }));
        let waiting = self.audits(0).await?.waiting;
        concerns.extend((waiting > 0).then(|| {
            let summary = format!("Jobs that wait for a person's label: {}.", count(waiting));
            Concern::new(ConcernKind::AuditsWaiting, None, Some(waiting), summary)
        }));
        concerns.extend(self.gaps_in_the_data().await?);
        concerns.extend(self.unknown_fields());
        concerns.extend(self.old_prices());
        concerns.sort_by_key(|concern| concern.kind);
        Ok(concerns)
    }

    async fn concerns_of_experiment(&self, name: &str, warnings: Warnings) -> Result<Vec<Concern>> {
        let concern = |kind, summary| Concern::new(kind, Some(name), None, summary);
        let mut concerns = Vec::new();
        if self.registry.experiment(name)?.state.is_testing() {
            let report = self.verdict(name).await?;
            let judge = report.judge_failing.filter(|_| report.state == State::Running);
            let is_explained = judge.is_some();
            concerns.extend(judge.map(|it| concern(ConcernKind::JudgeFailing, it)));
            concerns.extend(match (report.state, report.conclusion.verdict) {
                (State::Adopted, _) if !report.mode.is_live() => self
                    .next_step_after_a_shadow_test(name)?
                    .map(|it| concern(ConcernKind::ReadyToPromote, it)),
                (State::Adopted, _) => Some(concern(
                    ConcernKind::ReadyToPromote,
                    "Both gates passed. The route stays split until you promote or stop it.".into(),
                )),
                _ if is_explained => None,
                (State::Running, Verdict::Incomplete) => {
                    Some(concern(ConcernKind::IncompleteExperiment, report.conclusion.summary))
                }
                _ => warnings
                    .pace
                    .into_iter()
                    .next()
                    .map(|it| concern(ConcernKind::SlowExperiment, it)),
            });
            let waiting = report.arms.values().filter_map(|arm| Some(arm.pairs?.waiting)).sum();
            concerns.extend((waiting > 0 && !report.is_final).then(|| {
                let summary = format!("Pairs that wait for a person's review: {}.", count(waiting));
                Concern::new(ConcernKind::AuditsWaiting, Some(name), Some(waiting), summary)
            }));
            let obstacles = warnings.obstacles.into_iter();
            concerns.extend(obstacles.map(|it| concern(ConcernKind::CandidateFailing, it)));
            concerns.extend(warnings.cap.map(|it| concern(ConcernKind::CappedJobs, it)));
        }
        let failures = recent_failures(self.registry.experiment(name)?);
        concerns.extend(failures.into_iter().map(|it| concern(ConcernKind::CandidateFailing, it)));
        Ok(concerns)
    }

    /// What to do about a shadow test's `adopt`, unless a later test has taken that up.
    fn next_step_after_a_shadow_test(&self, name: &str) -> Result<Option<String>> {
        let test = self.registry.experiment(name)?;
        let is_followed =
            self.registry.on_route(&test.plan.route).any(|it| it.test_trial() > test.test_trial());
        let winner = test.conclusion.as_ref().and_then(|it| it.winner.as_deref());
        let step = match winner.is_some_and(|winner| test.needs_a_live_test(winner)) {
            true => "Both gates passed on single calls. Confirm that in a live test.",
            false => "Both gates passed. Nothing is saved until you promote it.",
        };
        Ok((!is_followed).then(|| step.into()))
    }

    async fn missed_terms(&self) -> Result<Vec<Concern>> {
        let (registry, mut concerns) = (&self.registry, Vec::new());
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

    fn old_prices(&self) -> Option<Concern> {
        self.settings.providers.values().find(|provider| provider.catalog_id.is_some())?;
        let warning = self.settings.prices.catalog().age_warning(timestamp(now()))?;
        let (first, rest) = warning.split_at_checked(1)?;
        let summary = format!("{}{rest}.", first.to_uppercase());
        Some(Concern::new(ConcernKind::OldPrices, None, None, summary))
    }

    fn unknown_fields(&self) -> impl Iterator<Item = Concern> {
        let by_target = self.ledger.tally().unknown_fields().into_iter().take(MOST_MODELS);
        by_target.map(|(target, fields)| {
            let names: Vec<_> = fields.keys().map(|name| format!("`{name}`")).collect();
            let summary = format!(
                "Translation left out fields that holdgate does not know: {}. If the answers do \
                 not depend on them, list them in the target's `remove`.",
                names.join(", ")
            );
            Concern::new(
                ConcernKind::UnknownField,
                Some(&target),
                fields.into_values().max(),
                summary,
            )
        })
    }

    async fn gaps_in_the_data(&self) -> Result<Vec<Concern>> {
        let times = TimeStep::Day.trailing(DAYS);
        let read = self.ledger.query(move |snapshot| {
            let gaps = snapshot.gaps(&times).len() as u64;
            let spend = snapshot.spend(times.clone(), Some(GroupBy::Model))?;
            let unknown = unknown_cost::concerns(snapshot, &spend, times.start);
            Ok((spend, unknown, snapshot.unmatched_outcomes(), gaps))
        });
        let (spend, unknown, unmatched, gaps) = read.await?;
        let unnamed = spend.groups.get(&Some(Series::OTHER_MODELS.into())).map_or(0, |it| it.calls);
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
            (
                ConcernKind::TooManySeries,
                unnamed,
                "Recent calls that are listed under the model `(other)`",
                "Past 100,000 combinations of agent, model, route and key, new ones lose their model. \
                 Totals, agents, routes and keys stay exact. Check that `x-holdgate-agent` names an \
                 application, and not a user or a job.",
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
        Ok(unknown.into_iter().chain(others).collect())
    }
}
