//! Spend split several ways at once, and filtered. It is exact, and reads each block once: first to
//! find every row's group, and then to add up one column after another.

mod axis;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use compact_str::CompactString;
use holdgate_store::columns::Numbers;

use self::axis::{Axis, NO_GROUP, Numbering};
use super::facets::{Facet, is_first_by};
use super::series::GroupBy;
use super::snapshot::Snapshot;
use super::spend::DAY;
use super::spend_rows::{self, Block, BlockBuilder, VisitBlock};
use super::sums::{AMOUNTS, COST, NEW_TO_FACET, Sums};
use crate::error::Result;
use crate::{Dimension, Micros, Split, SplitSpend, SplitTotals};

/// Says which of a block's rows count a job.
enum JobCount {
    /// The count that is kept for one grouping of series.
    Kept(GroupBy),
    /// The jobs that are new to a facet, and to the dimensions with these names.
    ByFacet(Vec<String>),
}

impl JobCount {
    fn new(dimensions: &[&Dimension]) -> Self {
        match dimensions {
            [] => Self::Kept(GroupBy::Day),
            [first, rest @ ..] => match first.of_series() {
                Some(by) if rest.iter().all(|it| it == first) => Self::Kept(by),
                _ => Self::ByFacet(dimensions.iter().map(ToString::to_string).collect()),
            },
        }
    }

    /// `groups`, with no group for the rows whose jobs do not count, and the column of jobs.
    fn counted<'b, 'g>(
        &self,
        block: &'b Block<'_>,
        groups: &'g [u32],
    ) -> (Cow<'g, [u32]>, &'b Numbers<'b>) {
        match self {
            Self::Kept(by) => (groups.into(), &block.sums[AMOUNTS + *by as usize]),
            Self::ByFacet(names) => {
                let (all, mut groups) = (&block.differences, Cow::from(groups));
                let is_first: Vec<_> =
                    (0..all.entries).map(|place| is_first_by(all.entry(place), names)).collect();
                if is_first.contains(&false) {
                    for (row, group) in groups.to_mut().iter_mut().enumerate() {
                        if is_first.get(all.places.get(row) as usize) != Some(&true) {
                            *group = NO_GROUP;
                        }
                    }
                }
                (groups, &block.sums[AMOUNTS + NEW_TO_FACET])
            }
        }
    }
}

/// Adds each row's value to its group's sum. A column of zeros takes no memory.
fn add_column(sums: &mut Vec<i128>, group_count: usize, groups: &[u32], values: &Numbers<'_>) {
    if values.is_all_zero() {
        return;
    }
    sums.resize(group_count, 0);
    let sums = sums.as_mut_slice();
    values.zip(groups, |group, value| {
        if let Some(sum) = sums.get_mut(group as usize) {
            *sum = sum.wrapping_add(value);
        }
    });
}

/// The sums of a split while blocks are added to them.
struct Gathering<'a> {
    times: Range<Micros>,
    filters: Vec<Axis<'a>>,
    /// With each dimension after the first, the groups that it makes of an earlier group and a key.
    /// The first one's groups are its keys.
    axes: Vec<(Axis<'a>, Numbering<(u32, u32)>)>,
    jobs_in_groups: JobCount,
    jobs_in_all: JobCount,
    /// A column for each amount and then one for jobs, with a row for each group.
    sums: [Vec<i128>; AMOUNTS + 1],
    all_jobs: i128,
    most_groups: usize,
}

impl<'a> Gathering<'a> {
    fn new(snapshot: &'a Snapshot, split: &Split) -> Self {
        let mut filters: Vec<Axis<'_>> = Vec::new();
        for dimension in split.filters.iter().map(|it| &it.dimension) {
            if filters.iter().all(|it| it.dimension != *dimension) {
                let own = split.filters.iter().filter(|it| it.dimension == *dimension);
                let wanted = own.map(|it| it.value.clone()).collect();
                filters.push(Axis::new(dimension.clone(), &snapshot.series, Some(wanted)));
            }
        }
        // A job counts at the time of its first call, so that adjoining times add up.
        let filtered = split.filters.iter().map(|it| &it.dimension).filter(|it| !it.is_time());
        let grouped = split.by.iter().filter(|it| !it.is_time() && !split.as_lines);
        let axis =
            |it: &Dimension| (Axis::new(it.clone(), &snapshot.series, None), Numbering::default());
        Self {
            times: snapshot.exact_times(split.times.clone()),
            filters,
            axes: split.by.iter().map(axis).collect(),
            jobs_in_groups: JobCount::new(&Vec::from_iter(filtered.clone().chain(grouped))),
            jobs_in_all: JobCount::new(&Vec::from_iter(filtered)),
            sums: Default::default(),
            all_jobs: 0,
            // Lines are made of days and series, so clients cannot multiply them without bound.
            most_groups: if split.as_lines { usize::MAX } else { Split::MOST_GROUPS },
        }
    }

    /// Whether the sums by series, which are far fewer than those by facet, hold the answer.
    fn needs_only_series(&self) -> bool {
        let mut axes = self.filters.iter().chain(self.axes.iter().map(|it| &it.0));
        matches!(self.jobs_in_groups, JobCount::Kept(_))
            && axes.all(|it| it.dimension.is_time() || it.dimension.of_series().is_some())
    }

    fn group_count(&self) -> usize {
        match &self.axes[..] {
            [] => 1,
            [(only, _)] => only.keys.len(),
            [.., (_, groups)] => groups.len(),
        }
    }

