//! How long a test will take and what it will cost, from stated rates or from a route's own jobs.

mod alternatives;
mod history;
mod prices;
mod request;
mod shadow;
mod warnings;

use std::collections::BTreeMap;

use holdgate_holdout::plan::{Differences, Mode, Plan};
use holdgate_holdout::{
    Rules, Span, Target, cost_gate_units, reporting_assumption, size, smallest_margin,
};
use holdgate_ledger::DAY;
use holdgate_pricing::Usd;
use holdgate_registry::{ControlError, Result, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::alternatives::Alternative;
pub(crate) use self::alternatives::in_words;
pub use self::history::History;
use self::history::RecentJobs;
use self::prices::ListSaving;
pub use self::request::{ForecastRequest, KeyNames};
pub(crate) use self::shadow::USUAL_DIFFERENCE_RATE;
pub(crate) use self::warnings::Warnings;
use crate::Reports;
use crate::savings::signed_amount;

/// A test that is expected to take longer draws a warning.
pub(crate) const REASONABLE_DAYS: f64 = 30.0;
const WIDEST_MARGIN: f64 = 0.25;

/// A forecast of a test's size, length and cost. Units are those of control and one candidate
/// together.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Forecast {
    /// The mean number of units that an equally good candidate needs to pass the quality gate.
    pub expected_units: u64,
    pub max_units: u64,
    /// With `audit_rate`: the human labels among `expected_units`.
    pub expected_labels: Option<u64>,
    /// The days until `expected_units`. This and `max_days` include `outcome_window`, and are at
    /// least `min_duration`.
    pub days: Option<f64>,
    pub max_days: Option<f64>,
    /// The days that `outcome_window` and `min_duration` take, whatever the traffic.
    #[serde(default)]
    pub least_days: f64,
    /// The smallest margin that this traffic settles in `within_days`.
    pub smallest_margin: Option<f64>,
    pub within_days: f64,
    /// Control's success rate. A plan has this size only with this as its `base_rate`, and the same
    /// `reporting_rate`.
    pub rate: f64,
    pub reporting_rate: f64,
    pub per_day: Option<f64>,
    /// The expected saving at list prices. It counts on the route's cache hits only at the same
    /// provider.
    pub expected_saving: Option<f64>,
    /// With `candidate`: the saving if the candidate gets none of the route's cache hits, and if it
    /// gets all.
    #[serde(default)]
    pub saving_range: Option<[f64; 2]>,
    /// The units at which the cost gate would pass, at `expected_saving`.
    pub cost_gate_units: Option<u64>,
    /// With a judge, or for a shadow test: what testing will spend until the verdict.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub testing_cost_usd: Option<Usd>,
    /// What the candidate's jobs save until the verdict, less the cost of testing.
    #[serde(default)]
    pub net_usd: Option<String>,
    /// If `net_usd` is a loss: the days after a promotion until it is earned back.
    #[serde(default)]
    pub payback_days: Option<f64>,
    pub history: Option<History>,
    pub warnings: Vec<String>,
    /// In a shadow test the units are pairs, `expected_units` is a median, and `rate` plays no part.
    #[serde(default)]
    pub mode: Mode,
    /// For a shadow test: the share of pairs that are assumed to differ.
    #[serde(default)]
    pub difference_rate: Option<f64>,
    /// Where a live test takes longer than `within_days`: the kinds of test that do not.
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
}

/// All that a forecast rests on.
struct Basis {
    /// The rules as the plan states them, and as its gates apply them.
    stated: Rules,
    applied: Rules,
    outcome_window: Option<Span>,
    min_duration: Option<Span>,
    per_day: Option<f64>,
    within_days: f64,
    saving: Option<f64>,
    history: Option<History>,
}

impl ForecastRequest {
    /// Forecasts from the stated rates alone, without a route's history.
    pub fn forecast(&self) -> Result<Forecast> {
        if self.saving.is_some() || self.candidate.is_some() || self.judge.is_some() {
            return Err(ControlError::BadValue(
                "`saving`, `candidate` and `judge` need a `route`, whose jobs show how costs vary"
                    .into(),
            ));
        }
        match self.is_for_a_shadow_test()? {
            true => self.forecast_shadow(None, None),
            false => {
                let live = self.forecast_with(None, None, None)?;
                Ok(Forecast { alternatives: self.alternatives(&live, None), ..live })
            }
        }
    }

