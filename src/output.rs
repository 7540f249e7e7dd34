//! Results go to stdout and everything else to stderr. A closed pipe, as after `| head`, is no error.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

use comfy_table::{Table, presets};
use jiff::Timestamp;
use serde::Serialize;

pub(crate) fn print(text: impl Display) {
    _ = writeln!(stdout(), "{text}");
}

pub(crate) fn print_json(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string_pretty(value).map(print)
}

/// To the second.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub(crate) fn notice(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

/// Aligned columns. Cells may hold users' text, so control characters are shown, not obeyed.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let visible = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(visible).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