    fn add(&mut self, block: &Block<'_>) {
        if self.group_count() > self.most_groups {
            return;
        }
        let mut groups = Vec::with_capacity(block.rows);
        block.at.zip(&vec![(); block.rows], |(), at| {
            groups.push(if self.times.contains(&(at as Micros)) { 0 } else { NO_GROUP });
        });
        self.filters.iter_mut().for_each(|it| it.apply(block, &mut groups, |group, _| group));
        for (nth, (axis, refined)) in self.axes.iter_mut().enumerate() {
            let refine = |group, key| {
                if nth == 0 { key } else { refined.insert_full((group, key)).0 as u32 }
            };
            axis.apply(block, &mut groups, refine);
        }
        let (count, [amounts @ .., jobs]) = (self.group_count(), &mut self.sums);
        for (sums, values) in amounts.iter_mut().zip(&block.sums) {
            add_column(sums, count, &groups, values);
        }
        let (counted, values) = self.jobs_in_groups.counted(block, &groups);
        add_column(jobs, count, &counted, values);
        let (counted, values) = self.jobs_in_all.counted(block, &groups);
        values
            .zip(&counted, |group, more| self.all_jobs += if group == NO_GROUP { 0 } else { more });
    }

    fn amount(&self, column: usize, group: usize) -> i128 {
        self.sums.get(column).and_then(|it| it.get(group)).copied().unwrap_or_default()
    }

    /// A group's keys, from the last dimension back to the first.
    fn keys_backwards(&self, mut group: usize) -> impl Iterator<Item = &str> {
        self.axes.iter().rev().map(move |(axis, refined)| {
            let (earlier, key) = refined.get_index(group).copied().unwrap_or((0, group as u32));
            group = earlier as usize;
            axis.keys.get_index(key as usize).map_or("", CompactString::as_str)
        })
    }

    fn keys(&self, group: usize) -> Vec<&str> {
        let mut keys: Vec<_> = self.keys_backwards(group).collect();
        keys.reverse();
        keys
    }

    fn finish(&self, split: &Split) -> SplitSpend {
        let totals = |column: &dyn Fn(usize) -> i128| -> SplitTotals {
            Sums::from_columns(column).split_totals(GroupBy::Day)
        };
        let sum = |column: usize| match self.sums[..AMOUNTS].get(column) {
            Some(sums) => sums.iter().copied().fold(0, i128::wrapping_add),
            None => self.all_jobs,
        };
        let is_left = |group: &usize| (0..=AMOUNTS).any(|it| self.amount(it, *group) != 0);
        let in_time = split.by.first().is_some_and(Dimension::is_time);
        let rank = |group| {
            let time = self.keys_backwards(group).last().filter(|_| in_time);
            let cost = if split.as_lines { 0 } else { self.amount(COST, group) };
            (time, Reverse(cost), group)
        };
        let count = if split.by.is_empty() { 0 } else { self.group_count() };
        let mut ranked: Vec<_> = (0..count).filter(is_left).map(rank).collect();
        ranked.sort_unstable();
        for tied in ranked.chunk_by_mut(|left, right| (left.0, left.1) == (right.0, right.1)) {
            tied.sort_by_cached_key(|(.., group)| self.keys(*group));
        }
        let shown = ranked.iter().take(split.shown.end).skip(split.shown.start);
        let groups = shown.map(|(.., group)| {
            let keys = self.keys(*group).into_iter().map(|it| (!it.is_empty()).then(|| it.into()));
            (keys.collect(), totals(&|column| self.amount(column, *group)))
        });
        SplitSpend { all: totals(&sum), group_count: ranked.len(), groups: groups.collect() }
    }
}

impl Snapshot {
    /// Returns `None` if the split has more than [`Split::MOST_GROUPS`] groups, and is not of lines.
    pub fn split(&self, split: &Split) -> Result<Option<SplitSpend>> {
        let mut gathering = Gathering::new(self, split);
        let times = gathering.times.clone();
        if gathering.needs_only_series() {
            let mut builder = BlockBuilder::default();
            self.visit_spend_by_id(times, DAY, &mut |at, series, sums| {
                builder.push(at, &Facet::of_series(series), sums).inspect(|it| gathering.add(it));
            })?;
            builder.finish().inspect(|it| gathering.add(it));
        } else {
            self.visit_facets(times, &mut |block| gathering.add(block))?;
        }
        Ok((gathering.group_count() <= gathering.most_groups).then(|| gathering.finish(split)))
    }

    /// The names of the tags that calls have had, up to the first hundred.
    pub fn tag_names(&self) -> &BTreeSet<CompactString> {
        &self.state.tag_names
    }

    /// Whole days come first. Their rows are sorted, so groups get their numbers in the order in
    /// which most later rows reach them, and memory is read in sequence.
    fn visit_facets(&self, times: Range<Micros>, visit: VisitBlock<'_>) -> Result<()> {
        let first = ((times.start + DAY - 1) / DAY * DAY).min(times.end);
        let whole_days = first..(times.end / DAY * DAY).max(first);
        for segment in &self.records.segments {
            spend_rows::visit_days(segment, whole_days.clone(), visit)?;
        }
        for segment in &self.records.segments {
            spend_rows::visit_calls(segment, times.start..whole_days.start, visit)?;
            spend_rows::visit_calls(segment, whole_days.end..times.end, visit)?;
        }
        self.postings.visit_blocks(&times, visit);
        Ok(())
    }
}
