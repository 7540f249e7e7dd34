//! Money, counted in whole units of 10⁻¹² USD.
//!
//! Integers keep a total equal to the sum of its calls in any order. Floats are for statistics.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const USD_DECIMALS: u32 = 12;
/// A price per million tokens has six decimals fewer than a price per token.
const RATE_DECIMALS: u32 = 6;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MoneyError {
    #[error("`{0}` is not an amount; write a decimal number of US dollars, such as 0.15")]
    NotANumber(String),
    #[error("`{0}` is negative; an amount must be 0 or more")]
    Negative(String),
    #[error("`{0}` is more than a billion dollars")]
    TooLarge(String),
    #[error("`{0}` is more than $10,000 per million tokens; prices are in USD per million tokens")]
    RateTooHigh(String),
    #[error(
        "`{0}` has more than six decimals; prices are in USD per million tokens, not per token"
    )]
    RateTooFine(String),
}

/// An amount that is never negative. JSON holds it as a decimal string, binary formats as units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usd(u128);

impl Usd {
    pub const ZERO: Self = Self(0);
    pub const UNITS_PER_DOLLAR: u128 = 10u128.pow(USD_DECIMALS);

    pub const fn from_units(units: u128) -> Self {
        Self(units)
    }

    pub const fn from_dollars(dollars: u64) -> Self {
        Self(dollars as u128 * Self::UNITS_PER_DOLLAR)
    }

    /// The nearest amount to a statistical figure; 0 for one that is negative or not a number.
    pub fn nearest(dollars: f64) -> Self {
        Self((dollars * Self::UNITS_PER_DOLLAR as f64).round() as u128)
    }

    pub const fn units(self) -> u128 {
        self.0
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / Self::UNITS_PER_DOLLAR as f64
    }

    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Reads decimal text, with or without an exponent, and rounds it to the nearest unit.
impl FromStr for Usd {
    type Err = MoneyError;

    fn from_str(text: &str) -> Result<Self, MoneyError> {
        let amount = if is_vanishing(text) { Decimal::ZERO } else { decimal(text)? };
        if amount > Decimal::from(1_000_000_000) {
            return Err(MoneyError::TooLarge(excerpt(text)));
        }
        Ok(Self(scaled(amount, USD_DECIMALS)))
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0, USD_DECIMALS)
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_u128(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            number_or_string(deserializer)
        } else {
            u128::deserialize(deserializer).map(Self)
        }
    }
}

/// The price of one token, in units of [`Usd`]. Its text form is dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(u64);

impl Rate {
    pub const fn from_units(units_per_token: u64) -> Self {
        Self(units_per_token)
    }

    pub const fn units(self) -> u64 {
        self.0
    }

    /// Exact, and cannot overflow: both factors fit in 64 bits.
    pub fn cost(self, tokens: u64) -> Usd {
        Usd(u128::from(self.0) * u128::from(tokens))
    }
}

/// Reads dollars per million tokens. It refuses a price that is too fine or too high, as both
/// suggest the wrong unit.
impl FromStr for Rate {
    type Err = MoneyError;

    fn from_str(text: &str) -> Result<Self, MoneyError> {
        let price = decimal(text)?;
        if price.normalize().scale() > RATE_DECIMALS {
            return Err(MoneyError::RateTooFine(excerpt(text)));
        }
        if price > Decimal::from(10_000) {
            return Err(MoneyError::RateTooHigh(excerpt(text)));
        }
        Ok(Self(scaled(price, RATE_DECIMALS) as u64))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0.into(), RATE_DECIMALS)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_string(deserializer)
    }
}

fn decimal(text: &str) -> Result<Decimal, MoneyError> {
    let amount = if text.contains(['e', 'E']) {
        Decimal::from_scientific_lossy(text)
    } else {
        Decimal::from_str(text)
    };
    match amount {
        Ok(amount) if amount < Decimal::ZERO => Err(MoneyError::Negative(excerpt(text))),
        Ok(amount) => Ok(amount),
        Err(_) => Err(MoneyError::NotANumber(excerpt(text))),
    }
}

