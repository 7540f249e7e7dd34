//! The dollars that a route's experiments saved, for finance.

mod amounts;
mod carried;
mod testing_cost;

use std::ops::Range;
use std::sync::Arc;

use holdgate_holdout::plan::{CostBasis, Unit};
use holdgate_holdout::{CostMoments, Saved, savings_per_job};
use holdgate_ledger::{CostSums, LedgerError, Micros, Period, Snapshot, TrialKind, timestamp};
use holdgate_pricing::Usd;
use holdgate_registry::{Experiment, Label, Phase, PlanArm, Registry, Result, Stage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::amounts::signed_amount;
pub use self::amounts::{Amounts, Net};
use crate::{Looks, Reports};

type Read<T> = Result<T, LedgerError>;

const ALL_TIME: Range<Micros> = Micros::MIN..Micros::MAX;
const NOTHING: Saved = Saved { saved: 0.0, lower: 0.0, upper: 0.0 };

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Savings {
    pub route: String,
    /// The sum over the periods that have figures. Its interval adds theirs, so it errs wide.
    #[serde(flatten)]
    pub amounts: Amounts,
    #[serde(flatten)]
    pub net: Net,
    /// The weakest of the periods' labels: `estimate` if any period is one.
    pub label: Option<Label>,
    /// Jobs on a candidate, in the periods that have figures.
    pub jobs: u64,
    /// Jobs in periods with too few units or prices. The sum leaves them out.
    pub unmeasured_jobs: u64,
    pub periods: Vec<SavingsPeriod>,
}

/// Savings over all routes, added up as one route's periods are.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TotalSavings {
    #[serde(flatten)]
    pub amounts: Amounts,
    #[serde(flatten)]
    pub net: Net,
    pub label: Option<Label>,
    pub jobs: u64,
    pub unmeasured_jobs: u64,
    /// The routes on which a job went to a candidate, or testing cost something.
    pub routes: Vec<Savings>,
}

/// One candidate in one stage of an experiment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SavingsPeriod {
    pub experiment: String,
    pub arm: String,
    pub stage: Stage,
    pub cost_basis: CostBasis,
    /// When the period's first job began. Jobs count by the quarter of an hour in which they began,
    /// so this and `last_job_at` may reach past the query.
    pub first_job_at: Timestamp,
    pub last_job_at: Timestamp,
    pub jobs: u64,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub label: Option<Label>,
    /// Whether failing calls ended the candidate's test. Such a test saves nothing, though a loss
    /// still shows.
    #[serde(default)]
    pub ended_on_failing_calls: bool,
}

/// A period, with its saving as numbers.
struct Measured {
    period: SavingsPeriod,
    saved: Option<Saved>,
    /// Its jobs that no other period counts.
    new_jobs: u64,
}

impl Measured {
    fn new(
        (experiment, arm): (&Experiment, PlanArm<'_>),
        stage: Stage,
        (first, last): (Micros, Micros),
        jobs: u64,
        saved: Option<(Saved, Label)>,
    ) -> Self {
        let (saved, label) = saved.unzip();
        let period = SavingsPeriod {
            experiment: experiment.plan.name.clone(),
            arm: arm.name.into(),
            stage,
            cost_basis: experiment.plan.cost_basis,
            first_job_at: timestamp(first),
            last_job_at: timestamp(last),
            jobs,
            amounts: saved.into(),
            label,
            ended_on_failing_calls: stage == Stage::Test && experiment.failed_in_test(arm.name),
        };
        Self { period, saved, new_jobs: jobs }
    }
}

fn only_losses(Saved { saved, lower, upper }: Saved) -> Saved {
    Saved { saved: saved.min(0.0), lower: lower.min(0.0), upper: upper.min(0.0) }
}

fn sum(parts: impl Iterator<Item = Saved>) -> Option<Saved> {
    parts.reduce(|sum, more| Saved {
        saved: sum.saved + more.saved,
        lower: sum.lower + more.lower,
        upper: sum.upper + more.upper,
    })
}

fn weakest(labels: impl Iterator<Item = Option<Label>> + Clone) -> Option<Label> {
    let order = [Label::Synthetic, Label::Estimate, Label::Verified];
    order.into_iter().find(|label| labels.clone().any(|it| it == Some(*label)))
}

/// All that savings are worked out from, as of one moment.
struct Sources<'a> {
    snapshot: &'a Snapshot,
    registry: &'a Registry,
    /// The looks at the trials whose units are users.
    looks: &'a Looks,
}

