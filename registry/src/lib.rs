//! Routes, experiments and contracts as they stand: the fold of every [`Decision`] in the ledger.
//!
//! It does no I/O. `holdgate-control` makes the decisions and publishes the [`Registry`], and
//! `holdgate-reports` reads it.

mod agent;
mod decision;
mod error;
mod evaluation;
mod experiment;
mod explanation;
mod journal;
mod key;
mod limit;
mod lineage;
mod origin;
mod registry;
mod shadow;
mod traffic;

pub use agent::{Agent, ContractHistory, Standing, Tenure};
pub use decision::{Announcement, Cause, Decision, EndReason, Label, Revision, Stage, State, Step};
pub use error::{ControlError, Result};
pub use evaluation::{Arm, Candidate, Evaluation, ShadowEvaluation};
pub use experiment::{Experiment, Phase, PlanArm, covers_agents_of};
pub use explanation::describe_failing;
pub use journal::{ChangeKind, JournalEntry, describe_time};
pub use key::{KeyDecision, Keys, StoredKey};
pub use limit::{LimitAlert, LimitLevel, LimitUse, Spender};
pub use lineage::Lineage;
pub use origin::{Door, Edit, Origin};
pub use registry::{Registry, RouteRevision, RouteState};
pub use traffic::{Traffic, name_agents};
