//! Formats figures as text. Rounding never makes a gate's figures seem to contradict its state.

use holdgate_pricing::Usd;

use crate::cost::CostGate;
use crate::quality::QualityGate;
use crate::rules::Rules;
use crate::verdict::Verdict;

const MOST_DECIMALS: usize = 9;

impl Verdict {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Adopt => "Adopt",
            Self::RejectQuality => "Do not adopt: quality is worse",
            Self::RejectCost => "Do not adopt: the saving is too small",
            Self::Inconclusive => "Ended without a decision",
            Self::InsufficientEvidence => "Not enough evidence",
            Self::Incomplete => "The data is incomplete",
        }
    }
}

impl QualityGate {
    /// Formats the difference and its interval, such as `-1.2 points [-17.9, +13.7]`.
    pub fn describe(&self, rules: &Rules) -> String {
        self.value_and_interval(rules).join(" ")
    }

    pub fn value_and_interval(&self, rules: &Rules) -> [String; 2] {
        let [diff, lower, upper] =
            [(self.diff, -rules.margin), (self.lower, -rules.margin), (self.upper, 0.0)]
                .map(|(value, threshold)| signed(percent_beside(value, threshold)));
        [format!("{diff} points"), format!("[{lower}, {upper}]")]
    }
}

impl CostGate {
    /// Formats the saving and its interval, such as `88.7% [63.8, 92.1]`.
    pub fn describe(&self, rules: &Rules) -> String {
        self.value_and_interval(rules).map_or("undefined".into(), |parts| parts.join(" "))
    }

    /// Formats the saving and its interval separately, or returns `None` if the saving is
    /// undefined.
    pub fn value_and_interval(&self, rules: &Rules) -> Option<[String; 2]> {
        let (saving, lower, upper) = (self.saving?, self.lower?, self.upper?);
        let [lower, upper] = [lower, upper].map(|bound| percent_beside(bound, rules.min_saving));
        Some([format!("{}%", percent(saving, 1)), format!("[{lower}, {upper}]")])
    }
}

/// Formats a percentage with one decimal, or as many as show which side of `threshold` it is on.
fn percent_beside(value: f64, threshold: f64) -> String {
    let shown = |value, decimals| percent(value, decimals).parse::<f64>().ok();
    let shows_side = |decimals: &usize| {
        shown(value, *decimals).partial_cmp(&shown(threshold, MOST_DECIMALS))
            == value.partial_cmp(&threshold)
    };
    // A value that differs from its threshold only in a float's last bits reads as the threshold.
    let is_whole = |decimals: &usize| shown(value, *decimals) == shown(value, MOST_DECIMALS);
    let decimals = (1..MOST_DECIMALS).find(|it| shows_side(it) || is_whole(it));
    percent(value, decimals.unwrap_or(MOST_DECIMALS))
}

fn percent(value: f64, decimals: usize) -> String {
    let value = value * 100.0;
    if value.abs() >= 1e9 {
        return format!("{value:.1e}");
    }
    let text = format!("{value:.decimals$}");
    if text.bytes().any(|digit| matches!(digit, b'1'..=b'9')) {
        text
    } else {
        text.replace('-', "")
    }
}

/// A value from the plan, in percent, as short as the user wrote it.
pub fn planned_percent(value: f64) -> String {
    percent(value, MOST_DECIMALS).trim_end_matches('0').trim_end_matches('.').into()
}

/// Formats a count with commas between thousands.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Formats a rate, such as `79.6%`.
pub fn rate(value: Option<f64>) -> String {
    value.map_or("undefined".into(), |value| format!("{}%", percent(value, 1)))
}

/// A difference of rates, such as `+4.5 points`.
pub fn points(value: Option<f64>) -> String {
    value.map_or("undefined".into(), |value| format!("{} points", signed(percent(value, 1))))
}

fn signed(number: String) -> String {
    if number.starts_with('-') { number } else { format!("+{number}") }
}

/// Formats an amount to the cent, or to three significant digits below a dollar.
pub fn dollars(amount: Option<Usd>) -> String {
    let Some(amount) = amount else { return "undefined".into() };
    let value = amount.as_f64();
    if value > 0.0 && value < 1.0 {
        let decimals = (2.0 - value.log10().floor()) as usize;
        return format!("${value:.decimals$}");
    }
    let cents = (value * 100.0).round() as u64;
    format!("${}.{:02}", count(cents / 100), cents % 100)
}
