//! Events, their durable log, and the views folded from it.
//!
//! The log is the truth. Views are a pure fold over it and can be deleted at any time. One thread
//! appends and a second folds. A read takes a [`Snapshot`] of the views behind the events that were
//! recorded before it, and then runs on a thread of its own. Replicas keep the log in PostgreSQL,
//! and each folds a mirror of it. `holdgate-store` does the storing, and `docs/architecture.md`
//! gives the formats.

// A new kind of event must stop the build wherever someone has to decide what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod call;
mod clock;
mod compat;
mod database;
mod error;
mod estimate;
mod event;
mod export;
mod failed_call;
mod folder;
mod format;
mod gap;
mod grading;
mod handle;
mod ingest;
mod label;
mod log;
mod mirrored;
mod outcome;
mod pipeline;
mod reads;
mod refusal;
mod replica;
mod report;
mod retention;
mod roll_up;
mod split;
mod tally;
mod views;

pub use call::{Assignment, Call, CallId, Cost, Ending, Endpoint};
#[expect(deprecated, reason = "it stays for the programs that use it")]
pub use compat::Judged;
pub use database::Database;
pub use error::LedgerError;
pub use estimate::Calibration;
pub use event::{
    Capped, Enrolled, Event, FrozenPlan, JobKey, Repriced, Shortened, Trial, TrialKind,
};
pub use export::{Export, Exporter, LogPage, LogStretch, is_export};
pub use failed_call::FailedCall;
pub use folder::{accept_lost_log, read_decisions};
pub use gap::Gap;
pub use grading::{Grading, GradingCounts, GradingResult};
pub use handle::{Ledger, Options, Recorder};
pub use holdgate_economics::Tags;
pub use holdgate_store::database::{Replica, ReplicaState};
pub use holdgate_store::texts::Texts;
pub use ingest::Ingested;
pub use label::{LabelChange, LabelState, Labelling};
pub use mirrored::{Acceptable, CallCost, Compared, MirrorEnd, MirrorStep, Mirrored, PairId, Skip};
pub use outcome::{Outcome, Source, Subject};
pub use refusal::{AnsweredBy, ErrorCode, Refused};
pub use replica::Replicas;
pub use report::{CallReport, MAX_ID_BYTES, OutcomeReport, Reports};
pub use retention::{Dropped, VerdictPositions};
pub use roll_up::{CacheWrites, RollUp, Series, SpendRollUp, TrialRollUp};
pub use split::{Dimension, Filter, Split, SplitSpend, SplitTotals};
pub use tally::{JobSpend, Tally};
pub use views::{
    AgentJob, AgentJobs, ArmHealth, CallScan, CostSums, CostlyJob, DAY, Evidence, Failing, GroupBy,
    JobDetail, JobInTrial, LastError, LeftOut, Look, Milestone, MirroredJob, Mirroring, PairLog,
    Pairs, Period, QUARTER, ReviewPair, ShadowLook, Snapshot, Spend, SpendLine, SpendTrends,
    Totals, Unsettled, Views,
};
pub use views::{CallGroup, JobBucket, Workload, WorkloadKey, WorkloadSums, Workloads};
pub use views::{FirstCalls, LatestFailure};

/// Microseconds since the Unix epoch.
pub type Micros = i64;

pub fn now() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}

pub fn timestamp(at: Micros) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(at).unwrap_or_default()
}
