//! Calls that failed or were cut off before their usage arrived. Each cost somewhere from nothing
//! up to its ceiling, so a figure that includes them is a range.

use std::iter::Sum;
use std::ops::AddAssign;

use holdgate_holdout::describe::{count, dollars};
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Failed or cut calls, added up. They are among the calls of unknown cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FailedCalls {
    pub calls: u64,
    /// Those that have no ceiling.
    pub unbounded_calls: u64,
    /// The most that the others can have cost together.
    #[serde(rename = "ceiling_usd")]
    #[schema(value_type = String)]
    pub ceiling: Usd,
}

impl FailedCalls {
    pub fn one(ceiling: Option<Usd>) -> Self {
        let unbounded_calls = ceiling.is_none().into();
        Self { calls: 1, unbounded_calls, ceiling: ceiling.unwrap_or_default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The most that all of them can have cost, if each has a ceiling.
    pub(crate) fn most(self) -> Option<Usd> {
        (self.unbounded_calls == 0).then_some(self.ceiling)
    }

    /// Whether they could be some of this many calls of unknown cost.
    pub(crate) fn are_among(self, unpriced: u64) -> bool {
        self.unbounded_calls <= self.calls && self.calls <= unpriced
    }

    /// Says why a term is not graded although its known cost meets the limit.
    pub(crate) fn without_a_ceiling(self) -> String {
        let calls = count(self.unbounded_calls);
        format!("failed or cut calls with no ceiling ({calls}) make this cost a lower bound")
    }

    pub(crate) fn notes(self) -> impl Iterator<Item = String> {
        let bounded = self.calls.saturating_sub(self.unbounded_calls);
        let with = (bounded > 0).then(|| {
            format!(
                "Calls that failed or were cut off before their usage arrived: {}. They cost from \
                 nothing up to {}, which is the most tokens that they allowed at the model's \
                 highest rates.",
                count(bounded),
                dollars(Some(self.ceiling)),
            )
        });
        let without = (self.unbounded_calls > 0).then(|| {
            format!(
                "Calls that failed or were cut off and have no ceiling, which make every cost a \
                 lower bound: {}. A ceiling needs a price, and a recorded request with no tool \
                 that the provider runs.",
                count(self.unbounded_calls),
            )
        });
        with.into_iter().chain(without)
    }
}

impl AddAssign for FailedCalls {
    fn add_assign(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.unbounded_calls = self.unbounded_calls.saturating_add(more.unbounded_calls);
        self.ceiling += more.ceiling;
    }
}

impl Sum for FailedCalls {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.for_each(|part| all += part);
        all
    }
}
