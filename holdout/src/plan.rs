//! An experiment's plan, frozen with every default filled in.

mod shadow;
mod spec;

use std::collections::BTreeMap;

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

pub use self::shadow::{Differences, FollowUp, Mode, SHADOW_METHOD};
pub use self::spec::PlanSpec;
use crate::rules::require;
use crate::{
    ArmSums, Assigner, Comparison, Conclusion, CostMetric, Labels, MissingOutcome, PlanError,
    Rules, Span, Target, conclude, conclude_on_true_outcomes, reporting_assumption,
};

/// The name of the arm that keeps the route's target.
pub const CONTROL: &str = "control";
/// The version of `docs/method.md` that new plans follow.
pub const METHOD: &str = "holdgate/2";
/// The first version of the method. Plans that were frozen under it still follow it.
pub const FIRST_METHOD: &str = "holdgate/1";
/// Seeds stay below this, so that every JSON reader holds them exactly.
pub const SEED_LIMIT: u64 = 1 << 53;
pub const NAME_RULE: &str =
    "must be 1 to 64 letters, digits, `-`, `_` or `.`, and start with no `.`";

/// What is randomised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Job,
    User,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostBasis {
    /// Calls and other charges.
    #[default]
    Spend,
    /// Spend, human minutes, remediation and incidents.
    Effective,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAdopt {
    #[default]
    Wait,
    Promote,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeSource {
    /// A person's outcome, else a system's.
    #[default]
    Reported,
    /// A model's label, corrected by an audit unless the plan trusts it.
    Judge,
}

/// The built-in judge as it stood when the plan was frozen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JudgedBy {
    pub name: String,
    pub model: String,
    pub rubric_digest: String,
}

/// A frozen plan, stored as the exact JSON that its digest covers. A field added later needs a
/// serde default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub name: String,
    pub method: String,
    pub route: String,
    pub control: Target,
    pub candidates: BTreeMap<String, Target>,
    pub margin: f64,
    pub min_saving: f64,
    pub outcome_window: Span,
    pub share: f64,
    pub seed: u64,
    pub unit: Unit,
    /// The agents whose jobs take part, or `None` for all.
    pub agents: Option<Vec<String>>,
    pub enrol_untagged: bool,
    pub outcome_source: OutcomeSource,
    pub judge: Option<String>,
    /// The frozen judge. Users do not set it: the caller that knows the judges fills it in before
    /// [`Self::to_json`].
    pub judged_by: Option<JudgedBy>,
    #[serde(default)]
    pub audit_rate: f64,
    #[serde(default)]
    pub trust_judge: bool,
    pub missing_outcome: MissingOutcome,
    pub cost_basis: CostBasis,
    pub cost_metric: CostMetric,
    pub human_hourly_cost: Option<Usd>,
    pub max_job_cost: Option<Usd>,
    pub alpha: f64,
    pub min_outcomes: u64,
    /// The units at which the test ends undecided. `None` lets a low reporting rate lengthen the
    /// test past `planned_max_units`.
    pub max_units: Option<u64>,
    pub base_rate: f64,
    pub reporting_rate: f64,
    pub min_duration: Option<Span>,
    pub on_adopt: OnAdopt,
    pub retain: f64,
    pub planned_max_units: u64,
    /// The APIs that each arm's provider spoke when the plan was frozen, by the provider's name.
    /// Users do not set it. A plan without it is from before translation, and its arms get every
    /// request as the client wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apis: Option<BTreeMap<String, Vec<String>>>,
    /// This and the keys below it belong to shadow tests, and a live test's JSON has none of them.
    #[serde(default, skip_serializing_if = "Mode::is_live")]
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub differences: Option<Differences>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spend_limit_usd: Option<Usd>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extract: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_text: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<FollowUp>,
}

