//! Escapes users' text for a CSV that a spreadsheet will open.

/// Puts an apostrophe in front of what a spreadsheet would run as a formula, or round as a number.
/// A leading apostrophe gets one too, which keeps two texts from becoming one.
pub fn as_text(text: &str) -> String {
    let guarded = |part: &str| {
        let is_code = part
            .trim_start_matches([' ', '"'])
            .starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '\'']);
        let is_number =
            part.starts_with(|it: char| it.is_ascii_digit()) && part.parse::<f64>().is_ok();
        let survives =
            part.len() < 12 && part.parse::<u64>().is_ok_and(|it| it.to_string() == part);
        format!("{}{part}", if is_code || (is_number && !survives) { "'" } else { "" })
    };
    // Some spreadsheets split at semicolons, and there each part starts a cell.
    text.split_inclusive([';', '\t', '\n']).map(guarded).collect()
}

/// Undoes [`as_text`].
pub fn from_text(cell: &str) -> String {
    cell.split_inclusive([';', '\t', '\n']).map(|it| it.strip_prefix('\'').unwrap_or(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_change_is_guarded_and_it_reads_back() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            (" @x;-y", "' @x;'-y"),
            ("'a", "''a"),
            ("007", "'007"),
            ("1e5", "'1e5"),
            ("1234567890123456", "'1234567890123456"),
            ("812", "812"),
            ("ticket-1", "ticket-1"),
        ] {
            assert_eq!((as_text(text), from_text(cell)), (cell.into(), text.into()));
        }
    }
}
