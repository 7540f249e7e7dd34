//! One dimension of a split or of its filters: it sorts a block's rows into groups, or leaves them
//! out. A text is looked at once for each block, and a series once for the whole query.

use std::sync::Arc;

use compact_str::CompactString;
use holdgate_store::SharedList;
use indexmap::IndexSet;

use crate::views::spend_rows::Block;
use crate::{Dimension, Series, timestamp};

/// The group of a row that is left out.
pub(super) const NO_GROUP: u32 = u32::MAX;
const NOT_LOOKED_AT: u32 = u32::MAX - 1;

/// Gives each distinct value the next number.
pub(super) type Numbering<T> = IndexSet<T, foldhash::fast::RandomState>;

pub(super) struct Axis<'a> {
    pub(super) dimension: Dimension,
    series: &'a SharedList<Arc<Series>>,
    /// The values that a filter lets pass, or `None` for a dimension of the split.
    wanted: Option<Vec<CompactString>>,
    pub(super) keys: Numbering<CompactString>,
    /// The number that each series, or each entry of the current block's dictionary, was given.
    known: Vec<u32>,
    /// The number after that of the key that was looked up last.
    likely_next: usize,
}

/// Each day lists its keys in the same order, so trying the next one first spares most hashing.
fn number_of(key: &str, keys: &mut Numbering<CompactString>, likely_next: &mut usize) -> u32 {
    let number = match keys.get_index(*likely_next) {
        Some(next) if next == key => *likely_next,
        _ => keys.get_index_of(key).unwrap_or_else(|| keys.insert_full(key.into()).0),
    };
    *likely_next = number + 1;
    number as u32
}

impl<'a> Axis<'a> {
    pub(super) fn new(
        dimension: Dimension,
        series: &'a SharedList<Arc<Series>>,
        wanted: Option<Vec<CompactString>>,
    ) -> Self {
        let (keys, known, likely_next) = Default::default();
        Self { dimension, series, wanted, keys, known, likely_next }
    }

    /// Replaces each row's group with `refine` of it and of the number of the row's key.
    pub(super) fn apply(
        &mut self,
        block: &Block<'_>,
        groups: &mut [u32],
        mut refine: impl FnMut(u32, u32) -> u32,
    ) {
        let (by, series) = (self.dimension.of_series(), self.series);
        let words = if let Dimension::Tag(name) = &self.dimension {
            block.tags.get(name)
        } else {
            Some(&block.users).filter(|_| self.dimension == Dimension::User)
        };
        let format = Some(self.dimension.time_format()).filter(|_| self.dimension.is_time());
        let time = format.map(|it| timestamp(block.at(0)).strftime(it).to_string());
        let key_at = |place: usize| match (by, words) {
            (Some(by), _) => series.get(place).and_then(|it| it.group(by)).unwrap_or_default(),
            (None, Some(words)) => words.entry(place),
            (None, None) => time.as_deref().unwrap_or_default(),
        };
        let places = if by.is_some() { Some(&block.series) } else { words.map(|it| &it.places) };
        if by.is_none() {
            self.known.clear();
        }
        let entries = if by.is_some() { series.len() } else { words.map_or(1, |it| it.entries) };
        self.known.resize(entries, NOT_LOOKED_AT);
        for (row, group) in groups.iter_mut().enumerate().filter(|it| *it.1 != NO_GROUP) {
            let place = places.map_or(0, |it| it.get(row) as usize);
            let Some(key) = self.known.get_mut(place) else { continue };
            if *key == NOT_LOOKED_AT {
                *key = match &self.wanted {
                    Some(wanted) if wanted.iter().any(|it| it == key_at(place)) => 0,
                    Some(_) => NO_GROUP,
                    None => number_of(key_at(place), &mut self.keys, &mut self.likely_next),
                };
            }
            *group = if *key == NO_GROUP { NO_GROUP } else { refine(*group, *key) };
        }
    }
}
