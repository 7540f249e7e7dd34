//! What calls add to spend: one by one, and summed by series for each quarter of an hour and day.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use holdgate_store::merge::MergeInput;
use holdgate_store::segment::{Page, Segment, SegmentWriter, Table};
use holdgate_store::{SharedList, StoreError};

use super::facets::{Facet, Owner};
use super::spend::{DAY, QUARTER};
use super::spend_rows::{self, BlockBuilder, RowWriter, VisitBlock};
use super::sums::{CallAmounts, Sums, add_to};
use super::tables;
use crate::{Call, Cost, Dimension, Micros, SpendRollUp};

type Result<T> = std::result::Result<T, StoreError>;

/// The tables of summed spend, each with the width of its periods. A page's key is its period's
/// number.
const TIERS: [(Table, Micros); 2] =
    [(tables::SPEND_BY_DAY, DAY), (tables::SPEND_BY_QUARTER, QUARTER)];

/// A visitor that takes a time, a series id and its sums.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Micros, u32, &Sums);

/// One call's effect on spend.
#[derive(Clone, Debug)]
pub(super) struct Posting {
    /// When the call ended.
    at: Micros,
    facet: Facet,
    amounts: CallAmounts,
}

impl Posting {
    /// A posting that counts no job.
    pub(super) fn new(call: &Call, series: u32) -> Self {
        Self::placed(call, (Facet::of(call, series), 0))
    }

    pub(super) fn placed(call: &Call, (facet, first_in): (Facet, u8)) -> Self {
        let at = call.ended().clamp(0, Micros::MAX - 1);
        Self { at, facet, amounts: CallAmounts::new(call, first_in) }
    }

    /// Makes a reversal take back the call's job too, in every grouping.
    pub(super) fn with_its_job(mut self) -> Self {
        self.amounts.first_in = u8::MAX;
        self
    }

    /// Returns the posting that takes back the same call at an earlier `cost`.
    pub(super) fn reversed(mut self, cost: Cost) -> Self {
        (self.amounts.cost, self.amounts.is_reversal) = (cost, true);
        self
    }
}

/// A call of the open run, or a quarter whose calls retention has dropped.
#[derive(Clone, Copy)]
enum Row<'a> {
    Call(&'a Posting),
    RolledUp(&'a (Micros, Facet, Arc<Sums>)),
}

impl<'a> Row<'a> {
    fn place(self) -> (Micros, &'a Facet) {
        let (Self::Call(Posting { at, facet, .. }) | Self::RolledUp((at, facet, _))) = self;
        (*at, facet)
    }

    fn sums(self) -> Sums {
        match self {
            Self::Call(posting) => posting.amounts.sums(),
            Self::RolledUp((.., sums)) => **sums,
        }
    }
}

/// The postings of the open run, which are not yet in a segment file.
#[derive(Clone, Default)]
pub(super) struct Postings {
    calls: SharedList<Posting>,
    rolled_up: SharedList<(Micros, Facet, Arc<Sums>)>,
}

impl Postings {
    pub(super) fn push(&mut self, posting: Posting) {
        self.calls.push(posting);
    }

    pub(super) fn push_rolled_up(&mut self, series: u32, roll_up: &SpendRollUp) {
        let owner = Owner::new(roll_up.tags.clone(), Dimension::DROPPED_USER);
        let facet = Facet { owner, ..Facet::of_series(series) };
        self.rolled_up.push((roll_up.quarter.max(0), facet, Sums::from(roll_up).into()));
    }

    fn rows(&self, times: &Range<Micros>) -> impl Iterator<Item = Row<'_>> {
        let all = self.calls.iter().map(Row::Call).chain(self.rolled_up.iter().map(Row::RolledUp));
        all.filter(|row| times.contains(&row.place().0))
    }

    fn rows_by_quarter(&self, times: &Range<Micros>) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = self.rows(times).collect();
        rows.sort_by_key(|row| row.place().0 / QUARTER);
        rows
    }

    pub(super) fn visit(&self, times: &Range<Micros>, visit: Visit<'_>) {
        self.rows(times).for_each(|row| visit(row.place().0, row.place().1.series, &row.sums()));
    }

    pub(super) fn visit_blocks(&self, times: &Range<Micros>, visit: VisitBlock<'_>) {
        let mut builder = BlockBuilder::default();
        for row in self.rows_by_quarter(times) {
            let (at, facet) = row.place();
            builder.push(at, facet, &row.sums()).iter().for_each(&mut *visit);
        }
        builder.finish().iter().for_each(visit);
    }

    pub(super) fn write_run(&self, writer: &mut SegmentWriter) -> Result<()> {
        let (mut rows, mut quarters) = (self.rows_by_quarter(&(0..Micros::MAX)), BTreeMap::new());
        let mut by_call = RowWriter::by_call(writer);
        for row in &rows {
            let ((at, facet), sums) = (row.place(), row.sums());
            add_to(&mut quarters, (at / QUARTER * QUARTER, facet.series), &sums);
            by_call.push(at, facet, &sums)?;
        }
        by_call.finish()?;
        for (table, width) in TIERS {
            let mut periods = BTreeMap::<_, BTreeMap<_, _>>::new();
            for ((at, series), sums) in &quarters {
                add_to(periods.entry(at / width).or_default(), *series, sums);
            }
            periods.iter().try_for_each(|(at, sums)| writer.add((table, *at as u64, 0), sums))?;
        }
        rows.sort_unstable_by_key(|row| (row.place().0 / DAY, row.place().1));
        let rows =
            rows.into_iter().map(|row| Ok((row.place().0, row.place().1.clone(), row.sums())));
        spend_rows::write_by_facet(writer, rows)
    }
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
    spend_rows::merge(parts, writer)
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
    let Some((table, width)) = TIERS.into_iter().find(|(_, width)| *width <= widest) else {
        return spend_rows::visit_calls(segment, times.clone(), &mut |block| {
            let within = (0..block.rows).filter(|row| times.contains(&block.at(*row)));
            within.for_each(|row| visit(block.at(row), block.series(row), &block.sums(row)));
        });
    };
    let (first, end) = ((times.start + width - 1) / width, times.end / width);
    if first >= end {
        return visit_segment(segment, times, width - 1, visit);
    }
    let pages = segment.pages((table, first as u64, 0)..(table, end as u64, 0));
    pages.iter().try_for_each(|page| visit_sums(segment, page, width, visit))?;
    visit_segment(segment, times.start..first * width, width - 1, visit)?;
    visit_segment(segment, end * width..times.end, width - 1, visit)
}
