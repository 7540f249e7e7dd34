//! SVG charts. Positions are percentages, so a chart fits any width while its text keeps its size.

mod frontier;
mod gate;
mod spend;

use askama::Template;
use askama::filters::HtmlSafe;

pub(super) use self::frontier::Frontier;
pub(super) use self::gate::{Gate, Intervals, Narrowing};
pub(super) use self::spend::SpendChart;

const ABOUT_THIS_MANY_TICKS: f64 = 5.0;

#[derive(Clone, Copy)]
struct Scale {
    low: f64,
    high: f64,
}

struct Tick {
    at: f64,
    text: String,
}

#[derive(Template)]
#[template(path = "charts/axes.html")]
struct Axes {
    across: Vec<Tick>,
    up: Vec<Tick>,
}

impl HtmlSafe for Axes {}

impl Scale {
    /// A scale that covers `values`, with a tenth to spare on each side.
    fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|it| it.is_finite());
        let ends = finite.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or_default();
        let spare = if high > low { (high - low) / 10.0 } else { low.abs().max(0.1) / 10.0 };
        Self { low: low - spare, high: high + spare }
    }

    fn from_zero(high: f64) -> Self {
        Self { low: 0.0, high: if high > 0.0 { high } else { 1.0 } }
    }

    /// The position of `value` in percent from the left, which may lie outside the chart.
    fn beyond(self, value: f64) -> f64 {
        let percent = 100.0 * (value - self.low) / (self.high - self.low);
        (percent.clamp(-1e4, 1e4) * 100.0).round() / 100.0
    }

    fn across(self, value: f64) -> f64 {
        self.beyond(value).clamp(0.0, 100.0)
    }

    /// The position of `value` in percent from the top.
    fn down(self, value: f64) -> f64 {
        self.flipped().across(value)
    }

    fn flipped(self) -> Self {
        Self { low: self.high, high: self.low }
    }

    /// Places ticks at multiples of 1, 2 or 5 times a power of ten.
    fn ticks(self, name: impl Fn(f64) -> String) -> Vec<Tick> {
        let (low, high) = (self.low.min(self.high), self.low.max(self.high));
        let rough = (high - low) / (ABOUT_THIS_MANY_TICKS + 1.0);
        let power = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|it| it * power);
        let step = steps.into_iter().find(|it| *it >= rough).unwrap_or(10.0 * power);
        let values = (0..10).map(|nth| ((low / step).ceil() + f64::from(nth)) * step);
        let ticks = values.take_while(|value| *value <= high);
        ticks.map(|value| Tick { at: self.across(value), text: name(value) }).collect()
    }
}

fn dollar_tick(value: f64) -> String {
    match value {
        1e6.. => format!("${}M", short(value / 1e6)),
        1e3.. => format!("${}k", short(value / 1e3)),
        0.01..1.0 if short(value).len() < 4 => format!("${value:.2}"),
        _ => format!("${}", short(value)),
    }
}

/// Formats a number without floating-point noise or trailing zeros.
fn short(value: f64) -> String {
    format!("{value:.9}").trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_stay_inside_even_a_degenerate_scale() {
        for (scale, want) in [
            (Scale::from_zero(43.0), "$0 $10 $20 $30 $40"),
            (Scale::from_zero(0.7), "$0 $0.20 $0.40 $0.60"),
            (Scale::from_zero(0.0), "$0 $0.20 $0.40 $0.60 $0.80 $1"),
            (Scale::around([2500.0, f64::NAN]), "$2.3k $2.4k $2.5k $2.6k $2.7k"),
        ] {
            let ticks = scale.ticks(dollar_tick);
            assert!(ticks.iter().all(|tick| (0.0..=100.0).contains(&tick.at)));
            assert_eq!(ticks.into_iter().map(|it| it.text).collect::<Vec<_>>().join(" "), want);
        }
    }
}
