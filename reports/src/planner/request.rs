//! What the planner is asked, and the rules that follow from it.

use std::collections::BTreeSet;

use holdgate_holdout::plan::{Differences, Mode};
use holdgate_holdout::{Labels, MissingOutcome, PlanError, Rules, Span};
use holdgate_pricing::Usd;
use holdgate_registry::{ControlError, Result};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::History;

pub(super) const USUAL_MIN_SAVING: f64 = 0.2;

/// What to forecast. Rates that are left out come from the route's recent jobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct ForecastRequest {
    /// The most quality may drop, absolute.
    pub margin: f64,
    pub route: Option<String>,
    /// With `route`: only the jobs of these agents, with commas between them.
    pub agents: Option<String>,
    /// Control's success rate.
    pub rate: Option<f64>,
    /// The share of units that get an outcome. Where missing ones are scored, the share of the
    /// other kind of outcome that gets reported.
    pub reporting_rate: Option<f64>,
    /// Where a judge gives the outcomes: the share of jobs that people label.
    pub audit_rate: Option<f64>,
    /// Units a day, over all arms.
    pub per_day: Option<f64>,
    /// The share of units that each candidate gets.
    pub share: Option<f64>,
    /// How many candidates; 1 by default.
    pub candidates: Option<usize>,
    pub alpha: Option<f64>,
    pub missing_outcome: Option<MissingOutcome>,
    /// The time that `smallest_margin` is for; 30 by default.
    pub days: Option<f64>,
    /// The relative saving that the cost gate requires; 0.2 by default.
    pub min_saving: Option<f64>,
    /// With `route`: the saving you expect, for the cost gate.
    pub saving: Option<f64>,
    /// With `route`: a `provider/model` whose prices give that saving.
    pub candidate: Option<String>,
    #[param(value_type = Option<String>)]
    pub max_job_cost: Option<Usd>,
    /// How long each job's outcome is waited for.
    #[param(value_type = Option<String>)]
    pub outcome_window: Option<Span>,
    /// The shortest time that the test may run.
    #[param(value_type = Option<String>)]
    pub min_duration: Option<Span>,
    pub max_units: Option<u64>,
    /// With `route`: the judge whose cost to forecast. With `audit_rate`, the route's by default.
    pub judge: Option<String>,
    /// `shadow` plans a shadow test, as does `differences`.
    pub mode: Option<Mode>,
    /// How the shadow test settles differences; `review` by default.
    pub differences: Option<Differences>,
    /// The share of pairs that differ; by default 0.1, and 1 with a judge.
    pub difference_rate: Option<f64>,
    #[serde(skip)]
    pub key_names: KeyNames,
}

/// What the asker calls the request's fields, so that an error names them the same way.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum KeyNames {
    /// The parameters of `GET /api/plan`.
    #[default]
    Query,
    /// The keys of a plan.
    Plan,
}

impl From<&ForecastRequest> for ForecastRequest {
    fn from(request: &ForecastRequest) -> Self {
        request.clone()
    }
}

pub(super) fn bad(problem: &str) -> ControlError {
    ControlError::BadValue(problem.into())
}

impl ForecastRequest {
    /// The agents to count, or `None` for all.
    pub fn agent_names(&self) -> Option<Vec<String>> {
        let names = self.agents.as_ref()?.split(',').map(str::trim).filter(|it| !it.is_empty());
        let names: BTreeSet<_> = names.map(String::from).collect();
        (!names.is_empty()).then(|| names.into_iter().collect())
    }

    /// Checks the figures that no plan has.
    pub(super) fn check_figures(&self) -> Result<()> {
        let is_positive = |value: Option<f64>| value.is_none_or(|it| it > 0.0 && it.is_finite());
        if !is_positive(self.per_day) || !is_positive(self.days) {
            return Err(bad("`per_day` and `days` must be above 0"));
        }
        if !is_positive(self.audit_rate) {
            return Err(bad("`audit_rate` must be above 0: a judge alone never gives a verdict"));
        }
        if self.saving.is_some_and(|saving| !saving.is_finite() || saving > 1.0) {
            return Err(bad("`saving` must be at most 1; write 60% as 0.6"));
        }
        Ok(())
    }

    /// The rules as a plan would state them.
    pub(super) fn rules(&self, history: Option<&History>) -> Result<Rules> {
        self.check_figures()?;
        let min_saving = self.min_saving.unwrap_or(USUAL_MIN_SAVING);
        let defaults = Rules::new(self.margin, min_saving, self.candidates.unwrap_or(1));
        let missing_outcome = self.missing_outcome.unwrap_or_default();
        // The ledger cannot tell how many failures went unreported, only how many jobs were silent.
        let seen = history.filter(|_| missing_outcome == MissingOutcome::Exclude);
        let reporting_rate = self.reporting_rate.or(seen.and_then(|it| it.reporting_rate));
        let reporting_rate = reporting_rate.unwrap_or(defaults.reporting_rate);
        let seen_rate = || history?.true_success_rate(missing_outcome, reporting_rate);
        let rate_key = match self.key_names {
            KeyNames::Query => "rate",
            KeyNames::Plan => "base_rate",
        };
        let rules = Rules {
            base_rate: self.rate.or_else(seen_rate).ok_or_else(|| {
                ControlError::BadValue(match self.route {
                    Some(_) => format!("the route has under 20 recent outcomes; give `{rate_key}`, its success rate, or plan a shadow test, which needs no outcomes"),
                    None => format!("give `{rate_key}`, control's success rate, or a `route` with 20 recent outcomes"),
                })
            })?,
            reporting_rate,
            share: self.share.unwrap_or(defaults.share),
            alpha: self.alpha.unwrap_or(defaults.alpha),
            missing_outcome,
            max_job_cost: self.max_job_cost,
            max_units: self.max_units,
            labels: self
                .audit_rate
                .map_or(defaults.labels, |audit_rate| Labels::AuditedJudge { audit_rate }),
            ..defaults
        };
        rules.check().map_err(|error| {
            let key = if error.key == "base_rate" { rate_key } else { error.key };
            bad(&PlanError { key, ..error }.to_string())
        })?;
        Ok(rules)
    }
}
