//! The keys of a plan that only a shadow test has, and their checks.

use std::collections::BTreeMap;

use holdgate_pricing::Usd;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{CostBasis, OnAdopt, OutcomeSource, Plan, Unit};
use crate::rules::require;
use crate::shadow::{Gate, MOST_PAIRS};
use crate::{Assigner, CostMetric, MissingOutcome, PlanError};

/// The version of `docs/shadow-method.md` that shadow plans follow.
pub const SHADOW_METHOD: &str = "holdgate-shadow/1";
const MOST_FIELDS: usize = 64;
const LONGEST_PATTERN: usize = 4096;
/// The gate's range grows as one over the audit's rate, so below this no test could end.
const LEAST_AUDIT_RATE: f64 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// The route's units are split between the arms.
    #[default]
    Live,
    /// Control answers every call, and the candidates get copies.
    Shadow,
}

impl Mode {
    pub fn is_live(&self) -> bool {
        *self == Self::Live
    }
}

/// How a pair is scored when its two replies differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Differences {
    /// Control is asked again.
    Repeat,
    /// A person says which replies are acceptable.
    Review,
    /// A judge grades both replies, and people review a sample.
    Judge,
    /// Only for a replay in which every line has `expected`.
    Expected,
}

/// The keys of the live test that follows an `adopt`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FollowUp(BTreeMap<String, Value>);

impl FollowUp {
    pub(super) fn keys(&self) -> &BTreeMap<String, Value> {
        &self.0
    }
}

impl Plan {
    pub fn is_shadow(&self) -> bool {
        self.mode == Mode::Shadow
    }

    /// The share of differing pairs that go to a person.
    pub fn review_rate(&self) -> f64 {
        match self.differences {
            Some(Differences::Review) => 1.0,
            Some(Differences::Judge) => self.audit_rate,
            Some(Differences::Repeat | Differences::Expected) | None => 0.0,
        }
    }

    /// Whether the test keeps pairs for people to review.
    pub fn needs_people(&self) -> bool {
        self.review_rate() > 0.0
    }

    /// The quality gate of a shadow test.
    pub fn gate(&self) -> Gate {
        let gate = Gate::new(self.margin, self.alpha, self.candidates.len());
        match self.differences {
            Some(Differences::Judge) if self.trust_judge => gate.trusting_its_judge(),
            Some(Differences::Judge) => gate.audited(self.audit_rate, true),
            _ => gate,
        }
    }

    /// The assigner that mirrors the jobs that draw 1.
    pub fn shadow_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/shadow", self.name), self.seed, self.share, 1)
    }

    /// The assigner that sends the differing pairs of the jobs that draw 1 to a person.
    pub fn review_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/audit", self.name), self.seed, self.review_rate(), 1)
    }

    /// The assigner whose lowest draw picks a job's pair from its calls.
    pub fn pair_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/pair", self.name), self.seed, 1.0, 1)
    }

    /// The assigner that shows the candidate's reply as A in the pairs that draw 1.
    pub fn side_assigner(&self) -> Assigner {
        Assigner::new(&format!("{}/sides", self.name), self.seed, 0.5, 1)
    }

    /// The name of the live test that `then` starts.
    pub fn follow_up_name(&self) -> String {
        format!("{}-live", self.name)
    }

    pub(super) fn check_mode(&self) -> Result<(), PlanError> {
        if self.is_shadow() {
            self.check_shadow()?;
            self.check_narrowing()?;
            return self.check_shadow_judge();
        }
        let stated = [
            ("differences", self.differences.is_some()),
            ("spend_limit_usd", self.spend_limit_usd.is_some()),
            ("fields", self.fields.is_some()),
            ("extract", self.extract.is_some()),
            ("keep_text", self.keep_text.is_some()),
            ("then", self.then.is_some()),
        ];
        stated.iter().try_for_each(|(key, is)| require(!is, key, "needs `mode = \"shadow\"`"))
    }

    fn check_shadow(&self) -> Result<(), PlanError> {
        require(
            self.differences.is_some(),
            "differences",
            "is missing; choose `repeat` for labels, JSON and tool calls, or `review` or `judge` \
             for free text",
        )?;
        require(
            self.spend_limit_usd.is_some_and(|limit| limit > Usd::ZERO),
            "spend_limit_usd",
            "must be set, and above 0: it is all that the test may spend",
        )?;
        require(self.share > 0.0 && self.share <= 1.0, "share", "must be above 0 and at most 1")?;
        require(
            self.max_units.is_none_or(|pairs| (self.min_outcomes..=MOST_PAIRS).contains(&pairs)),
            "max_units",
            "must be from `min_outcomes`, which is 20 by default, to 1,000,000",
        )?;
        for (key, is_default) in [
            ("unit", self.unit == Unit::Job),
            ("outcome_source", self.outcome_source == OutcomeSource::Reported),
            ("missing_outcome", self.missing_outcome == MissingOutcome::Exclude),
            ("cost_basis", self.cost_basis == CostBasis::Spend),
            ("cost_metric", self.cost_metric == CostMetric::PerJob),
        ] {
            let why = "does not apply to a shadow test, which compares replies and the cost of \
                       each job's calls; leave it out";
            require(is_default, key, why)?;
        }
        require(
            self.keep_text.is_none_or(|kept| kept.micros() > 0),
            "keep_text",
            "must be above 0; to keep no text, choose `differences = \"repeat\"`",
        )?;
        require(
            self.then.is_none() || self.on_adopt == OnAdopt::Wait,
            "then",
            "cannot stand beside `on_adopt = \"promote\"`; move that key into `then`",
        )
    }

    fn check_narrowing(&self) -> Result<(), PlanError> {
        require(
            self.fields.is_none() || self.extract.is_none(),
            "extract",
            "cannot stand beside `fields`; keep one",
        )?;
        let is_a_path = |path: &String| path.split('.').all(|name| !name.is_empty());
        require(
            (self.fields.as_ref()).is_none_or(|paths| {
                (1..=MOST_FIELDS).contains(&paths.len()) && paths.iter().all(is_a_path)
            }),
            "fields",
            "must list 1 to 64 paths, such as \"label\" or \"items.0.id\"",
        )?;
        let Some(pattern) = &self.extract else { return Ok(()) };
        let fits = (1..=LONGEST_PATTERN).contains(&pattern.len());
        require(fits, "extract", "must be 1 to 4,096 bytes long")?;
        regex::Regex::new(pattern).map(drop).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            PlanError { key: "extract", problem: format!("is no regular expression: {cause}") }
        })
    }

    fn check_shadow_judge(&self) -> Result<(), PlanError> {
        let audited = self.audit_rate != 0.0;
        if self.differences != Some(Differences::Judge) {
            let stated = [
                ("judge", self.judge.is_some()),
                ("audit_rate", audited),
                ("trust_judge", self.trust_judge),
            ];
            let needs = "needs `differences = \"judge\"`";
            return stated.iter().try_for_each(|(key, is)| require(!is, key, needs));
        }
        self.check_trust_in_judge()?;
        require(
            self.trust_judge || (LEAST_AUDIT_RATE..=1.0).contains(&self.audit_rate),
            "audit_rate",
            "must be from 0.01 to 1; 0.2 has people check one of the judge's pairs in five. Or \
             settle for an estimate with `trust_judge`",
        )
    }
}
