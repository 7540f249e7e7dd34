//! Spend over any stretch of time, exactly: whole days and quarters of an hour come from roll-ups,
//! and only the two ragged ends from single calls. A call counts at the time it ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::postings::{Visit, visit_segment};
use super::series::GroupBy;
use super::snapshot::Snapshot;
use super::sums::Sums;
use crate::error::Result;
use crate::{Micros, Series, timestamp};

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
    /// Jobs, each counted where and when its first call in the group ended.
    pub jobs: u64,
    #[schema(value_type = String)]
    pub cost_usd: Usd,
    /// The estimated cost of unpriced calls, which is never part of `cost_usd`.
    #[schema(value_type = String)]
    pub estimate_usd: Usd,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub output_tokens: u64,
}

impl Totals {
    /// Returns the known cost, or `None` if there is something to pay and none of it is known.
    pub fn known_cost(&self) -> Option<Usd> {
        // A call that was refused for free says nothing of what the unpriced ones beside it cost.
        let is_known = self.cost_usd > Usd::ZERO || self.unpriced_calls == 0;
        is_known.then_some(self.cost_usd)
    }
}

/// One agent's spend on one target in one day. Lines add up to the totals, jobs included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpendLine {
    /// The day in UTC, such as `2026-03-01`.
    pub day: String,
    pub agent: Option<String>,
    pub target: String,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spend {
    pub totals: Totals,
    /// The totals by group. The key `None` holds the calls that have no agent, route or key.
    pub groups: BTreeMap<Option<String>, Totals>,
}

/// Spend in equal steps of time. Each list has one entry for each step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpendTrends {
    pub all: Vec<Totals>,
    /// The costliest groups, in descending order of cost.
    pub groups: Vec<(Option<String>, Vec<Totals>)>,
    /// The remaining groups together, if there are any.
    pub others: Option<Vec<Totals>>,
}

/// A group's key while sums are gathered. It borrows, as there may be very many groups.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Group<'a> {
    Day(Micros),
    Named(Option<&'a str>),
}

impl<'a> Group<'a> {
    fn of(by: GroupBy, at: Micros, series: &'a Series) -> Self {
        if by == GroupBy::Day { Self::Day(at / DAY) } else { Self::Named(series.group(by)) }
    }

    fn name(self) -> Option<String> {
        match self {
            Self::Day(day) => Some(date(day)),
            Self::Named(name) => name.map(String::from),
        }
    }
}

fn date(day: Micros) -> String {
    timestamp(day * DAY).strftime("%F").to_string()
}

impl Snapshot {
    /// Gives the time, the series and the sums of periods that are no wider than `widest`.
    pub(super) fn visit_spend<'a>(
        &'a self,
        times: Range<Micros>,
        widest: Micros,
        mut visit: impl FnMut(Micros, &'a Series, &Sums),
    ) -> Result<()> {
        self.visit_spend_by_id(times, widest, &mut |at, id, sums| {
            self.series.get(id as usize).into_iter().for_each(|series| visit(at, series, sums));
        })
    }

    /// The nearest times whose spend is known exactly. Dropped calls are known only by their
    /// quarter, so they count at its start.
    pub(super) fn exact_times(&self, times: Range<Micros>) -> Range<Micros> {
        let bound = |at: Micros| match at.clamp(0, Micros::MAX - DAY) {
            at if Some(at) < self.dropped_before() => (at + QUARTER - 1) / QUARTER * QUARTER,
            at => at,
        };
        bound(times.start)..bound(times.end)
    }

    pub(super) fn visit_spend_by_id(
        &self,
        times: Range<Micros>,
        widest: Micros,
        visit: Visit<'_>,
    ) -> Result<()> {
        let times = self.exact_times(times);
        self.postings.visit(&times, visit);
        let mut segments = self.records.segments.iter();
        Ok(segments.try_for_each(|segment| visit_segment(segment, times.clone(), widest, visit))?)
    }

    pub fn spend(&self, times: Range<Micros>, by: Option<GroupBy>) -> Result<Spend> {
        self.spend_where(times, by, |_| true)
    }

