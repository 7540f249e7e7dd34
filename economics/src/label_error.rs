//! What a judge's wrong labels do to cost per success, and how many labels it takes to know.
//!
//! `rate` is the true success rate. `slack` is how far a figure is inside its limit:
//! limit ÷ figure − 1. Both must be corrected values, not the judge's own.

/// The normal quantile of a two-sided 95% interval.
pub(crate) const Z: f64 = 1.96;
/// How often a typical judge disagrees with people, for use where that has not been measured.
pub const USUAL_DISAGREEMENT: f64 = 0.15;

/// How much cost per success is overstated when a net share of jobs is wrongly rejected. Negative
/// shares, for a lenient judge, give an understatement.
pub fn inflation(rate: f64, wrongly_rejected: f64) -> Option<f64> {
    (wrongly_rejected < rate).then(|| wrongly_rejected / (rate - wrongly_rejected))
}

/// The net bias that would use up the slack.
pub fn tolerable_net_bias(rate: f64, slack: f64) -> f64 {
    rate * slack / (1.0 + slack)
}

/// The net bias that would use up a net value per job.
pub fn bias_that_flips_value(net_value: f64, highest_value: f64) -> f64 {
    net_value / highest_value
}

pub fn standard_error(net_bias: f64, disagreement: f64, labels: f64) -> f64 {
    ((disagreement - net_bias * net_bias).max(0.0) / labels).sqrt()
}

/// The labels needed for a 95% interval of half the tolerable bias on each side; `None` if no bias
/// is tolerable.
pub fn labels_needed(tolerable_net_bias: f64, disagreement: f64) -> Option<u64> {
    let labels = (Z * Z * disagreement / (tolerable_net_bias / 2.0).powi(2)).ceil();
    (labels < 1e15).then_some(labels as u64)
}

/// Corrects a judged rate, following Rogan and Gladen (1978). Returns `None` for a judge within 0.1
/// of a coin flip, whose correction would multiply every error by ten or more.
pub fn true_rate(judged_rate: f64, sensitivity: f64, specificity: f64) -> Option<f64> {
    let skill = sensitivity + specificity - 1.0;
    (skill > 0.1 + 1e-9).then(|| ((judged_rate + specificity - 1.0) / skill).clamp(0.0, 1.0))
}
