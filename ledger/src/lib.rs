//! Events, their durable log, and the views folded from it.
//!
//! The log is the truth. Views are a pure fold over it and can be deleted at any time. One thread
//! appends, a second folds, and reads travel the same path as events, so a read sees everything
//! that was recorded before it. Replicas keep the log in PostgreSQL, and each folds a mirror of it.
//! `docs/architecture.md` gives the formats.

mod call;
mod clock;
mod data_dir;
mod database;
mod error;
mod estimate;
mod event;
mod export;
mod gap;
mod grading;
mod handle;
mod ingest;
mod label;
mod log;
mod outcome;
mod pipeline;
mod refusal;
mod replica;
mod report;
mod retention;
mod roll_up;
mod tally;
mod views;

pub use call::{Assignment, Call, CallId, Cost, Ending, Endpoint};
pub use data_dir::read_decisions;
pub use database::{Database, Replica, ReplicaState};
pub use error::LedgerError;
pub use estimate::Calibration;
pub use event::{
    Capped, Enrolled, Event, FrozenPlan, JobKey, Repriced, Shortened, Trial, TrialKind,
};
pub use export::{Export, Exporter, LogPage, LogStretch, is_export};
pub use gap::Gap;
pub use grading::{Grading, GradingCounts, GradingResult};
pub use handle::{Ledger, Options, Recorder};
pub use ingest::Ingested;
pub use label::{LabelChange, LabelState, Labelling};
pub use outcome::{Outcome, Source, Subject};
pub use refusal::{AnsweredBy, ErrorCode, Refused};
pub use replica::Replicas;
pub use report::{CallReport, MAX_ID_BYTES, OutcomeReport, Reports};
pub use retention::{Dropped, Judged};
pub use roll_up::{RollUp, Series, SpendRollUp, TrialRollUp};
pub use tally::{JobSpend, Tally};
pub use views::{
    AgentJob, AgentJobs, ArmHealth, CallScan, CostSums, CostlyJob, DAY, Evidence, Failing, GroupBy,
    JobDetail, JobInTrial, LastError, LeftOut, Look, Milestone, Period, QUARTER, Spend, SpendLine,
    Totals, Unsettled, Views,
};

/// Microseconds since the Unix epoch.
pub type Micros = i64;

pub fn now() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}

pub fn timestamp(at: Micros) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(at).unwrap_or_default()
}
