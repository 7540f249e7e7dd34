//! The form that starts an experiment, and the planner's answer beside it.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Html;
use holdgate_control::{Forecast, Question, RouteView};
use holdgate_economics::Label;
use holdgate_holdout::describe::{count, dollars, planned_percent, rate};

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
    may_change: bool,
}

#[derive(Template)]
#[template(path = "forecast.html")]
enum Answer {
    Known { units: String, label: Inline, facts: Vec<(String, Inline)>, warnings: Vec<Inline> },
    Unknown(Inline),
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    let mut routes = admin.control.routes();
    routes.sort_by_key(|route| route.experiment.is_some());
    Page::still("New experiment", &Form { routes, may_change: visitor.may_change })
}

/// A fragment. A half-filled form is no error, so its problem is an answer too.
pub(super) async fn forecast(
    State(admin): State<Admin>,
    question: Result<Params<Question>, ApiError>,
) -> Result<Html<String>, ApiError> {
    let Ok(Params(question)) = question else {
        return render(&Answer::Unknown(Inline::text(
            "Give a margin, and numbers where they are asked for.",
        )))
        .map(Html);
    };
    let mut forecast = admin.control.forecast(&question).await;
    if forecast.is_err() && question.candidate.is_some() {
        // The quality gate can be planned for a candidate whose saving is unknown.
        forecast = admin.control.forecast(&Question { candidate: None, ..question }).await;
    }
    let answer = match forecast {
        Ok(forecast) => Answer::new(&forecast, admin.control.is_synthetic()),
        Err(error) => {
            Answer::Unknown(Inline::sentence(&error.to_string().replace("`rate`", "`base_rate`")))
        }
    };
    render(&answer).map(Html)
}

impl Answer {
    fn new(forecast: &Forecast, is_synthetic: bool) -> Self {
        let cap = forecast.history.as_ref().and_then(|it| it.suggested_max_job_cost_usd);
        let facts = [
            ("Time".into(), forecast.days.map(|days| duration((days * 86_400.0) as u64))),
            ("Jobs a day".into(), forecast.per_day.map(|jobs| count(jobs.round() as u64))),
            ("Success rate assumed".into(), Some(rate(Some(forecast.rate)))),
            ("Saving at list prices".into(), forecast.expected_saving.map(|it| rate(Some(it)))),
            (
                format!("Smallest margin in {} days", forecast.within_days),
                forecast.smallest_margin.map(|it| format!("{} points", planned_percent(it))),
            ),
            ("Suggested cap per job".into(), cap.map(|cap| dollars(Some(cap)))),
        ];
        let fact = |(title, value): (String, Option<String>)| {
            (title, value.map_or(Inline::absent("unknown"), Inline::Text))
        };
        Self::Known {
            units: count(forecast.expected_units),
            label: Inline::Label(Label::Estimate.or_synthetic(is_synthetic)),
            facts: facts.map(fact).into(),
            warnings: forecast.warnings.iter().cloned().map(Inline::Prose).collect(),
        }
    }
}
