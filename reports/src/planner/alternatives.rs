//! The other ways to a verdict, for a live test that cannot finish in time.

use holdgate_holdout::describe::{count, dollars};
use holdgate_holdout::plan::{Differences, Mode};
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Forecast;
use super::request::{ForecastRequest, USUAL_MIN_SAVING};
use super::shadow::USUAL_AUDIT_RATE;

/// A kind of test that settles the same margin in time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Alternative {
    pub mode: Mode,
    /// For a shadow test: how it settles differences.
    pub differences: Option<Differences>,
    /// With a judge: the share of its labels that people check.
    pub audit_rate: Option<f64>,
    /// The jobs that it takes.
    pub units: u64,
    pub days: f64,
    /// The labels that people give.
    pub labels: u64,
    /// What its copies and its judge cost; null without a route whose jobs have a cost.
    #[schema(value_type = Option<String>)]
    pub cost_usd: Option<Usd>,
    pub summary: String,
}

/// Formats a number of days, such as `3 days` or `5 hours`.
pub(crate) fn in_words(days: f64) -> String {
    match (days * 24.0, days * 1440.0) {
        (48.0.., _) => format!("{} days", count(days.round() as u64)),
        (hours @ 2.0.., _) => format!("{hours:.0} hours"),
        (_, minutes) => format!("{:.0} minutes", minutes.max(2.0)),
    }
}

impl ForecastRequest {
    /// The ways that finish in time, where `live` does not. `cost_of_a_grade` is that of the route's
    /// judge, if it has one.
    pub(super) fn alternatives(
        &self,
        live: &Forecast,
        cost_of_a_grade: Option<f64>,
    ) -> Vec<Alternative> {
        if live.days.is_none_or(|days| days <= live.within_days) {
            return Vec::new();
        }
        let mean_job = live.history.as_ref().and_then(|it| it.cost_per_job_usd);
        // Without a judge to go by, one is taken to cost what control does.
        let grade = cost_of_a_grade.or(mean_job.map(Usd::as_f64));
        // A candidate that saves less than the plan requires is not worth testing.
        let saving = live.expected_saving.or(self.min_saving).unwrap_or(USUAL_MIN_SAVING);
        let audit_rate = Some(self.audit_rate.unwrap_or(USUAL_AUDIT_RATE));
        let shadow = |differences, audit_rate| {
            let request = Self {
                differences: Some(differences),
                audit_rate,
                per_day: live.per_day,
                share: None,
                outcome_window: None,
                max_units: None,
                ..self.clone()
            };
            let mut forecast = request.forecast_shadow(live.history.clone(), Some(saving)).ok()?;
            request.add_cost_of_copies(&mut forecast, grade);
            Alternative::new(&request, &forecast)
        };
        let judged = || {
            let (rate, reporting_rate) = (Some(live.rate), Some(1.0));
            let request =
                Self { rate, reporting_rate, audit_rate, missing_outcome: None, ..self.clone() };
            let forecast = request.forecast_with(live.history.clone(), Some(saving), grade).ok()?;
            Alternative::new(&request, &forecast)
        };
        let ways = [
            shadow(Differences::Repeat, None),
            shadow(Differences::Review, None),
            shadow(Differences::Judge, audit_rate),
            judged(),
        ];
        ways.into_iter().flatten().filter(|it| it.days <= live.within_days).collect()
    }
}

impl Alternative {
    fn new(request: &ForecastRequest, forecast: &Forecast) -> Option<Self> {
        let (days, labels) = (forecast.days?, forecast.expected_labels.unwrap_or(0));
        let way = match request.differences {
            Some(Differences::Repeat) => {
                "A shadow test with `repeat`, for labels, JSON and tool calls of which one in ten differs"
            }
            Some(Differences::Review) => "A shadow test with `review`, if one reply in ten differs",
            Some(_) => "A shadow test with a `judge`, for free text",
            None => "A live test in which a `judge` grades every job",
        };
        let cost = match forecast.testing_cost_usd {
            Some(cost) => format!("about {}", dollars(Some(cost))),
            None => "a cost that is unknown without a route's jobs".into(),
        };
        let people = if labels == 0 { "no".into() } else { count(labels) };
        Some(Self {
            mode: forecast.mode,
            differences: request.differences,
            audit_rate: request.audit_rate,
            units: forecast.expected_units,
            days,
            labels,
            cost_usd: forecast.testing_cost_usd,
            summary: format!("{way}: {}, {people} labels from people, and {cost}.", in_words(days)),
        })
    }
}
