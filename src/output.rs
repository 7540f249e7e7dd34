//! Results go to stdout and everything else to stderr. A closed pipe, as after `| head`, is no
//! error.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stderr, stdout};

use comfy_table::{Table, presets};
use jiff::Timestamp;
use serde::Serialize;

use crate::Failure;

pub(crate) fn print(text: impl Display) {
    _ = writeln!(stdout(), "{text}");
}

pub(crate) fn print_json(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string_pretty(value).map(print)
}

/// Formats a time to the second.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub(crate) fn notice(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

/// Writes data that is meant for a file to stdout, where a full disk must not pass as success.
pub(crate) fn write_all(data: &[u8]) -> Result<(), Failure> {
    match stdout().write_all(data).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Replaces the control characters in users' text, so that a terminal does not obey them.
pub(crate) fn visible(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Formats rows as aligned columns.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table
        .add_rows(rows.into_iter().map(|row| row.iter().map(|it| visible(it)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Formats what else follows from a change, to go below the line that reports it.
pub(crate) fn notes(notices: &[String]) -> String {
    notices.iter().map(|notice| format!("\nNote: {}", visible(notice))).collect()
}
