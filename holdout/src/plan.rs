//! An experiment's plan: as a user states it, and as it is frozen with every default filled in.

use std::collections::BTreeMap;

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::rules::require;
use crate::{Assigner, CostMetric, Labels, MissingOutcome, PlanError, Rules, Span, Target, size};

/// The name of the arm that keeps the route's target.
pub const CONTROL: &str = "control";
/// The version of `docs/method.md` that new plans are judged by.
pub const METHOD: &str = "holdgate/1";
/// Seeds stay below this, so that every JSON reader holds them exactly.
pub const SEED_LIMIT: u64 = 1 << 53;
pub const NAME_RULE: &str =
    "must be 1 to 64 letters, digits, `-`, `_` or `.`, and start with no `.`";

const AUTOMATIC_RETAIN: f64 = 0.05;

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

/// The keys of `[experiments.NAME]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanSpec {
    pub route: String,
    /// `provider/model`, or an object with `model` and any of `set`, `remove` and `rename`.
    #[schema(value_type = Option<Value>)]
    pub candidate: Option<Target>,
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    pub candidates: Option<BTreeMap<String, Target>>,
    pub margin: f64,
    pub min_saving: f64,
    #[schema(value_type = String, example = "1h")]
    pub outcome_window: Span,
    pub share: Option<f64>,
    pub seed: Option<u64>,
    pub unit: Option<Unit>,
    pub agents: Option<Vec<String>>,
    pub enrol_untagged: Option<bool>,
    pub outcome_source: Option<OutcomeSource>,
    /// The name of a `[judges.NAME]` table.
    pub judge: Option<String>,
    /// The share of jobs drawn for people to label.
    pub audit_rate: Option<f64>,
    /// Takes the judge's labels as they are, which makes the verdict an estimate.
    pub trust_judge: Option<bool>,
    pub missing_outcome: Option<MissingOutcome>,
    pub cost_basis: Option<CostBasis>,
    pub cost_metric: Option<CostMetric>,
    #[schema(value_type = Option<String>)]
    pub human_hourly_cost: Option<Usd>,
    #[schema(value_type = Option<String>)]
    pub max_job_cost: Option<Usd>,
    pub alpha: Option<f64>,
    pub min_outcomes: Option<u64>,
    pub max_units: Option<u64>,
    pub base_rate: Option<f64>,
    pub reporting_rate: Option<f64>,
    #[schema(value_type = Option<String>)]
    pub min_duration: Option<Span>,
    pub on_adopt: Option<OnAdopt>,
    pub retain: Option<f64>,
}

/// Stored as the exact JSON that its digest covers. A field added later needs a serde default.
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
    /// `None` for all.
    pub agents: Option<Vec<String>>,
    pub enrol_untagged: bool,
    pub outcome_source: OutcomeSource,
    pub judge: Option<String>,
    /// No key of the user's: whoever knows the judges fills it in before [`Self::to_json`].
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
    /// `None` lets a low reporting rate lengthen the test past `planned_max_units`.
    pub max_units: Option<u64>,
    pub base_rate: f64,
    pub reporting_rate: f64,
    pub min_duration: Option<Span>,
    pub on_adopt: OnAdopt,
    pub retain: f64,
    pub planned_max_units: u64,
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

impl PlanSpec {
    /// The candidates by name, and the key that states them.
    pub fn arms(&self) -> Result<(&'static str, BTreeMap<String, Target>), PlanError> {
        match (&self.candidate, &self.candidates) {
            (Some(one), None) => Ok(("candidate", [("candidate".into(), one.clone())].into())),
            (None, Some(many)) => Ok(("candidates", many.clone())),
            (both, _) => Err(PlanError {
                key: "candidate",
                problem: match both {
                    Some(_) => "cannot stand beside `candidates`; keep one".into(),
                    None => "is missing; name the target to try, as `provider/model`".into(),
                },
            }),
        }
    }

