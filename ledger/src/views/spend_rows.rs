//! Spend with its facets, in blocks of columns. One table has a row for each call. The other sums
//! each day's calls by facet, in the order of the facets, so that segments merge as streams.
//!
//! A block holds its own users and tags. So they take no memory, however many there are.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use holdgate_store::StoreError;
use holdgate_store::columns::{Numbers, Words, WordsBuilder};
use holdgate_store::merge::MergeInput;
use holdgate_store::segment::{Page, ROWS_PER_BLOCK, Segment, SegmentWriter, Table};
use serde::{Deserialize, Serialize};

use super::facets::{Facet, Owner};
use super::spend::{DAY, QUARTER};
use super::sums::{COLUMNS, Sums};
use super::tables::{SPEND_BY_CALL, SPEND_BY_FACET};
use crate::{Micros, Tags};

type Result<T> = std::result::Result<T, StoreError>;

/// Clients choose the names of tags, and each name is a column as long as its block.
const MOST_TAG_NAMES: usize = 64;
/// Short blocks share a page up to this size, as each page takes memory in its segment's directory.
const FULL_PAGE_BYTES: usize = 8 << 10;

/// Rows of one day.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct Block<'a> {
    pub(super) rows: usize,
    pub(super) at: Numbers<'a>,
    pub(super) series: Numbers<'a>,
    pub(super) sums: [Numbers<'a>; COLUMNS],
    pub(super) differences: Words<'a>,
    pub(super) users: Words<'a>,
    pub(super) tags: BTreeMap<CompactString, Words<'a>>,
}

impl Block<'_> {
    pub(super) fn at(&self, row: usize) -> Micros {
        self.at.get(row) as Micros
    }

    pub(super) fn series(&self, row: usize) -> u32 {
        self.series.get(row) as u32
    }

    pub(super) fn sums(&self, row: usize) -> Sums {
        Sums::from_columns(|column| self.sums[column].get(row))
    }

    pub(super) fn tags(&self, row: usize) -> Tags {
        let all = self.tags.iter().map(|(name, values)| (name.as_str(), values.get(row)));
        Tags::from_ordered(all.filter(|(_, value)| !value.is_empty()))
    }

    fn facet(&self, row: usize) -> Facet {
        Facet {
            owner: Owner::new(self.tags(row), self.users.get(row)),
            series: self.series(row),
            differences: Some(self.differences.get(row))
                .filter(|it| !it.is_empty())
                .map(Into::into),
        }
    }
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    at: Vec<i128>,
    series: Vec<i128>,
    sums: [Vec<i128>; COLUMNS],
    differences: WordsBuilder,
    users: WordsBuilder,
    tags: BTreeMap<CompactString, WordsBuilder>,
}

impl BlockBuilder {
    /// Adds a row. If that begins a new block, it returns the one before.
    pub(super) fn push(
        &mut self,
        at: Micros,
        facet: &Facet,
        sums: &Sums,
    ) -> Option<Block<'static>> {
        let is_another_day = self.at.first().is_some_and(|it| *it as Micros / DAY != at / DAY);
        let is_full = self.at.len() >= ROWS_PER_BLOCK || self.tags.len() >= MOST_TAG_NAMES;
        let finished = if is_another_day || is_full { self.finish() } else { None };
        let row = self.at.len();
        self.at.push(at.into());
        self.series.push(facet.series.into());
        self.sums.iter_mut().zip(sums.columns()).for_each(|(column, value)| column.push(value));
        self.differences.set(row, facet.differences.as_deref().unwrap_or_default());
        self.users.set(row, facet.user());
        for (name, value) in facet.tags() {
            self.tags.entry(name.into()).or_default().set(row, value);
        }
        finished
    }

    pub(super) fn finish(&mut self) -> Option<Block<'static>> {
        let rows = Some(self.at.len()).filter(|rows| *rows > 0)?;
        let pack = |column: &mut Vec<i128>| Numbers::pack(column.drain(..).as_slice());
        let words = |builder: &mut WordsBuilder| std::mem::take(builder).finish(rows);
        let tags = std::mem::take(&mut self.tags).into_iter();
        Some(Block {
            rows,
            at: pack(&mut self.at),
            series: pack(&mut self.series),
            sums: self.sums.each_mut().map(pack),
            differences: words(&mut self.differences),
            users: words(&mut self.users),
            tags: tags.map(|(name, builder)| (name, builder.finish(rows))).collect(),
        })
    }
}

/// Writes one table. A page's key is the number of its day or its quarter of an hour.
pub(super) struct RowWriter<'a> {
    writer: &'a mut SegmentWriter,
    table: Table,
    width: Micros,
    period: Micros,
    builder: BlockBuilder,
    page: Vec<u8>,
}

impl<'a> RowWriter<'a> {
    pub(super) fn by_call(writer: &'a mut SegmentWriter) -> Self {
        let (builder, page) = Default::default();
        Self { writer, table: SPEND_BY_CALL, width: QUARTER, period: 0, builder, page }
    }

