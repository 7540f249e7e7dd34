//! A plan as a user states it, and how it is frozen.

use std::collections::BTreeMap;

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    CostBasis, Differences, FollowUp, METHOD, Mode, OnAdopt, OutcomeSource, Plan, SEED_LIMIT,
    SHADOW_METHOD, Unit,
};
use crate::rules::require;
use crate::shadow::default_max_pairs;
use crate::{CostMetric, MissingOutcome, PlanError, Rules, Span, Target, size};

const AUTOMATIC_RETAIN: f64 = 0.05;
const SHADOW_WINDOW: Span = Span::from_secs(120);
const KEEP_TEXT: Span = Span::from_secs(14 * 86_400);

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
    /// A live test must state it. A shadow test has `2m` by default.
    #[serde(default = "unstated", skip_serializing_if = "is_unstated")]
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
    /// The share of units that get an outcome. Where `missing_outcome` is `success` or `failure`,
    /// it is the share of the other kind of outcome that gets reported, and scales the margin.
    pub reporting_rate: Option<f64>,
    #[schema(value_type = Option<String>)]
    pub min_duration: Option<Span>,
    pub on_adopt: Option<OnAdopt>,
    pub retain: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// How a shadow test settles two replies that differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Differences>,
    /// All that a shadow test may spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub spend_limit_usd: Option<Usd>,
    /// The paths of a JSON reply that a shadow test compares, such as `ticket.label`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// A regular expression, whose last match in a reply is what a shadow test compares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract: Option<String>,
    /// How long a shadow test keeps the pairs that people review.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub keep_text: Option<Span>,
    /// The live test that starts once a shadow test adopts a candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub then: Option<FollowUp>,
}

fn no_live_test(problem: &dyn std::fmt::Display) -> PlanError {
    PlanError { key: "then", problem: format!("gives a live test that cannot start: {problem}") }
}

fn unstated() -> Span {
    Span::UNSTATED
}

fn is_unstated(span: &Span) -> bool {
    *span == Span::UNSTATED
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

    /// Fills in the defaults and checks the plan. `drawn_seed` is used if the user gave no seed.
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
            apis: None,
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
            mode: self.mode.unwrap_or_default(),
            differences: self.differences,
            spend_limit_usd: self.spend_limit_usd,
            fields: self.fields.clone(),
            extract: self.extract.clone(),
            keep_text: self.keep_text,
            then: self.then.clone(),
        };
        if plan.is_shadow() {
            self.fill_in_for_shadow(&mut plan);
            plan.check()?;
            Self::check_follow_up(&plan)?;
            return Ok(plan);
        }
        require(
            !is_unstated(&self.outcome_window),
            "outcome_window",
            "is missing; say how long after a job begins its outcome may come, such as \"1h\"",
        )?;
        plan.check()?;
        plan.planned_max_units = size(&plan.rules()).max_units;
        Ok(plan)
    }

    fn fill_in_for_shadow(&self, plan: &mut Plan) {
        plan.method = SHADOW_METHOD.into();
        plan.share = self.share.unwrap_or(1.0);
        plan.enrol_untagged = self.enrol_untagged.unwrap_or(true);
        plan.cost_metric = self.cost_metric.unwrap_or(CostMetric::PerJob);
        if is_unstated(&self.outcome_window) {
            plan.outcome_window = SHADOW_WINDOW;
        }
        if plan.needs_people() {
            plan.keep_text.get_or_insert(KEEP_TEXT);
        }
        plan.planned_max_units = self.max_units.unwrap_or(default_max_pairs(self.margin));
    }

    /// The live test of `winner` that the shadow plan's `then` asks for. It takes from that plan
    /// the keys that mean the same in both kinds of test.
    pub fn following(shadow: &Plan, winner: &Target) -> Result<Option<Self>, PlanError> {
        let Some(then) = &shadow.then else { return Ok(None) };
        let mut keys = serde_json::json!({
            "route": shadow.route,
            "candidate": winner,
            "margin": shadow.margin,
            "min_saving": shadow.min_saving,
            "alpha": shadow.alpha,
            "agents": shadow.agents,
            "max_job_cost": shadow.max_job_cost,
        });
        for (key, value) in then.keys() {
            let is_fixed = matches!(key.as_str(), "route" | "candidate" | "candidates" | "mode");
            require(!is_fixed, "then", &format!("cannot set `{key}`: it tests the winner, live"))?;
            keys[key] = value.clone();
        }
        serde_json::from_value(keys).map(Some).map_err(|error| no_live_test(&error))
    }

    /// A live test that cannot start must be refused now, and not once the verdict is in.
    fn check_follow_up(plan: &Plan) -> Result<(), PlanError> {
        for target in plan.candidates.values() {
            let Some(live) = Self::following(plan, target)? else { break };
            let frozen = live.freeze(&plan.follow_up_name(), plan.control.clone(), 0);
            frozen.map_err(|error| no_live_test(&error))?;
        }
        Ok(())
    }

    /// The first key in which this differs from a plan that was frozen from it earlier.
    pub fn edited_key(&self, frozen: &Plan) -> Result<Option<String>, PlanError> {
        let again = self.freeze(&frozen.name, frozen.control.clone(), frozen.seed)?;
        let [again, frozen] = [&again, frozen].map(|plan| serde_json::json!(plan));
        let derived =
            |key: &str| matches!(key, "method" | "judged_by" | "apis" | "planned_max_units");
        // A key that is not set may be missing from either side.
        let mut keys = [&again, &frozen].into_iter().filter_map(|it| it.as_object()).flatten();
        let edited = keys.find(|(key, _)| !derived(key) && frozen[key] != again[key]);
        Ok(edited.map(|(key, _)| match key.as_str() {
            "candidates" if self.candidate.is_some() => "candidate".into(),
            _ => key.clone(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use serde_json::Value;

    use super::*;
    use crate::Labels;
    use crate::plan::{FIRST_METHOD, JudgedBy, digest};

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
    fn only_a_new_plan_scales_its_margin() {
        let keys = json!({"missing_outcome": "success", "reporting_rate": 0.5});
        let new = frozen(keys.clone()).unwrap();
        let stored = Plan { method: FIRST_METHOD.into(), ..new.clone() };
        assert_eq!([new.rules().margin, stored.rules().margin], [0.025, 0.05]);
        assert_eq!(spec(keys).edited_key(&stored), Ok(None));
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
        // The tolerance is three standard errors.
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
