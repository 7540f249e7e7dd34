//! One agent's contracts and decisions over time.

use holdgate_economics::{ContractVersion, Decision};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Agent {
    /// The digest of the contract in the file.
    pub declared: Option<String>,
    /// Every version of its contract, oldest first.
    pub tenures: Vec<Tenure>,
    pub standings: Vec<Standing>,
}

/// A version of a contract, and when it was replaced or ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tenure {
    #[serde(flatten)]
    pub version: ContractVersion,
    pub until: Option<Timestamp>,
}

/// An agent's standing against its contract. One is recorded whenever the decision changes, or the
/// budget is overspent or recovers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub at: Timestamp,
    pub contract_version: u32,
    pub decision: Decision,
    pub reason: String,
    pub over_budget: bool,
}

/// An agent's contract versions and decisions, both oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ContractHistory {
    pub agent: String,
    /// The version in force.
    pub version: Option<u32>,
    pub versions: Vec<Tenure>,
    pub decisions: Vec<Standing>,
}

impl Agent {
    pub fn sign(&mut self, version: ContractVersion) {
        self.end_contract(version.at);
        self.tenures.push(Tenure { version, until: None });
    }

    pub fn end_contract(&mut self, at: Timestamp) {
        self.tenures.last_mut().into_iter().for_each(|last| _ = last.until.get_or_insert(at));
    }

    pub fn current(&self) -> Option<&ContractVersion> {
        self.tenures.last().filter(|last| last.until.is_none()).map(|last| &last.version)
    }

    /// The version in force `at` a time, and since when one has been without a break.
    pub fn governed(&self, at: Timestamp) -> Option<(&ContractVersion, Timestamp)> {
        let mut earlier = self.tenures.iter().rev().skip_while(|it| it.version.at > at);
        let found = earlier.next().filter(|it| it.until.is_none_or(|until| until > at))?;
        let since = earlier.fold(found.version.at, |since, before| {
            if before.until == Some(since) { before.version.at } else { since }
        });
        Some((&found.version, since))
    }

    pub fn history(&self, name: &str) -> ContractHistory {
        ContractHistory {
            agent: name.into(),
            version: self.current().map(|it| it.version),
            versions: self.tenures.clone(),
            decisions: self.standings.clone(),
        }
    }
}
