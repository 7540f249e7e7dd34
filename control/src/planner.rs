//! How long a test will take, from stated rates or from a route's own jobs.

mod history;

use holdgate_holdout::describe::{count, planned_percent};
use holdgate_holdout::{Labels, MissingOutcome, Rules, cost_gate_units, size, smallest_margin};
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::history::History;
use crate::Control;
use crate::decision::State;
use crate::error::{ControlError, Result};

/// A test that is expected to take longer draws a warning.
const REASONABLE_DAYS: f64 = 30.0;
/// Stands in for that where the traffic is unknown.
const REASONABLE_UNITS: u64 = 50_000;
const USUAL_MIN_SAVING: f64 = 0.2;

/// Rates that are left out come from the route's recent jobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    /// The most quality may drop, absolute.
    pub margin: f64,
    pub route: Option<String>,
    /// Control's success rate.
    pub rate: Option<f64>,
    /// The share of units that get an outcome.
    pub reporting_rate: Option<f64>,
    /// Where a judge gives the outcomes: the share of jobs that people label.
    pub audit_rate: Option<f64>,
    /// Units a day, over all arms.
    pub per_day: Option<f64>,
    /// Of units, to each candidate.
    pub share: Option<f64>,
    /// How many candidates; 1 by default.
    pub candidates: Option<usize>,
    pub alpha: Option<f64>,
    pub missing_outcome: Option<MissingOutcome>,
    /// The time that `smallest_margin` is for; 30 by default.
    pub days: Option<f64>,
    /// 0.2 by default.
    pub min_saving: Option<f64>,
    /// With `route`: the saving you expect, for the cost gate.
    pub saving: Option<f64>,
    /// With `route`: a `provider/model` whose prices give that saving.
    pub candidate: Option<String>,
    #[param(value_type = Option<String>)]
    pub max_job_cost: Option<Usd>,
}

/// Units are those of control and one candidate together.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    /// The mean time for an equally good candidate to pass the quality gate.
    pub expected_units: u64,
    pub max_units: u64,
    /// With `audit_rate`: the human labels among `expected_units`.
    pub expected_labels: Option<u64>,
    pub days: Option<f64>,
    pub max_days: Option<f64>,
    /// The smallest margin that this traffic settles in `within_days`.
    pub smallest_margin: Option<f64>,
    pub within_days: f64,
    pub rate: f64,
    pub reporting_rate: f64,
    pub per_day: Option<f64>,
    pub expected_saving: Option<f64>,
    /// When the cost gate would pass at that saving.
    pub cost_gate_units: Option<u64>,
    pub history: Option<History>,
    pub warnings: Vec<String>,
}

impl Question {
    /// From the stated rates alone.
    pub fn forecast(&self) -> Result<Forecast> {
        if self.saving.is_some() || self.candidate.is_some() {
            return Err(ControlError::BadValue(
                "`saving` and `candidate` need a `route`, whose jobs show how costs vary".into(),
            ));
        }
        self.forecast_with(None, None)
    }

    fn forecast_with(&self, history: Option<History>, saving: Option<f64>) -> Result<Forecast> {
        let bad = |problem: &str| ControlError::BadValue(problem.into());
        let is_positive = |value: Option<f64>| value.is_none_or(|it| it > 0.0 && it.is_finite());
        if !is_positive(self.per_day) || !is_positive(self.days) {
            return Err(bad("`per_day` and `days` must be above 0"));
        }
        if !is_positive(self.audit_rate) {
            return Err(bad("`audit_rate` must be above 0: a judge alone never gives a verdict"));
        }
        if saving.is_some_and(|saving| !saving.is_finite() || saving > 1.0) {
            return Err(bad("`saving` must be at most 1; write 60% as 0.6"));
        }
        let seen = history.as_ref();
        let min_saving = self.min_saving.unwrap_or(USUAL_MIN_SAVING);
        let defaults = Rules::new(self.margin, min_saving, self.candidates.unwrap_or(1));
        let rules = Rules {
            base_rate: (self.rate.or(seen.and_then(|it| it.success_rate))).ok_or_else(|| {
                bad(match self.route {
                    Some(_) => {
                        "the route has under 20 recent outcomes; give `rate`, its success rate"
                    }
                    None => {
                        "give `rate`, control's success rate, or a `route` with 20 recent outcomes"
                    }
                })
            })?,
            reporting_rate: (self.reporting_rate.or(seen.and_then(|it| it.reporting_rate)))
                .unwrap_or(defaults.reporting_rate),
            share: self.share.unwrap_or(defaults.share),
            alpha: self.alpha.unwrap_or(defaults.alpha),
            missing_outcome: self.missing_outcome.unwrap_or_default(),
            max_job_cost: self.max_job_cost,
            labels: self
                .audit_rate
                .map_or(defaults.labels, |audit_rate| Labels::AuditedJudge { audit_rate }),
            ..defaults
        };
        rules.check().map_err(|error| bad(&error.to_string().replace("`base_rate`", "`rate`")))?;
        let per_day = self.per_day.or(seen.and_then(|it| it.jobs_per_day));
        Ok(Forecast::new(&rules, per_day, self.days.unwrap_or(REASONABLE_DAYS), saving, history))
    }
}

