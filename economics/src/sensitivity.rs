//! Varies each declared assumption from half to double, one at a time, to see whether the decision
//! describes the agent or the assumptions.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::figures::Case;
use crate::{Decision, Figure};

/// Scenarios on each side of the declared value, in equal ratios.
const STEPS: i32 = 4;
/// Enough bisections to find, to four digits, where the decision changes.
const BISECTIONS: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Assumption {
    HumanHourlyCost,
    /// The value of a success. The values that outcomes report are scaled with it.
    ValuePerSuccess,
    BaselineCostPerAttempt,
    BaselineSuccessRate,
    BaselineValuePerSuccess,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sensitivity {
    pub scenarios: u64,
    /// The share of scenarios with another decision; null without any assumption.
    pub changed_share: Option<f64>,
    pub assumptions: Vec<Sweep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sweep {
    pub assumption: Assumption,
    pub declared: Figure,
    pub changed_share: f64,
    /// The nearest value below the declared one, and above it, at which the decision changes.
    pub flips: Vec<Flip>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Flip {
    pub at: Figure,
    pub decision: Decision,
}

fn scale(amount: &mut Usd, factor: f64) -> Figure {
    *amount = Usd::nearest(amount.as_f64() * factor);
    (*amount).into()
}

impl Assumption {
    const ALL: [Self; 5] = [
        Self::HumanHourlyCost,
        Self::ValuePerSuccess,
        Self::BaselineCostPerAttempt,
        Self::BaselineSuccessRate,
        Self::BaselineValuePerSuccess,
    ];

    /// The case with this assumption times `factor`, and its new value; `None` if it is undeclared.
    fn varied<'a>(self, case: &Case<'a>, factor: f64) -> Option<(Case<'a>, Figure)> {
        let mut case = case.clone();
        let contract = &mut case.contract;
        let value = match self {
            Self::HumanHourlyCost => {
                let hourly = contract.human_hourly_cost.as_mut()?;
                let value = scale(hourly, factor);
                if case.sums.microminutes > 0 {
                    case.tail = case.sums.tail(*hourly);
                }
                value
            }
            Self::ValuePerSuccess => {
                scale(&mut case.reported_value, factor);
                let mut highest = case.sums.highest_value;
                scale(contract.value_per_success.as_mut().or(highest.as_mut())?, factor)
            }
            Self::BaselineCostPerAttempt => {
                scale(&mut contract.baseline.as_mut()?.cost_per_attempt, factor)
            }
            Self::BaselineSuccessRate => {
                let rate = &mut contract.baseline.as_mut()?.success_rate;
                *rate = (*rate * factor).min(1.0);
                Figure::Rate(*rate)
            }
            Self::BaselineValuePerSuccess => {
                scale(contract.baseline.as_mut()?.value_per_success.as_mut()?, factor)
            }
        };
        Some((case, value))
    }

    fn sweep(self, case: &Case, decide: &dyn Fn(&Case) -> Decision) -> Option<Sweep> {
        let (standing, declared) = (decide(case), self.varied(case, 1.0)?.1);
        let change_at = |factor: f64| {
            let (case, at) = self.varied(case, factor)?;
            Some(Flip { at, decision: decide(&case) }).filter(|it| it.decision != standing)
        };
        let (mut changed, mut flips) = (0, Vec::new());
        for side in [-1, 1] {
            let factor = |step: i32| f64::exp2(f64::from(side * step) / f64::from(STEPS));
            let changes: Vec<_> =
                (1..=STEPS).filter_map(|step| Some((step, change_at(factor(step))?))).collect();
            changed += changes.len();
            let Some(&(step, mut flip)) = changes.first() else { continue };
            let (mut same, mut other) = (factor(step - 1), factor(step));
            for _ in 0..BISECTIONS {
                let middle = same.midpoint(other);
                match change_at(middle) {
                    Some(nearer) => (other, flip) = (middle, nearer),
                    None => same = middle,
                }
            }
            flips.push(Flip { at: to_four_digits(flip.at), ..flip });
        }
        let changed_share = changed as f64 / f64::from(2 * STEPS);
        Some(Sweep { assumption: self, declared, changed_share, flips })
    }
}

fn to_four_digits(figure: Figure) -> Figure {
    let rounded = format!("{:.3e}", figure.as_f64());
    match figure {
        Figure::Money(_) => rounded.parse().map_or(figure, Figure::Money),
        _ => rounded.parse().map_or(figure, Figure::Rate),
    }
}

impl Sensitivity {
    pub(crate) fn of(case: &Case, decide: &dyn Fn(&Case) -> Decision) -> Self {
        let assumptions: Vec<_> =
            Assumption::ALL.into_iter().filter_map(|it| it.sweep(case, decide)).collect();
        let changed: f64 = assumptions.iter().map(|it| it.changed_share).sum();
        Self {
            scenarios: assumptions.len() as u64 * 2 * STEPS as u64,
            changed_share: (!assumptions.is_empty()).then(|| changed / assumptions.len() as f64),
            assumptions,
        }
    }
}
