//! Request types of earlier releases. Programs build them field by field, so they cannot gain any.
#![expect(deprecated, reason = "this module defines the deprecated types")]

use holdgate_holdout::MissingOutcome;
use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::error::Result;
use crate::{Forecast, ForecastRequest, PromoteRequest};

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
        Self {
            margin: old.margin,
            route: old.route.clone(),
            rate: old.rate,
            reporting_rate: old.reporting_rate,
            audit_rate: old.audit_rate,
            per_day: old.per_day,
            share: old.share,
            candidates: old.candidates,
            alpha: old.alpha,
            missing_outcome: old.missing_outcome,
            days: old.days,
            min_saving: old.min_saving,
            saving: old.saving,
            candidate: old.candidate.clone(),
            max_job_cost: old.max_job_cost,
            ..Self::default()
        }
    }
}

impl Question {
    pub fn forecast(&self) -> Result<Forecast> {
        ForecastRequest::from(self).forecast()
    }
}
