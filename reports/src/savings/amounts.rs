//! Savings as amounts of money, which may be negative.

use holdgate_holdout::Saved;
use holdgate_holdout::describe::dollars;
use holdgate_pricing::{Balance, Usd};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A saving with its 95% interval. It is negative for a loss.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Amounts {
    pub saved_usd: Option<String>,
    pub lower_usd: Option<String>,
    pub upper_usd: Option<String>,
}

/// What testing cost, and the saving that is left after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Net {
    /// What the tests' judges spent while a test or its retained share ran.
    #[schema(value_type = String)]
    pub testing_cost_usd: Usd,
    pub net_usd: Option<String>,
    pub net_lower_usd: Option<String>,
    pub net_upper_usd: Option<String>,
}

/// Formats an amount to nine decimals, as the rest is floating-point noise.
pub(crate) fn signed_amount(dollars: f64) -> String {
    Balance::nearest((dollars * 1e9).round() / 1e9).to_string()
}

impl From<Option<Saved>> for Amounts {
    fn from(saved: Option<Saved>) -> Self {
        Self {
            saved_usd: saved.map(|it| signed_amount(it.saved)),
            lower_usd: saved.map(|it| signed_amount(it.lower)),
            upper_usd: saved.map(|it| signed_amount(it.upper)),
        }
    }
}

impl Amounts {
    /// A signed amount from a report, for people.
    pub fn describe_one(amount: &str) -> String {
        match amount.strip_prefix('-') {
            Some(loss) => format!("-{}", dollars(loss.parse().ok())),
            None => dollars(amount.parse().ok()),
        }
    }

    /// The saving and its two bounds, for people.
    pub fn in_dollars(&self) -> Option<[String; 3]> {
        let signed = |amount: &Option<String>| amount.as_deref().map(Self::describe_one);
        Some([signed(&self.saved_usd)?, signed(&self.lower_usd)?, signed(&self.upper_usd)?])
    }

    /// Formats the saving and its interval, such as `$7.41 [$6.90, $7.92]`.
    pub fn describe(&self) -> String {
        let described = |[saved, lower, upper]: [String; 3]| format!("{saved} [{lower}, {upper}]");
        self.in_dollars().map_or("unknown".into(), described)
    }
}

impl Net {
    pub(super) fn new(saved: Option<Saved>, testing_cost_usd: Usd) -> Self {
        let net = |part: fn(Saved) -> f64| {
            saved.map(|saved| signed_amount(part(saved) - testing_cost_usd.as_f64()))
        };
        Self {
            testing_cost_usd,
            net_usd: net(|it| it.saved),
            net_lower_usd: net(|it| it.lower),
            net_upper_usd: net(|it| it.upper),
        }
    }

    /// Describes the net saving in a sentence, or returns `None` if testing cost nothing.
    pub fn describe(&self) -> Option<String> {
        let Self { net_usd, net_lower_usd, net_upper_usd, testing_cost_usd: cost } = self.clone();
        let net =
            Amounts { saved_usd: net_usd, lower_usd: net_lower_usd, upper_usd: net_upper_usd };
        (cost > Usd::ZERO).then(|| {
            format!("Testing cost {}, so the net is {}.", dollars(Some(cost)), net.describe())
        })
    }
}
