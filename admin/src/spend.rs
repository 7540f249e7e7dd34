//! What calls cost, in total and by group.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use holdgate_control::{Reprice, Repricing};
use holdgate_ledger::{CostlyJob, Gap, GroupBy, Totals, timestamp};
use holdgate_reports::{CostliestJobs, SeriesQuery, SpendSeries};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;
use crate::error::{Answer, ErrorBody};
use crate::input::{Body, Interval, Params};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SpendQuery {
    /// The start, as an RFC 3339 time or a date in UTC.
    since: Option<String>,
    /// The first time that is left out.
    until: Option<String>,
    by: Option<GroupBy>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendReport {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The time zone in which days begin and end.
    pub zone: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub by: Option<GroupBy>,
    /// The groups: days in order, and any others costliest first.
    pub groups: Vec<SpendGroup>,
    /// Whether calls may be missing: those of `gaps`, or those that wait for the disk right now.
    pub incomplete: bool,
    pub gaps: Vec<SpendGap>,
    /// Retention has dropped single calls before this. There, `since` and `until` are taken as the
    /// next whole quarter of an hour.
    pub rolled_up_before: Option<Timestamp>,
}

/// A stretch of time in which calls may have ended that the ledger does not hold.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendGap {
    /// The gap's start; null if nothing was recorded before it.
    pub since: Option<Timestamp>,
    pub until: Timestamp,
    /// The number of unclean shutdowns. The calls that they lost cannot be counted.
    pub crashes: u64,
    /// Calls that were served while the ledger was full.
    pub unrecorded_calls: u64,
}

impl From<Gap> for SpendGap {
    fn from(Gap { since, until, crashes, unrecorded_calls }: Gap) -> Self {
        Self { since: since.map(timestamp), until: timestamp(until), crashes, unrecorded_calls }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendGroup {
    /// The group's name; null for the calls that have no agent, route or key.
    pub key: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
}

/// Spend on the calls that ended in a stretch of time.
#[utoipa::path(get, path = "/api/spend", params(SpendQuery),
    responses((status = 200, body = SpendReport), (status = 422, body = ErrorBody)))]
pub(crate) async fn spend(
    State(admin): State<Admin>,
    Params(SpendQuery { since, until, by }): Params<SpendQuery>,
) -> Answer<SpendReport> {
    let interval = Interval::new(since.as_deref(), until.as_deref())?;
    let (ledger, times) = (admin.control.ledger(), interval.micros());
    let was_behind = ledger.behind().is_some();
    let read =
        ledger.query(move |it| Ok((it.gaps(&times), it.spend(times, by)?, it.dropped_before())));
    let (gaps, spend, dropped_before) = read.await?;
    let mut groups: Vec<_> =
        spend.groups.into_iter().map(|(key, totals)| SpendGroup { key, totals }).collect();
    if by != Some(GroupBy::Day) {
        groups.sort_by_key(|group| Reverse(group.totals.cost_usd));
    }
    let Interval { since, until } = interval;
    Ok(Json(SpendReport {
        since,
        until,
        zone: "UTC".into(),
        totals: spend.totals,
        by,
        groups,
        incomplete: was_behind || ledger.behind().is_some() || !gaps.is_empty(),
        gaps: gaps.into_iter().map(Into::into).collect(),
        rolled_up_before: dropped_before.map(timestamp),
    }))
}

/// Spend in each of the latest days or hours, by group.
#[utoipa::path(get, path = "/api/spend/series", operation_id = "spend_series", params(SeriesQuery),
    responses((status = 200, body = SpendSeries), (status = 422, body = ErrorBody)))]
pub(crate) async fn series(
    State(admin): State<Admin>,
    Params(query): Params<SeriesQuery>,
) -> Answer<SpendSeries> {
    Ok(Json(admin.control.reports().spend_series(query).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct CostliestQuery {
    /// How many days in UTC, today included: 1 to 30, which is the default.
    days: Option<u32>,
}

/// The 25 costliest jobs that began in the latest days.
#[utoipa::path(get, path = "/api/spend/jobs", params(CostliestQuery),
    responses((status = 200, body = CostliestJobs), (status = 422, body = ErrorBody)))]
pub(crate) async fn costliest_jobs(
    State(admin): State<Admin>,
    Params(CostliestQuery { days }): Params<CostliestQuery>,
) -> Answer<CostliestJobs> {
    Ok(Json(admin.control.reports().costliest_jobs(days.unwrap_or(CostlyJob::DAYS)).await?))
}

/// Prices a target's recorded calls again, after a wrong price was corrected.
#[utoipa::path(post, path = "/api/reprice", request_body = Reprice,
    responses((status = 200, body = Repricing), (status = 422, body = ErrorBody)))]
pub(crate) async fn reprice(
    State(admin): State<Admin>,
    Body(request): Body<Reprice>,
) -> Answer<Repricing> {
    Ok(Json(admin.control.reprice(request).await?))
}
