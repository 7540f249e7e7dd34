//! What earlier releases exported from this crate, so that programs written against them still
//! compile.
#![expect(deprecated, reason = "this module defines the deprecated types")]

use std::ops::Range;

use holdgate_holdout::{MissingOutcome, Target};
use holdgate_ledger::{Assignment, Micros};
use holdgate_pricing::Usd;
use holdgate_registry::Result;
pub use holdgate_registry::{
    Cause, ContractHistory, ControlError, EndReason, Label, Revision, Stage, Standing, State, Step,
    Tenure,
};
pub use holdgate_reports::{
    AgentLine, Agents, Amounts, ArmReport, AuditItem, Audits, CandidateProgress, Concern,
    ConcernKind, CostliestJobs, Current, Enrolment, ExperimentView, Forecast, ForecastRequest,
    GatesAt, GroupTrend, History, JobLine, Progress, RouteView, Savings, SavingsPeriod,
    SeriesQuery, SpendApart, SpendSeries, TimeStep, TotalSavings, Trend, VerdictReport, Window,
    grade,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::change::PromoteRequest;
use crate::service::Control;

/// Each report is now a method of [`holdgate_reports::Reports`].
impl Control {
    pub async fn verdict(&self, name: &str) -> Result<VerdictReport> {
        self.reviewed(name).await?.verdict(name).await
    }

    pub async fn progress(&self, name: &str) -> Result<Progress> {
        self.reviewed(name).await?.progress(name).await
    }

    pub async fn record(&self, name: &str) -> Result<holdgate_holdout::record::Record> {
        self.reviewed_exactly(name).await?.record(name).await
    }

    pub async fn experiments(&self) -> Result<Vec<ExperimentView>> {
        self.all_reviewed().await?.experiments().await
    }

    pub async fn attention(&self) -> Result<Vec<Concern>> {
        self.all_reviewed().await?.attention().await
    }

    pub async fn forecast(&self, request: impl Into<ForecastRequest>) -> Result<Forecast> {
        self.reports().forecast(request).await
    }

    pub async fn savings(&self, route: &str, times: Range<Micros>) -> Result<Savings> {
        self.reports().savings(route, times).await
    }

    pub async fn total_savings(&self, times: Range<Micros>) -> Result<TotalSavings> {
        self.reports().total_savings(times).await
    }

    pub async fn spend_series(&self, query: SeriesQuery) -> Result<SpendSeries> {
        self.reports().spend_series(query).await
    }

    pub async fn costliest_jobs(&self, days: u32) -> Result<CostliestJobs> {
        self.reports().costliest_jobs(days).await
    }

    pub async fn agents(&self, window: Window) -> Result<Agents> {
        self.reports().agents(window).await
    }

    pub async fn scorecard(
        &self,
        agent: &str,
        window: Window,
    ) -> Result<holdgate_economics::Scorecard> {
        self.reports().scorecard(agent, window).await
    }

    pub async fn agent_record(
        &self,
        agent: &str,
        window: Window,
    ) -> Result<holdgate_economics::record::Record> {
        self.reports().agent_record(agent, window).await
    }

    pub async fn contracts(&self, agent: &str) -> Result<ContractHistory> {
        self.reports().contracts(agent).await
    }

    pub async fn audits(&self, limit: usize) -> Result<Audits> {
        self.reports().audits(limit).await
    }

    pub fn link_to(&self, task: &str) -> Option<String> {
        self.reports().link_to(task)
    }

    pub fn routes(&self) -> Vec<RouteView> {
        self.reports().routes()
    }

    pub fn route(&self, name: &str) -> Result<RouteView> {
        self.reports().route(name)
    }

    pub fn serves(&self, route: &str) -> bool {
        self.reports().serves(route)
    }

    pub fn enrolment(&self, assignment: Assignment) -> Option<Enrolment> {
        self.reports().enrolment(assignment)
    }

    #[deprecated(note = "use `preview_rollback`")]
    pub fn rollback_target(&self, route: &str) -> Result<Option<Target>> {
        Ok(self.preview_rollback(route, None)?.map(|preview| preview.revision.target))
    }

    #[deprecated(note = "use `while_leading`")]
    pub async fn while_acting<F: Future<Output = ()>>(self, chore: impl Fn(Self) -> F) {
        self.while_leading(chore).await;
    }
}

// Programs build these two field by field, so they cannot gain any.
#[deprecated(note = "use `PromoteRequest`")]
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Promotion {
    pub force: bool,
    pub reason: Option<String>,
    pub arm: Option<String>,
}

impl From<&Promotion> for PromoteRequest {
    fn from(old: &Promotion) -> Self {
        let Promotion { force, reason, arm } = old.clone();
        Self { force, reason, arm, ..Self::default() }
    }
}

#[deprecated(note = "use `ForecastRequest`")]
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    pub margin: f64,
    pub route: Option<String>,
    pub rate: Option<f64>,
    pub reporting_rate: Option<f64>,
    pub audit_rate: Option<f64>,
    pub per_day: Option<f64>,
    pub share: Option<f64>,
    pub candidates: Option<usize>,
    pub alpha: Option<f64>,
    pub missing_outcome: Option<MissingOutcome>,
    pub days: Option<f64>,
    pub min_saving: Option<f64>,
    pub saving: Option<f64>,
    pub candidate: Option<String>,
    #[param(value_type = Option<String>)]
    pub max_job_cost: Option<Usd>,
}

impl From<&Question> for ForecastRequest {
    fn from(old: &Question) -> Self {
        let (mut new, old) = (Self::default(), old.clone());
        (new.margin, new.route, new.rate) = (old.margin, old.route, old.rate);
        (new.reporting_rate, new.audit_rate) = (old.reporting_rate, old.audit_rate);
        (new.per_day, new.share, new.candidates) = (old.per_day, old.share, old.candidates);
        (new.alpha, new.missing_outcome, new.days) = (old.alpha, old.missing_outcome, old.days);
        (new.min_saving, new.saving, new.candidate) = (old.min_saving, old.saving, old.candidate);
        new.max_job_cost = old.max_job_cost;
        new
    }
}

impl Question {
    pub fn forecast(&self) -> Result<Forecast> {
        ForecastRequest::from(self).forecast()
    }
}