    fn forecast_with(
        &self,
        history: Option<History>,
        saving: Option<f64>,
        judge_cost_per_job: Option<f64>,
    ) -> Result<Forecast> {
        let stated = self.rules(history.as_ref())?;
        let basis = Basis {
            applied: stated.as_reported(),
            stated,
            outcome_window: self.outcome_window,
            min_duration: self.min_duration,
            per_day: self.per_day.or(history.as_ref().and_then(|it| it.jobs_per_day)),
            within_days: self.days.unwrap_or(REASONABLE_DAYS),
            saving,
            history,
        };
        let (mut forecast, warnings) = basis.forecast();
        let assumption =
            reporting_assumption(&basis.stated).filter(|_| self.reporting_rate.is_none());
        forecast.warnings = warnings.into_sentences().into_iter().chain(assumption).collect();
        judge_cost_per_job.into_iter().for_each(|cost| basis.add_testing_cost(&mut forecast, cost));
        Ok(forecast)
    }
}

fn in_days(span: Option<Span>) -> f64 {
    span.map_or(0.0, |span| span.micros() as f64 / DAY as f64)
}

impl Basis {
    /// The part of the traffic that one comparison gets. Other candidates' units do nothing for it.
    fn useful_share(&self) -> f64 {
        1.0 - (self.applied.candidates as f64 - 1.0) * self.applied.share
    }

    fn forecast(&self) -> (Forecast, Warnings) {
        let (rules, size) = (&self.applied, size(&self.applied));
        let (window, least) = (in_days(self.outcome_window), in_days(self.min_duration));
        let useful_per_day = self.per_day.map(|per_day| per_day * self.useful_share());
        let days = |units: u64| useful_per_day.map(|per_day| units as f64 / per_day + window);
        let units_in_time =
            useful_per_day.map(|per_day| (per_day * (self.within_days - window)) as u64);
        let smallest = units_in_time.and_then(|units| smallest_margin(rules, units));
        let smallest = smallest.map(|margin| margin * (self.stated.margin / rules.margin));
        let cost =
            self.history.as_ref().filter(|it| it.cost_per_job_usd.is_some()).zip(self.saving);
        let forecast = Forecast {
            expected_units: size.expected_units,
            max_units: size.max_units,
            expected_labels: (rules.audit_rate().filter(|rate| *rate > 0.0))
                .map(|rate| (rate * size.expected_units as f64).ceil() as u64),
            days: days(size.expected_units).map(|days| days.max(least)),
            max_days: days(size.max_units).map(|days| days.max(least)),
            least_days: window.max(least),
            smallest_margin: (smallest.filter(|margin| *margin <= WIDEST_MARGIN))
                .map(|margin| (margin * 1000.0).ceil() / 1000.0),
            within_days: self.within_days,
            rate: self.stated.base_rate,
            reporting_rate: self.stated.reporting_rate,
            per_day: self.per_day,
            expected_saving: self.saving,
            saving_range: None,
            cost_gate_units: cost.and_then(|(it, saving)| cost_gate_units(rules, &it.sums, saving)),
            testing_cost_usd: None,
            net_usd: None,
            payback_days: None,
            history: self.history.clone(),
            warnings: Vec::new(),
            mode: Mode::Live,
            difference_rate: None,
            alternatives: Vec::new(),
        };
        let warnings = Warnings::new(&forecast, &self.stated, days(size.expected_units));
        (forecast, warnings)
    }

    fn add_testing_cost(&self, forecast: &mut Forecast, judge_cost_per_job: f64) {
        let units = forecast.expected_units.max(forecast.cost_gate_units.unwrap_or(0));
        let by_time = forecast.days.zip(self.per_day).map_or(0.0, |(days, per_day)| days * per_day);
        let jobs = (units as f64 / self.useful_share()).max(by_time);
        let cost = jobs * judge_cost_per_job;
        forecast.testing_cost_usd = Some(Usd::nearest(cost));
        let mean_job = self.history.as_ref().and_then(|it| it.cost_per_job_usd);
        let Some(saved_per_job) =
            mean_job.zip(self.saving).map(|(job, saving)| job.as_f64() * saving)
        else {
            return;
        };
        let net = jobs * self.applied.share * saved_per_job - cost;
        forecast.net_usd = Some(signed_amount(net));
        let earns_back = self.per_day.filter(|_| net < 0.0 && saved_per_job > 0.0);
        forecast.payback_days = earns_back.map(|per_day| -net / (per_day * saved_per_job));
    }
}