    /// The spend of the series that are wanted.
    pub fn spend_where(
        &self,
        times: Range<Micros>,
        by: Option<GroupBy>,
        is_wanted: impl Fn(&Series) -> bool,
    ) -> Result<Spend> {
        let (mut total, mut groups) = (Sums::default(), HashMap::<_, Sums>::default());
        self.visit_spend(times, DAY, |at, series, sums| {
            if is_wanted(series) {
                total.add(sums);
                by.into_iter()
                    .for_each(|by| groups.entry(Group::of(by, at, series)).or_default().add(sums));
            }
        })?;
        let groups = groups.into_iter().filter(|(_, sums)| !sums.is_empty());
        let groups =
            groups.map(|(key, sums)| (key.name(), sums.totals(by.unwrap_or(GroupBy::Day))));
        Ok(Spend { totals: total.totals(GroupBy::Day), groups: groups.collect() })
    }

    /// One line for each day, agent and target, in that order.
    pub fn spend_lines(&self, times: Range<Micros>) -> Result<Vec<SpendLine>> {
        let mut lines = BTreeMap::<_, Sums>::new();
        self.visit_spend(times, DAY, |at, series, sums| {
            lines.entry((at / DAY, &series.agent, &series.target)).or_default().add(sums);
        })?;
        let lines = lines.into_iter().filter(|(_, sums)| !sums.is_empty());
        let lines = lines.map(|((day, agent, target), sums)| SpendLine {
            day: date(day),
            agent: agent.as_deref().map(Into::into),
            target: target.to_string(),
            totals: sums.totals(GroupBy::Day),
        });
        Ok(lines.collect())
    }

    /// Spend within `times` in steps of `step`, with the `listed` costliest groups shown
    /// separately. The end of `times` and the step must both be whole days, or else whole quarters
    /// of an hour. The first step is cut short if `times` begins within it.
    pub fn spend_trends(
        &self,
        times: Range<Micros>,
        step: Micros,
        by: GroupBy,
        listed: usize,
    ) -> Result<SpendTrends> {
        let (dearest, has_others) = self.dearest_groups(times.clone(), by, listed)?;
        let step = step.max(QUARTER);
        let first = times.start - (times.start - times.end).rem_euclid(step);
        let steps = vec![Sums::default(); ((times.end - first) / step).max(0) as usize];
        let (mut all, mut groups) = (steps.clone(), vec![steps; dearest.len() + 1]);
        self.visit_spend(times.clone(), step, |at, series, sums| {
            let place = dearest.iter().position(|it| *it == Group::of(by, at, series));
            for trend in [&mut all, &mut groups[place.unwrap_or(dearest.len())]] {
                trend
                    .get_mut(((at - first) / step) as usize)
                    .into_iter()
                    .for_each(|it| it.add(sums));
            }
        })?;
        let totals = |steps: Vec<Sums>, by| steps.iter().map(|sums| sums.totals(by)).collect();
        let mut groups = groups.into_iter().map(|steps| totals(steps, by));
        Ok(SpendTrends {
            all: totals(all, GroupBy::Day),
            groups: dearest.into_iter().map(Group::name).zip(groups.by_ref()).collect(),
            others: groups.next().filter(|_| has_others),
        })
    }

    /// The first `most` groups by known cost and then by name, and whether there are more.
    fn dearest_groups(
        &self,
        times: Range<Micros>,
        by: GroupBy,
        most: usize,
    ) -> Result<(Vec<Group<'_>>, bool)> {
        let mut groups = HashMap::<_, (i128, i64)>::default();
        self.visit_spend(times, DAY, |at, series, sums| {
            let (sum, (cost, count)) =
                (groups.entry(Group::of(by, at, series)).or_default(), sums.cost_and_count());
            *sum = (sum.0.wrapping_add(cost), sum.1 + count);
        })?;
        let present = groups.into_iter().filter(|(_, (_, count))| *count > 0);
        let mut ranked: Vec<_> = present.map(|(group, (cost, _))| (Reverse(cost), group)).collect();
        let has_others = ranked.len() > most;
        if has_others {
            ranked.select_nth_unstable(most);
            ranked.truncate(most);
        }
        ranked.sort_unstable();
        Ok((ranked.into_iter().map(|(_, group)| group).collect(), has_others))
    }
}
