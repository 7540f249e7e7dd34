//! What calls add to spend: one by one, and summed by quarter of an hour and by day.

use std::collections::BTreeMap;
use std::ops::Range;

use holdgate_pricing::Usd;
use holdgate_store::merge::MergeInput;
use holdgate_store::segment::{Page, ROWS_PER_BLOCK, Segment, SegmentWriter, Table};
use holdgate_store::{SharedList, StoreError};
use serde::{Deserialize, Serialize};

use super::series::{GROUPINGS, GroupBy};
use super::spend::{DAY, QUARTER, Totals};
use super::tables;
use crate::{Call, Cost, Micros, Series, SpendRollUp};

type Result<T> = std::result::Result<T, StoreError>;

/// The tables of summed spend, each with the width of its periods. A page's key is its period's
/// number.
const TIERS: [(Table, Micros); 2] =
    [(tables::SPEND_BY_DAY, DAY), (tables::SPEND_BY_QUARTER, QUARTER)];

/// A visitor that takes a time, a series id and its sums.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Micros, u32, &Sums);

/// One call's effect on spend.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Posting {
    /// When the call ended. On disk, it is a delta from the row before.
    at: Micros,
    series: u32,
    first_in: u8,
    cost: Cost,
    /// The tokens of input, cache reads and output.
    tokens: [u64; 3],
    is_charge: bool,
    is_reversal: bool,
}

impl Posting {
    pub(super) fn new(call: &Call, series: u32, first_in: u8) -> Self {
        let usage = Some(&call.usage).filter(|usage| usage.is_plausible());
        let tokens = usage.map_or([0; 3], |usage| [usage.input, usage.cache_read, usage.output]);
        Self {
            at: call.ended().clamp(0, Micros::MAX - 1),
            series,
            first_in,
            cost: call.cost,
            tokens,
            is_charge: call.is_charge(),
            is_reversal: false,
        }
    }

    /// Makes a reversal take back the call's job too, in every grouping.
    pub(super) fn with_its_job(self) -> Self {
        Self { first_in: u8::MAX, ..self }
    }