impl Forecast {
    fn new(
        rules: &Rules,
        per_day: Option<f64>,
        within_days: f64,
        expected_saving: Option<f64>,
        history: Option<History>,
    ) -> Self {
        let size = size(rules);
        // Other candidates' units do nothing for this comparison.
        let useful = 1.0 - (rules.candidates as f64 - 1.0) * rules.share;
        let days = |units: u64| per_day.map(|per_day| units as f64 / (per_day * useful));
        let units_in_time = per_day.map(|per_day| (per_day * useful * within_days) as u64);
        let cost = history.as_ref().filter(|it| it.cost_per_job_usd.is_some()).zip(expected_saving);
        let mut forecast = Self {
            expected_units: size.expected_units,
            max_units: size.max_units,
            expected_labels: (rules.audit_rate().filter(|rate| *rate > 0.0))
                .map(|rate| (rate * size.expected_units as f64).ceil() as u64),
            days: days(size.expected_units),
            max_days: days(size.max_units),
            smallest_margin: (units_in_time.and_then(|units| smallest_margin(rules, units)))
                .map(|margin| (margin * 1000.0).ceil() / 1000.0),
            within_days,
            rate: rules.base_rate,
            reporting_rate: rules.reporting_rate,
            per_day,
            expected_saving,
            cost_gate_units: cost.and_then(|(it, saving)| cost_gate_units(rules, &it.sums, saving)),
            history,
            warnings: Vec::new(),
        };
        let warnings =
            [forecast.too_slow(rules), forecast.too_short(), forecast.cost_warning(rules)];
        forecast.warnings = warnings.into_iter().flatten().collect();
        forecast
    }

    fn too_slow(&self, rules: &Rules) -> Option<String> {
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
        let Some(days) = self.days else {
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

impl Control {
    pub async fn forecast(&self, question: &Question) -> Result<Forecast> {
        let Some(route) = &question.route else { return question.forecast() };
        let control = self.route(route)?.target.model;
        let saving = match (question.saving, &question.candidate) {
            (None, Some(candidate)) => {
                let saving = self.saving_at_list_prices(route, &control, candidate).await?;
                Some(saving.ok_or_else(|| {
                    ControlError::BadValue(format!(
                        "the saving of `{candidate}` is unknown, as it or `{control}` has no \
                         price, or the route has no recent calls; give `saving`"
                    ))
                })?)
            }
            (stated, _) => stated,
        };
        question.forecast_with(self.history(route).await?, saving)
    }

    /// Why a running test may not finish.
    pub(crate) async fn warnings(&self, name: &str) -> Vec<String> {
        let registry = self.registry();
        let running = registry.experiments.get(name).filter(|it| it.state == State::Running);
        let Some(plan) = running.map(|it| &it.plan) else { return Vec::new() };
        let history = self.history(&plan.route).await.ok().flatten();
        let mut best_saving = None;
        for candidate in plan.candidates.values().filter(|it| it.model != plan.control.model) {
            let (route, control) = (&plan.route, &plan.control.model);
            let saving = self.saving_at_list_prices(route, control, &candidate.model).await;
            best_saving = saving.ok().flatten().into_iter().chain(best_saving).reduce(f64::max);
        }
        let mut rules = plan.rules();
        let reporting_rate = history.as_ref().and_then(|it| it.reporting_rate);
        rules.reporting_rate = rules.reporting_rate.min(reporting_rate.unwrap_or(1.0));
        let per_day = history.as_ref().and_then(|it| it.jobs_per_day);
        Forecast::new(&rules, per_day, REASONABLE_DAYS, best_saving, history).warnings
    }
}
