//! What a route's jobs of the last week say of the next ones.

use std::collections::BTreeMap;
use std::ops::Range;

use holdgate_holdout::{ArmFigures, ArmSums, CostMoments, MissingOutcome, Rules};
use holdgate_ledger::{DAY, GroupBy, Micros, Series, Totals, now};
use holdgate_pricing::{Usage, Usd};
use holdgate_registry::Result;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Reports;

const HOUR: Micros = 3_600_000_000;
const FEWEST_JOBS: u64 = 20;
/// By Cantelli's inequality, at most 1% of jobs lie this many deviations above the mean.
const CAP_DEVIATIONS: f64 = 10.0;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub jobs: u64,
    /// The daily traffic, measured over at least an hour so that one burst does not pass for a
    /// day's; null under 20 jobs.
    pub jobs_per_day: Option<f64>,
    pub success_rate: Option<f64>,
    pub reporting_rate: Option<f64>,
    #[schema(value_type = Option<String>)]
    pub cost_per_job_usd: Option<Usd>,
    /// A cap that would have cut off at most 1% of these jobs.
    #[schema(value_type = Option<String>)]
    pub suggested_max_job_cost_usd: Option<Usd>,
    #[serde(skip)]
    pub(super) sums: ArmSums,
}

impl History {
    /// The success rate if `reporting_rate` of the outcomes that silence does not stand for are
    /// reported.
    pub(super) fn true_success_rate(
        &self,
        missing_outcome: MissingOutcome,
        reporting_rate: f64,
    ) -> Option<f64> {
        let (reported_rate, share) = self.success_rate.zip(self.reporting_rate)?;
        Some(match missing_outcome {
            MissingOutcome::Exclude => reported_rate,
            MissingOutcome::Success => 1.0 - (1.0 - reported_rate) * share / reporting_rate,
            MissingOutcome::Failure => (reported_rate * share / reporting_rate).min(1.0),
        })
    }
}

/// A route's jobs and calls of the last week.
#[derive(Default)]
pub(super) struct RecentJobs {
    pub(super) history: Option<History>,
    /// The tokens of the mean call.
    pub(super) mean_call: Option<Usage>,
}

pub(super) fn last_week() -> Range<Micros> {
    now() - 7 * DAY..Micros::MAX
}

fn mean_call(totals: &Totals) -> Option<Usage> {
    Some(Usage {
        input: totals.input_tokens.checked_div(totals.calls)?,
        cache_read: totals.cache_read_tokens / totals.calls,
        output: totals.output_tokens / totals.calls,
        ..Usage::default()
    })
}

impl Reports {
    /// Reads several routes in one pass. Each comes with the agents to count, or `None` for all.
    pub(super) async fn recent_jobs(
        &self,
        routes: BTreeMap<String, Option<Vec<String>>>,
    ) -> Result<BTreeMap<String, RecentJobs>> {
        if routes.is_empty() {
            return Ok(BTreeMap::new());
        }
        let read = self.ledger.query(move |snapshot| {
            let is_wanted = |series: &Series| {
                let is_its_agent = |agent: &String| series.agent.as_deref() == Some(agent);
                let agents = series.group(GroupBy::Route).and_then(|route| routes.get(route));
                agents.is_some_and(|agents| {
                    agents.as_ref().is_none_or(|it| it.iter().any(is_its_agent))
                })
            };
            let spend = snapshot.spend_where(last_week(), Some(GroupBy::Route), is_wanted)?;
            let recent = routes.into_iter().map(|(route, agents)| {
                let (sums, began) = snapshot.recent_jobs_of(&route, agents.as_deref());
                let mean_call = spend.groups.get(&Some(route.clone())).and_then(mean_call);
                (
                    route,
                    RecentJobs { history: began.map(|it| History::new(sums, it.start)), mean_call },
                )
            });
            Ok(recent.collect())
        });
        Ok(read.await?)
    }
}

impl History {
    fn new(sums: ArmSums, first_began: Micros) -> Self {
        let figures = ArmFigures::new(&Rules::new(0.05, 0.0, 1), &sums);
        let has_outcomes = sums.reported >= FEWEST_JOBS;
        let cost_per_job_usd = figures.cost_per_job_usd.filter(|_| sums.units >= FEWEST_JOBS);
        let days = (now() - first_began).max(HOUR) as f64 / DAY as f64;
        Self {
            jobs: sums.units,
            jobs_per_day: (sums.units >= FEWEST_JOBS).then(|| sums.units as f64 / days),
            success_rate: figures.success_rate.filter(|_| has_outcomes),
            reporting_rate: has_outcomes.then(|| sums.reported as f64 / sums.units as f64),
            cost_per_job_usd,
            suggested_max_job_cost_usd: cost_per_job_usd.and_then(|_| suggested_cap(&sums)),
            sums,
        }
    }
}

/// Suggests a `max_job_cost`, rounded up to two significant digits.
fn suggested_cap(sums: &ArmSums) -> Option<Usd> {
    let moments = CostMoments::of(sums);
    let (mean, deviation) = (moments.cost_per_job, (moments.squares / moments.jobs as f64).sqrt());
    let cap = (mean + CAP_DEVIATIONS * deviation).min(2.0 * sums.cost_max.as_f64()).max(2.0 * mean);
    let step = 10f64.powf(cap.log10().floor() - 1.0);
    (cap > 0.0).then(|| Usd::nearest((cap / step).ceil() * step))
}