impl Reports {
    pub async fn forecast(&self, request: impl Into<ForecastRequest>) -> Result<Forecast> {
        let request = request.into();
        let Some(route) = request.route.clone() else { return request.forecast() };
        let agents = request.agent_names();
        let control = self.control_for(&route, agents.as_deref())?.model;
        let RecentJobs { history, mean_call } = self
            .recent_jobs([(route.clone(), agents)].into())
            .await?
            .remove(&route)
            .unwrap_or_default();
        let candidate = request.candidate.as_ref().filter(|_| request.saving.is_none());
        let listed = candidate.map(|candidate| {
            let saving = mean_call
                .as_ref()
                .and_then(|it| self.saving_at_list_prices(it, &control, candidate));
            saving.ok_or_else(|| {
                ControlError::BadValue(format!(
                    "the saving of `{candidate}` is unknown, as it or `{control}` has no price, or \
                     the route has no recent calls; give `saving`"
                ))
            })
        });
        let listed: Option<ListSaving> = listed.transpose()?;
        let judge_cost = self.judge_cost_per_job(&request, &route, mean_call.as_ref()).await?;
        let saving = request.saving.or(listed.map(|it| it.expected));
        let candidate = request.candidate.as_deref().map(Target::new);
        let agents = request.agent_names();
        let obstacles =
            self.obstacles(&route, agents.as_deref(), candidate.iter().collect()).await?;
        let obstacles = obstacles.into_iter().map(|it| it.summary);
        if request.is_for_a_shadow_test()? {
            let mut forecast = request.forecast_shadow(history, saving)?;
            forecast.warnings.splice(..0, obstacles);
            request.add_cost_of_copies(&mut forecast, judge_cost);
            forecast.saving_range = listed.map(|it| it.range);
            return Ok(forecast);
        }
        let mut forecast = request.forecast_with(history, saving, judge_cost)?;
        forecast.saving_range = listed.map(|it| it.range);
        forecast.warnings.splice(..0, obstacles);
        forecast.warnings.extend(self.warning_of_a_new_test(&route));
        let judged = ForecastRequest { differences: Some(Differences::Judge), ..request.clone() };
        let grade = self.judge_cost_per_job(&judged, &route, mean_call.as_ref()).await?;
        forecast.alternatives = request.alternatives(&forecast, grade);
        Ok(forecast)
    }

    /// The target that a new test of `agents` on `route` would take as its control.
    pub fn control_for(&self, route: &str, agents: Option<&[String]>) -> Result<Target> {
        let registry = &self.registry;
        let control = registry.route(route)?.current.revision.control_for(agents);
        control.cloned().map_err(|error| ControlError::BadValue(error.to_string()))
    }

    /// What a new test on `route` would end.
    pub fn warning_of_a_new_test(&self, route: &str) -> Option<String> {
        Some(self.registry.watch_on(route)?.warning_of_its_end("A new test"))
    }

    /// What is wrong with the plan of a running test, and what to change.
    pub async fn plan_warnings(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.warnings([name]).await?.remove(name).unwrap_or_default().into_sentences())
    }

    /// The warnings of those of these experiments that are still tests, by name.
    pub(crate) async fn warnings(
        &self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<BTreeMap<String, Warnings>> {
        let experiments =
            names.into_iter().filter_map(|it| self.registry.experiments.get(it.as_ref()));
        let tests: Vec<_> = experiments.filter(|it| it.state.is_testing()).collect();
        // A route has at most one running test.
        let running = tests.iter().filter(|it| it.state == State::Running);
        let scopes = running.map(|it| (it.plan.route.clone(), it.plan.agents.clone()));
        let (mut recent, mut all) = (self.recent_jobs(scopes.collect()).await?, BTreeMap::new());
        for test in tests {
            let plan = &test.plan;
            let mut warnings = match test.state {
                State::Running => {
                    self.warnings_of(plan, recent.remove(&plan.route).unwrap_or_default())
                }
                _ => Warnings::default(),
            };
            let candidates = plan.candidates.values().collect();
            let obstacles = self.obstacles(&plan.route, plan.agents.as_deref(), candidates).await?;
            warnings.obstacles = obstacles.into_iter().map(|it| it.summary).collect();
            all.insert(plan.name.clone(), warnings);
        }
        Ok(all)
    }

    fn warnings_of(&self, plan: &Plan, RecentJobs { history, mean_call }: RecentJobs) -> Warnings {
        if plan.is_shadow() {
            let per_day = history.and_then(|it| it.jobs_per_day);
            return Warnings { pace: shadow::warnings_of(plan, per_day), ..Warnings::default() };
        }
        let others = plan.candidates.values().filter(|it| it.model != plan.control.model);
        let savings = others.filter_map(|candidate| {
            self.saving_at_list_prices(mean_call.as_ref()?, &plan.control.model, &candidate.model)
        });
        let [mut stated, mut applied] = [plan.stated_rules(), plan.rules()];
        let seen = history.as_ref().and_then(|it| it.reporting_rate);
        if let Some(seen) = seen.filter(|_| !stated.scores_missing_outcomes()) {
            stated.reporting_rate = stated.reporting_rate.min(seen);
            applied.reporting_rate = stated.reporting_rate;
        }
        let basis = Basis {
            stated,
            applied,
            outcome_window: Some(plan.outcome_window),
            min_duration: plan.min_duration,
            per_day: history.as_ref().and_then(|it| it.jobs_per_day),
            within_days: REASONABLE_DAYS,
            saving: savings.map(|it| it.expected).reduce(f64::max),
            history,
        };
        basis.forecast().1
    }
}
