//! Rows stored column by column, for tables that a query scans from end to end.
//!
//! A value is read where it lies, with nothing to unpack first, and a column that a query does not
//! need costs it nothing.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const WIDEST: usize = size_of::<u128>();

/// Whole numbers, each as its distance from the least, in as few bytes as the greatest needs. A
/// column of equal numbers so takes no room.
#[derive(Serialize, Deserialize)]
pub struct Numbers<'a> {
    least: i128,
    width: u8,
    /// It ends in padding, so that every number can be read as a `u128` and then cut to its width.
    #[serde(borrow)]
    bytes: Cow<'a, [u8]>,
}

impl Numbers<'_> {
    pub fn pack(values: &[i128]) -> Self {
        let least = values.iter().copied().min().unwrap_or_default();
        let distance = |value: &i128| value.wrapping_sub(least).cast_unsigned();
        let bits = u128::BITS - values.iter().fold(0, |all, it| all | distance(it)).leading_zeros();
        let (width, mut bytes) = (bits.div_ceil(8) as usize, Vec::new());
        if width > 0 {
            bytes.resize(values.len() * width + WIDEST, 0);
            for (row, value) in values.iter().enumerate() {
                bytes[row * width..][..WIDEST].copy_from_slice(&distance(value).to_le_bytes());
            }
        }
        Self { least, width: width as u8, bytes: bytes.into() }
    }

    #[inline]
    pub fn get(&self, row: usize) -> i128 {
        let width = usize::from(self.width);
        let padded = self.bytes.get(row * width..).and_then(<[u8]>::first_chunk);
        let mask = u128::MAX.unbounded_shr(8 * WIDEST.saturating_sub(width) as u32);
        self.least.wrapping_add_unsigned(padded.map_or(0, |it| u128::from_le_bytes(*it) & mask))
    }

    /// Gives `visit` each of `beside` with the number in the same row. It is far quicker than
    /// [`Self::get`] for each row, as nearly all columns fit a machine word.
    #[inline]
    pub fn zip<T: Copy>(&self, beside: &[T], mut visit: impl FnMut(T, i128)) {
        match usize::from(self.width) {
            0 => beside.iter().for_each(|it| visit(*it, self.least)),
            width @ ..=8 => {
                let mask = u64::MAX >> (64 - 8 * width);
                for (row, it) in beside.iter().enumerate() {
                    let padded = self.bytes.get(row * width..).and_then(<[u8]>::first_chunk);
                    let distance = padded.map_or(0, |it| u64::from_le_bytes(*it) & mask);
                    visit(*it, self.least.wrapping_add(distance.into()));
                }
            }
            _ => beside.iter().enumerate().for_each(|(row, it)| visit(*it, self.get(row))),
        }
    }

    pub fn is_all_zero(&self) -> bool {
        (self.least, self.width) == (0, 0)
    }
}

/// Texts as a dictionary, and each row's place in it. The first entry is always the empty text.
#[derive(Serialize, Deserialize)]
pub struct Words<'a> {
    pub entries: usize,
    #[serde(borrow)]
    pub places: Numbers<'a>,
    #[serde(borrow)]
    text: Cow<'a, str>,
    /// Where each entry begins in `text`, and where the last one ends.
    #[serde(borrow)]
    bounds: Numbers<'a>,
}

impl Words<'_> {
    #[inline]
    pub fn entry(&self, place: usize) -> &str {
        let (start, end) = (self.bounds.get(place), self.bounds.get(place + 1));
        self.text.get(start as usize..end as usize).unwrap_or_default()
    }

    pub fn get(&self, row: usize) -> &str {
        self.entry(self.places.get(row) as usize)
    }
}

/// Gathers [`Words`]. A row that is never set has the empty text.
#[derive(Default)]
pub struct WordsBuilder {
    known: HashMap<Box<str>, u32>,
    places: Vec<i128>,
    text: String,
    ends: Vec<i128>,
}

impl WordsBuilder {
    /// Rows must be set in ascending order.
    pub fn set(&mut self, row: usize, word: &str) {
        if word.is_empty() {
            return;
        }
        let place = self.known.get(word).copied().unwrap_or_else(|| {
            self.text.push_str(word);
            self.ends.push(self.text.len() as i128);
            self.known.insert(word.into(), self.ends.len() as u32);
            self.ends.len() as u32
        });
        self.places.resize(row, 0);
        self.places.push(place.into());
    }

    pub fn finish(mut self, rows: usize) -> Words<'static> {
        self.places.resize(rows, 0);
        Words {
            entries: self.ends.len() + 1,
            places: Numbers::pack(&self.places),
            text: self.text.into(),
            bounds: Numbers::pack(&[&[0, 0], &self.ends[..]].concat()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back_as_they_were() {
        let widths = (0..127).map(|bits| vec![-3, 1 << bits, 0, 7]);
        for values in widths.chain([vec![5; 3], vec![i128::MAX, i128::MIN, -1]]) {
            let bytes = postcard::to_stdvec(&Numbers::pack(&values)).unwrap();
            let read: Numbers<'_> = postcard::from_bytes(&bytes).unwrap();
            assert_eq!((0..values.len()).map(|row| read.get(row)).collect::<Vec<_>>(), values);
            let mut zipped = Vec::new();
            read.zip(&values, |want, got| zipped.push(got == want));
            assert_eq!(zipped, vec![true; values.len()], "{values:?}");
        }
    }

    #[test]
    fn a_word_is_stored_once_and_a_row_without_one_is_empty() {
        let mut builder = WordsBuilder::default();
        [(1, "München"), (2, "acme"), (4, "München")]
            .into_iter()
            .for_each(|(row, word)| builder.set(row, word));
        let words = builder.finish(6);
        assert_eq!(
            [0, 1, 2, 3, 4, 5].map(|row| words.get(row)),
            ["", "München", "acme", "", "München", ""]
        );
        assert_eq!(words.entries, 3);
    }
}