impl Reports {
    pub async fn total_savings(&self, times: Range<Micros>) -> Result<TotalSavings> {
        let all = self.saved_on(self.registry.routes.keys().cloned().collect(), times).await?;
        let total = sum(all.iter().filter_map(|(_, total)| *total));
        let routes = all.into_iter().map(|(savings, _)| savings);
        let routes: Vec<_> = routes
            .filter(|it| !it.periods.is_empty() || it.net.testing_cost_usd > Usd::ZERO)
            .collect();
        Ok(TotalSavings {
            amounts: total.into(),
            net: Net::new(total, routes.iter().map(|it| it.net.testing_cost_usd).sum()),
            label: weakest(routes.iter().map(|it| it.label)),
            jobs: routes.iter().map(|it| it.jobs).sum(),
            unmeasured_jobs: routes.iter().map(|it| it.unmeasured_jobs).sum(),
            routes,
        })
    }

    pub async fn savings(&self, route: &str, times: Range<Micros>) -> Result<Savings> {
        self.registry.route(route)?;
        Ok(self.saved_on(vec![route.into()], times).await?.pop().ok_or(LedgerError::Closed)?.0)
    }

    /// Each route's savings, with their sum as numbers.
    async fn saved_on(
        &self,
        routes: Vec<String>,
        times: Range<Micros>,
    ) -> Result<Vec<(Savings, Option<Saved>)>> {
        let by_user = self
            .registry
            .experiments
            .values()
            .filter(|it| it.plan.unit == Unit::User && routes.contains(&it.plan.route));
        let trials: Vec<_> =
            by_user.flat_map(|it| it.phases.iter().map(move |phase| (phase.trial, it))).collect();
        let (looks, registry) = (self.looks(trials).await?, Arc::clone(&self.registry));
        let read = self.ledger.query(move |snapshot| {
            let sources = Sources { snapshot, registry: &registry, looks: &looks };
            routes.iter().map(|route| sources.saved_on(route, &times)).collect()
        });
        Ok(read.await?)
    }
}

