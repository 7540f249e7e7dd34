//! The form that starts an experiment, and the planner's answer beside it.

mod choices;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Html;
use holdgate_economics::Label;
use holdgate_holdout::describe::{count, dollars, planned_percent, rate};
use holdgate_holdout::{Rules, Target};
use holdgate_reports::{Forecast, ForecastRequest, KeyNames, RouteView};

use super::frame::{Page, Shown, render};
use super::inline::{Inline, duration};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Params;

#[derive(Template)]
#[template(path = "new_experiment.html")]
struct Form {
    routes: Vec<RouteView>,
    /// The models that clients call without a route, for which starting a test makes one.
    unrouted: Vec<choices::Unrouted>,
    /// The targets that are suggested as someone types.
    targets: Vec<String>,
    judges: Vec<String>,
    has_text_key: bool,
    may_change: bool,
}

#[derive(Template)]
#[template(path = "forecast.html")]
struct Panel {
    answer: Answer,
    /// The revision whose target the forecast took as control.
    revision: Option<u32>,
    /// Why the form must not be sent as it stands.
    refusal: Option<Inline>,
}

enum Answer {
    Known {
        units: String,
        average: &'static str,
        label: Inline,
        facts: Vec<(String, Inline)>,
        warnings: Vec<Inline>,
        alternatives: Vec<Inline>,
        /// The plan keys that the forecast rests on, which the form sends with the rest.
        frozen: Vec<(&'static str, f64)>,
    },
    Unknown(Inline),
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    let mut routes = admin.control.reports().routes();
    routes.sort_by_key(|route| route.experiment.is_some());
    let settings = admin.control.settings();
    let judges = settings.judges.keys().cloned().collect();
    let (has_text_key, may_change) = (settings.server.text_key.is_some(), visitor.may_change);
    let (unrouted, targets) =
        (choices::unrouted(&admin.control.reports()).await?, choices::listed_targets(&settings));
    let form = Form { routes, unrouted, targets, judges, has_text_key, may_change };
    Page::still("New experiment", &form)
}

/// Renders the forecast as an HTML fragment. A half-filled form is not an error, so its problem is
/// shown as the answer.
pub(super) async fn forecast(
    State(admin): State<Admin>,
    request: Result<Params<ForecastRequest>, ApiError>,
) -> Result<Html<String>, ApiError> {
    let Ok(Params(mut request)) = request else {
        let why =
            "Give a margin, numbers where they are asked for, and times such as `1h` or `7d`.";
        let answer = Answer::Unknown(Inline::Prose(why.into()));
        return render(&Panel { answer, revision: None, refusal: None }).map(Html);
    };
    request.key_names = KeyNames::Plan;
    let reports = admin.control.reports();
    let route = request.route.as_ref().and_then(|name| reports.route(name).ok());
    let agents = request.agent_names();
    let target =
        route.as_ref().and_then(|it| reports.control_for(&it.name, agents.as_deref()).ok());
    let candidate = request.candidate.as_deref().map(Target::new);
    let refusal = target.filter(|target| candidate.as_ref() == Some(target)).map(|target| {
        Inline::Prose(format!(
            "`{}` is the route's target already. Name another model to try.",
            target.model
        ))
    });
    let mut forecast = reports.forecast(&request).await;
    if forecast.is_err() && request.candidate.take().is_some() {
        // The quality gate can be planned for a candidate whose saving is unknown.
        forecast = reports.forecast(&request).await;
    }
    let answer = match forecast {
        Ok(forecast) => Answer::new(&forecast, reports.is_synthetic()),
        Err(error) => {
            let why = Inline::sentence(&error.to_string());
            let splits = route.as_ref().filter(|_| request.mode.unwrap_or_default().is_live());
            let warning = splits.and_then(|it| reports.warning_of_a_new_test(&it.name));
            Answer::Unknown(why.and(warning.map(Inline::Prose).into()))
        }
    };
    render(&Panel { answer, revision: route.map(|it| it.revision), refusal }).map(Html)
}

fn describe_saving(forecast: &Forecast) -> Option<String> {
    let [without_hits, with_hits] = forecast.saving_range?.map(|saving| rate(Some(saving)));
    Some(match without_hits == with_hits {
        true => with_hits,
        false => format!("{without_hits}, or {with_hits} if cache hits carry over"),
    })
}

impl Answer {
    fn new(forecast: &Forecast, is_synthetic: bool) -> Self {
        let cap = forecast.history.as_ref().and_then(|it| it.suggested_max_job_cost_usd);
        let time = |days: f64| duration((days * 86_400.0) as u64);
        let least =
            (forecast.least_days > 0.0).then(|| format!("at least {}", time(forecast.least_days)));
        let is_live = forecast.mode.is_live();
        let [assumed, needed] = match is_live {
            true => [
                ("Success rate assumed".into(), Some(rate(Some(forecast.rate)))),
                ("Jobs with an outcome".into(), Some(rate(Some(forecast.reporting_rate)))),
            ],
            false => [
                ("Replies assumed to differ".into(), Some(rate(forecast.difference_rate))),
                ("Labels from people".into(), forecast.expected_labels.map(count)),
            ],
        };
        let money = match is_live {
            true => ("Suggested cap per job".into(), cap.map(|cap| dollars(Some(cap)))),
            false => {
                ("Cost of the test".into(), forecast.testing_cost_usd.map(|it| dollars(Some(it))))
            }
        };
        let rates = [("base_rate", forecast.rate), ("reporting_rate", forecast.reporting_rate)];
        let facts = [
            ("Time".into(), forecast.days.map(time).or(least)),
            ("Jobs a day".into(), forecast.per_day.map(|jobs| count(jobs.round() as u64))),
            assumed,
            needed,
            ("Ends undecided at".into(), Some(format!("{} jobs", count(forecast.max_units)))),
            ("Saving at list prices".into(), describe_saving(forecast)),
            (
                format!("Smallest margin in {} days", forecast.within_days),
                forecast.smallest_margin.map(|it| format!("{} points", planned_percent(it))),
            ),
            money,
        ];
        let fact = |(title, value): (String, Option<String>)| {
            (title, value.map_or(Inline::absent("unknown"), Inline::Text))
        };
        Self::Known {
            units: count(forecast.expected_units),
            label: Inline::Label(Label::Estimate.or_synthetic(is_synthetic)),
            facts: facts.map(fact).into(),
            warnings: forecast.warnings.iter().cloned().map(Inline::Prose).collect(),
            alternatives: forecast
                .alternatives
                .iter()
                .map(|it| Inline::Prose(it.summary.clone()))
                .collect(),
            average: if is_live { "on average" } else { "in a typical test" },
            frozen: rates.into_iter().filter(|_| is_live).collect(),
        }
    }
}
