//! How much of a budget or a key's spend limit is used, and the alerts that have been sent about it.

use holdgate_economics::Figure;
use holdgate_holdout::Span;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};

/// Whose spend a limit bounds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Spender {
    Agent(String),
    Key(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LimitLevel {
    /// At least 80% is used.
    Near,
    /// All is used, and calls are refused.
    Reached,
}

/// What an alert is about. It is read back from the `data` of a `limit` webhook.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LimitAlert {
    #[serde(flatten)]
    pub spender: Spender,
    pub level: LimitLevel,
    pub limit_usd: Usd,
}

/// A budget or spend limit, with its use as the gateway counts it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LimitUse {
    pub spender: Spender,
    /// The spend in the trailing `period`, with the estimates for calls of unknown cost.
    pub used: Usd,
    pub limit: Usd,
    pub period: Span,
    pub is_enforced: bool,
}

impl Spender {
    pub fn name(&self) -> &str {
        let (Self::Agent(name) | Self::Key(name)) = self;
        name
    }
}

impl LimitUse {
    /// Describes a limit that is enforced.
    pub fn new(spender: Spender, used: Usd, limit: Usd, period: Span) -> Self {
        Self { spender, used, limit, period, is_enforced: true }
    }

    /// Returns `None` below 80%, and for an overspent budget that stops no call, which is a missed
    /// term of its contract.
    pub fn level(&self) -> Option<LimitLevel> {
        let is_near = self.used.units().saturating_mul(5) >= self.limit.units().saturating_mul(4);
        match self.is_enforced {
            true if self.used >= self.limit => Some(LimitLevel::Reached),
            _ if self.used > self.limit || self.used == Usd::ZERO => None,
            _ => is_near.then_some(LimitLevel::Near),
        }
    }

    pub fn alert(&self) -> Option<LimitAlert> {
        let (spender, limit_usd) = (self.spender.clone(), self.limit);
        Some(LimitAlert { spender, level: self.level()?, limit_usd })
    }

    pub fn amounts(&self) -> String {
        let [used, limit] = [self.used, self.limit].map(|it| Figure::describe(Some(it.into())));
        format!("{used} of {limit} in the last {}, counting any estimates", self.period)
    }

    pub fn summary(&self) -> String {
        let (who, what) = match &self.spender {
            Spender::Agent(name) => (format!("Agent `{name}`"), "budget"),
            Spender::Key(name) => (format!("Key `{name}`"), "spend_limit"),
        };
        let (share, effect) = match (self.level(), self.is_enforced) {
            (Some(LimitLevel::Reached), _) => {
                (100, " Its calls get 402 until you raise that or older spend drops out.")
            }
            (_, is_enforced) => (
                self.used.units().saturating_mul(100) / self.limit.units().max(1),
                if is_enforced { " Its calls will be refused at 100%." } else { "" },
            ),
        };
        format!("{who} has used {share}% of its `{what}`: {}.{effect}", self.amounts())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_near_from_80_percent_and_reached_only_where_calls_are_refused() {
        for (used, is_enforced, want) in [
            ("79.999999999999", true, None),
            ("80", true, Some(LimitLevel::Near)),
            ("100", true, Some(LimitLevel::Reached)),
            ("100", false, Some(LimitLevel::Near)),
            ("101", false, None),
        ] {
            let (spender, day) = (Spender::Key("app".into()), Span::from_secs(86_400));
            let limit = LimitUse::new(spender, used.parse().unwrap(), Usd::from_dollars(100), day);
            assert_eq!(LimitUse { is_enforced, ..limit }.level(), want, "{used}");
        }
    }
}