/// Whether `name` follows [`NAME_RULE`], and so is safe in a URL, a header and a metric.
pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// `sha256:` and the hash of `bytes` in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Plan {
    pub fn check(&self) -> Result<(), PlanError> {
        require(is_name(&self.name), "name", NAME_RULE)?;
        self.check_mode()?;
        self.stated_rules().check()?;
        if !self.is_shadow() {
            self.check_judge()?;
        }
        require(
            self.candidates.keys().all(|name| is_name(name) && name != CONTROL),
            "candidates",
            &format!("cannot hold one named `control`, and each name {NAME_RULE}"),
        )?;
        require(self.seed < SEED_LIMIT, "seed", "must be below 2^53")?;
        require(self.outcome_window.micros() >= 1000, "outcome_window", "must be at least 1ms")?;
        require(
            self.agents.as_ref().is_none_or(|agents| !agents.is_empty()),
            "agents",
            "is empty, so no job would take part; leave it out for all agents",
        )?;
        require(
            (self.cost_basis == CostBasis::Effective) == self.human_hourly_cost.is_some(),
            if self.human_hourly_cost.is_some() { "human_hourly_cost" } else { "cost_basis" },
            "needs both `cost_basis = \"effective\"` and `human_hourly_cost`",
        )?;
        require(
            self.on_adopt == OnAdopt::Wait || self.max_job_cost.is_some() || self.is_shadow(),
            "on_adopt",
            "= \"promote\" needs `max_job_cost`: without a cap, rare runaway jobs can fake a saving",
        )?;
        require((0.0..=0.5).contains(&self.retain), "retain", "must be from 0 to 0.5")
    }

    fn check_judge(&self) -> Result<(), PlanError> {
        let (judged, audited) =
            (self.outcome_source == OutcomeSource::Judge, self.audit_rate != 0.0);
        for (key, stated) in [
            ("judge", self.judge.is_some() || self.judged_by.is_some()),
            ("audit_rate", audited),
            ("trust_judge", self.trust_judge),
        ] {
            require(judged || !stated, key, "needs `outcome_source = \"judge\"`")?;
        }
        self.check_trust_in_judge()?;
        require(
            !audited || self.unit == Unit::Job,
            "unit",
            "must be `job` with `audit_rate`: the correction takes jobs to be independent, and \
             one user's are not",
        )?;
        require(
            !audited || self.missing_outcome == MissingOutcome::Exclude,
            "missing_outcome",
            "does not apply with `audit_rate`, as the audit also covers jobs that the judge left \
             without a label; leave it out",
        )
    }

    /// The rules on a judge that hold for both kinds of test.
    fn check_trust_in_judge(&self) -> Result<(), PlanError> {
        require(self.judge.as_deref().is_none_or(is_name), "judge", NAME_RULE)?;
        require(
            !(self.audit_rate != 0.0 && self.trust_judge),
            "trust_judge",
            "cannot stand beside `audit_rate`, whose labels it would ignore; keep one",
        )?;
        require(
            !(self.trust_judge && self.on_adopt == OnAdopt::Promote),
            "on_adopt",
            "= \"promote\" cannot rest on `trust_judge`: a judge that favours the candidate would \
             promote a worse one; set `audit_rate` instead",
        )
    }

    /// Whether the plan follows [`FIRST_METHOD`]. Its margin is then about the outcomes as
    /// reported, a refused request is not sent on to control, and a label that names no judge
    /// counts as its own judge's.
    pub fn follows_first_method(&self) -> bool {
        self.method == FIRST_METHOD
    }

    /// Whether the jobs of `agent` take part. `None` stands for a call that names no agent.
    pub fn covers(&self, agent: Option<&str>) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.iter().any(|it| Some(&**it) == agent))
    }

    /// The experiment's verdict, in a sentence that says what the plan assumes.
    pub fn conclude(&self, control: &ArmSums, candidates: &[(&str, &Comparison)]) -> Conclusion {
        let stated = self.stated_rules();
        if !self.follows_first_method() {
            return conclude_on_true_outcomes(&stated, control, candidates);
        }
        // The first method does not scale its margin, so it takes every report to have come.
        let unscaled = Rules { reporting_rate: 1.0, ..stated.clone() };
        conclude(&stated, control, candidates).with_note(reporting_assumption(&unscaled))
    }

    /// The rules that the gates apply.
    pub fn rules(&self) -> Rules {
        let stated = self.stated_rules();
        if self.follows_first_method() { stated } else { stated.as_reported() }
    }

    /// The rules as the user wrote them.
    pub fn stated_rules(&self) -> Rules {
        let rules = self.rules_of_a_split();
        // Every candidate of a shadow test gets every job, and its `max_units` counts pairs.
        if self.is_shadow() { Rules { max_units: None, ..rules.evenly_split() } } else { rules }
    }

    fn rules_of_a_split(&self) -> Rules {
        Rules {
            margin: self.margin,
            min_saving: self.min_saving,
            cost_metric: self.cost_metric,
            alpha: self.alpha,
            min_outcomes: self.min_outcomes,
            max_units: self.max_units,
            share: self.share,
            missing_outcome: self.missing_outcome,
            max_job_cost: self.max_job_cost,
            candidates: self.candidates.len(),
            base_rate: self.base_rate,
            reporting_rate: self.reporting_rate,
            labels: match self.outcome_source {
                OutcomeSource::Reported if self.trust_judge => Labels::TrustedJudge,
                OutcomeSource::Reported => Labels::Reported,
                OutcomeSource::Judge if self.trust_judge => Labels::TrustedJudge,
                OutcomeSource::Judge => Labels::AuditedJudge { audit_rate: self.audit_rate },
            },
        }
    }

    /// Control, then the candidates in name order: the places that [`Assigner::arm`] gives.
    pub fn arms(&self) -> impl Iterator<Item = (&str, &Target)> {
        let candidates = self.candidates.iter().map(|(name, target)| (name.as_str(), target));
        [(CONTROL, &self.control)].into_iter().chain(candidates)
    }

    pub fn assigner(&self) -> Assigner {
        Assigner::new(&self.name, self.seed, self.share, self.candidates.len())
    }

    /// The assigner for the retained share after a promotion. Units that draw 1 keep the old
    /// target.
    pub fn retained_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/retained", self.name), self.seed, self.retain, 1)
    }

    /// The assigner for the audit, which takes the jobs that draw 1. Its own name makes the draw
    /// independent of the arm.
    pub fn audit_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/audit", self.name), self.seed, self.audit_rate, 1)
    }

    /// Whether the audit draws this job. For many jobs, reuse one [`Self::audit_assigner`].
    pub fn is_audited(&self, task_id: &[u8]) -> bool {
        self.audit_assigner().arm(task_id) == 1
    }

    /// The bytes to store and to digest.
    pub fn to_json(&self) -> String {
        let plan: Value = serde_json::json!(self);
        plan.to_string()
    }
}
