//! Spend over any stretch of time, exactly: whole days and quarters of an hour come from roll-ups,
//! and only the two ragged ends from single calls. A call counts at the time it ended.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Views;
use super::postings::{Sums, Visit, visit_span};
use super::series::GroupBy;
use crate::error::Result;
use crate::{Micros, timestamp};

/// A quarter of an hour, the finest roll-up.
pub const QUARTER: Micros = 900_000_000;
pub const DAY: Micros = 96 * QUARTER;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    /// Model calls.
    pub calls: u64,
    /// Tool calls and other charges, which `calls` leaves out and `cost_usd` includes.
    pub charges: u64,
    /// Calls and charges of unknown cost. With any, `cost_usd` is a lower bound.
    pub unpriced_calls: u64,
    /// The unpriced calls that have an estimate.
    pub estimated_calls: u64,
    /// Requests to other paths, which `calls` leaves out.
    pub unmetered_calls: u64,
    /// Each counts where and when its first call in the group ended.
    pub jobs: u64,
    #[schema(value_type = String)]
    pub cost_usd: Usd,
    /// Never part of `cost_usd`.
    #[schema(value_type = String)]
    pub estimate_usd: Usd,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub output_tokens: u64,
}

impl Totals {
    /// `None` where there is something to pay and none of it is known.
    pub fn known_cost(&self) -> Option<Usd> {
        let is_known = self.cost_usd > Usd::ZERO || self.unpriced_calls < self.calls.max(1);
        is_known.then_some(self.cost_usd)
    }
}

/// One agent's spend on one target in one day. Lines add up to the totals, jobs included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpendLine {
    /// In UTC, as `2026-03-01`.
    pub day: String,
    pub agent: Option<String>,
    pub target: String,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spend {
    pub totals: Totals,
    /// `None` holds the calls that have no agent, route or key.
    pub groups: BTreeMap<Option<String>, Totals>,
}

fn date(day: Micros) -> String {
    timestamp(day * DAY).strftime("%F").to_string()
}

impl Views {
    /// Gives sums of periods no wider than `widest`.
    pub(super) fn visit_spend(
        &self,
        times: Range<Micros>,
        widest: Micros,
        visit: Visit<'_>,
    ) -> Result<()> {
        // Dropped calls are known only by their quarter, so they count at its start.
        let bound = |at: Micros| match at.clamp(0, Micros::MAX - DAY) {
            at if Some(at) < self.dropped_before() => (at + QUARTER - 1) / QUARTER * QUARTER,
            at => at,
        };
        let times = bound(times.start)..bound(times.end);
        self.postings.visit(&times, visit);
        self.store.spans.iter().try_for_each(|span| visit_span(span, times.clone(), widest, visit))
    }

    /// By day, or with all days as day 0, and by series.
    fn cells(&self, times: Range<Micros>, by_day: bool) -> Result<HashMap<(Micros, u32), Sums>> {
        let mut cells = HashMap::<(Micros, u32), Sums>::default();
        self.visit_spend(times, DAY, &mut |at, series, sums| {
            cells.entry((if by_day { at / DAY } else { 0 }, series)).or_default().add(sums);
        })?;
        Ok(cells)
    }

    /// In order of day, agent and target.
    pub fn spend_lines(&self, times: Range<Micros>) -> Result<Vec<SpendLine>> {
        let mut lines = BTreeMap::<_, Sums>::new();
        for ((day, series), sums) in self.cells(times, true)? {
            let Some(series) = self.state.series.get(series) else { continue };
            lines.entry((day, series.agent.as_deref(), &series.target)).or_default().add(&sums);
        }
        let lines = lines.into_iter().filter(|(_, sums)| !sums.is_empty());
        let line =
            |((day, agent, target), sums): ((_, Option<&str>, &CompactString), Sums)| SpendLine {
                day: date(day),
                agent: agent.map(Into::into),
                target: target.to_string(),
                totals: sums.totals(GroupBy::Day),
            };
        Ok(lines.map(line).collect())
    }

    /// What `judge` spent on grading the jobs of `route`. Format 1 did not store the route of a
    /// judge's calls, so those count for any route.
    pub fn judge_spend(&self, judge: &str, route: &str, times: Range<Micros>) -> Result<Totals> {
        let mut total = Sums::default();
        for ((_, series), sums) in self.cells(times, false)? {
            let series = self.state.series.get(series).filter(|it| it.judge() == Some(judge));
            if series.is_some_and(|it| it.route.as_ref().is_none_or(|own| own == route)) {
                total.add(&sums);
            }
        }
        Ok(total.totals(GroupBy::Day))
    }

    /// What the calls on `route` cost: all of them, or those of `agents`.
    pub fn route_spend(
        &self,
        route: &str,
        agents: Option<&[String]>,
        times: Range<Micros>,
    ) -> Result<Totals> {
        let mut total = Sums::default();
        for ((_, series), sums) in self.cells(times, false)? {
            let Some(series) = self.state.series.get(series) else { continue };
            let is_named = |agent: &String| series.agent.as_deref() == Some(agent);
            if series.group(GroupBy::Route) == Some(route)
                && agents.is_none_or(|agents| agents.iter().any(is_named))
            {
                total.add(&sums);
            }
        }
        Ok(total.totals(GroupBy::Route))
    }

    pub fn spend(&self, times: Range<Micros>, by: Option<GroupBy>) -> Result<Spend> {
        let cells = self.cells(times, by == Some(GroupBy::Day))?;
        let (mut total, mut groups) = (Sums::default(), BTreeMap::<_, Sums>::new());
        for ((day, series), sums) in cells {
            total.add(&sums);
            let series = self.state.series.get(series);
            let key = match by {
                Some(GroupBy::Day) => Some(date(day)),
                Some(by) => series.and_then(|series| series.group(by)).map(String::from),
                None => continue,
            };
            groups.entry(key).or_default().add(&sums);
        }
        let by = by.unwrap_or(GroupBy::Day);
        groups.retain(|_, sums| !sums.is_empty());
        let groups = groups.into_iter().map(|(key, sums)| (key, sums.totals(by))).collect();
        Ok(Spend { totals: total.totals(GroupBy::Day), groups })
    }
}
