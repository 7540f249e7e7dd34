//! Spend as stacked bars. Each group has its own bars in the legend too, so colour is never needed.

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_holdout::describe::dollars;
use holdgate_ledger::{Dimension, GroupBy};
use holdgate_pricing::Usd;
use holdgate_reports::{SpendSeries, TimeStep, Trend};

use super::{Axes, Scale, Tick, dollar_tick};
use crate::dashboard::amount;
use crate::dashboard::inline::{Inline, words};
use crate::dashboard::spend::View;

/// A bar's width, as a share of its step's.
const BAR_WIDTH: f64 = 0.72;
const DATES_NAMED: usize = 4;

#[derive(Template)]
#[template(path = "charts/spend.html")]
pub(crate) struct SpendChart {
    by: String,
    step: String,
    axes: Axes,
    width: f64,
    layers: Vec<Layer>,
    /// The positions of the steps that had calls, but none of known cost.
    unknown: Vec<f64>,
}

struct Layer {
    name: Inline,
    calls: Inline,
    cost: Inline,
    bars: Vec<Bar>,
}

struct Bar {
    x: f64,
    top: f64,
    height: f64,
    /// The bar's height in the legend, relative to its group's costliest step.
    height_alone: f64,
    title: String,
}

impl HtmlSafe for SpendChart {}

fn amount(known: &Option<Usd>) -> f64 {
    known.unwrap_or_default().as_f64()
}

fn peak(trend: &Trend) -> f64 {
    trend.steps_usd.iter().map(amount).fold(0.0, f64::max)
}

impl SpendChart {
    /// `length` is the period's, in steps. The chart has one more, as its first and last are partial.
    pub(crate) fn new(series: &SpendSeries, length: u32) -> Self {
        let way = if series.by == GroupBy::Agent { Dimension::Agent } else { Dimension::Model };
        let age = format!("{length}{}", if series.step == TimeStep::Day { "d" } else { "h" });
        let view = View::new(&age, way.clone());
        let (steps, by) = (series.starts.len(), words(series.by));
        let (across, up) =
            (Scale::from_zero(steps as f64), Scale::from_zero(1.05 * peak(&series.all)));
        let format = if series.step == TimeStep::Day { "%-d %b" } else { "%H:%M" };
        let dates: Vec<_> =
            series.starts.iter().map(|it| it.strftime(format).to_string()).collect();
        let named = series.groups.iter().map(|group| {
            let text = group.key.clone().unwrap_or_else(|| format!("no {by}"));
            let name = match &group.key {
                Some(agent) if way == Dimension::Agent => Inline::link("agents", agent),
                key => Inline::Link {
                    href: view.opened(&way, key.as_deref()).href(),
                    text: text.clone(),
                },
            };
            (text, name, &group.trend)
        });
        let all_others = || Inline::Link { href: view.href(), text: "all others".into() };
        let other = series.other.iter().map(|it| ("others".into(), all_others(), it));
        let mut stacked = vec![0.0; steps];
        let layer = |(key, name, trend): (String, Inline, &Trend)| {
            let alone = Scale::from_zero(peak(trend));
            let cells = trend.steps_usd.iter().zip(&mut stacked).zip(&dates).enumerate();
            let bars = cells.filter(|(_, ((cost, _), _))| amount(cost) > 0.0).map(
                |(nth, ((cost, below), date))| {
                    *below += amount(cost);
                    Bar {
                        x: across.across(nth as f64 + (1.0 - BAR_WIDTH) / 2.0),
                        top: up.down(*below),
                        height: up.across(amount(cost)),
                        height_alone: alone.across(amount(cost)),
                        title: format!("{key}, {date}: {}", dollars(*cost)),
                    }
                },
            );
            let cost = Inline::cost(trend.cost_usd, trend.unpriced_calls);
            Layer { name, calls: Inline::count(trend.calls), cost, bars: bars.collect() }
        };
        let mut layers: Vec<_> = named.chain(other).map(layer).collect();
        Inline::share_decimals(layers.iter_mut().map(|it| &mut it.cost), amount::Scale::Totals);
        let date =
            |(nth, text): (usize, String)| Tick { at: across.across(nth as f64 + 0.5), text };
        let dates = dates.into_iter().enumerate().rev().step_by(steps.div_ceil(DATES_NAMED).max(1));
        let unknown = series.all.steps_usd.iter().enumerate().filter(|(_, cost)| cost.is_none());
        Self {
            by,
            step: words(series.step),
            axes: Axes { across: dates.map(date).collect(), up: up.flipped().ticks(dollar_tick) },
            width: across.across(BAR_WIDTH),
            layers,
            unknown: unknown.map(|(nth, _)| across.across(nth as f64 + 0.5)).collect(),
        }
    }
}
