//! Where the money went: over time, and in the costliest jobs.

use std::ops::Range;

use holdgate_ledger::{
    CostlyJob, GroupBy, LedgerError, Micros, Series, Snapshot, SpendTrends, Totals, now, timestamp,
};
use holdgate_pricing::Usd;
use holdgate_registry::{ControlError, Label, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Reports;

const MOST_STEPS: u32 = 100;
const MOST_GROUPS: u32 = 100;

/// A step of time, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeStep {
    Hour,
    Day,
}

impl TimeStep {
    fn micros(self) -> Micros {
        match self {
            Self::Hour => 3_600_000_000,
            Self::Day => 86_400_000_000,
        }
    }

    /// The last `steps` whole steps, the current one included.
    pub fn latest(self, steps: u32) -> Range<Micros> {
        let end = (now() / self.micros() + 1) * self.micros();
        end - Micros::from(steps) * self.micros()..end
    }

    /// The time from `steps` ago. This is what "7 days" means wherever a person reads it: 168 hours,
    /// whatever the time of day.
    pub fn trailing(self, steps: u32) -> Range<Micros> {
        now() - Micros::from(steps) * self.micros()..self.latest(steps).end
    }
}

#[derive(Clone, Copy, Debug, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SeriesQuery {
    /// What to group by; `agent` by default.
    pub by: GroupBy,
    /// The length of a step; `day` by default.
    pub step: TimeStep,
    /// How many steps, up to the current one; 30 by default.
    pub steps: u32,
    /// How many of the costliest groups are listed; 6 by default.
    pub groups: u32,
}

impl Default for SeriesQuery {
    fn default() -> Self {
        Self { by: GroupBy::Agent, step: TimeStep::Day, steps: 30, groups: 6 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendSeries {
    pub by: GroupBy,
    pub step: TimeStep,
    pub label: Label,
    /// When each step begins.
    pub starts: Vec<Timestamp>,
    #[serde(flatten)]
    pub all: Trend,
    /// The listed groups, costliest first.
    pub groups: Vec<GroupTrend>,
    /// The groups that are not listed, together. Its `jobs` may count a job in several of them.
    pub other: Option<Trend>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupTrend {
    /// The group's name; null for the calls that have no agent, route or key.
    pub key: Option<String>,
    #[serde(flatten)]
    pub trend: Trend,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Trend {
    pub calls: u64,
    pub unpriced_calls: u64,
    pub jobs: u64,
    /// Known cost only; null if none of it is known.
    #[schema(value_type = Option<String>)]
    pub cost_usd: Option<Usd>,
    /// The known cost of each step; null where none of it is known.
    #[schema(value_type = Vec<Option<String>>)]
    pub steps_usd: Vec<Option<Usd>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CostliestJobs {
    pub since: Timestamp,
    pub label: Label,
    /// At most 25 jobs, costliest first.
    pub jobs: Vec<JobLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobLine {
    pub task: String,
    /// The first agent that one of the job's calls named.
    pub agent: Option<String>,
    pub began_at: Timestamp,
    pub calls: u64,
    pub unpriced_calls: u64,
    /// Known cost only.
    #[schema(value_type = String)]
    pub cost_usd: Usd,
}

pub(crate) fn sum<'a>(parts: impl IntoIterator<Item = &'a Totals>) -> Totals {
    parts.into_iter().fold(Totals::default(), |sum, part| Totals {
        calls: sum.calls + part.calls,
        unpriced_calls: sum.unpriced_calls + part.unpriced_calls,
        jobs: sum.jobs + part.jobs,
        cost_usd: sum.cost_usd + part.cost_usd,
        ..sum
    })
}

/// What `judge` spent on grading the jobs of `route`. Format 1 did not store the route of a judge's
/// calls, so those count for any route.
pub(crate) fn judge_spend(
    snapshot: &Snapshot,
    judge: &str,
    route: &str,
    times: Range<Micros>,
) -> Result<Totals, LedgerError> {
    let is_wanted = |it: &Series| {
        it.judge() == Some(judge)
            && it.shadow_test().is_none()
            && it.route.as_ref().is_none_or(|own| own == route)
    };
    Ok(snapshot.spend_where(times, None, is_wanted)?.totals)
}

impl Trend {
    fn of(steps: &[Totals]) -> Self {
        let whole = sum(steps);
        Self {
            calls: whole.calls,
            unpriced_calls: whole.unpriced_calls,
            jobs: whole.jobs,
            cost_usd: whole.known_cost(),
            steps_usd: steps.iter().map(Totals::known_cost).collect(),
        }
    }
}

fn within(name: &str, value: u32, most: u32) -> Result<()> {
    match (1..=most).contains(&value) {
        true => Ok(()),
        false => Err(ControlError::BadValue(format!("`{name}` must be from 1 to {most}"))),
    }
}

impl Reports {
    /// Spend in whole steps, of which the last is the current one.
    pub async fn spend_series(&self, query: SeriesQuery) -> Result<SpendSeries> {
        within("steps", query.steps, MOST_STEPS)?;
        self.spend_series_within(query, query.step.latest(query.steps)).await
    }

    /// Spend within `times`, which ends with a step, in place of the query's number of steps. The
    /// first step is cut short if `times` begins within it.
    pub async fn spend_series_within(
        &self,
        query: SeriesQuery,
        times: Range<Micros>,
    ) -> Result<SpendSeries> {
        let SeriesQuery { by, step, .. } = query;
        within("groups", query.groups, MOST_GROUPS)?;
        let first = times.start.div_euclid(step.micros());
        let starts = (first..times.end / step.micros()).map(move |nth| nth * step.micros());
        let listed = query.groups as usize;
        let read = self.ledger.query(move |it| it.spend_trends(times, step.micros(), by, listed));
        let SpendTrends { all, groups, others, .. } = read.await?;
        let group = |(key, steps): (_, Vec<_>)| GroupTrend { key, trend: Trend::of(&steps) };
        Ok(SpendSeries {
            by,
            step,
            label: Label::Measured.or_synthetic(self.is_synthetic()),
            starts: starts.map(timestamp).collect(),
            all: Trend::of(&all),
            groups: groups.into_iter().map(group).collect(),
            other: others.as_deref().map(Trend::of),
        })
    }

    /// The costliest of the jobs that began in the last `days` in UTC, today included.
    pub async fn costliest_jobs(&self, days: u32) -> Result<CostliestJobs> {
        within("days", days, CostlyJob::DAYS)?;
        let since = TimeStep::Day.latest(days).start;
        let jobs = self.ledger.query(move |snapshot| Ok(snapshot.costliest_jobs(since))).await?;
        let line = |job: CostlyJob| JobLine {
            task: job.task.into(),
            agent: job.agent.map(Into::into),
            began_at: timestamp(job.began),
            calls: job.calls,
            unpriced_calls: job.unpriced_calls,
            cost_usd: job.cost,
        };
        Ok(CostliestJobs {
            since: timestamp(since),
            label: Label::Measured.or_synthetic(self.is_synthetic()),
            jobs: jobs.into_iter().map(line).collect(),
        })
    }
}
