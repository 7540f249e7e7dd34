//! The terms that an agent is graded against. This is a stored format: digests cover its JSON, so
//! keys keep their order, and a new key is left out while it is unset.

use std::collections::BTreeMap;

use holdgate_holdout::plan::digest;
use holdgate_holdout::{PlanError, Span};
use holdgate_pricing::{Balance, Usd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Judged;

const DAY: u32 = 86_400;
const LONGEST_TEXT: usize = 256;
const MOST_STRATA: usize = 100;

/// The keys of `[contracts.AGENT]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Contract {
    /// What one outcome is called, such as `support case`.
    pub unit: String,
    #[schema(value_type = String, example = "30d")]
    pub window: Span,
    /// The fewest outcomes with which rates and per-outcome figures are graded.
    pub min_outcomes: u64,
    pub min_success_rate: Option<f64>,
    pub max_error_rate: Option<f64>,
    pub min_confirmed_rate: Option<f64>,
    #[schema(value_type = Option<String>)]
    pub max_cost_per_outcome: Option<Usd>,
    #[schema(value_type = Option<String>)]
    pub max_cost_per_success: Option<Usd>,
    #[schema(value_type = Option<String>)]
    pub max_p95_job_cost: Option<Usd>,
    #[schema(value_type = Option<String>)]
    pub min_net_value: Option<Balance>,
    #[schema(value_type = Option<String>)]
    pub min_gain_over_baseline: Option<Balance>,
    #[schema(value_type = Option<String>)]
    pub max_job_spend: Option<Usd>,
    /// The most model calls and charges, together, that one job may have.
    pub max_job_calls: Option<u64>,
    pub budget: Option<Budget>,
    /// The share of judged jobs that people are asked to label.
    pub audit_rate: f64,
    /// Audit rates above `audit_rate`, by stratum.
    pub audit_rates: BTreeMap<String, f64>,
    #[schema(value_type = Option<String>)]
    pub human_hourly_cost: Option<Usd>,
    /// The value of a success whose outcome has no `value_usd`.
    #[schema(value_type = Option<String>)]
    pub value_per_success: Option<Usd>,
    pub baseline: Option<Baseline>,
}

impl Default for Contract {
    fn default() -> Self {
        Self {
            unit: "outcome".into(),
            window: Span::from_secs(30 * DAY),
            min_outcomes: 20,
            min_success_rate: None,
            max_error_rate: None,
            min_confirmed_rate: None,
            max_cost_per_outcome: None,
            max_cost_per_success: None,
            max_p95_job_cost: None,
            min_net_value: None,
            min_gain_over_baseline: None,
            max_job_spend: None,
            max_job_calls: None,
            budget: None,
            audit_rate: 0.0,
            audit_rates: BTreeMap::new(),
            human_hourly_cost: None,
            value_per_success: None,
            baseline: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    #[schema(value_type = String)]
    pub usd: Usd,
    /// `24h`, `7d` or `30d`.
    #[schema(value_type = String)]
    pub period: Span,
    /// Whether calls are refused once it is spent.
    #[serde(default)]
    pub enforce: bool,
}

/// How the work gets done without the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    pub name: Option<String>,
    #[schema(value_type = String)]
    pub cost_per_attempt: Usd,
    pub success_rate: f64,
    /// The value of one of the baseline's successes; by default, the contract's own.
    #[schema(value_type = Option<String>)]
    pub value_per_success: Option<Usd>,
}

impl Contract {
    pub fn check(&self, agent: &str) -> Result<(), PlanError> {
        const SHARE: &str = "must be from 0 to 1; 0.8 is 80%";
        let is_share = |share: Option<f64>| share.is_none_or(|it| (0.0..=1.0).contains(&it));
        let is_line = |text: &str| {
            (1..=LONGEST_TEXT).contains(&text.len()) && !text.contains(char::is_control)
        };
        let periods = [1, 7, 30].map(|days| Span::from_secs(days * DAY));
        let baseline = self.baseline.as_ref();
        let rules = [
            ("agent", is_line(agent), "must be one line of 1 to 256 bytes"),
            ("unit", is_line(&self.unit), "must be one line of 1 to 256 bytes"),
            ("window", self.window >= Span::from_secs(1), "must be at least 1s"),
            ("min_outcomes", self.min_outcomes > 0, "must be at least 1"),
            ("min_success_rate", is_share(self.min_success_rate), SHARE),
            ("max_error_rate", is_share(self.max_error_rate), SHARE),
            ("min_confirmed_rate", is_share(self.min_confirmed_rate), SHARE),
            ("audit_rate", is_share(Some(self.audit_rate)), SHARE),
            (
                "audit_rates",
                self.audit_rates.len() <= MOST_STRATA
                    && self.audit_rates.values().all(|it| (self.audit_rate..=1.0).contains(it)),
                "must hold at most 100 strata, each with a rate from `audit_rate` to 1",
            ),
            (
                "budget",
                self.budget.is_none_or(|budget| periods.contains(&budget.period)),
                "needs a `period` of 24h, 7d or 30d",
            ),
            (
                "baseline",
                is_share(baseline.map(|it| it.success_rate)),
                "needs a `success_rate` from 0 to 1",
            ),
            (
                "baseline",
                baseline.and_then(|it| it.name.as_deref()).is_none_or(is_line),
                "needs a `name` of one line and at most 256 bytes",
            ),
        ];
        match rules.into_iter().find(|(_, holds, _)| !holds) {
            Some((key, _, problem)) => Err(PlanError { key, problem: problem.into() }),
            None => Ok(()),
        }
    }

    pub fn digest(&self) -> String {
        digest(serde_json::json!(self).to_string())
    }
}

/// A contract as it stood from one time on. Versions are never changed or removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ContractVersion {
    pub version: u32,
    pub at: Timestamp,
    pub digest: String,
    /// The seed of the audit's draw. It is chosen with the agent's first version, so that later
    /// ones keep the labels already given.
    pub audit_seed: u64,
    pub contract: Contract,
}

impl ContractVersion {
    pub fn new(version: u32, at: Timestamp, audit_seed: u64, contract: Contract) -> Self {
        Self { version, at, digest: contract.digest(), audit_seed, contract }
    }

    /// Whether the audit sample holds this job. Its label plays no part.
    pub fn draws(&self, job: &Judged) -> bool {
        let Contract { audit_rate, audit_rates, .. } = &self.contract;
        let raised = job.stratum.as_deref().and_then(|name| audit_rates.get(name));
        self.draw(job) < *raised.unwrap_or(audit_rate)
    }

    /// The job's draw, from 0 up to 1: output number `key` of SplitMix64, started at the seed.
    pub fn draw(&self, job: &Judged) -> f64 {
        let step = u64::from(job.key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.audit_seed.wrapping_add(step);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }
}
