//! Names of earlier releases, kept so that programs written against them still compile.

use std::collections::BTreeMap;
use std::ops::Range;

use compact_str::CompactString;
use holdgate_holdout::ArmSums;
use holdgate_store::StoreError;
use tokio::sync::watch;

use crate::error::Result;
use crate::{
    Call, CallId, CallScan, CostlyJob, Event, Evidence, Gap, GroupBy, JobDetail, Ledger,
    LedgerError, Micros, Milestone, Period, Spend, SpendLine, Unsettled, VerdictPositions, Views,
};

#[deprecated(note = "use `VerdictPositions`")]
pub type Judged = VerdictPositions;

impl Ledger {
    #[deprecated(note = "use `leadership`")]
    pub fn acting(&self) -> watch::Receiver<bool> {
        self.leadership()
    }

    #[deprecated(note = "use `save_offline_rollbacks`")]
    pub fn keep_unheard(&self, text: &str) -> Result<()> {
        self.save_offline_rollbacks(text)
    }

    #[deprecated(note = "use `offline_rollbacks`")]
    pub fn unheard(&self) -> Result<Option<String>> {
        self.offline_rollbacks()
    }
}

impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        StoreError::from(error).into()
    }
}

/// Gives [`Views`] the reads of a [`crate::Snapshot`], for use within [`Ledger::read`].
macro_rules! through_a_snapshot {
    ($(fn $name:ident($this:ty $(, $argument:ident: $kind:ty)*) -> $answer:ty;)*) => {
        impl Views {$(
            /// Runs on the thread that folds. [`Ledger::query`] gives the same without holding it
            /// up.
            pub fn $name(self: $this $(, $argument: $kind)*) -> $answer {
                self.snapshot().$name($($argument),*)
            }
        )*}
    };
}

through_a_snapshot! {
    fn call(&mut Self, id: CallId) -> Result<Option<Call>>;
    fn call_with_response(&mut Self, id: &str) -> Result<Option<Call>>;
    fn calls_from(&Self, position: u64) -> Result<CallScan>;
    fn costliest_jobs(&Self, since: Micros) -> Vec<CostlyJob>;
    fn decisions(&mut Self) -> Result<Vec<String>>;
    fn decisions_after(&mut Self, known: usize) -> Result<Vec<String>>;
    fn dropped_before(&Self) -> Option<Micros>;
    fn evidence(&mut Self, trial: u32) -> Result<Evidence>;
    fn gaps(&Self, times: &Range<Micros>) -> Vec<Gap>;
    fn job(&mut Self, task: &str) -> Result<Option<JobDetail>>;
    fn milestones(&mut Self, trial: u32) -> Result<Vec<Milestone>>;
    fn oldest_detail(&mut Self) -> Result<Option<Micros>>;
    fn period(&mut Self, trial: u32, times: &Range<Micros>) -> Result<Period>;
    fn recent_jobs(&Self, route: &str) -> (ArmSums, Option<Range<Micros>>);
    fn spend(&Self, times: Range<Micros>, by: Option<GroupBy>) -> Result<Spend>;
    fn spend_lines(&Self, times: Range<Micros>) -> Result<Vec<SpendLine>>;
    fn unmatched_outcomes(&Self) -> u64;
    fn unsettled(&Self) -> BTreeMap<CompactString, Unsettled>;
    fn waiting_audits(&mut Self, trial: u32, now: Micros) -> Result<Vec<String>>;
    fn withdrawals(&mut Self) -> Result<Vec<Event>>;
}
