//! Numbers with a decimal point or a decimal comma, and marks between thousands.
//!
//! `1,234` can be either, so a column must keep to one decimal mark and show which.

use crate::TableError;
use crate::table::Column;

const MARKS: [char; 2] = ['.', ','];
const GROUPERS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What the numbers of one column have shown so far.
#[derive(Debug, Default)]
pub(crate) struct Numbers {
    /// The decimal mark, and the first row with it.
    mark: Option<(char, u64)>,
    /// Whether that mark stood where it could not be between thousands.
    settled: bool,
}

impl Numbers {
    /// Rewrites `text` in the form that Rust parses. Returns `None` if it is not a number or has a
    /// minus sign.
    pub(crate) fn plain(&mut self, text: &str, row: u64) -> Result<Option<String>, String> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
        let last_mark = digits.chars().rfind(|letter| MARKS.contains(letter));
        let mark = last_mark.filter(|mark| digits.matches(*mark).count() == 1);
        let (whole, fraction) =
            mark.and_then(|mark| digits.split_once(mark)).unwrap_or((digits, ""));
        let is_number = (all_digits(whole) || is_grouped(whole))
            && all_digits(fraction)
            && whole.len() + fraction.len() > 0;
        if !is_number {
            return Ok(None);
        }
        if let Some(mark) = mark {
            let (known, since) = *self.mark.get_or_insert((mark, row));
            if known != mark {
                return Err(format!(
                    "this number has `{mark}` before its last digits and row {since} has \
                     `{known}`; use one decimal mark, and none between thousands"
                ));
            }
            self.settled = self.settled || !exponent.is_empty() || !is_grouped(digits);
        }
        let mut plain = String::with_capacity(text.len() + 3);
        plain.extend(whole.chars().filter(char::is_ascii_digit));
        plain.extend([if whole.is_empty() { "0." } else { "." }, fraction]);
        plain.extend([if fraction.is_empty() { "0" } else { "" }, exponent]);
        Ok(Some(plain))
    }

    /// The first row whose mark may as well stand between thousands, once all rows are read.
    /// Semicolons between cells go with decimal commas, and other delimiters with points.
    fn ambiguous_row(&self, delimiter: u8) -> Option<u64> {
        let usual = if delimiter == b';' { ',' } else { '.' };
        self.mark.filter(|(mark, _)| !self.settled && *mark != usual).map(|(_, row)| row)
    }

    /// Fails if the column's decimal mark is ambiguous. Call it once all of `column` is read.
    pub(crate) fn check_marks(&self, delimiter: u8, column: Column) -> Result<(), TableError> {
        self.ambiguous_row(delimiter).map_or(Ok(()), |row| {
            let problem = "the mark in this amount could stand before decimals or between \
                thousands; save the column with four decimals and no mark between thousands";
            Err(TableError::Cell { row, column: column.name, problem: problem.into() })
        })
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is digits grouped in thousands by one kind of mark, such as `12,345,678`.
pub(crate) fn is_grouped(text: &str) -> bool {
    let Some(mark) = text.chars().find(|letter| GROUPERS.contains(letter)) else { return false };
    let mut groups = text.split(mark);
    let leads = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
    groups.next().is_some_and(|first| leads(first) && all_digits(first))
        && groups.all(|group| group.len() == 3 && all_digits(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(cells: &[&str]) -> Result<Numbers, String> {
        let mut numbers = Numbers::default();
        cells.iter().zip(2..).try_for_each(|(cell, row)| numbers.plain(cell, row).map(drop))?;
        Ok(numbers)
    }

    #[test]
    fn a_mark_that_could_group_thousands_needs_another_row_or_the_delimiter_to_settle_it() {
        for (cells, delimiter, row) in [
            (&["7", "1,234"][..], b',', Some(3)),
            (&["1,234"], b';', None),
            (&["1.234"], b';', Some(2)),
            (&["1.234"], b',', None),
            (&["1,234", "0,5"], b'\t', None),
        ] {
            assert_eq!(column(cells).unwrap().ambiguous_row(delimiter), row, "{cells:?}");
        }
    }

    #[test]
    fn a_column_keeps_to_one_decimal_mark() {
        assert!(column(&["0.5", "1,234"]).unwrap_err().contains("row 2 has `.`"));
    }
}
