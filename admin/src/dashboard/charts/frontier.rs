//! Arms by cost and success rate, with a line through those that no other beats on both.

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_holdout::describe::planned_percent;
use holdgate_reports::VerdictReport;

use super::{Axes, Scale, dollar_tick};

#[derive(Template)]
#[template(path = "charts/frontier.html")]
pub(crate) struct Frontier {
    axes: Axes,
    points: Vec<Point>,
    line: String,
    unbeaten: String,
}

struct Point {
    name: String,
    x: f64,
    y: f64,
    is_unbeaten: bool,
}

impl HtmlSafe for Frontier {}

impl Frontier {
    /// Returns `None` if the frontier is empty, or with one candidate, where the table says it all.
    pub(crate) fn new(report: &VerdictReport) -> Option<Self> {
        if report.arms.len() <= 2 || report.frontier.is_empty() {
            return None;
        }
        let placed = report.arms.iter().filter_map(|(name, arm)| {
            Some((name, arm.figures.cost_per_job_usd?.as_f64(), arm.figures.success_rate?))
        });
        let across = Scale::from_zero(1.1 * placed.clone().map(|it| it.1).fold(0.0, f64::max));
        let up = Scale::around(placed.clone().flat_map(|it| [it.2 - 0.02, (it.2 + 0.02).min(1.0)]));
        let point = |(name, cost, rate): (&String, f64, f64)| Point {
            name: name.clone(),
            x: across.across(cost),
            y: up.down(rate),
            is_unbeaten: report.frontier.contains(name),
        };
        let points: Vec<_> = placed.map(point).collect();
        let on_line =
            report.frontier.iter().filter_map(|name| points.iter().find(|it| it.name == *name));
        Some(Self {
            axes: Axes {
                across: across.ticks(dollar_tick),
                up: up.flipped().ticks(|rate| format!("{}%", planned_percent(rate))),
            },
            line: on_line.map(|it| format!("{},{} ", it.x, it.y)).collect(),
            unbeaten: report.frontier.join(", "),
            points,
        })
    }
}
