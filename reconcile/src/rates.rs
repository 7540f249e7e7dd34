//! Finds the days on which a model's tokens were billed at another rate.
//!
//! Most bills count no tokens. There the evidence is steadiness: traffic that bypasses holdgate
//! varies from day to day, and a rate does not.

use holdgate_pricing::{Price, Rate};

use crate::bill::Part;
use crate::grid::Cell;

/// A figure that rounding leaves uncertain by `error` either way.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub(crate) value: f64,
    error: f64,
}

impl Estimate {
    /// The sum of `amount` over the sum of `base`, for `cells` together.
    fn of(
        cells: &[&Cell],
        amount: impl Fn(&Cell) -> f64,
        base: impl Fn(&Cell) -> f64,
    ) -> Option<Self> {
        let sum = |figure: &dyn Fn(&Cell) -> f64| cells.iter().map(|it| figure(it)).sum::<f64>();
        let base = Some(sum(&base)).filter(|base| *base > 0.0)?;
        Some(Self { value: sum(&amount) / base, error: sum(&Cell::slack) / base })
    }

    /// What was billed for each dollar that was metered.
    pub(crate) fn ratio(cells: &[&Cell]) -> Option<Self> {
        Self::of(cells, |it| it.billed.amount.as_f64(), |it| it.metered.cost.as_f64())
    }

    /// What was billed for each dollar of the bill's own list amounts.
    pub(crate) fn share_of_list(cells: &[&Cell]) -> Option<Self> {
        let list = |it: &Cell| it.billed.list_amount.unwrap_or_default().as_f64();
        let has_all = cells.iter().all(|it| it.billed.list_amount.is_some());
        Self::of(cells, |it| it.billed.amount.as_f64(), list).filter(|_| has_all)
    }

    /// The dollars that were billed for each million metered tokens of one kind.
    fn rate(cells: &[&Cell], part: Part) -> Option<Self> {
        let has = |part| cells.iter().any(|it| it.billed.parts.contains_key(&part));
        let tokens = |Cell { metered, .. }: &Cell| match part {
            Part::Output => metered.output_tokens,
            Part::CacheRead => metered.cache_read_tokens,
            _ => metered.input_tokens.saturating_sub(metered.cache_read_tokens),
        };
        let amount = |it: &Cell| it.billed.parts.get(&part).map_or(0.0, |sum| sum.as_f64());
        // The input here includes cache writes, which have a rate of their own.
        let is_known = has(part) && !(part == Part::Input && has(Part::CacheWrite));
        Self::of(cells, amount, |it| tokens(it) as f64 / 1e6).filter(|_| is_known)
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, error: self.error * factor }
    }

    pub(crate) fn admits(self, value: f64) -> bool {
        (self.value - value).abs() <= self.error
    }

    pub(crate) fn agrees_with(self, other: Self) -> bool {
        (self.value - other.value).abs() <= self.error + other.error
    }

    /// The figure with the fewest decimals that rounding allows.
    pub(crate) fn simplest(self) -> f64 {
        let rounded = |decimals| (self.value * 10f64.powi(decimals)).round() / 10f64.powi(decimals);
        (0..6).map(rounded).find(|it| self.admits(*it)).unwrap_or(rounded(6))
    }
}

/// The rates that `cells` were billed at, as far as the bill shows them, divided by `share`.
pub(crate) fn billed_price(cells: &[&Cell], share: f64) -> Price {
    let rate = |part| {
        let per_million = Estimate::rate(cells, part)?.times(1.0 / share).simplest();
        Some(Rate::from_units((per_million * 1e6).round() as u64))
    };
    let [input, cache_read, output] = [Part::Input, Part::CacheRead, Part::Output].map(rate);
    Price { input, cache_read, output, ..Price::default() }
}

/// What one cell says about its rate.
struct Signature {
    cost: f64,
    ratio: Option<Estimate>,
    rates: [Option<Estimate>; 3],
}

impl Signature {
    fn of(cell: &Cell) -> Self {
        let rates = [Part::Output, Part::Input, Part::CacheRead];
        Self {
            cost: cell.metered.cost.as_f64(),
            ratio: Estimate::ratio(&[cell]).filter(|it| it.value > 0.0),
            rates: rates.map(|part| Estimate::rate(&[cell], part)),
        }
    }

    fn has_the_rate_of(&self, other: &Self) -> bool {
        let agree = |a: Option<Estimate>, b: Option<Estimate>| Some(a?.agrees_with(b?));
        let [output, input, cached] = [0, 1, 2].map(|it| agree(self.rates[it], other.rates[it]));
        let parts_agree = output == Some(true) && input != Some(false) && cached != Some(false);
        agree(self.ratio, other.ratio).is_some_and(|ratios_agree| ratios_agree || parts_agree)
    }
}

/// Says for each of `differing`, which are cells of one model, whether its difference is one of
/// rate. `trusts_a_round_share` is whether a whole percentage off is evidence enough.
pub(crate) fn find(differing: &[&Cell], trusts_a_round_share: bool) -> Vec<bool> {
    let signatures: Vec<_> = differing.iter().map(|cell| Signature::of(cell)).collect();
    let is_rate = |(cell, own): (&&Cell, &Signature)| {
        let Some(ratio) = own.ratio else { return false };
        if let Some(agree) = cell.tokens_agree() {
            return agree;
        }
        // List prices that match the ledger prove that the tokens do.
        let list = cell.billed.list_amount.map(|it| (it.as_f64() - own.cost).abs());
        if list.is_some_and(|difference| difference <= cell.slack()) {
            return true;
        }
        let alike: Vec<_> = signatures.iter().filter(|it| own.has_the_rate_of(it)).collect();
        // Days of equal traffic would also agree if the same calls bypassed holdgate on each.
        let is_steady = alike.iter().any(|it| it.cost != own.cost)
            && alike.len() >= (differing.len() / 3).max(2);
        // Bypassing never lowers a bill, so there a whole percentage on all days is enough.
        let is_a_round_discount = ratio.value < 1.0
            && ratio.error < 0.001
            && ratio.admits((ratio.value * 100.0).round() / 100.0)
            && alike.len() == differing.len()
            && trusts_a_round_share;
        is_steady || is_a_round_discount
    };
    differing.iter().zip(&signatures).map(is_rate).collect()
}
