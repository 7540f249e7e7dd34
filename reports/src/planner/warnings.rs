//! What is wrong with a plan, and what to change.

use holdgate_holdout::Rules;
use holdgate_holdout::describe::{count, dollars, planned_percent};

use super::{Forecast, History};

/// Stands in for a reasonable time where the traffic is unknown.
const REASONABLE_UNITS: u64 = 50_000;

#[derive(Default)]
pub(crate) struct Warnings {
    /// Why a verdict may not come in reasonable time.
    pub(crate) pace: Vec<String>,
    /// A warning that `max_job_cost` cuts off ordinary jobs.
    pub(crate) cap: Option<String>,
    /// What would keep a candidate from answering the route's calls.
    pub(crate) obstacles: Vec<String>,
}

impl Warnings {
    /// Collects a forecast's warnings. `days` is the time that the traffic takes to give a verdict,
    /// apart from `min_duration`.
    pub(super) fn new(forecast: &Forecast, rules: &Rules, days: Option<f64>) -> Self {
        let pace =
            [forecast.too_slow(rules, days), forecast.too_short(), forecast.cost_warning(rules)];
        let cap = forecast.history.as_ref().and_then(|history| low_cap(rules, history));
        Self { pace: pace.into_iter().flatten().collect(), cap, obstacles: Vec::new() }
    }

    pub(crate) fn into_sentences(self) -> Vec<String> {
        self.obstacles.into_iter().chain(self.cap).chain(self.pace).collect()
    }
}

fn low_cap(rules: &Rules, history: &History) -> Option<String> {
    let (cap, mean) = rules.max_job_cost.zip(history.cost_per_job_usd)?;
    (cap <= mean).then(|| {
        format!(
            "`max_job_cost` ({}) is no more than the route's mean job costs ({}). A job that has \
             spent the cap gets 402 for its further calls, in every arm, control included. {} would \
             cut off at most 1% of jobs.",
            dollars(Some(cap)),
            dollars(Some(mean)),
            dollars(history.suggested_max_job_cost_usd)
        )
    })
}

impl Forecast {
    fn too_slow(&self, rules: &Rules, days: Option<f64>) -> Option<String> {
        let (units, limit) = (count(self.expected_units), self.within_days);
        let remedies = [
            (rules.share * (rules.candidates + 1) as f64 - 1.0).abs() > 0.1,
            rules.reporting_rate < 0.9,
        ];
        let advice = match remedies {
            [true, true] => ", bring `share` nearer an even split, or report more outcomes",
            [true, false] => ", or bring `share` nearer an even split",
            [false, true] => ", or report more outcomes",
            [false, false] => "",
        };
        let Some(days) = days else {
            return (self.expected_units > REASONABLE_UNITS).then(|| {
                format!(
                    "A verdict needs about {units} units. Unless the route has that traffic, widen \
                     `margin`{advice}."
                )
            });
        };
        (days > limit).then(|| {
            let margin = match self.smallest_margin {
                Some(margin) => format!("widen `margin` to {margin}"),
                None => "send more traffic (no `margin` is wide enough)".into(),
            };
            format!(
                "A verdict needs about {units} units, which is {} days of this traffic. To finish \
                 in {limit} days, {margin}{advice}.",
                count(days.ceil() as u64)
            )
        })
    }

    fn too_short(&self) -> Option<String> {
        (self.max_units < self.expected_units).then(|| {
            format!(
                "`max_units` ({}) is below the {} units that an equally good candidate needs on \
                 average. Raise it, or widen `margin`.",
                count(self.max_units),
                count(self.expected_units)
            )
        })
    }

    fn cost_warning(&self, rules: &Rules) -> Option<String> {
        let saving = self.expected_saving?;
        let (expected, required) = (100.0 * saving, planned_percent(rules.min_saving));
        if saving <= rules.min_saving {
            return Some(format!(
                "The expected saving, {expected:.0}%, is not above the required {required}%. Lower \
                 `min_saving`, or try a cheaper candidate."
            ));
        }
        let units = self.cost_gate_units.filter(|units| *units > self.expected_units)?;
        let advice = match units > self.max_units {
            true => "Raise `max_units` above that, or lower",
            false => "To hasten it, lower",
        };
        Some(format!(
            "The cost gate is the slower one: at a saving of {expected:.0}% it needs about {} \
             units. {advice} `min_saving` or `max_job_cost`.",
            count(units)
        ))
    }
}
