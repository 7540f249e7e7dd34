//! One-sided confidence radii that hold at all looks together, and the guard against
//! underestimating a small sample's variance.

use crate::rules::Rules;

/// Pseudo-observations added to a sum of squares, so that a lucky streak does not pass as low
/// variance. That risk grows as the arms' sizes part.
pub(crate) fn guard(control: f64, candidate: f64) -> f64 {
    2.0 + 8.0 * (candidate - control).abs() / (candidate + control)
}

/// A variance in two parts, which shrink at different speeds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Variance {
    pub(crate) sampling: f64,
    pub(crate) guard: f64,
}

impl Variance {
    pub(crate) fn total(self) -> f64 {
        self.sampling + self.guard
    }

    /// The variance with `growth` times as many units like these.
    pub(crate) fn grown(self, growth: f64) -> Self {
        Self { sampling: self.sampling / growth, guard: self.guard / growth / growth }
    }

    /// The variance of the estimate divided by `rate`.
    pub(crate) fn divided_by(self, rate: f64) -> Self {
        Self { sampling: self.sampling / (rate * rate), guard: self.guard / (rate * rate) }
    }
}

/// The share of the margin that [`wald`] never falls below, however large the sample.
pub(crate) const WALD_FLOOR: f64 = 0.4;

/// Wald's sequential likelihood-ratio boundary between differences of −margin and −0.2·margin.
pub(crate) fn wald(variance: f64, rules: &Rules) -> f64 {
    variance * rules.evidence_needed() / (0.8 * rules.margin) + WALD_FLOOR * rules.margin
}

/// The margin at which `diff` less [`wald`] is exactly that margin below 0. Any wider one passes.
pub(crate) fn passing_margin(diff: f64, variance: f64, rules: &Rules) -> f64 {
    let (square, constant) = (1.0 - WALD_FLOOR, variance * rules.evidence_needed() / 0.8);
    ((diff * diff + 4.0 * square * constant).sqrt() - diff) / (2.0 * square)
}

/// Robbins's normal-mixture boundary, for an effect of unknown size around `scale`.
pub(crate) fn mixture(variance: f64, scale: f64, level: f64) -> f64 {
    if variance == 0.0 {
        return 0.0;
    }
    let spread = scale * scale / variance;
    let evidence = ((1.0 + spread).sqrt() / (2.0 * level)).ln_1p();
    (2.0 * variance * (1.0 + 1.0 / spread) * evidence).sqrt()
}

/// Stands for infinity, which JSON cannot hold.
pub(crate) const HUGE: f64 = 1e300;

/// `value` within ±`limit`; `otherwise` if it is not a number.
pub(crate) fn clip(value: f64, limit: f64, otherwise: f64) -> f64 {
    if value.is_nan() { otherwise } else { value.clamp(-limit, limit) }
}
