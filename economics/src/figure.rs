//! The names of a scorecard's figures, and the kinds of value they take.

use holdgate_holdout::describe::{count, dollars, rate};
use holdgate_pricing::{Balance, Usd};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Jobs,
    Calls,
    Charges,
    UnpricedCalls,
    Outcomes,
    Successes,
    SuccessRate,
    ErrorRate,
    ConfirmedRate,
    SpendUsd,
    CostPerOutcomeUsd,
    #[serde(rename = "cost_per_1000_usd")]
    CostPer1000Usd,
    EffectiveCostUsd,
    CostPerSuccessUsd,
    P95JobCostUsd,
    MaxJobCostUsd,
    MaxJobSpendUsd,
    MaxJobCalls,
    JobsRepeatingATool,
    ValueUsd,
    ProfitUsd,
    NetValueUsd,
    BaselineCostUsd,
    BaselineCostPerSuccessUsd,
    GainOverBaselineUsd,
}

impl Measure {
    /// The measure's title for people. `unit` is what the contract calls an outcome.
    pub fn title(self, unit: &str) -> String {
        let title = match self {
            Self::CostPerOutcomeUsd => return format!("Spend per {unit}"),
            Self::CostPer1000Usd => return format!("Spend per {unit}, × 1,000"),
            Self::Jobs => "Jobs",
            Self::Calls => "Model calls",
            Self::Charges => "Tool calls and other charges",
            Self::UnpricedCalls => "Calls of unknown cost",
            Self::Outcomes => "Outcomes",
            Self::Successes => "Successes",
            Self::SuccessRate => "Success rate",
            Self::ErrorRate => "Error rate",
            Self::ConfirmedRate => "Confirmed rate",
            Self::SpendUsd => "Spend",
            Self::EffectiveCostUsd => "Effective cost",
            Self::CostPerSuccessUsd => "Effective cost per success",
            Self::P95JobCostUsd => "95th percentile job",
            Self::MaxJobCostUsd => "Dearest job",
            Self::MaxJobSpendUsd => "Most spend in a job",
            Self::MaxJobCalls => "Most calls in a job",
            Self::JobsRepeatingATool => "Jobs that repeat a tool",
            Self::ValueUsd => "Value of successes",
            Self::ProfitUsd => "Profit or loss",
            Self::NetValueUsd => "Net value per job",
            Self::BaselineCostUsd => "Baseline's cost for these jobs",
            Self::BaselineCostPerSuccessUsd => "Baseline's cost per success",
            Self::GainOverBaselineUsd => "Gain over baseline per job",
        };
        title.into()
    }

    /// Formats a figure of this measure for people, rounded.
    pub fn describe(self, figure: Option<Figure>) -> String {
        match (self, figure) {
            (Self::Successes, Some(Figure::Rate(successes))) => format!("{successes:.1}"),
            _ => Figure::describe(figure),
        }
    }
}

/// A count, a rate or an amount of money. Only figures of one kind are compared.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Figure {
    Count(u64),
    Rate(f64),
    #[schema(value_type = String)]
    Money(Balance),
}

impl From<Usd> for Figure {
    fn from(amount: Usd) -> Self {
        Self::Money(amount.into())
    }
}

impl Figure {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Count(count) => count as f64,
            Self::Rate(rate) => rate,
            Self::Money(amount) => amount.as_f64(),
        }
    }

    /// Formats a figure for people, rounded.
    pub fn describe(figure: Option<Self>) -> String {
        match figure {
            None => "unknown".into(),
            Some(Self::Count(number)) => count(number),
            Some(Self::Rate(share)) => rate(Some(share)),
            Some(Self::Money(amount)) => {
                let sign = if amount.is_negative() { "-" } else { "" };
                format!("{sign}{}", dollars(Some(amount.magnitude())))
            }
        }
    }

    /// Formats the figure, rounded unless that would make it look equal to `other`.
    pub(crate) fn beside(self, other: Self) -> String {
        let rounded = Self::describe(Some(self));
        match self {
            _ if self == other || rounded != Self::describe(Some(other)) => rounded,
            Self::Money(amount) if amount.is_negative() => format!("-${}", amount.magnitude()),
            Self::Money(amount) => format!("${amount}"),
            _ => format!("{:.6}%", 100.0 * self.as_f64()),
        }
    }
}
