//! What control writes to the ledger, as JSON. This is a stored format: names never change, and a
//! new field needs a serde default.

use std::collections::BTreeMap;

use holdgate_config::RouteSettings;
pub use holdgate_economics::Label;
use holdgate_economics::{ContractVersion, displayed_as_in_json};
use holdgate_holdout::{Conclusion, Target};
use holdgate_ledger::{Event, FrozenPlan, TrialKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::agent::Standing;
use crate::error::Result;
use crate::evaluation::Evaluation;
use crate::key::KeyDecision;
use crate::origin::{Door, Edit, Origin};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// What the file now says of a route's `model`.
    Declared {
        route: String,
        model: Target,
    },
    /// A route's settings from now on, or `None` once it is no longer served.
    Defined {
        route: String,
        settings: Option<RouteSettings>,
        /// This is absent where only `edit` changes, and in what the first release wrote.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<Origin>,
        /// This is present while the settings are not the file's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        edit: Option<Edit>,
        /// Whether the route is made as a [`holdgate_config::StandIn`] for its `model`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_stand_in: bool,
    },
    Revised {
        route: String,
        revision: Revision,
        home: Target,
        /// Format 1 has no [`Cause::Return`], so that is stored as a rollback with this flag.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_return: bool,
        /// Likewise, [`Cause::Edit`] is stored as a change in the file with this flag.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_edit: bool,
    },
    Started {
        plan: FrozenPlan,
        label: Label,
        at: Timestamp,
    },
    Moved {
        experiment: String,
        step: Step,
    },
    PhaseOpened {
        experiment: String,
        trial: u32,
        kind: TrialKind,
    },
    PhaseClosed {
        experiment: String,
    },
    #[serde(rename = "judged")]
    Evaluated {
        experiment: String,
        #[serde(rename = "judgement")]
        evaluation: Box<Evaluation>,
    },
    Concluded {
        experiment: String,
        conclusion: Conclusion,
    },
    /// One candidate lost its traffic.
    Dropped {
        experiment: String,
        arm: String,
        at: Timestamp,
    },
    /// The digest of what the file now says of an agent's contract.
    ContractDeclared {
        agent: String,
        digest: Option<String>,
    },
    Contracted {
        agent: String,
        version: Box<ContractVersion>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        door: Option<Door>,
    },
    ContractEnded {
        agent: String,
        at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        door: Option<Door>,
    },
    Graded {
        agent: String,
        standing: Standing,
    },
    /// A client key was issued, changed or revoked.
    Key {
        name: String,
        decision: KeyDecision,
        origin: Origin,
    },
    /// Whether a call needs a key from now on, even where the file asks for none.
    KeyRequired {
        is_required: bool,
        origin: Origin,
    },
    Announced(Announcement),
    /// A webhook took the announcement, or was given up on.
    Dispatched {
        id: String,
        webhook: String,
        is_delivered: bool,
    },
}

impl Decision {
    pub fn parse(json: &str) -> Result<Self> {
        Ok(serde_json::from_str(json)?)
    }

    pub fn to_event(&self) -> Result<Event> {
        Ok(Event::Decision(serde_json::to_string(self)?))
    }

    /// Names the action, as the start of a sentence, if a replica of format 1 would misread it.
    pub fn needs_format_2(&self) -> Option<&'static str> {
        match self {
            Self::Started { plan, .. } if !plan.follows_first_method() => Some("Starting a test"),
            Self::Key { .. } | Self::KeyRequired { .. } => Some("Managing keys outside the file"),
            Self::Revised { revision, .. } if !revision.agent_targets.is_empty() => {
                Some("A promotion for only some agents")
            }
            Self::Defined { settings: Some(route), .. } if !route.fallback_on.is_empty() => {
                Some("A route's `fallback_on`")
            }
            Self::Defined { settings: Some(route), .. }
                if route
                    .fallbacks
                    .iter()
                    .chain([&route.model])
                    .any(Target::is_newer_than_format_1) =>
            {
                Some("A target's `api` or `remove_headers`")
            }
            _ => None,
        }
    }
}

/// One change of a route's traffic.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub revision: u32,
    pub at: Timestamp,
    pub cause: Cause,
    #[schema(value_type = Value)]
    pub target: Target,
    /// The agents that a promotion has moved to another target. All others go to `target`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, Value>)]
    pub agent_targets: BTreeMap<String, Target>,
    pub experiment: Option<String>,
    /// Null in a revision by a release that did not record it.
    #[serde(default)]
    pub door: Option<Door>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    File,
    ExperimentStarted,
    CandidateDropped,
    ExperimentEnded,
    Promotion,
    RetainEnded,
    Rollback,
    /// A target was put back that had been rolled back. A rollback undoes this.
    Return,
    /// The route's `model` was set outside the file.
    Edit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Adopted,
    Promoted,
    Ended,
    RolledBack,
}

impl State {
    /// Whether the test still splits its route.
    pub fn is_testing(self) -> bool {
        matches!(self, Self::Running | Self::Adopted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    RejectQuality,
    RejectCost,
    Inconclusive,
    /// The verdict was still `incomplete` at `max_units`.
    Incomplete,
    /// Not a statistical result: the candidate's calls kept failing.
    CandidateFailing,
    Stopped,
    Rollback,
    /// The retained share showed that the promoted target is worse.
    Harm,
}

/// One entry of an experiment's history.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub at: Timestamp,
    /// The state from then on.
    pub state: State,
    pub summary: String,
    pub end_reason: Option<EndReason>,
    /// The candidate that was promoted or lost its traffic.
    pub arm: Option<String>,
    /// Whether it was promoted without `adopt`.
    pub forced: bool,
    /// Whether the promotion also moved agents that the test left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all_agents: bool,
    /// The reason that the operator gave.
    pub reason: Option<String>,
    /// Null in a step by a release that did not record it.
    #[serde(default)]
    pub door: Option<Door>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Test,
    /// The stage after a promotion, with a share of units kept on the old target.
    Retained,
    /// The stage after a promotion, with no retained share.
    Promoted,
    /// For savings: the jobs of a later experiment, which began from this one's winner.
    Carried,
}

impl From<TrialKind> for Stage {
    fn from(kind: TrialKind) -> Self {
        match kind {
            TrialKind::Test => Self::Test,
            TrialKind::Watch { .. } => Self::Retained,
            TrialKind::Count { .. } => Self::Promoted,
        }
    }
}

/// A webhook's message, kept until each receiver has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Announcement {
    pub id: String,
    pub at: Timestamp,
    pub body: Value,
    pub webhooks: Vec<String>,
}

impl Announcement {
    pub fn new(id: String, at: Timestamp, body: Value, webhooks: Vec<String>) -> Self {
        Self { id, at, body, webhooks }
    }
}

displayed_as_in_json!(Cause, State, EndReason, Stage);
