//! Everything that holdgate reports: verdicts, savings, spend, scorecards, forecasts and what needs
//! attention. It only reads, from snapshots of the ledger and from the registry that control
//! publishes.
//!
//! A new report is a module with its answer's type and one method of [`Reports`].

mod advice;
mod agents;
mod attention;
mod audits;
mod keys;
mod labels;
mod listing;
mod planner;
mod progress;
mod readiness;
mod record;
mod savings;
mod scorecard;
mod sources;
mod spending;
mod split;
mod verdict;

pub use advice::{
    Advice, AdviceItem, AdviceKind, CandidateSaving, TestForecast, WorkloadName, WorkloadSpend,
};
pub use agents::{AgentLine, Agents, SpendApart};
pub use attention::{Concern, ConcernKind};
pub use audits::{AuditItem, Audits};
pub use keys::KeyView;
pub use listing::{Enrolment, ExperimentView, RouteView};
pub use planner::{Alternative, Forecast, ForecastRequest, History, KeyNames};
pub use progress::{CandidateProgress, GatesAt, Progress};
pub use readiness::{Obstacle, ObstacleKind};
pub use savings::{Amounts, Net, Savings, SavingsPeriod, TotalSavings};
pub use scorecard::{Window, grade, grade_at_prices};
pub use sources::{Looks, Reports};
pub use spending::{CostliestJobs, GroupTrend, JobLine, SeriesQuery, SpendSeries, TimeStep, Trend};
pub use split::{SpendGap, SplitGroup, SplitQuery, SplitReport};
pub use verdict::{ArmReport, Current, VerdictReport};
