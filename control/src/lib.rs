//! Routes and experiments over time: what starts, judges, promotes and rolls back.
//!
//! Each change is a list of decisions. They go to the ledger together, and only then does the
//! gateway get new routing. The state at any start is the fold of those decisions.

mod agent;
mod agents;
mod apply;
mod attention;
mod audits;
mod budgets;
mod change;
mod compat;
mod decision;
mod error;
mod explanation;
mod judgement;
mod labels;
mod lineage;
mod listing;
mod planner;
mod progress;
mod record;
mod registry;
mod replicas;
mod retention;
mod routing;
mod savings;
mod scorecard;
mod service;
mod settle;
mod spending;
mod traffic;
mod unheard;
mod verdict;
mod webhooks;

pub use agent::{ContractHistory, Standing, Tenure};
pub use agents::{AgentLine, Agents, SpendApart};
pub use apply::{Applied, Apply};
pub use attention::{Concern, ConcernKind};
pub use audits::{AuditItem, Audits};
pub use change::{Expected, PromoteRequest, Rollback};
#[expect(deprecated, reason = "they stay for the programs that use them")]
pub use compat::{Promotion, Question};
pub use decision::{Cause, EndReason, Label, Revision, Stage, State, Step};
pub use error::ControlError;
pub use listing::{Enrolment, ExperimentView, RollbackPreview, RolledBack, RouteView};
pub use planner::{Forecast, ForecastRequest, History};
pub use progress::{CandidateProgress, GatesAt, Progress};
pub use savings::{Amounts, Net, Savings, SavingsPeriod, TotalSavings};
pub use scorecard::{Window, grade};
pub use service::{Control, check};
pub use settle::{Reprice, Repricing};
pub use spending::{CostliestJobs, GroupTrend, JobLine, SeriesQuery, SpendSeries, TimeStep, Trend};
pub use verdict::{ArmReport, Current, VerdictReport};
