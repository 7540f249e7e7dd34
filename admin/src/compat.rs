//! The types in which earlier releases read `GET /api/spend`. They still read its answer for one
//! grouping of [`GroupBy`]; [`holdgate_reports::SplitReport`] reads every answer.

use holdgate_ledger::{GroupBy, Totals};
use holdgate_reports::SpendGap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendReport {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub zone: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub by: Option<GroupBy>,
    pub groups: Vec<SpendGroup>,
    pub incomplete: bool,
    pub gaps: Vec<SpendGap>,
    pub rolled_up_before: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendGroup {
    pub key: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
}
