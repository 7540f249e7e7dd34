//! Spend over any stretch of time, exactly: whole days and quarters of an hour come from roll-ups,
//! and only the two ragged ends from single calls. A call counts at the time it ended.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::Views;
use super::store::{Pages, Table};
use crate::error::Result;
use crate::{Call, Cost, Micros, timestamp};

/// A quarter of an hour, the finest roll-up.
pub const QUARTER: Micros = 900_000_000;
pub(super) const DAY: Micros = 96 * QUARTER;
const TIERS: [(Table, Micros); 2] = [(Table::SpendByDay, DAY), (Table::SpendByQuarter, QUARTER)];
/// Agents and models come from clients, so their combinations have a limit.
const MOST_SERIES: usize = 100_000;
const MOST_SERIES_PER_JOB: usize = 64;
const OVERFLOW: &str = "(other)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupBy {
    Day,
    Agent,
    Model,
    Provider,
    Route,
    Key,
}

/// In the order of their discriminants.
const GROUPINGS: [GroupBy; 6] =
    [GroupBy::Day, GroupBy::Agent, GroupBy::Model, GroupBy::Provider, GroupBy::Route, GroupBy::Key];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Series {
    agent: Option<CompactString>,
    target: CompactString,
    route: Option<CompactString>,
    key: Option<CompactString>,
}