    /// `drawn_seed` is used where the user gave none.
    pub fn freeze(&self, name: &str, control: Target, drawn_seed: u64) -> Result<Plan, PlanError> {
        let (_, candidates) = self.arms()?;
        let defaults = Rules::new(self.margin, self.min_saving, candidates.len());
        let on_adopt = self.on_adopt.unwrap_or_default();
        let retain = if on_adopt == OnAdopt::Promote { AUTOMATIC_RETAIN } else { 0.0 };
        let mut plan = Plan {
            name: name.into(),
            method: METHOD.into(),
            route: self.route.clone(),
            control,
            candidates,
            margin: self.margin,
            min_saving: self.min_saving,
            outcome_window: self.outcome_window,
            share: self.share.unwrap_or(defaults.share),
            seed: self.seed.unwrap_or(drawn_seed % SEED_LIMIT),
            unit: self.unit.unwrap_or_default(),
            agents: self.agents.clone(),
            enrol_untagged: self.enrol_untagged.unwrap_or_default(),
            outcome_source: self.outcome_source.unwrap_or_default(),
            judge: self.judge.clone(),
            judged_by: None,
            audit_rate: self.audit_rate.unwrap_or_default(),
            trust_judge: self.trust_judge.unwrap_or_default(),
            missing_outcome: self.missing_outcome.unwrap_or_default(),
            cost_basis: self.cost_basis.unwrap_or_default(),
            cost_metric: self.cost_metric.unwrap_or_default(),
            human_hourly_cost: self.human_hourly_cost,
            max_job_cost: self.max_job_cost,
            alpha: self.alpha.unwrap_or(defaults.alpha),
            min_outcomes: self.min_outcomes.unwrap_or(defaults.min_outcomes),
            max_units: self.max_units,
            base_rate: self.base_rate.unwrap_or(defaults.base_rate),
            reporting_rate: self.reporting_rate.unwrap_or(defaults.reporting_rate),
            min_duration: self.min_duration,
            on_adopt,
            retain: self.retain.unwrap_or(retain),
            planned_max_units: 0,
        };
        plan.check()?;
        plan.planned_max_units = size(&plan.rules()).max_units;
        Ok(plan)
    }

    /// The first key in which this differs from a plan that was frozen from it earlier.
    pub fn edited_key(&self, frozen: &Plan) -> Result<Option<String>, PlanError> {
        let again = self.freeze(&frozen.name, frozen.control.clone(), frozen.seed)?;
        let [again, frozen] = [&again, frozen].map(|plan| serde_json::json!(plan));
        let derived = |key: &str| matches!(key, "method" | "judged_by" | "planned_max_units");
        let mut keys = again.as_object().into_iter().flatten();
        let edited = keys.find(|(key, value)| !derived(key) && frozen[key] != **value);
        Ok(edited.map(|(key, _)| match key.as_str() {
            "candidates" if self.candidate.is_some() => "candidate".into(),
            _ => key.clone(),
        }))
    }
}

impl Plan {
    pub fn check(&self) -> Result<(), PlanError> {
        require(is_name(&self.name), "name", NAME_RULE)?;
        self.rules().check()?;
        self.check_judge()?;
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
            self.on_adopt == OnAdopt::Wait || self.max_job_cost.is_some(),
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
        require(self.judge.as_deref().is_none_or(is_name), "judge", NAME_RULE)?;
        require(
            !(audited && self.trust_judge),
            "trust_judge",
            "cannot stand beside `audit_rate`, whose labels it would ignore; keep one",
        )?;
        require(
            !(self.trust_judge && self.on_adopt == OnAdopt::Promote),
            "on_adopt",
            "= \"promote\" cannot rest on `trust_judge`: a judge that favours the candidate would \
             promote a worse one; set `audit_rate` instead",
        )?;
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

    pub fn rules(&self) -> Rules {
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

    /// After promotion: the units that draw 1 keep the old target.
    pub fn retained_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/retained", self.name), self.seed, self.retain, 1)
    }

    /// The jobs that draw 1 are audited. Its own name makes the draw independent of the arm.
    pub fn audit_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/audit", self.name), self.seed, self.audit_rate, 1)
    }

    /// For many jobs, keep the [`Self::audit_assigner`].
    pub fn is_audited(&self, task_id: &[u8]) -> bool {
        self.audit_assigner().arm(task_id) == 1
    }

