//! Money that may be negative, such as a profit or a saving.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::money::number_or_string;
use crate::{MoneyError, Usd};

/// A signed amount in the units of [`Usd`]. It is serialised only as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Balance(i128);

impl Balance {
    pub fn nearest(dollars: f64) -> Self {
        Self((dollars * Usd::UNITS_PER_DOLLAR as f64).round() as i128)
    }

    pub fn is_negative(self) -> bool {
        self.0 < 0
    }

    pub fn magnitude(self) -> Usd {
        Usd::from_units(self.0.unsigned_abs())
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / Usd::UNITS_PER_DOLLAR as f64
    }

    /// Divides the amount by `count`, rounding down. Returns `None` for a count of 0.
    pub fn per(self, count: u64) -> Option<Self> {
        self.0.checked_div_euclid(count.into()).map(Self)
    }
}

impl From<Usd> for Balance {
    fn from(amount: Usd) -> Self {
        Self(amount.units().try_into().unwrap_or(i128::MAX))
    }
}

impl Add for Balance {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Balance {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Sub for Balance {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for Balance {
    type Err = MoneyError;

    fn from_str(text: &str) -> Result<Self, MoneyError> {
        match text.strip_prefix('-') {
            Some(loss) => Ok(Self(0) - loss.parse::<Usd>()?.into()),
            None => text.parse::<Usd>().map(Self::from),
        }
    }
}

impl fmt::Display for Balance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_negative() { "-" } else { "" }, self.magnitude())
    }
}

impl Serialize for Balance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Balance {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_string(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_reads_back_and_zero_has_no_sign() {
        for (json, shown) in [("-1.5", "-1.5"), ("\"-0\"", "0"), ("-3", "-3"), ("2", "2")] {
            assert_eq!(serde_json::from_str::<Balance>(json).unwrap().to_string(), shown);
        }
        assert!("--1".parse::<Balance>().is_err());
    }
}
