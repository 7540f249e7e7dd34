//! Grades a budget against the trailing period's spend. It is never prorated.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::terms::lower_bound;
use crate::{Budget, Figure, Grade, Graded, Term};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What an agent spent in the budget's period, up to the scorecard's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetUse {
    #[serde(rename = "spend_usd")]
    pub spent: Usd,
    /// The estimates for calls of unknown cost, which only an enforced budget counts.
    #[serde(default, rename = "estimate_usd", skip_serializing_if = "is_zero")]
    pub estimate: Usd,
    /// Calls and charges.
    pub calls: u64,
    #[serde(rename = "unpriced_calls")]
    pub unpriced: u64,
    /// How long the agent has been under contract.
    #[serde(rename = "contract_age_microseconds")]
    pub contract_age: i64,
}

fn is_zero(amount: &Usd) -> bool {
    *amount == Usd::ZERO
}

impl Budget {
    /// Grades the budget. `has_jobs` tells a quiet period from an agent that reports nothing.
    pub fn grade(&self, used: &BudgetUse, has_jobs: bool) -> Graded {
        let (spent, limit) = (Figure::from(used.spent), Figure::from(self.usd));
        let standing = format!("{} of {}", spent.beside(limit), limit.beside(spent));
        let is_silent = used.calls == 0 && !has_jobs;
        let (grade, reason) = if used.spent > self.usd {
            (Grade::Misses, format!("{standing} in the last {}", self.period))
        } else if self.enforce && used.spent + used.estimate >= self.usd {
            let (period, estimate) = (self.period, Figure::describe(Some(used.estimate.into())));
            let more = (!is_zero(&used.estimate)).then(|| format!(" and {estimate} in estimates"));
            let more = more.unwrap_or_default();
            (Grade::Misses, format!("{standing} in the last {period}{more}, so calls are refused"))
        } else if is_silent {
            (Grade::NotGraded, "no calls in the window".into())
        } else if used.contract_age < self.period.micros() {
            let days = used.contract_age.max(0) / MICROS_PER_DAY;
            let at_least = if used.unpriced > 0 { "at least " } else { "" };
            let plural = if days == 1 { "" } else { "s" };
            (Grade::Tracking, format!("{at_least}{standing}, {days} day{plural} in"))
        } else if used.unpriced > 0 {
            (Grade::NotGraded, lower_bound(used.unpriced))
        } else {
            (Grade::Meets, format!("{standing} in the last {}", self.period))
        };
        let is_unknown = is_silent || (used.calls > 0 && used.unpriced == used.calls);
        let value = (!is_unknown).then_some(spent);
        let term = Term::Budget;
        Graded { term, limit, value, grade, reason, tolerable_net_bias: None, labels_needed: None }
    }
}