    /// Rows must come in the order of their periods.
    pub(super) fn push(&mut self, at: Micros, facet: &Facet, sums: &Sums) -> Result<()> {
        if at / self.width != self.period {
            self.finish()?;
            self.period = at / self.width;
        }
        let finished = self.builder.push(at, facet, sums);
        self.add(finished, FULL_PAGE_BYTES)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let last = self.builder.finish();
        self.add(last, 1)
    }

    fn add(&mut self, block: Option<Block<'_>>, least_page_bytes: usize) -> Result<()> {
        if let Some(block) = block {
            self.page = postcard::to_extend(&block, std::mem::take(&mut self.page))?;
        }
        if self.page.len() >= least_page_bytes {
            self.writer.add_bytes((self.table, self.period as u64, 0), &self.page)?;
            self.page.clear();
        }
        Ok(())
    }
}

/// Writes each day's sums by facet, from rows in the order of their days and then their facets.
pub(super) fn write_by_facet(
    writer: &mut SegmentWriter,
    rows: impl Iterator<Item = Result<(Micros, Facet, Sums)>>,
) -> Result<()> {
    let mut writer = RowWriter { table: SPEND_BY_FACET, width: DAY, ..RowWriter::by_call(writer) };
    let mut rows = rows.peekable();
    while let Some((at, facet, mut sums)) = rows.next().transpose()? {
        let is_alike = |row: &(Micros, Facet, Sums)| row.0 / DAY == at / DAY && row.1 == facet;
        while let Some(more) = rows.next_if(|next| next.as_ref().is_ok_and(is_alike)) {
            sums.add(&more?.2);
        }
        writer.push(at / DAY * DAY, &facet, &sums)?;
    }
    writer.finish()
}

/// One segment's sums by facet, a page at a time.
struct Cursor<'a> {
    segment: &'a Segment,
    pages: std::slice::Iter<'a, Page>,
    rows: std::vec::IntoIter<(Micros, Facet, Sums)>,
}

impl Cursor<'_> {
    fn fill(&mut self) -> Result<()> {
        if self.rows.len() == 0
            && let Some(page) = self.pages.next()
        {
            let mut rows = Vec::new();
            visit_page(self.segment, page, &mut |it| {
                rows.extend((0..it.rows).map(|row| (it.at(row), it.facet(row), it.sums(row))));
            })?;
            self.rows = rows.into_iter();
        }
        Ok(())
    }

    fn head(&self) -> Option<(Micros, &Facet)> {
        self.rows.as_slice().first().map(|(day, facet, _)| (*day, facet))
    }
}

pub(super) fn merge(parts: &MergeInput, writer: &mut SegmentWriter) -> Result<()> {
    let cursors = parts.segments().map(|segment| Cursor {
        segment,
        pages: segment.table(SPEND_BY_FACET).iter(),
        rows: Default::default(),
    });
    let mut cursors: Vec<_> = cursors.collect();
    let mut next = || {
        parts.check_wanted()?;
        cursors.iter_mut().try_for_each(Cursor::fill)?;
        let filled = cursors.iter_mut().filter(|it| it.head().is_some());
        Ok(filled
            .min_by(|left, right| left.head().cmp(&right.head()))
            .and_then(|it| it.rows.next()))
    };
    write_by_facet(writer, std::iter::from_fn(|| next().transpose()))?;
    parts.concatenate(SPEND_BY_CALL, writer)
}

pub(super) type VisitBlock<'a> = &'a mut dyn FnMut(&Block<'_>);

fn visit_page(segment: &Segment, page: &Page, visit: VisitBlock<'_>) -> Result<()> {
    let bytes = segment.bytes(page)?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let block;
        (block, rest) = postcard::take_from_bytes(rest)?;
        visit(&block);
    }
    Ok(())
}

fn visit_periods(
    segment: &Segment,
    table: Table,
    periods: Range<Micros>,
    visit: VisitBlock<'_>,
) -> Result<()> {
    let pages = segment.pages((table, periods.start as u64, 0)..(table, periods.end as u64, 0));
    pages.iter().try_for_each(|page| visit_page(segment, page, visit))
}

/// Visits the blocks of single calls that may have rows within `times`.
pub(super) fn visit_calls(
    segment: &Segment,
    times: Range<Micros>,
    visit: VisitBlock<'_>,
) -> Result<()> {
    let quarters = times.start / QUARTER..(times.end + QUARTER - 1) / QUARTER;
    if times.is_empty() { Ok(()) } else { visit_periods(segment, SPEND_BY_CALL, quarters, visit) }
}

/// Visits the sums by facet of the whole days in `times`.
pub(super) fn visit_days(
    segment: &Segment,
    times: Range<Micros>,
    visit: VisitBlock<'_>,
) -> Result<()> {
    visit_periods(segment, SPEND_BY_FACET, times.start / DAY..times.end / DAY, visit)
}
