//! Parses times as programs and spreadsheets write them. A time with no zone is in UTC.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use crate::cell::excerpt;

const NAMED_MONTHS: [&str; 6] =
    ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// Which comes first in dates such as `7/1/2026`, as far as one column shows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    day_first: bool,
    month_first: bool,
}

/// The three numbers of a date, and the mark between them.
fn numbers(date: &str) -> Option<([i16; 3], char)> {
    let mark = date.chars().find(|letter| "/.-".contains(*letter))?;
    let parts: Vec<i16> = date.split(mark).map(str::parse).collect::<Result<_, _>>().ok()?;
    Some((parts.try_into().ok()?, mark))
}

impl Order {
    pub(crate) fn learn(&mut self, cell: &[u8]) {
        let date = cell.split(|byte| b" ,T".contains(byte)).next().unwrap_or_default();
        if let Some(([first @ ..=31, second, _], _)) = str::from_utf8(date).ok().and_then(numbers) {
            self.day_first |= first > 12;
            self.month_first |= second > 12;
        }
    }

    fn date(self, text: &str) -> Result<Option<Date>, &'static str> {
        let Some(([first, second, last], mark)) = numbers(text) else {
            // `%Y` would take `26` for the year 26.
            let read = |format| Date::strptime(format, text).ok().filter(|it| it.year() >= 1000);
            return Ok(NAMED_MONTHS.into_iter().find_map(read));
        };
        let year = if last < 100 { last.saturating_add(2000) } else { last };
        let (year, month, day) = match (self.day_first, self.month_first) {
            _ if first > 31 => (first, second, last),
            (true, true) => return Err("is in a column with both day-first and month-first dates"),
            (false, true) => (year, first, second),
            _ if self.day_first || mark == '.' || first == second => (year, second, first),
            _ => return Err("could be day first or month first; write dates as 2026-03-01"),
        };
        let [month, day] = [month, day].map(|number| i8::try_from(number).unwrap_or(0));
        Ok(Date::new(year, month, day).ok())
    }

    pub(crate) fn time(self, cell: &[u8]) -> Result<Timestamp, String> {
        let text = String::from_utf8_lossy(cell);
        let refuse = |problem: &str| format!("{} {problem}", excerpt(cell));
        let found = match text.parse().ok().or_else(|| since_1970(&text)) {
            Some(exact) => Some(exact),
            None => self.civil(&text).map_err(refuse)?,
        };
        found.ok_or_else(|| refuse("is no time; write one such as 2026-03-01T09:00:00Z"))
    }

    fn civil(self, text: &str) -> Result<Option<Timestamp>, &'static str> {
        let text = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end_matches('Z');
        let text = text.replace([',', '\u{a0}', '\u{202f}'], " ");
        let colon = text.find(':').unwrap_or(text.len());
        let split = text[..colon].rfind([' ', 'T']).filter(|_| colon < text.len());
        let (date, clock) = split.map_or((&*text, "00:00"), |at| (&text[..at], &text[at + 1..]));
        let clock = CLOCKS.into_iter().find_map(|format| Time::strptime(format, clock.trim()).ok());
        let both = self.date(date.trim())?.zip(clock);
        Ok(both.and_then(|(date, clock)| Offset::UTC.to_timestamp(date.to_datetime(clock)).ok()))
    }
}

/// Parses a Unix time in seconds, milliseconds, microseconds or nanoseconds. Only one of those
/// gives a time in this century.
fn since_1970(text: &str) -> Option<Timestamp> {
    let number: f64 = text.parse().ok()?;
    let mut micros = [1e6, 1e3, 1.0, 1e-3].into_iter().map(|unit| number * unit);
    Timestamp::from_microsecond(micros.find(|it| (9.5e14..4.1e15).contains(it))?.round() as i64)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_of(column: &[&str]) -> Result<String, String> {
        let mut order = Order::default();
        column.iter().for_each(|cell| order.learn(cell.as_bytes()));
        order.time(column[0].as_bytes()).map(|time| time.to_string())
    }

    #[test]
    fn every_spelling_gives_one_time() {
        for column in [
            &["2026-07-01T15:30:00+02:00"][..],
            &["2026-07-01 13:30:00"],
            &["2026-07-01T13:30"],
            &["2026/07/01 13:30:00.000 UTC"],
            &["01.07.2026 13:30"],
            &["1/7/2026 13:30", "13/7/2026"],
            &["7/1/26 1:30 PM", "7/13/26"],
            &["Jul 1, 2026, 1:30:00\u{202f}PM"],
            &["1 July 2026 13:30"],
            &["01-Jul-26 13:30"],
            &["1782912600"],
            &["1782912600000"],
        ] {
            assert_eq!(first_of(column).as_deref(), Ok("2026-07-01T13:30:00Z"), "{column:?}");
        }
        assert_eq!(first_of(&["2026-07-01"]).as_deref(), Ok("2026-07-01T00:00:00Z"));
    }

    #[test]
    fn a_doubtful_date_names_its_cause() {
        assert!(first_of(&["7/1/2026"]).unwrap_err().contains("day first or month first"));
        assert!(first_of(&["7/1/2026", "13/1/2026", "1/13/2026"]).unwrap_err().contains("both"));
        for cell in ["46204", "2026-02-30", "soon", "13:30", ":"] {
            assert!(first_of(&[cell]).unwrap_err().contains("is no time"), "{cell}");
        }
    }
}
