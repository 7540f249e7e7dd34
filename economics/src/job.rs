//! One agent's part in one job: all that a scorecard reads. Decision records store these types.

use compact_str::CompactString;
use holdgate_holdout::Score;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobFacts {
    /// Known cost only.
    #[serde(rename = "spend_usd")]
    pub spend: Usd,
    pub calls: u32,
    pub charges: u32,
    /// Calls and charges of unknown cost.
    #[serde(rename = "unpriced_calls")]
    pub unpriced: u32,
    /// Whether the agent used one tool three times with no other tool between.
    pub repeats_a_tool: bool,
    /// A person's outcome, else a system's.
    pub outcome: Option<Reported>,
    /// The judge's label, only for a job that no system reported on. Its `outcome` is then a
    /// person's label.
    pub judged: Option<Judged>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    #[serde(rename = "score_millionths")]
    pub score: Score,
    pub error_flagged: Option<bool>,
    pub confirmed: Option<bool>,
    #[serde(rename = "value_usd")]
    pub value: Option<Usd>,
    pub human_microminutes: u64,
    /// Remediation and incidents.
    #[serde(rename = "losses_usd")]
    pub losses: Usd,
}

impl Reported {
    pub fn new(score: Score) -> Self {
        Self {
            score,
            error_flagged: None,
            confirmed: None,
            value: None,
            human_microminutes: 0,
            losses: Usd::ZERO,
        }
    }

    /// People's time at an hourly cost, and losses.
    pub fn cost(&self, hourly: Usd) -> Usd {
        cost_of_time(self.human_microminutes.into(), hourly) + self.losses
    }
}

pub(crate) fn cost_of_time(microminutes: u128, hourly: Usd) -> Usd {
    Usd::from_units(hourly.units().saturating_mul(microminutes) / 60_000_000)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judged {
    pub passed: bool,
    /// See [`Self::key_of`].
    pub key: u32,
    pub stratum: Option<CompactString>,
}

impl Judged {
    /// What the audit draws a job by: the first four bytes of its task id's SHA-256.
    pub fn key_of(task: &str) -> u32 {
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(task).into();
        u32::from_le_bytes([a, b, c, d])
    }
}
