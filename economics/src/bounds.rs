//! Which figures leave out an unknown cost, and between which values each of them lies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::figures::{Case, Figures};
use crate::{Figure, Measure};

/// The ends of a figure that leaves out an unknown cost. One of them is the figure itself, and the
/// other is null if nothing limits that cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Bounds {
    pub lower: Option<Figure>,
    pub upper: Option<Figure>,
}

/// How much of a job's cost a figure holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cost {
    None,
    Spend,
    Effective,
}

impl Measure {
    pub(crate) fn cost(self) -> Cost {
        use Measure::*;
        match self {
            SpendUsd | CostPerOutcomeUsd | CostPer1000Usd | MaxJobSpendUsd => Cost::Spend,
            EffectiveCostUsd | CostPerSuccessUsd | P95JobCostUsd | MaxJobCostUsd => Cost::Effective,
            _ if self.falls_with_cost() => Cost::Effective,
            _ => Cost::None,
        }
    }

    fn falls_with_cost(self) -> bool {
        matches!(self, Self::ProfitUsd | Self::NetValueUsd | Self::GainOverBaselineUsd)
    }

    /// Like [`Self::describe`], as a range or after `≥` or `≤` if the figure has `bounds`.
    pub fn describe_within(self, figure: Option<Figure>, bounds: Option<&Bounds>) -> String {
        match bounds.map(|it| [it.lower, it.upper].map(|end| end.map(|_| self.describe(end)))) {
            Some([Some(lower), Some(upper)]) if lower != upper => format!("{lower} to {upper}"),
            Some([Some(lower), None]) => format!("≥\u{a0}{lower}"),
            Some([None, Some(upper)]) => format!("≤\u{a0}{upper}"),
            _ => self.describe(figure),
        }
    }

    /// Like [`Self::describe`], with `≥` or `≤` in front if calls of unknown cost make the figure a
    /// bound. It knows of no other unknown cost, so prefer [`Self::describe_within`].
    pub fn describe_bound(self, figure: Option<Figure>, unpriced_calls: Option<Figure>) -> String {
        let is_bound =
            self.cost() != Cost::None && unpriced_calls.is_some_and(|it| it.as_f64() != 0.0);
        let bounds = figure.filter(|_| is_bound).map(|known| Bounds::new(self, known, None));
        self.describe_within(figure, bounds.as_ref())
    }
}

impl Bounds {
    /// `dearest` is the figure with the unknown cost at its highest.
    pub(crate) fn new(measure: Measure, known: Figure, dearest: Option<Figure>) -> Self {
        match measure.falls_with_cost() {
            true => Self { lower: dearest, upper: Some(known) },
            false => Self { lower: Some(known), upper: dearest },
        }
    }
}

impl Case<'_> {
    pub(crate) fn has_unpriced_time(&self) -> bool {
        self.sums.microminutes > 0 && self.contract.human_hourly_cost.is_none()
    }

    /// Whether the measure leaves out a cost other than that of failed or cut calls.
    fn lacks_a_price(&self, measure: Measure) -> bool {
        match measure.cost() {
            Cost::None => false,
            Cost::Spend => self.sums.other_unknown_calls() > 0,
            Cost::Effective => self.sums.other_unknown_calls() > 0 || self.has_unpriced_time(),
        }
    }

    pub(crate) fn leaves_out_a_cost(&self, measure: Measure) -> bool {
        self.lacks_a_price(measure) || (measure.cost() != Cost::None && self.sums.failed.calls > 0)
    }

    /// The bounds of each of `figures` that an unknown cost can change.
    pub(crate) fn bounds(&self, figures: &Figures) -> BTreeMap<Measure, Bounds> {
        let dearest = self.at_the_ceiling().map(|case| case.figures(|it| it.value));
        let inexact = figures.iter().filter(|(measure, _)| self.leaves_out_a_cost(**measure));
        let bounds = inexact.filter_map(|(&measure, &known)| {
            let dearest = dearest.as_ref().filter(|_| !self.lacks_a_price(measure));
            let dearest = dearest.and_then(|it| *it.get(&measure)?);
            Some((measure, Bounds::new(measure, known?, dearest))).filter(|_| dearest != known)
        });
        bounds.collect()
    }
}
