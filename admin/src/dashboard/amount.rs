//! An amount of money on a page. It stays exact until it is drawn, so that the amounts of a column
//! can agree on their decimals.

use std::fmt;

use holdgate_holdout::describe::{count, dollars};
use holdgate_pricing::Balance;

const CENTS: usize = 2;
/// How many decimals a column takes on beyond those of its largest amount, for its smaller ones.
const MOST_EXTRA_DECIMALS: usize = 3;

/// How the true figure stands to the amount, where some costs are unknown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bound {
    Exact,
    AtLeast,
    AtMost,
}

/// What the amounts of a column are, which decides how much their small ones matter.
#[derive(Clone, Copy)]
pub(super) enum Scale {
    /// Sums of money, for which cents will do once any of them reaches a dollar.
    Totals,
    /// The costs of single jobs, where a fraction of a cent can be the whole difference.
    UnitCosts,
}

#[derive(Clone, Copy)]
pub(super) struct Amount {
    usd: Balance,
    bound: Bound,
    decimals: usize,
}

/// The decimals of an amount that stands alone: cents, or three digits below a dollar.
fn own_decimals(usd: Balance) -> usize {
    dollars(Some(usd.magnitude())).split_once('.').map_or(CENTS, |(_, decimals)| decimals.len())
}

impl Amount {
    pub(super) fn new(usd: Balance, bound: Bound) -> Self {
        Self { usd, bound, decimals: own_decimals(usd) }
    }

    pub(super) fn at_least(self) -> Self {
        Self { bound: Bound::AtLeast, ..self }
    }

    /// Gives all of `amounts` the same decimals.
    pub(super) fn share_decimals(amounts: Vec<&mut Self>, scale: Scale) {
        let largest = amounts.iter().map(|it| it.usd.magnitude()).max().unwrap_or_default();
        let finest = amounts.iter().map(|it| own_decimals(it.usd)).max().unwrap_or(CENTS);
        let decimals = match (own_decimals(largest.into()), scale) {
            (CENTS, Scale::Totals) => CENTS,
            (CENTS, Scale::UnitCosts) => finest.min(2 * CENTS),
            (own, _) => finest.min(own + MOST_EXTRA_DECIMALS),
        };
        amounts.into_iter().for_each(|amount| amount.decimals = decimals);
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { usd, bound, decimals } = *self;
        let (size, sign) = (usd.magnitude(), if usd.is_negative() { "-" } else { "" });
        let step = 0.1f64.powi(decimals as i32);
        // What would round to nothing must not pass for nothing.
        if size.as_f64() > 0.0 && size.as_f64() <= step / 2.0 {
            let (relation, sign, shown) = match (bound, usd.is_negative()) {
                (Bound::AtLeast, false) => (">", "", 0.0),
                (Bound::AtMost, true) => ("<", "", 0.0),
                (_, false) => ("<", "", step),
                (_, true) => (">", "-", step),
            };
            return write!(f, "{relation}\u{a0}{sign}${shown:.decimals$}");
        }
        f.write_str(match bound {
            Bound::Exact => "",
            Bound::AtLeast => "≥\u{a0}",
            Bound::AtMost => "≤\u{a0}",
        })?;
        if decimals == own_decimals(usd) {
            return write!(f, "{sign}{}", dollars(Some(size)));
        }
        let digits = format!("{:.decimals$}", size.as_f64());
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        write!(f, "{sign}${}.{fraction}", whole.parse().map_or(whole.into(), count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(amounts: &[f64], bound: Bound, scale: Scale) -> String {
        let mut amounts: Vec<_> =
            amounts.iter().map(|it| Amount::new(Balance::nearest(*it), bound)).collect();
        Amount::share_decimals(amounts.iter_mut().collect(), scale);
        amounts.iter().map(|it| it.to_string().replace('\u{a0}', "")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_column_shares_its_decimals_and_shows_no_cost_as_free() {
        for (amounts, bound, wanted) in [
            (&[1234.5, 0.126, 0.0][..], Bound::Exact, "$1,234.50 $0.13 $0.00"),
            (&[0.5, 0.00123, 0.0], Bound::Exact, "$0.50000 $0.00123 $0.00000"),
            (&[0.012346, 0.00123], Bound::Exact, "$0.01235 $0.00123"),
            (&[0.5, 1e-9], Bound::Exact, "$0.500000 <$0.000001"),
            (&[-12.0, 0.004, -0.004], Bound::Exact, "-$12.00 <$0.01 >-$0.01"),
            (&[3.0, 0.004], Bound::AtLeast, "≥$3.00 >$0.00"),
            (&[3.0, -0.004], Bound::AtMost, "≤$3.00 <$0.00"),
            (&[0.0, 0.0], Bound::Exact, "$0.00 $0.00"),
        ] {
            assert_eq!(column(amounts, bound, Scale::Totals), wanted);
        }
        assert_eq!(column(&[1200.5, 0.007], Bound::Exact, Scale::UnitCosts), "$1,200.5000 $0.0070");
        assert_eq!(column(&[12.5, 3.0], Bound::Exact, Scale::UnitCosts), "$12.50 $3.00");
    }
}
