//! Grades a budget against the trailing period's spend. It is never prorated.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

use crate::terms::{Finding, lower_bound};
use crate::{Budget, FailedCalls, Figure, Grade, Graded, Term};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What an agent spent in the budget's period, up to the scorecard's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetUse {
    #[serde(rename = "spend_usd")]
    pub spent: Usd,
    /// Calls and charges.
    pub calls: u64,
    #[serde(rename = "unpriced_calls")]
    pub unpriced: u64,
    /// How long the agent has been under contract.
    #[serde(rename = "contract_age_microseconds")]
    pub contract_age: i64,
}

/// What can be said of the calls of unknown cost in a budget's period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UnknownSpend {
    /// Their estimates, which only an enforced budget counts.
    #[serde(rename = "estimate_usd")]
    pub estimate: Usd,
    pub failed_calls: FailedCalls,
}

impl UnknownSpend {
    pub fn new(estimate: Usd, failed_calls: FailedCalls) -> Self {
        Self { estimate, failed_calls }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Budget {
    /// Grades the budget. `has_jobs` tells a quiet period from an agent that reports nothing.
    pub fn grade(&self, used: &BudgetUse, has_jobs: bool) -> Graded {
        self.grade_with(used, UnknownSpend::default(), has_jobs).graded
    }

    pub(crate) fn grade_with(
        &self,
        used: &BudgetUse,
        unknown: UnknownSpend,
        has_jobs: bool,
    ) -> Finding {
        let (spent, limit) = (Figure::from(used.spent), Figure::from(self.usd));
        let UnknownSpend { estimate, failed_calls: failed } = unknown;
        let others = used.unpriced.saturating_sub(failed.calls);
        let most = failed.most().filter(|_| others == 0).map(|most| used.spent + most);
        let amount = match (spent.beside(limit), most.map(|it| Figure::from(it).beside(limit))) {
            (least, None) => format!("at least {least}"),
            (least, Some(most)) if least == most => least,
            (least, Some(most)) => format!("{least} to {most}"),
        };
        let standing = format!("{amount} of {}", limit.beside(spent));
        let mut depends_on_failed_calls = false;
        let is_silent = used.calls == 0 && !has_jobs;
        let (grade, reason) = if used.spent > self.usd {
            (Grade::Misses, format!("{standing} in the last {}", self.period))
        } else if self.enforce && used.spent + estimate >= self.usd {
            let (period, shown) = (self.period, Figure::describe(Some(estimate.into())));
            let more = (estimate > Usd::ZERO).then(|| format!(" and {shown} in estimates"));
            let more = more.unwrap_or_default();
            (Grade::Misses, format!("{standing} in the last {period}{more}, so calls are refused"))
        } else if is_silent {
            (Grade::NotGraded, "no calls in the window".into())
        } else if used.contract_age < self.period.micros() {
            let days = used.contract_age.max(0) / MICROS_PER_DAY;
            let plural = if days == 1 { "" } else { "s" };
            (Grade::Tracking, format!("{standing}, {days} day{plural} in"))
        } else if others > 0 {
            (Grade::NotGraded, lower_bound(others))
        } else if most.is_none_or(|most| most > self.usd) {
            depends_on_failed_calls = true;
            let range = |_| format!("failed or cut calls put it at {standing}");
            (Grade::NotGraded, most.map_or_else(|| failed.without_a_ceiling(), range))
        } else {
            (Grade::Meets, format!("{standing} in the last {}", self.period))
        };
        let is_unknown = is_silent || (used.calls > 0 && used.unpriced == used.calls);
        let value = (!is_unknown).then_some(spent);
        let (term, tolerable_net_bias, labels_needed) = (Term::Budget, None, None);
        let graded =
            Graded { term, limit, value, grade, reason, tolerable_net_bias, labels_needed };
        Finding { graded, depends_on_failed_calls }
    }
}