impl Sources<'_> {
    fn saved_on(&self, route: &str, times: &Range<Micros>) -> Read<(Savings, Option<Saved>)> {
        let mut measured = Vec::new();
        for experiment in self.registry.on_route(route) {
            for phase in &experiment.phases {
                for arm in experiment.arms().skip(1) {
                    measured.extend(self.saved_by(experiment, *phase, arm, times)?);
                }
            }
            measured.extend(self.carried_into(experiment, times)?);
        }
        measured.sort_by_key(|it| it.period.first_job_at);
        let total = sum(measured.iter().filter_map(|it| it.saved));
        let jobs = |has_figures| {
            measured
                .iter()
                .filter(|it| it.saved.is_some() == has_figures)
                .map(|it| it.new_jobs)
                .sum()
        };
        let savings = Savings {
            route: route.into(),
            amounts: total.into(),
            net: Net::new(total, self.testing_cost(route, times)?),
            label: weakest(measured.iter().map(|it| it.period.label)),
            jobs: jobs(true),
            unmeasured_jobs: jobs(false),
            periods: measured.into_iter().map(|it| it.period).collect(),
        };
        Ok((savings, total))
    }

    fn saved_by(
        &self,
        experiment: &Experiment,
        phase: Phase,
        arm: PlanArm<'_>,
        times: &Range<Micros>,
    ) -> Read<Option<Measured>> {
        let period = self.period(experiment, phase.trial, arm, times)?;
        let has_failed = phase.kind == TrialKind::Test && experiment.failed_in_test(arm.name);
        let jobs = period.arms.get(&arm.place).map(|own| own.jobs).or(has_failed.then_some(0));
        let Some((jobs, began)) = jobs.zip(period.jobs_began) else { return Ok(None) };
        let mut label = experiment.label;
        let mut per_job = self.per_job(experiment, phase.trial, arm, &period)?;
        if per_job.is_none() && phase.kind != TrialKind::Test {
            (per_job, label) = self.projected_per_job(experiment, arm)?;
        }
        let saved = per_job.map(|per_job| per_job.times(jobs));
        // A candidate whose calls fail is cheap only because it does not do the work.
        let saved = match has_failed {
            true => saved.or((jobs == 0).then_some(NOTHING)).map(only_losses),
            false => saved,
        };
        let stage = phase.kind.into();
        Ok(Some(Measured::new((experiment, arm), stage, began, jobs, saved.map(|it| (it, label)))))
    }

    /// What a job saved in the test, for jobs that ran beside no control, and the label for that.
    fn projected_per_job(
        &self,
        experiment: &Experiment,
        arm: PlanArm<'_>,
    ) -> Read<(Option<Saved>, Label)> {
        let test = self.period(experiment, experiment.test_trial(), arm, &ALL_TIME)?;
        let per_job = match experiment.plan.is_shadow() {
            true => per_mirrored_job(experiment, arm),
            false => self.per_job(experiment, experiment.test_trial(), arm, &test)?,
        };
        Ok((per_job, Label::Estimate.or_synthetic(experiment.label == Label::Synthetic)))
    }

    /// Returns the jobs within `times`, up to when `arm` lost its traffic, as control's later jobs
    /// did not run beside it.
    fn period(
        &self,
        experiment: &Experiment,
        trial: u32,
        arm: PlanArm<'_>,
        times: &Range<Micros>,
    ) -> Read<Period> {
        let dropped = experiment.dropped.get(arm.name).filter(|_| trial == experiment.test_trial());
        let times = times.start..dropped.map_or(times.end, |at| times.end.min(at.as_microsecond()));
        self.snapshot.period(trial, &times)
    }

    fn per_job(
        &self,
        experiment: &Experiment,
        trial: u32,
        arm: PlanArm<'_>,
        period: &Period,
    ) -> Read<Option<Saved>> {
        let is_priced = |sums: &&CostSums| sums.unknown_calls.saturating_mul(100) <= sums.calls;
        let priced = |place| period.arms.get(&place).filter(is_priced);
        let (Some(control), Some(candidate)) = (priced(0), priced(arm.place)) else {
            return Ok(None);
        };
        let mut moments = [control.moments(), candidate.moments()];
        if experiment.plan.unit == Unit::User {
            let (look, whole) =
                (self.looks.get(&trial), self.period(experiment, trial, arm, &ALL_TIME)?);
            for (moments, place) in moments.iter_mut().zip([0, arm.place]) {
                let by_user =
                    look.and_then(|it| it.sums.get(usize::from(place))).map(CostMoments::of);
                let by_job = whole.arms.get(&place).map(CostSums::moments);
                *moments = clustered(*moments, by_user.unwrap_or_default(), by_job);
            }
        }
        // An interrupted call may have cost up to twice its estimate.
        let unseen = |sums: &CostSums| 2.0 * sums.estimate.as_f64() / sums.jobs as f64;
        Ok(savings_per_job(&moments[0], &moments[1]).map(|it| Saved {
            lower: it.lower - unseen(candidate),
            upper: it.upper + unseen(control),
            ..it
        }))
    }
}

/// What a job saved in a shadow test. The bounds take the arms as independent, which only widens
/// them.
fn per_mirrored_job(experiment: &Experiment, arm: PlanArm<'_>) -> Option<Saved> {
    let look = experiment.evaluations.iter().find(|it| it.candidates.contains_key(arm.name))?;
    let candidate = look.candidates.get(arm.name).filter(|it| it.comparison.cost.is_some())?;
    // A copy that failed is estimated at control's cost, and so saves nothing.
    let failed = candidate.arm.sums.total.estimate.as_f64() / candidate.arm.sums.units as f64;
    let [control, candidate] = [&look.control, &candidate.arm].map(|it| CostMoments::of(&it.sums));
    let Saved { saved, lower, upper } = savings_per_job(&control, &candidate)?;
    Some(Saved { saved: saved - failed, lower: lower - failed, upper })
}

/// Widens a period's spread by the whole phase's design effect, as one user's jobs are alike.
fn clustered(
    period: CostMoments,
    by_user: CostMoments,
    by_job: Option<CostMoments>,
) -> CostMoments {
    let spread = |moments: CostMoments| moments.squares / moments.jobs as f64;
    let design_effect = by_job.map_or(1.0, |by_job| spread(by_user) / spread(by_job));
    let widening = if design_effect.is_finite() { design_effect.max(1.0) } else { 1.0 };
    CostMoments {
        units: period.units.min(by_user.units),
        squares: period.squares * widening,
        ..period
    }
}
