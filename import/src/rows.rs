//! Calls and outcomes, a row each, from CSV or JSON Lines.

mod fields;
mod reader;

use std::borrow::Cow;
use std::collections::BTreeMap;

use holdgate_ledger::{Micros, Tags};
use serde_json::value::RawValue;

use self::fields::{Field, NAMES, OPENROUTER_MARKS, openrouter_names};
use self::reader::{Cells, NOT_A_ROW, RowReader};
use crate::files::Sink;
use crate::table::{Column, Table, names};
use crate::tags::tag_named_by;
use crate::{Kind, Report, TableError, cell, json};

pub(crate) fn read_csv(
    text: &[u8],
    kind: Option<Kind>,
    now: Micros,
    sink: Sink,
) -> Result<(), TableError> {
    let is_openrouter = Table::open(text, &OPENROUTER_MARKS).is_ok();
    let names = if is_openrouter { openrouter_names() } else { NAMES.to_vec() };
    let open = || {
        Table::open(text, &names.concat()).map_err(|error| match error {
            TableError::NoHeader(_) => TableError::NoHeader(match kind {
                Some(Kind::Outcomes) => vec!["task", "success"],
                _ => vec!["task", "model", "input_tokens", "output_tokens"],
            }),
            other => other,
        })
    };
    let (mut table, mut reader) = (open()?, RowReader::new(kind, now));
    reader.is_openrouter = is_openrouter;
    let find = |names: &&[&'static str]| {
        names.iter().find_map(|it| table.optional(it).transpose()).transpose()
    };
    let columns: Vec<Option<Column>> = names.iter().map(find).collect::<Result<_, _>>()?;
    if let Some(times) = columns[Field::At as usize] {
        let mut ahead = open()?;
        while ahead.advance()? {
            reader.dates.learn(ahead.cell(times));
        }
    }
    let tag_columns = table.tag_columns();
    while table.advance()? {
        let cells: Cells = std::array::from_fn(|field| Some(table.cell(columns[field]?).into()));
        let report = reader.read(&cells, table.row).map_err(|(field, problem)| {
            match field.and_then(|field| columns[field as usize]) {
                Some(column) => table.bad_cell(column, problem),
                None => TableError::Row { row: table.row, problem },
            }
        })?;
        if matches!(report, Some(Report::Call(_))) && table.is_one_cell() {
            return Err(TableError::Row { row: table.row, problem: NOT_A_ROW.into() });
        }
        let tags = tag_columns.iter().map(|(name, column)| (&**name, table.cell(*column).into()));
        let report = report.map(|it| with_tags(it, tags)).transpose();
        let report = report.map_err(|problem| TableError::Row { row: table.row, problem })?;
        report.into_iter().for_each(&mut *sink);
    }
    let mut read =
        reader.numbers.iter().zip(columns).filter_map(|(it, column)| Some((it, column?)));
    read.try_for_each(|(numbers, column)| numbers.check_marks(table.delimiter, column))
}

pub(crate) fn read_json(
    text: &[u8],
    kind: Option<Kind>,
    now: Micros,
    sink: Sink,
) -> Result<(), String> {
    let (mut reader, mut number) = (RowReader::new(kind, now), 0);
    json::each(text, |value| {
        let object: BTreeMap<String, &RawValue> = json::object(value)?;
        let find = |name: &&str| object.iter().find(|(key, _)| names(key.as_bytes(), name));
        let found: Vec<_> = NAMES.iter().map(|names| names.iter().find_map(find)).collect();
        let cells: Cells =
            std::array::from_fn(|field| found[field].map(|(_, value)| as_cell(value)));
        number += 1;
        let report = reader.read(&cells, number).map_err(|(field, problem)| {
            match field.and_then(|field| found[field as usize]) {
                Some((key, _)) => format!("field `{}`: {problem}", key.escape_debug()),
                None => problem,
            }
        });
        // `GET /api/calls` gives a call's tags as an object, and other tools keep a list there.
        let within = object.get("tags").and_then(|it| serde_json::from_str(it.get()).ok());
        let within: BTreeMap<String, &RawValue> = within.unwrap_or_default();
        let named = object.iter().filter_map(|(key, value)| Some((tag_named_by(key)?, value)));
        let is_a_tag = |(name, value): &(&String, &&RawValue)| {
            Tags::new([(name, String::from_utf8_lossy(&as_cell(value)))]).is_ok()
        };
        let room = Tags::MOST.saturating_sub(named.clone().count());
        let tags =
            named.chain(within.iter().filter(is_a_tag).take(room).map(|(name, it)| (&**name, it)));
        let tags = tags.map(|(name, value)| (name, as_cell(value)));
        report?.map(|it| with_tags(it, tags)).transpose()?.into_iter().for_each(&mut *sink);
        Ok(())
    })
}

/// Gives a call the tags in its row's cells. An outcome has none.
fn with_tags<'a>(
    mut report: Report,
    cells: impl Iterator<Item = (&'a str, Cow<'a, [u8]>)>,
) -> Result<Report, String> {
    if let Report::Call(call) = &mut report {
        // Only an empty cell is no tag, since `NA` may well be a region.
        let text = |(name, cell): (&'a str, Cow<'_, [u8]>)| match String::from_utf8(cell.into()) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(format!("the tag `{name}` is not UTF-8; save the file as CSV UTF-8")),
        };
        call.tags = Tags::new(cells.map(text).collect::<Result<Vec<_>, _>>()?)?;
    }
    Ok(report)
}

/// A value as a CSV would hold it, which is without the spaces around it.
fn as_cell(value: &RawValue) -> Cow<'_, [u8]> {
    match value.get() {
        "null" => Cow::default(),
        json => match json.starts_with('"').then(|| serde_json::from_str::<String>(json)) {
            Some(Ok(text)) => cell::trim(text.as_bytes()).to_vec().into(),
            _ => json.as_bytes().into(),
        },
    }
}
