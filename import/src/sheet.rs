//! A table with named columns, for readers in other crates. It takes delimiters, titles, dates and
//! numbers as spreadsheets save them.

use std::borrow::Cow;

use holdgate_pricing::Balance;
use jiff::Timestamp;

use crate::cell;
use crate::dates::Order;
use crate::number::Numbers;
use crate::table::{Column, Table, TableError};

/// A cursor over a table's rows. A column that the table lacks reads as empty.
#[non_exhaustive]
pub struct Sheet<'a> {
    text: &'a [u8],
    names: &'a [&'static str],
    table: Table<'a>,
    columns: Vec<(Column, Numbers)>,
    order: Order,
}

impl<'a> Sheet<'a> {
    /// Opens a table at the row that has the most of `names`.
    pub fn open(text: &'a [u8], names: &'a [&'static str]) -> Result<Self, TableError> {
        let table = Table::open(text, names)?;
        let mut columns = Vec::new();
        for name in names {
            columns.extend(table.optional(name)?.map(|column| (column, Numbers::default())));
        }
        Ok(Self { text, names, table, columns, order: Order::default() })
    }

    fn column(&self, name: &str) -> Option<Column> {
        self.columns.iter().map(|(column, _)| *column).find(|column| column.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    /// Reads ahead to learn whether the dates in this column have the day or the month first.
    pub fn learn_dates(&mut self, name: &'static str) -> Result<(), TableError> {
        let (column, mut ahead) = (self.table.required(name)?, Table::open(self.text, self.names)?);
        while ahead.advance()? {
            self.order.learn(ahead.cell(column));
        }
        Ok(())
    }

    /// Moves to the next row. After the last, it fails if a column's decimal mark is ambiguous.
    pub fn advance(&mut self) -> Result<bool, TableError> {
        let has_row = self.table.advance()?;
        if !has_row {
            let delimiter = self.table.delimiter;
            self.columns
                .iter()
                .try_for_each(|(it, numbers)| numbers.check_marks(delimiter, *it))?;
        }
        Ok(has_row)
    }

    fn filled(&self, name: &str) -> Option<(Column, &[u8])> {
        let column = self.column(name)?;
        let content = self.table.cell(column);
        (!cell::is_missing(content) && content != b"--").then_some((column, content))
    }

    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.filled(name).map(|(_, content)| String::from_utf8_lossy(content))
    }

    /// Returns `None` for anything but a whole number.
    pub fn count(&self, name: &str) -> Option<u64> {
        cell::count(self.filled(name)?.1)
    }

    pub fn time(&self, name: &str) -> Result<Option<Timestamp>, TableError> {
        let read = |(column, content)| {
            self.order.time(content).map_err(|problem| self.table.bad_cell(column, problem))
        };
        self.filled(name).map(read).transpose()
    }

    /// An amount of dollars, which is negative after a minus sign or within brackets.
    pub fn amount(&mut self, name: &str) -> Result<Option<Balance>, TableError> {
        let Some((column, _)) = self.filled(name) else { return Ok(None) };
        let Self { table, columns, .. } = self;
        let Some((_, numbers)) = columns.iter_mut().find(|(it, _)| it.name == name) else {
            return Ok(None);
        };
        let content = table.cell(column);
        let credit = match content {
            [b'-', size @ ..] | [b'(', size @ .., b')'] => Some(size),
            _ => content.strip_prefix("\u{2212}".as_bytes()),
        };
        let size = cell::amount(credit.unwrap_or(content), table.row, numbers);
        let size = size.map_err(|problem| table.bad_cell(column, problem))?.map(Balance::from);
        Ok(size.map(|size| if credit.is_some() { Balance::default() - size } else { size }))
    }

    /// An error about the current row.
    pub fn bad_row(&self, problem: impl Into<String>) -> TableError {
        TableError::Row { row: self.table.row, problem: problem.into() }
    }
}
