//! What one cell means: an amount, an outcome, or nothing.

use holdgate_holdout::Score;
use holdgate_pricing::{MoneyError, Usd};

use crate::number::{Numbers, is_grouped};

/// How spreadsheets, databases, R and Python write a missing value.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"];
/// The words for a pass. Spreadsheets save booleans in the language of their menus.
const PASSED: [&str; 13] = [
    "true",
    "yes",
    "y",
    "t",
    "pass",
    "passed",
    "success",
    "wahr",
    "vrai",
    "verdadero",
    "vero",
    "verdadeiro",
    "waar",
];
const FAILED: [&str; 11] =
    ["false", "no", "n", "f", "fail", "failed", "failure", "falsch", "faux", "falso", "onwaar"];
const DOLLARS: [&str; 4] = ["US$", "$US", "USD", "$"];

/// Removes surrounding spaces, including the invisible ones that pasting leaves.
pub(crate) fn trim(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    if cell.is_ascii() {
        return cell;
    }
    let invisible = |letter: char| letter.is_whitespace() || "\u{feff}\u{200b}".contains(letter);
    str::from_utf8(cell).map_or(cell, |text| text.trim_matches(invisible).as_bytes())
}

/// The start of a cell in backticks, safe to print.
pub(crate) fn excerpt(cell: &[u8]) -> String {
    let start = String::from_utf8_lossy(&cell[..cell.len().min(60)]);
    format!("`{}`", start.replace(char::is_control, "\u{fffd}"))
}

pub(crate) fn is_missing(cell: &[u8]) -> bool {
    is_among(cell, &MISSING)
}

fn is_among(cell: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(cell))
}

pub(crate) fn amount(cell: &[u8], row: u64, numbers: &mut Numbers) -> Result<Option<Usd>, String> {
    if is_missing(cell) {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(cell);
    let bare = DOLLARS.iter().find_map(|sign| text.strip_prefix(sign).or(text.strip_suffix(sign)));
    let problem = match numbers.plain(bare.unwrap_or(&text).trim(), row)?.map(|text| text.parse()) {
        Some(Ok(amount)) => return Ok(Some(amount)),
        Some(Err(MoneyError::TooLarge(_))) => "is more than a billion dollars",
        _ => "is not an amount of 0 or more US dollars, such as 0.12; leave an unknown cost empty",
    };
    Err(format!("{} {problem}", excerpt(cell)))
}

/// Parses a whole number, in which a mark before three digits separates thousands.
pub(crate) fn count(cell: &[u8]) -> Option<u64> {
    let text = str::from_utf8(cell).ok()?;
    let is_zeros = |fraction: &str| fraction.len() != 3 && fraction.bytes().all(|it| it == b'0');
    let whole = text.rsplit_once(['.', ',']).filter(|it| is_zeros(it.1)).map_or(text, |it| it.0);
    match is_grouped(whole) {
        true => whole.replace(|letter: char| !letter.is_ascii_digit(), "").parse().ok(),
        false => whole.parse().ok(),
    }
}

pub(crate) fn outcome(
    cell: &[u8],
    row: u64,
    numbers: &mut Numbers,
) -> Result<Option<Score>, String> {
    if is_among(cell, &PASSED) {
        return Ok(Some(Score::PASS));
    }
    if is_among(cell, &FAILED) {
        return Ok(Some(Score::FAIL));
    }
    if is_missing(cell) {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(cell);
    let (text, whole) = text.strip_suffix('%').map_or((&*text, 1.0), |text| (text.trim(), 100.0));
    let number = numbers.plain(text, row)?.and_then(|text| text.parse::<f64>().ok());
    number.and_then(|number| Score::new(number / whole)).map(Some).ok_or_else(|| {
        format!("{} is not an outcome; write true, false or a score from 0 to 1", excerpt(cell))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_spreadsheets_show_them() {
        for (cell, want) in [
            ("$0.12", Some("0.12")),
            ("0,12\u{a0}$", Some("0.12")),
            ("USD 1,234.50", Some("1234.5")),
            ("1.234,5", Some("1234.5")),
            ("1\u{202f}234,5", Some("1234.5")),
            ("1,2E-05", Some("0.000012")),
            (".5", Some("0.5")),
            ("0", Some("0")),
            ("", None),
            ("#N/A", None),
        ] {
            let got = amount(cell.as_bytes(), 2, &mut Numbers::default()).unwrap();
            assert_eq!(got.map(|amount| amount.to_string()).as_deref(), want, "{cell}");
        }
        for cell in
            ["€0.12", "-0.1", "($0.12)", "1,2,3", "12,34.5", "1 2", "1_0", "$", "inf", "1e99"]
        {
            assert!(amount(cell.as_bytes(), 2, &mut Numbers::default()).is_err(), "{cell}");
        }
    }

    #[test]
    fn outcomes_are_words_or_scores() {
        for (cell, want) in [
            ("TRUE", 1.0),
            ("yes", 1.0),
            ("1", 1.0),
            ("FALSCH", 0.0),
            ("0,25", 0.25),
            ("80 %", 0.8),
        ] {
            assert_eq!(outcome(cell.as_bytes(), 2, &mut Numbers::default()), Ok(Score::new(want)));
        }
        for cell in ["2", "-1", "maybe", "101%"] {
            assert!(outcome(cell.as_bytes(), 2, &mut Numbers::default()).is_err(), "{cell}");
        }
    }
}
