//! The part of a plan that the statistics read.

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A value that a plan cannot hold.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct PlanError {
    pub key: &'static str,
    pub problem: String,
}

pub(crate) fn require(holds: bool, key: &'static str, problem: &str) -> Result<(), PlanError> {
    if holds { Ok(()) } else { Err(PlanError { key, problem: problem.into() }) }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostMetric {
    #[default]
    PerSuccess,
    PerJob,
}

/// How a mature unit without an outcome counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingOutcome {
    #[default]
    Exclude,
    Failure,
    Success,
}

/// Who gave the outcomes, and so how far they are believed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Labels {
    /// People or systems, taken as given.
    #[default]
    Reported,
    /// A judge, taken as given.
    TrustedJudge,
    /// A judge, corrected by people's labels on this share of the jobs.
    AuditedJudge { audit_rate: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub margin: f64,
    pub min_saving: f64,
    pub cost_metric: CostMetric,
    pub alpha: f64,
    pub min_outcomes: u64,
    /// The units at which the test ends undecided. `None` leaves that to the planner at each look.
    pub max_units: Option<u64>,
    pub share: f64,
    pub missing_outcome: MissingOutcome,
    pub max_job_cost: Option<Usd>,
    pub candidates: usize,
    pub base_rate: f64,
    pub reporting_rate: f64,
    pub labels: Labels,
}

impl Rules {
    pub const MAX_CANDIDATES: usize = 16;

    /// Creates rules from what a user must state, with defaults for the rest.
    pub fn new(margin: f64, min_saving: f64, candidates: usize) -> Self {
        Self {
            margin,
            min_saving,
            cost_metric: CostMetric::default(),
            alpha: 0.05,
            min_outcomes: 20,
            max_units: None,
            share: 1.0 / (candidates as f64 + 1.0),
            missing_outcome: MissingOutcome::default(),
            max_job_cost: None,
            candidates,
            base_rate: 0.5,
            reporting_rate: 1.0,
            labels: Labels::default(),
        }
    }

    /// The rules for paired arms, which are of equal size whatever `share` says.
    pub fn evenly_split(&self) -> Self {
        let share = Self::new(self.margin, self.min_saving, self.candidates).share;
        Self { share, ..self.clone() }
    }

    /// Whether a job with no outcome is scored, as a success or as a failure.
    pub fn scores_missing_outcomes(&self) -> bool {
        self.missing_outcome != MissingOutcome::Exclude
    }

    /// Turns a margin and a base rate that are about true outcomes into the ones that the gates
    /// see. Where silence counts as success and one failure in ten is reported, a true drop of 5
    /// points shows as half a point.
    pub fn as_reported(&self) -> Self {
        let reported = self.reporting_rate;
        let base_rate = match self.missing_outcome {
            MissingOutcome::Exclude => return self.clone(),
            MissingOutcome::Success => 1.0 - reported * (1.0 - self.base_rate),
            MissingOutcome::Failure => reported * self.base_rate,
        };
        Self { margin: self.margin * reported, base_rate, reporting_rate: 1.0, ..self.clone() }
    }

    /// The share of jobs that is audited, or `None` unless the outcomes are a judge's and need
    /// correcting.
    pub fn audit_rate(&self) -> Option<f64> {
        match self.labels {
            Labels::AuditedJudge { audit_rate } => Some(audit_rate),
            Labels::Reported | Labels::TrustedJudge => None,
        }
    }

    /// A candidate's expected part of the units that it and control get.
    pub(crate) fn pair_share(&self) -> f64 {
        self.share / (1.0 - (self.candidates as f64 - 1.0) * self.share)
    }

    /// The log likelihood ratio that adoption needs, with `alpha` split among the candidates.
    pub(crate) fn evidence_needed(&self) -> f64 {
        (self.candidates as f64).ln() - self.alpha.ln()
    }

    /// How many of `units` count as having an outcome when `reported` of them were given one.
    pub(crate) fn outcomes(&self, units: u64, reported: u64) -> u64 {
        match self.missing_outcome {
            _ if self.audit_rate().is_some() => reported,
            MissingOutcome::Exclude => reported,
            MissingOutcome::Failure | MissingOutcome::Success => units,
        }
    }

    pub fn check(&self) -> Result<(), PlanError> {
        let within = |value: f64, most: f64| value > 0.0 && value <= most;
        require(
            (1..=Self::MAX_CANDIDATES).contains(&self.candidates),
            "candidates",
            "must hold 1 to 16 candidates",
        )?;
        require(
            within(self.margin, 0.25),
            "margin",
            "must be above 0 and at most 0.25; 0.05 allows a drop of 5 points",
        )?;
        require(
            (0.0..1.0).contains(&self.min_saving),
            "min_saving",
            "must be at least 0 and below 1; 0.2 asks for 20%",
        )?;
        require(within(self.alpha, 0.2), "alpha", "must be above 0 and at most 0.2")?;
        require(self.min_outcomes >= 20, "min_outcomes", "must be at least 20")?;
        require(
            self.max_units.is_none_or(|units| units / 2 >= self.min_outcomes),
            "max_units",
            "must be at least twice `min_outcomes`, which is 20 by default",
        )?;
        require(
            self.share > 0.0 && self.share * (self.candidates as f64) < 1.0,
            "share",
            "must be above 0, and the candidates' shares together below 1, so that control keeps some units",
        )?;
        require(self.max_job_cost != Some(Usd::ZERO), "max_job_cost", "must be above 0")?;
        require(
            self.base_rate > 0.0 && self.base_rate <= 1.0,
            "base_rate",
            "must be above 0 and at most 1",
        )?;
        require(
            self.audit_rate().is_none_or(|rate| (0.0..=1.0).contains(&rate)),
            "audit_rate",
            "must be from 0 to 1; 0.2 has people label one job in five",
        )?;
        require(within(self.reporting_rate, 1.0), "reporting_rate", "must be above 0 and at most 1")
    }
}