impl Series {
    fn group(&self, by: GroupBy) -> Option<&str> {
        match by {
            GroupBy::Day => None,
            GroupBy::Agent => self.agent.as_deref(),
            GroupBy::Model => Some(&self.target),
            GroupBy::Provider => self.target.split('/').next(),
            GroupBy::Route => self.route.as_deref(),
            GroupBy::Key => self.key.as_deref(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SeriesTable {
    all: Vec<Series>,
    ids: HashMap<Series, u32>,
}

impl SeriesTable {
    pub(super) fn id(&mut self, call: &Call) -> u32 {
        let Call { agent, target, route, key, .. } = call;
        let mut series = Series {
            agent: agent.clone(),
            target: target.clone(),
            route: route.clone(),
            key: key.clone(),
        };
        if self.all.len() >= MOST_SERIES && !self.ids.contains_key(&series) {
            (series.agent, series.target) = (Some(OVERFLOW.into()), OVERFLOW.into());
        }
        *self.ids.entry(series).or_insert_with_key(|series| {
            self.all.push(series.clone());
            self.all.len() as u32 - 1
        })
    }

    pub(super) fn any_on_route(&self, ids: &[u32], route: &str) -> bool {
        ids.iter().any(|id| self.all[*id as usize].route.as_deref() == Some(route))
    }

    /// The call's series, and a bit for each grouping in which it is its job's first. So a job
    /// counts once in a group, and totals of adjoining times add up.
    pub(super) fn count(&mut self, call: &Call, seen: &mut SmallVec<[u32; 4]>) -> (u32, u8) {
        let id = self.id(call);
        let starts_no_job =
            call.cost == Cost::Unmetered || call.is_charge() || call.is_by_a_judge();
        if starts_no_job || seen.contains(&id) || seen.len() >= MOST_SERIES_PER_JOB {
            return (id, 0);
        }
        let group = |id: u32, by| self.all[id as usize].group(by);
        let is_first = |by: &GroupBy| seen.iter().all(|other| group(*other, *by) != group(id, *by));
        let first_in = GROUPINGS.into_iter().filter(is_first).map(|by| 1 << by as u8).sum();
        seen.push(id);
        (id, first_in)
    }
}

/// One call's effect on spend.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Posting {
    at: Micros,
    series: u32,
    first_in: u8,
    cost: Cost,
    /// Input, cache reads and output.
    tokens: [u64; 3],
    is_charge: bool,
    is_reversal: bool,
}

impl Posting {
    pub(super) fn new(call: &Call, series: u32, first_in: u8) -> Self {
        let usage = Some(&call.usage).filter(|usage| usage.is_plausible());
        let tokens = usage.map_or([0; 3], |usage| [usage.input, usage.cache_read, usage.output]);
        Self {
            at: call.ended().max(0),
            series,
            first_in,
            cost: call.cost,
            tokens,
            is_charge: call.is_charge(),
            is_reversal: false,
        }
    }

    /// Also takes back its job, in every grouping.
    pub(super) fn with_its_job(self) -> Self {
        Self { first_in: u8::MAX, ..self }
    }

    /// Takes back the same call at an earlier cost.
    pub(super) fn reversed(self, cost: Cost) -> Self {
        Self { cost, is_reversal: true, ..self }
    }

    fn sums(&self) -> Sums {
        let sign = if self.is_reversal { -1 } else { 1 };
        let money = |amount: Option<Usd>| amount.unwrap_or_default().units() as i128;
        let [input, cache_read, output] = self.tokens.map(i128::from);
        let amounts = [
            (self.cost != Cost::Unmetered && !self.is_charge).into(),
            self.is_charge.into(),
            self.cost.unpriced().is_some().into(),
            self.cost.estimate().is_some().into(),
            (self.cost == Cost::Unmetered).into(),
            money(self.cost.known()),
            money(self.cost.estimate()),
            input,
            cache_read,
            output,
        ];
        Sums {
            amounts: amounts.map(|amount| sign * amount),
            jobs: GROUPINGS.map(|by| sign as i64 * i64::from(self.first_in >> by as u8 & 1)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sums {
    /// The fields of [`Totals`] but `jobs`, in order. Signed, as a run may hold only a reversal.
    amounts: [i128; 10],
    jobs: [i64; GROUPINGS.len()],
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.amounts
            .iter_mut()
            .zip(other.amounts)
            .for_each(|(sum, more)| *sum = sum.wrapping_add(more));
        self.jobs.iter_mut().zip(other.jobs).for_each(|(sum, more)| *sum += more);
    }

    /// Whether all that was posted has been taken back.
    fn is_empty(&self) -> bool {
        self.amounts == [0; 10] && self.jobs == [0; GROUPINGS.len()]
    }

    fn totals(&self, by: GroupBy) -> Totals {
        let [calls, charges, unpriced, estimated, unmetered, cost, estimate, input, cached, output] =
            self.amounts.map(|amount| amount.max(0) as u128);
        Totals {
            calls: calls as u64,
            charges: charges as u64,
            unpriced_calls: unpriced as u64,
            estimated_calls: estimated as u64,
            unmetered_calls: unmetered as u64,
            jobs: self.jobs[by as usize].max(0) as u64,
            cost_usd: Usd::from_units(cost),
            estimate_usd: Usd::from_units(estimate),
            input_tokens: input as u64,
            cache_read_tokens: cached as u64,
            output_tokens: output as u64,
        }
    }
}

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

pub(super) fn write_run(pages: &mut Pages, run: u32, postings: &mut [Posting]) -> Result<()> {
    postings.sort_by_key(|posting| posting.at / QUARTER);
    let periods = |width| postings.chunk_by(move |left, right| left.at / width == right.at / width);
    for (table, width) in TIERS {
        for period in periods(width) {
            let (number, mut sums) = (period[0].at / width, BTreeMap::<u32, Sums>::new());
            period
                .iter()
                .for_each(|posting| sums.entry(posting.series).or_default().add(&posting.sums()));
            let rows = sums.into_iter().map(|(series, sums)| (number * width, series, sums));
            pages.add_items(table, number as u64, rows, |_| run.into())?;
        }
    }
    periods(QUARTER).try_for_each(|period| {
        pages.add_items(Table::SpendByCall, (period[0].at / QUARTER) as u64, period, |_| run.into())
    })
}

impl Views {
    /// By day, or with all days as day 0, and by series.
    fn cells(&self, times: Range<Micros>, by_day: bool) -> Result<HashMap<(Micros, u32), Sums>> {
        let mut cells = HashMap::<(Micros, u32), Sums>::default();
        let mut add = |at: Micros, series, sums: &Sums| {
            cells.entry((if by_day { at / DAY } else { 0 }, series)).or_default().add(sums);
        };
        let latest = Micros::MAX - DAY;
        let times = times.start.clamp(0, latest)..times.end.clamp(0, latest);
        self.visit_closed_runs(times.clone(), &TIERS, &mut add)?;
        for posting in self.postings.iter().filter(|posting| times.contains(&posting.at)) {
            add(posting.at, posting.series, &posting.sums());
        }
        Ok(cells)
    }

    /// In order of day, agent and target.
    pub fn spend_lines(&self, times: Range<Micros>) -> Result<Vec<SpendLine>> {
        let mut lines = BTreeMap::<_, Sums>::new();
        for ((day, series), sums) in self.cells(times, true)? {
            let Some(series) = self.state.series.all.get(series as usize) else { continue };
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

    pub fn spend(&self, times: Range<Micros>, by: Option<GroupBy>) -> Result<Spend> {
        let cells = self.cells(times, by == Some(GroupBy::Day))?;
        let (mut total, mut groups) = (Sums::default(), BTreeMap::<_, Sums>::new());
        for ((day, series), sums) in cells {
            total.add(&sums);
            let series = self.state.series.all.get(series as usize);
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

    fn visit_closed_runs(
        &self,
        times: Range<Micros>,
        tiers: &[(Table, Micros)],
        add: &mut dyn FnMut(Micros, u32, &Sums),
    ) -> Result<()> {
        if times.is_empty() {
            return Ok(());
        }
        let Some((&(table, width), finer)) = tiers.split_first() else {
            let quarters = (times.start / QUARTER) as u64..((times.end - 1) / QUARTER) as u64 + 1;
            return self.store.visit(Table::SpendByCall, quarters, 0, |posting: Posting| {
                if times.contains(&posting.at) {
                    add(posting.at, posting.series, &posting.sums());
                }
                true
            });
        };
        let (first, end) = ((times.start + width - 1) / width, times.end / width);
        if first >= end {
            return self.visit_closed_runs(times, finer, add);
        }
        self.store.visit(table, first as u64..end as u64, 0, |(at, series, sums)| {
            add(at, series, &sums);
            true
        })?;
        self.visit_closed_runs(times.start..first * width, finer, add)?;
        self.visit_closed_runs(end * width..times.end, finer, add)
    }
}
