//! A gate's intervals against its threshold: now, and as they narrowed.

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_holdout::describe::{count, planned_percent};
use holdgate_holdout::{GateState, Rules};
use holdgate_reports::GatesAt;

use super::{Axes, Scale, Tick};
use crate::dashboard::inline::{Inline, Tone};

/// An early saving's interval may reach thousands of percent; it is drawn cut off here.
const LOWEST_DRAWN: f64 = -2.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    Quality,
    Cost,
}

#[derive(Clone, Copy)]
struct Reading {
    value: f64,
    lower: f64,
    upper: f64,
    state: GateState,
}

impl Gate {
    fn read(self, look: &GatesAt) -> Option<Reading> {
        match self {
            Self::Quality => look.quality.map(|it| Reading {
                value: it.diff,
                lower: it.lower,
                upper: it.upper,
                state: it.state,
            }),
            Self::Cost => look.cost.and_then(|it| {
                Some(Reading {
                    value: it.saving?,
                    lower: it.lower?,
                    upper: it.upper?,
                    state: it.state,
                })
            }),
        }
    }

    fn describe(self, look: &GatesAt, rules: &Rules) -> Option<[String; 2]> {
        match self {
            Self::Quality => look.quality.map(|it| it.value_and_interval(rules)),
            Self::Cost => look.cost?.value_and_interval(rules),
        }
    }

    fn threshold(self, rules: &Rules) -> f64 {
        match self {
            Self::Quality => -rules.margin,
            Self::Cost => rules.min_saving,
        }
    }

    fn tick(self, value: f64) -> String {
        let number = planned_percent(value).replace('-', "−");
        match self {
            Self::Quality if value > 1e-12 => format!("+{number}"),
            Self::Quality => number,
            Self::Cost => format!("{number}%"),
        }
    }

    fn threshold_name(self, rules: &Rules) -> String {
        let threshold = self.tick(self.threshold(rules));
        match self {
            Self::Quality => format!("margin {threshold}"),
            Self::Cost => format!("required {threshold}"),
        }
    }

    fn scale(self, rules: &Rules, readings: impl Iterator<Item = Reading>) -> Scale {
        let ends = readings.flat_map(|it| [it.lower.max(LOWEST_DRAWN), it.upper.max(LOWEST_DRAWN)]);
        Scale::around(ends.chain([self.threshold(rules), 0.0]))
    }
}

/// A chart of a gate's intervals, with one row for each candidate, on one scale.
#[derive(Template)]
#[template(path = "charts/intervals.html")]
pub(crate) struct Intervals {
    rows: Vec<Row>,
    threshold: f64,
    threshold_name: String,
    zero: f64,
    ticks: Vec<Tick>,
}

struct Row {
    /// The candidate's name, which is left out if there is only one.
    name: Option<String>,
    figure: Inline,
    state: Inline,
    bar: Option<Bar>,
}

struct Bar {
    tone: Tone,
    from: f64,
    at: f64,
    to: f64,
    is_cut_off: bool,
}

impl HtmlSafe for Intervals {}

impl Intervals {
    fn has_bars(&self) -> bool {
        self.rows.iter().any(|row| row.bar.is_some())
    }

    pub(crate) fn new(gate: Gate, rules: &Rules, latest: &[(&str, &GatesAt)]) -> Self {
        let scale = gate.scale(rules, latest.iter().filter_map(|(_, look)| gate.read(look)));
        let row = |(name, look): &(&str, &GatesAt)| {
            let reading = gate.read(look);
            let tone = reading.map_or(Tone::Plain, |it| it.state.into());
            let state = reading.map_or("Not judged", |it| match it.state {
                GateState::Pass => "Passes",
                GateState::Fail => "Fails",
                GateState::Open => "Undecided",
            });
            Row {
                name: (latest.len() > 1).then(|| name.to_string()),
                figure: gate
                    .describe(look, rules)
                    .map_or(Inline::absent("no interval"), |it| Inline::Text(it.join(" "))),
                state: Inline::Badge(tone, state.into()),
                bar: reading.map(|it| Bar {
                    tone,
                    from: scale.across(it.lower),
                    at: scale.across(it.value),
                    to: scale.across(it.upper),
                    is_cut_off: it.lower < scale.low,
                }),
            }
        };
        Self {
            rows: latest.iter().map(row).collect(),
            threshold: scale.across(gate.threshold(rules)),
            threshold_name: gate.threshold_name(rules),
            zero: scale.across(0.0),
            ticks: scale.ticks(|value| gate.tick(value)),
        }
    }
}

/// The least growth in size that is charted, as over less an axis would need fractions of a unit.
const LEAST_GROWTH: u64 = 6;

/// One candidate's interval at each earlier size.
#[derive(Template)]
#[template(path = "charts/narrowing.html")]
pub(crate) struct Narrowing {
    name: Option<String>,
    description: String,
    size_name: &'static str,
    period: String,
    axes: Axes,
    tone: Tone,
    threshold: f64,
    band: String,
    line: String,
}

impl HtmlSafe for Narrowing {}

impl Narrowing {
    /// Builds the chart, or returns `None` until the gate has been read at two sizes far enough
    /// apart.
    pub(crate) fn new(
        gate: Gate,
        rules: &Rules,
        name: Option<&str>,
        looks: &[GatesAt],
    ) -> Option<Self> {
        let is_audited = rules.audit_rate().is_some_and(|rate| rate > 0.0);
        let size = |look: &GatesAt| if is_audited { look.labels } else { look.units };
        let size_name = if is_audited { "audit labels" } else { "units" };
        let read: Vec<_> = looks.iter().filter_map(|it| Some((it, gate.read(it)?))).collect();
        let [(first, _), .., (last, latest)] = read[..] else { return None };
        if size(last) < size(first) + LEAST_GROWTH {
            return None;
        }
        let across = Scale { low: size(first) as f64, high: size(last) as f64 };
        // The first intervals are so wide that they would flatten the rest.
        let later = read.iter().filter(|(look, _)| 4 * size(look) >= size(last));
        let up = gate.scale(rules, later.map(|it| it.1));
        let path = |end: fn(&Reading) -> f64| {
            read.iter().map(move |(look, reading)| {
                format!(
                    "{},{} ",
                    across.across(size(look) as f64),
                    up.flipped().beyond(end(reading))
                )
            })
        };
        let said = |look| {
            format!(
                "{} at {} {size_name}",
                gate.describe(look, rules).map(|it| it.join(" ")).unwrap_or_default(),
                count(size(look))
            )
        };
        let [since, until] = [first, last].map(|it| it.at.strftime("%-d %b %H:%M").to_string());
        Some(Self {
            name: name.map(Into::into),
            description: format!("From {} to {}", said(first), said(last)),
            size_name,
            period: if since == until { since } else { format!("{since} to {until}") },
            axes: Axes {
                across: across.ticks(|size| count(size as u64)),
                up: up.flipped().ticks(|value| gate.tick(value)),
            },
            tone: latest.state.into(),
            threshold: up.down(gate.threshold(rules)),
            band: path(|it| it.upper).chain(path(|it| it.lower).rev()).collect(),
            line: path(|it| it.value).collect(),
        })
    }
}
