//! Delimited text as spreadsheets save it: any common delimiter, titles above the header, empty
//! rows.

use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::cell::{excerpt, trim};
use crate::tags::tag_named_by;

const DELIMITERS: [u8; 4] = *b",;\t|";
const HEADER_WITHIN_ROWS: u64 = 50;
const HEADER_WITHIN_BYTES: usize = 1 << 20;
const MOST_ROWS: u64 = 5_000_000;

/// Why a table cannot be read. Rows are numbered as a spreadsheet shows them.
#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error(
        "none of the first {HEADER_WITHIN_ROWS} rows is a header with the columns `{}`; the file \
         must be CSV, in UTF-8 or in UTF-16 with a byte order mark", .0.join("`, `")
    )]
    NoHeader(Vec<&'static str>),
    #[error("the header in row {row} has no column `{column}`; it has {found}")]
    MissingColumn { row: u64, column: &'static str, found: String },
    #[error("the header in row {row} has the column `{column}` twice; rename one")]
    RepeatedColumn { row: u64, column: &'static str },
    #[error(
        "row {0} has more cells than the header; put quotes around a value that holds the delimiter"
    )]
    ExtraCells(u64),
    #[error("row {0} opens a quote that it does not close")]
    OpenQuote(u64),
    #[error("the file ends in the middle of row {0}; it may have been cut short")]
    CutShort(u64),
    #[error("the file has more than the limit of {MOST_ROWS} rows")]
    TooManyRows,
    #[error("row {row}, column `{column}`: {problem}")]
    Cell { row: u64, column: &'static str, problem: String },
    #[error("row {row}: {problem}")]
    Row { row: u64, problem: String },
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Column {
    pub(crate) name: &'static str,
    index: usize,
}

/// A cursor that starts on the header.
pub(crate) struct Table<'a> {
    text: &'a [u8],
    reader: Reader<&'a [u8]>,
    record: ByteRecord,
    header: ByteRecord,
    pub(crate) delimiter: u8,
    pub(crate) row: u64,
}

impl<'a> Table<'a> {
    /// Opens a table at its header: the first row that names the most of `columns`, and at least
    /// two.
    pub(crate) fn open(text: &'a [u8], columns: &[&'static str]) -> Result<Self, TableError> {
        let mut best = None;
        let mut most_named = 1;
        for delimiter in DELIMITERS {
            let mut table = Self::new(&text[..text.len().min(HEADER_WITHIN_BYTES)], delimiter);
            while table.read()?.is_some() && table.row <= HEADER_WITHIN_ROWS {
                let named = |column: &&&str| table.record.iter().any(|cell| names(cell, column));
                let named = columns.iter().filter(named).count();
                if named > most_named {
                    (best, most_named) = (Some((delimiter, table.row)), named);
                }
            }
        }
        let (delimiter, row) = best.ok_or_else(|| TableError::NoHeader(columns.into()))?;
        let mut table = Self::new(text, delimiter);
        while table.row < row && table.read()?.is_some() {}
        table.header = table.record.clone();
        Ok(table)
    }

    fn new(text: &'a [u8], delimiter: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        let (record, header) = (ByteRecord::new(), ByteRecord::new());
        Self { text, reader, record, header, delimiter, row: 0 }
    }

    pub(crate) fn optional(&self, name: &'static str) -> Result<Option<Column>, TableError> {
        let mut found = self.header.iter().enumerate().filter(|(_, cell)| names(cell, name));
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(index, _)| Column { name, index })),
            _ => Err(TableError::RepeatedColumn { row: self.row, column: name }),
        }
    }

    /// The columns `holdgate.tag.NAME`, each with its tag's name as the header has it.
    pub(crate) fn tag_columns(&self) -> Vec<(String, Column)> {
        let column = |(index, cell)| {
            let tag = tag_named_by(&String::from_utf8_lossy(trim(cell)))?.to_owned();
            Some((tag, Column { name: "holdgate.tag.NAME", index }))
        };
        self.header.iter().enumerate().filter_map(column).collect()
    }

    pub(crate) fn required(&self, name: &'static str) -> Result<Column, TableError> {
        self.optional(name)?.ok_or_else(|| {
            let found: Vec<_> = self.header.iter().take(20).map(excerpt).collect();
            TableError::MissingColumn { row: self.row, column: name, found: found.join(", ") }
        })
    }

    /// Moves to the next row of data, past empty rows, code fences and repeats of the header.
    pub(crate) fn advance(&mut self) -> Result<bool, TableError> {
        while let Some(raw) = self.read()? {
            let filled = |cell: &[u8]| !trim(cell).is_empty();
            if self.row > MOST_ROWS {
                return Err(TableError::TooManyRows);
            }
            if !self.record.iter().any(filled) || self.repeats_header() || self.is_a_code_fence() {
                continue;
            }
            // An open quote swallows the rows after it, in silence if its column is not read.
            if self.record.as_slice().iter().any(is_line_break)
                && raw.iter().filter(|byte| **byte == b'"').count() % 2 == 1
            {
                return Err(TableError::OpenQuote(self.row));
            }
            if self.record.iter().skip(self.header.len()).any(filled) {
                return Err(TableError::ExtraCells(self.row));
            }
            if self.record.len() < self.header.len() && !raw.last().is_some_and(is_line_break) {
                return Err(TableError::CutShort(self.row));
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// The current row's cell in `column`, trimmed. It is empty if the row ends before it.
    pub(crate) fn cell(&self, column: Column) -> &[u8] {
        trim(self.record.get(column.index).unwrap_or_default())
    }

    pub(crate) fn bad_cell(&self, column: Column, problem: impl Into<String>) -> TableError {
        TableError::Cell { row: self.row, column: column.name, problem: problem.into() }
    }

    /// Whether the row has no delimiter at all, like a line of text below the table.
    pub(crate) fn is_one_cell(&self) -> bool {
        self.record.len() == 1
    }

    /// Whether the row is the mark around a block of Markdown, from which the table was copied.
    fn is_a_code_fence(&self) -> bool {
        let mut cells = self.record.iter().map(trim);
        let is_a_fence = |cell: &[u8]| cell.starts_with(b"```") || cell.starts_with(b"~~~");
        cells.next().is_some_and(is_a_fence) && cells.all(<[u8]>::is_empty)
    }

    fn repeats_header(&self) -> bool {
        self.record.iter().map(trim).eq(self.header.iter().map(trim))
    }

    /// Reads one record and returns its bytes as they stand in the file.
    fn read(&mut self) -> Result<Option<&'a [u8]>, TableError> {
        let start = self.reader.position().byte() as usize;
        if !self.reader.read_byte_record(&mut self.record)? {
            return Ok(None);
        }
        let raw = self.text.get(start..self.reader.position().byte() as usize).unwrap_or_default();
        // The parser skips empty lines, which are rows in a spreadsheet.
        let breaks = start..start + raw.iter().take_while(|byte| is_line_break(byte)).count();
        let empty_lines = breaks.filter(|at| !self.text[..=*at].ends_with(b"\r\n")).count();
        self.row += 1 + empty_lines as u64;
        Ok(Some(raw))
    }
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Whether a header cell names `column`. Only letters and digits count, so that `Cost (USD)` names
/// `cost_usd`.
pub(crate) fn names(cell: &[u8], column: &str) -> bool {
    fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
        text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
    }
    !cell.contains(&0) && letters(cell).eq(letters(column.as_bytes()))
}
