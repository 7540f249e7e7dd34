//! Forecasts a shadow test: its pairs, its labels, its days and what its copies cost.

use holdgate_holdout::Target;
use holdgate_holdout::describe::count;
use holdgate_holdout::plan::{Differences, Mode, Plan, PlanSpec};
use holdgate_holdout::shadow::{self, Traffic};
use holdgate_pricing::Usd;
use holdgate_registry::Result;
use serde_json::json;

use super::history::History;
use super::request::{ForecastRequest, USUAL_MIN_SAVING, bad};
use super::{Forecast, REASONABLE_DAYS, in_days};

pub(crate) const USUAL_DIFFERENCE_RATE: f64 = 0.1;
/// From this share of differing pairs on, a forecast for `repeat` says what it assumes.
const MANY_DIFFER: f64 = 0.2;
pub(super) const USUAL_AUDIT_RATE: f64 = 0.2;

impl ForecastRequest {
    pub(super) fn is_for_a_shadow_test(&self) -> Result<bool> {
        let has_shadow_keys = self.differences.is_some() || self.difference_rate.is_some();
        match self.mode {
            Some(Mode::Live) if has_shadow_keys => {
                Err(bad("`differences` and `difference_rate` are for shadow tests"))
            }
            mode => Ok(mode == Some(Mode::Shadow) || has_shadow_keys),
        }
    }

    fn differences(&self) -> Differences {
        let is_judged = self.audit_rate.is_some() || self.judge.is_some();
        self.differences.unwrap_or(if is_judged { Differences::Judge } else { Differences::Review })
    }

    /// A plan with the request's keys, so that they are checked as a real plan's are.
    fn shadow_plan(&self, margin: f64) -> Result<Plan> {
        let most = holdgate_holdout::Rules::MAX_CANDIDATES + 1;
        let names = (0..self.candidates.unwrap_or(1).min(most)).map(|nth| format!("c{nth}"));
        let is_judged = self.differences() == Differences::Judge;
        let keys = json!({
            "mode": Mode::Shadow,
            "route": "",
            "candidates": names.map(|name| (name, json!("any/model"))).collect::<serde_json::Map<_, _>>(),
            "margin": margin,
            "min_saving": self.min_saving.unwrap_or(USUAL_MIN_SAVING),
            "differences": self.differences(),
            "spend_limit_usd": 1,
            "share": self.share,
            "alpha": self.alpha,
            "audit_rate": self.audit_rate.or(is_judged.then_some(USUAL_AUDIT_RATE)),
            "max_units": self.max_units,
            "min_duration": self.min_duration,
        });
        let mut spec: PlanSpec = serde_json::from_value(keys).map_err(|it| bad(&it.to_string()))?;
        spec.outcome_window = self.outcome_window.unwrap_or(spec.outcome_window);
        spec.freeze("plan", Target::new("any/model"), 0).map_err(|it| bad(&it.to_string()))
    }