    /// The bytes to store and to digest.
    pub fn to_json(&self) -> String {
        let plan: Value = serde_json::json!(self);
        plan.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(changes: Value) -> PlanSpec {
        let mut spec = json!({
            "route": "r", "candidate": "p/small", "margin": 0.05, "min_saving": 0.2,
            "outcome_window": "1h",
        });
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(spec).unwrap()
    }

    fn frozen(changes: Value) -> Result<Plan, PlanError> {
        spec(changes).freeze("try", Target::new("p/large"), SEED_LIMIT + 7)
    }

    #[test]
    fn freezing_fills_in_defaults_and_reads_back() {
        let plan = frozen(json!({})).unwrap();
        assert_eq!((plan.seed, plan.share, plan.planned_max_units), (7, 0.5, 7539));
        assert_eq!(serde_json::from_str::<Plan>(&plan.to_json()).unwrap(), plan);
        let automatic = frozen(json!({"on_adopt": "promote", "max_job_cost": 1})).unwrap();
        assert_eq!(automatic.retain, 0.05);
    }

    #[test]
    fn a_bad_value_names_its_key() {
        for (changes, key) in [
            (json!({"on_adopt": "promote"}), "on_adopt"),
            (json!({"cost_basis": "effective"}), "cost_basis"),
            (json!({"human_hourly_cost": 60}), "human_hourly_cost"),
            (json!({"candidate": null}), "candidate"),
            (json!({"candidate": null, "candidates": {"control": "p/m"}}), "candidates"),
            (json!({"seed": SEED_LIMIT}), "seed"),
            (json!({"outcome_window": "0s"}), "outcome_window"),
            (json!({"agents": []}), "agents"),
            (json!({"retain": 0.9}), "retain"),
            (json!({"margin": 5}), "margin"),
            (json!({"judge": "grader"}), "judge"),
            (json!({"audit_rate": 0.2}), "audit_rate"),
            (json!({"trust_judge": true}), "trust_judge"),
        ] {
            assert_eq!(frozen(changes).unwrap_err().key, key);
        }
    }

    fn judged(mut changes: Value) -> Value {
        changes["outcome_source"] = json!("judge");
        changes
    }

    #[test]
    fn a_judge_refuses_keys_that_contradict_it() {
        for (changes, key) in [
            (json!({"judge": "a b"}), "judge"),
            (json!({"audit_rate": 20}), "audit_rate"),
            (json!({"audit_rate": -0.1}), "audit_rate"),
            (json!({"audit_rate": 0.2, "trust_judge": true}), "trust_judge"),
            (json!({"audit_rate": 0.2, "unit": "user"}), "unit"),
            (json!({"audit_rate": 0.2, "missing_outcome": "success"}), "missing_outcome"),
            (json!({"trust_judge": true, "on_adopt": "promote", "max_job_cost": 1}), "on_adopt"),
        ] {
            assert_eq!(frozen(judged(changes)).unwrap_err().key, key);
        }
        let trusting = frozen(judged(json!({"trust_judge": true, "unit": "user"}))).unwrap();
        assert_eq!(trusting.rules().labels, Labels::TrustedJudge);
    }

    #[test]
    fn the_frozen_judge_is_stored_but_is_no_edit() {
        let keys = judged(json!({"judge": "grader", "audit_rate": 0.2}));
        let (name, model) = ("grader".into(), "p/judge".into());
        let judged_by = Some(JudgedBy { name, model, rubric_digest: digest("Is it right?") });
        let plan = Plan { judged_by, ..frozen(keys.clone()).unwrap() };
        assert_eq!(serde_json::from_str::<Plan>(&plan.to_json()).unwrap(), plan);
        assert_eq!(spec(keys).edited_key(&plan), Ok(None));
        let edited = spec(judged(json!({"judge": "grader", "audit_rate": 0.3})));
        assert_eq!(edited.edited_key(&plan).unwrap().as_deref(), Some("audit_rate"));
    }

    #[test]
    fn the_audit_draws_its_share_of_each_arm() {
        let plan = frozen(judged(json!({"audit_rate": 0.2}))).unwrap();
        let mut drawn = [0u32; 2];
        for id in (0..10_000).map(|job| format!("job-{job}")) {
            drawn[plan.assigner().arm(id.as_bytes())] += u32::from(plan.is_audited(id.as_bytes()));
        }
        // Three standard errors.
        assert!(drawn.iter().all(|count| count.abs_diff(1000) < 90), "{drawn:?}");
        assert!(frozen(judged(json!({"audit_rate": 1}))).unwrap().is_audited(b"job-0"));
        assert!(!frozen(judged(json!({}))).unwrap().is_audited(b"job-0"));
    }

    #[test]
    fn only_a_change_of_meaning_is_an_edit() {
        let plan = frozen(json!({})).unwrap();
        for (changes, key) in [
            (json!({"outcome_window": "60m", "share": 0.5, "seed": 7}), None),
            (json!({"margin": 0.1}), Some("margin")),
            (json!({"seed": 8}), Some("seed")),
            (json!({"candidate": "p/other"}), Some("candidate")),
        ] {
            assert_eq!(spec(changes).edited_key(&plan).unwrap().as_deref(), key);
        }
    }
}