/// Whether the exponent is below what a `Decimal` holds, and the amount far below one unit. OpenAI
/// writes nothing as `0E-6176`.
fn is_vanishing(text: &str) -> bool {
    let Some((digits, exponent)) = text.split_once(['e', 'E']) else { return false };
    exponent.parse::<i32>().is_ok_and(|it| it < -28)
        && decimal(digits).is_ok_and(|it| it < Decimal::from(1_000_000_000))
}

fn excerpt(text: &str) -> String {
    text.chars().take(40).collect()
}

/// Rounds `amount` to whole units of `decimals` places. Callers bound it first, so that the
/// rescaled mantissa fits.
fn scaled(amount: Decimal, decimals: u32) -> u128 {
    let mut rounded =
        amount.round_dp_with_strategy(decimals, RoundingStrategy::MidpointAwayFromZero);
    rounded.rescale(decimals);
    rounded.mantissa().unsigned_abs()
}

fn write_scaled(f: &mut fmt::Formatter<'_>, units: u128, decimals: u32) -> fmt::Result {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals as usize));
    f.write_str(if whole.is_empty() { "0" } else { whole })?;
    let shown = fraction.trim_end_matches('0');
    if !shown.is_empty() {
        f.write_str(".")?;
        (fraction.len()..decimals as usize).try_for_each(|_| f.write_str("0"))?;
    }
    f.write_str(shown)
}

pub(crate) fn number_or_string<'de, D: Deserializer<'de>, T: FromStr<Err = MoneyError>>(
    deserializer: D,
) -> Result<T, D::Error> {
    struct Amount<T>(std::marker::PhantomData<T>);

    impl<T: FromStr<Err = MoneyError>> de::Visitor<'_> for Amount<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an amount in US dollars, as a number or a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }

        // A float prints as the shortest text that reads back the same, which is what was typed.
        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    deserializer.deserialize_any(Amount(std::marker::PhantomData))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_to_the_nearest_unit() {
        for (text, units) in [
            ("0.00042", 420_000_000),
            ("12", 12_000_000_000_000),
            ("4.2e-4", 420_000_000),
            ("0.00030000000000000003", 300_000_000),
            ("0.0000000000005", 1),
            ("3.0000000000000004e-14", 0),
            ("-0", 0),
            ("0E-6176", 0),
            ("0.123456789012345678901234567890", 123_456_789_012),
            ("1.234567890123456789012345678901234E-7", 123_457),
        ] {
            assert_eq!(text.parse(), Ok(Usd(units)), "{text}");
        }
        for text in ["", "free", "-0.01", "1e10", "1e400", "NaN", "1e-4294967295"] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_print_without_padding_and_read_back() {
        for (units, text) in [(0, "0"), (1, "0.000000000001"), (81_493_991_600_000, "81.4939916")] {
            assert_eq!(Usd(units).to_string(), text);
            assert_eq!(serde_json::from_str::<Usd>(&format!("\"{text}\"")).unwrap(), Usd(units));
            assert_eq!(
                postcard::from_bytes::<Usd>(&postcard::to_stdvec(&Usd(units)).unwrap()).unwrap(),
                Usd(units)
            );
        }
    }

    #[test]
    fn a_price_in_the_wrong_unit_is_refused() {
        assert_eq!(serde_json::from_str::<Rate>("0.0375").unwrap(), Rate(37_500));
        assert!(matches!("2000000".parse::<Rate>(), Err(MoneyError::RateTooHigh(_))));
        assert!(matches!("0.00000015".parse::<Rate>(), Err(MoneyError::RateTooFine(_))));
    }

    #[test]
    fn token_cost_is_exact_past_64_bits() {
        assert_eq!(Rate(2).cost(u64::MAX), Usd((1 << 65) - 2));
    }
}