    pub(super) fn forecast_shadow(
        &self,
        history: Option<History>,
        saving: Option<f64>,
    ) -> Result<Forecast> {
        self.check_figures()?;
        let plan = self.shadow_plan(self.margin)?;
        let usual =
            if self.differences() == Differences::Judge { 1.0 } else { USUAL_DIFFERENCE_RATE };
        let differing = self.difference_rate.unwrap_or(usual);
        if !(0.0..=1.0).contains(&differing) {
            return Err(bad("`difference_rate` must be from 0 to 1; write 10% as 0.1"));
        }
        let size_of = |plan: &Plan| shadow::forecast(plan, Traffic::new(plan, differing));
        let size = size_of(&plan).ok_or_else(|| {
            bad("this would take over 1,000,000 pairs, which no test may; widen `margin`")
        })?;
        let per_day = self.per_day.or(history.as_ref().and_then(|it| it.jobs_per_day));
        let (window, least) = (in_days(Some(plan.outcome_window)), in_days(plan.min_duration));
        let days =
            |pairs: u64| per_day.map(|it| (pairs as f64 / (it * plan.share) + window).max(least));
        let within_days = self.days.unwrap_or(REASONABLE_DAYS);
        let is_settled_in_time = |margin: &f64| {
            let pairs = self.shadow_plan(*margin).ok().and_then(|plan| size_of(&plan));
            pairs.and_then(|it| days(it.pairs)).is_some_and(|days| days <= within_days)
        };
        let margins: Vec<_> =
            (1..=250).map(|thousandths| f64::from(thousandths) / 1000.0).collect();
        let too_small = per_day.map(|_| margins.partition_point(|it| !is_settled_in_time(it)));
        let labels = size.labels * plan.candidates.len() as u64;
        let unrepeatable = (self.differences() == Differences::Repeat && differing >= MANY_DIFFER).then(|| {
            "This assumes that control's second answer matches the candidate's in half of the pairs \
             that differ, as with two possible answers. With more, as in free text, `repeat` rejects \
             an equal candidate; choose `review` or `judge`."
                .into()
        });
        Ok(Forecast {
            expected_units: size.pairs,
            max_units: plan.planned_max_units,
            expected_labels: Some(labels),
            days: days(size.pairs),
            max_days: days(plan.planned_max_units),
            least_days: window.max(least),
            smallest_margin: too_small.and_then(|place| margins.get(place).copied()),
            within_days,
            rate: self.rate.unwrap_or(plan.base_rate),
            reporting_rate: 1.0,
            per_day,
            expected_saving: saving,
            saving_range: None,
            cost_gate_units: None,
            testing_cost_usd: None,
            net_usd: None,
            payback_days: None,
            history,
            warnings: warnings(&plan, size.pairs, per_day, within_days)
                .into_iter()
                .chain(unrepeatable)
                .collect(),
            mode: Mode::Shadow,
            difference_rate: Some(differing),
            alternatives: Vec::new(),
        })
    }

    /// Adds what the test spends, where the route's jobs and the candidate's saving are known.
    pub(super) fn add_cost_of_copies(&self, forecast: &mut Forecast, cost_of_a_grade: Option<f64>) {
        let mean_job = forecast.history.as_ref().and_then(|it| it.cost_per_job_usd);
        let Some((job, saving)) = mean_job.map(Usd::as_f64).zip(forecast.expected_saving) else {
            return;
        };
        let candidates = self.candidates.unwrap_or(1) as f64;
        let settling = match self.differences() {
            Differences::Repeat => job,
            Differences::Judge => {
                let Some(grade) = cost_of_a_grade else {
                    forecast
                        .warnings
                        .push("The test's cost is unknown until you name its `judge`.".into());
                    return;
                };
                (candidates + 1.0) * grade
            }
            _ => 0.0,
        };
        let per_job =
            candidates * job * (1.0 - saving) + forecast.difference_rate.unwrap_or(0.0) * settling;
        let cost = forecast.expected_units as f64 * per_job;
        forecast.testing_cost_usd = Some(Usd::nearest(cost));
        let saved_a_day = forecast.per_day.map(|jobs| jobs * job * saving).filter(|it| *it > 0.0);
        forecast.payback_days = saved_a_day.map(|saved| cost / saved);
    }
}

/// The warnings of a running test, which take the best case: that no pair differs.
pub(super) fn warnings_of(plan: &Plan, per_day: Option<f64>) -> Vec<String> {
    let least = shadow::forecast(plan, Traffic::new(plan, 0.0));
    warnings(plan, least.map_or(u64::MAX, |it| it.pairs), per_day, REASONABLE_DAYS)
}

fn warnings(plan: &Plan, pairs: u64, per_day: Option<f64>, within_days: f64) -> Vec<String> {
    let too_short = (pairs > plan.planned_max_units).then(|| {
        format!(
            "Mirroring ends at {} pairs, which is too few for an equally good candidate to pass. \
             Raise `max_units`, or widen `margin`.",
            count(plan.planned_max_units)
        )
    });
    let days = per_day.map(|per_day| pairs as f64 / (per_day * plan.share));
    let too_slow = days.filter(|days| too_short.is_none() && *days > within_days).map(|days| {
        format!(
            "At this traffic, {} pairs take {days:.0} days. Raise `share`, widen `margin`, or run \
             past requests through `holdgate replay`.",
            count(pairs)
        )
    });
    let too_brief =
        plan.keep_text.filter(|kept| plan.needs_people() && *kept <= plan.outcome_window);
    let too_brief = too_brief.map(|_| {
        "`keep_text` is no longer than `outcome_window`, so each pair is gone before anyone can \
         review it."
            .into()
    });
    too_short.into_iter().chain(too_slow).chain(too_brief).collect()
}