    /// Returns the posting that takes back the same call at an earlier `cost`.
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
pub(super) struct Sums {
    /// The fields of [`Totals`] except `jobs`, in order. They are signed, as a run may hold only a
    /// reversal.
    amounts: [i128; 10],
    jobs: [i64; GROUPINGS.len()],
}

impl From<&SpendRollUp> for Sums {
    fn from(it: &SpendRollUp) -> Self {
        let amounts = [
            it.calls.into(),
            it.charges.into(),
            it.unpriced_calls.into(),
            it.estimated_calls.into(),
            it.unmetered_calls.into(),
            it.cost.units() as i128,
            it.estimate.units() as i128,
            it.input_tokens.into(),
            it.cache_read_tokens.into(),
            it.output_tokens.into(),
        ];
        Self { amounts, jobs: it.jobs }
    }
}

impl Sums {
    pub(super) fn rolled_up(&self, quarter: Micros, series: Series) -> SpendRollUp {
        let totals = self.totals(GroupBy::Day);
        SpendRollUp {
            quarter,
            series,
            calls: totals.calls,
            charges: totals.charges,
            unpriced_calls: totals.unpriced_calls,
            estimated_calls: totals.estimated_calls,
            unmetered_calls: totals.unmetered_calls,
            cost: totals.cost_usd,
            estimate: totals.estimate_usd,
            input_tokens: totals.input_tokens,
            cache_read_tokens: totals.cache_read_tokens,
            output_tokens: totals.output_tokens,
            jobs: self.jobs,
            tags: Default::default(),
            cache_writes: None,
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.amounts
            .iter_mut()
            .zip(other.amounts)
            .for_each(|(sum, more)| *sum = sum.wrapping_add(more));
        self.jobs.iter_mut().zip(other.jobs).for_each(|(sum, more)| *sum += more);
    }

    /// The known cost in units of [`Usd`], and how many calls and charges of any kind there are.
    pub(super) fn cost_and_count(&self) -> (i128, i64) {
        let [calls, charges, _, _, unmetered, cost, ..] = self.amounts;
        (cost, (calls + charges + unmetered) as i64)
    }

    /// Whether all that was posted has been taken back.
    pub(super) fn is_empty(&self) -> bool {
        self.amounts == [0; 10] && self.jobs == [0; GROUPINGS.len()]
    }

    pub(super) fn totals(&self, by: GroupBy) -> Totals {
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

/// The postings of the open run, which are not yet in a segment file.
#[derive(Clone, Default)]
pub(super) struct Postings {
    calls: SharedList<Posting>,
    /// Quarters whose calls retention has dropped.
    rolled_up: SharedList<(Micros, u32, Sums)>,
}

impl Postings {
    pub(super) fn push(&mut self, posting: Posting) {
        self.calls.push(posting);
    }

    pub(super) fn push_rolled_up(&mut self, series: u32, roll_up: &SpendRollUp) {
        self.rolled_up.push((roll_up.quarter.max(0), series, Sums::from(roll_up)));
    }

    pub(super) fn visit(&self, times: &Range<Micros>, visit: Visit<'_>) {
        for posting in self.calls.iter().filter(|posting| times.contains(&posting.at)) {
            visit(posting.at, posting.series, &posting.sums());
        }
        let rolled_up = self.rolled_up.iter().filter(|(at, ..)| times.contains(at));
        rolled_up.for_each(|(at, series, sums)| visit(*at, *series, sums));
    }

    pub(super) fn write_run(&self, writer: &mut SegmentWriter) -> Result<()> {
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by_key(|posting| posting.at / QUARTER);
        let mut quarters = BTreeMap::new();
        self.visit(&(0..Micros::MAX), &mut |at, series, sums| {
            add_to(&mut quarters, (at / QUARTER * QUARTER, series), sums);
        });
        for (table, width) in TIERS {
            let mut periods = BTreeMap::<_, BTreeMap<_, _>>::new();
            for ((at, series), sums) in &quarters {
                add_to(periods.entry(at / width).or_default(), *series, sums);
            }
            periods.iter().try_for_each(|(at, sums)| writer.add((table, *at as u64, 0), sums))?;
        }
        let by_quarter = calls.chunk_by(|left, right| left.at / QUARTER == right.at / QUARTER);
        for block in by_quarter.flat_map(|calls| calls.chunks(ROWS_PER_BLOCK)) {
            let mut last = 0;
            let stepped =
                |it: &&Posting| Posting { at: it.at - std::mem::replace(&mut last, it.at), ..**it };
            let rows: Vec<_> = block.iter().map(stepped).collect();
            writer.add_block((tables::SPEND_BY_CALL, (last / QUARTER) as u64, 0), &rows)?;
        }
        Ok(())
    }
}

pub(super) fn add_to<K: Ord>(all: &mut BTreeMap<K, Sums>, key: K, sums: &Sums) {
    all.entry(key).or_default().add(sums);
}

pub(super) fn merge(parts: &MergeInput, writer: &mut SegmentWriter) -> Result<()> {
    for (key, pages) in TIERS.into_iter().flat_map(|(table, _)| parts.pages_by_key(table)) {
        parts.check_wanted()?;
        let mut all = BTreeMap::new();
        for (segment, page) in pages {
            visit_sums(segment, page, 0, &mut |_, series, sums| add_to(&mut all, series, sums))?;
        }
        writer.add(key, &all)?;
    }
    Ok(())
}

fn visit_sums(segment: &Segment, page: &Page, width: Micros, visit: Visit<'_>) -> Result<()> {
    // A page may hold a hundred thousand series, so they are not gathered first.
    let bytes = segment.bytes(page)?;
    let (count, mut rest) = postcard::take_from_bytes::<usize>(&bytes)?;
    for _ in 0..count {
        let row: (u32, Sums);
        (row, rest) = postcard::take_from_bytes(rest)?;
        visit(page.key.1 as Micros * width, row.0, &row.1);
    }
    Ok(())
}

/// Visits a segment's spend within `times`. Whole periods come from their sums, none wider than
/// `widest`, and the partial ones at each end from single calls.
pub(super) fn visit_segment(
    segment: &Segment,
    times: Range<Micros>,
    widest: Micros,
    visit: Visit<'_>,
) -> Result<()> {
    if times.is_empty() {
        return Ok(());
    }
    let pages = |table, first, end| segment.pages((table, first as u64, 0)..(table, end as u64, 0));
    let Some((table, width)) = TIERS.into_iter().find(|(_, width)| *width <= widest) else {
        for page in
            pages(tables::SPEND_BY_CALL, times.start / QUARTER, (times.end - 1) / QUARTER + 1)
        {
            for block in segment.read_blocks::<Posting>(page)? {
                let mut at = 0;
                for posting in block {
                    at += posting.at;
                    if times.contains(&at) {
                        visit(at, posting.series, &posting.sums());
                    }
                }
            }
        }
        return Ok(());
    };
    let (first, end) = ((times.start + width - 1) / width, times.end / width);
    if first >= end {
        return visit_segment(segment, times, width - 1, visit);
    }
    pages(table, first, end).iter().try_for_each(|page| visit_sums(segment, page, width, visit))?;
    visit_segment(segment, times.start..first * width, width - 1, visit)?;
    visit_segment(segment, end * width..times.end, width - 1, visit)
}
