//! A length of time as people write it: `30s`, `2h 15m`, `7d`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const MICROS_PER_DAY: u64 = 86_400_000_000;
const MOST_DAYS: u64 = 3660;

/// A length of time in whole microseconds, up to ten years. A day is 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span(u64);

impl Span {
    /// Stands for a key that was left out. No text parses to it.
    pub(crate) const UNSTATED: Self = Self(u64::MAX);

    pub const fn from_secs(seconds: u32) -> Self {
        Self(seconds as u64 * 1_000_000)
    }

    pub const fn micros(self) -> i64 {
        self.0 as i64
    }

    pub const fn duration(self) -> Duration {
        Duration::from_micros(self.0)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| u64::try_from(duration.as_micros()).ok())
            .filter(|micros| *micros <= MOST_DAYS * MICROS_PER_DAY)
            .map(Self)
            .ok_or_else(|| {
                format!("`{text}` is no length of time; write one such as `30s`, `2h 15m` or `7d`")
            })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = SignedDuration::from_micros((self.0 % MICROS_PER_DAY) as i64);
        match self.0 / MICROS_PER_DAY {
            0 => write!(f, "{rest:#}"),
            days if rest.is_zero() => write!(f, "{days}d"),
            days => write!(f, "{days}d {rest:#}"),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Span;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a length of time in quotes, such as \"30s\", \"1h\" or \"7d\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_back_as_written() {
        for (text, shown) in
            [("1h", "1h"), ("90 Minutes", "1h 30m"), ("1w", "7d"), ("25h", "1d 1h"), ("5ms", "5ms")]
        {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.to_string(), shown);
            assert_eq!(shown.parse(), Ok(span));
        }
        for bad in ["", "60", "-1h", "1 month", "4000d"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }
}
