//! The decision record of a shadow test: one JSON file from which anyone can recompute its verdict.
//!
//! Its layout is a format, since digests cover the compact JSON of its parts, keys in the order
//! written here. A change to any type in it needs a new [`FORMAT`].

mod verify;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::verify::{Verified, VerifiedCandidate};
use super::{Evidence, Pair, PairCounts, Scope, Standing, compare, conclude};
use crate::plan::{Plan, SHADOW_METHOD, digest};
use crate::record::{digest_of, without_unknown_keys};
use crate::{Comparison, Conclusion};
use holdgate_pricing::Usd;

pub const FORMAT: &str = "holdgate-shadow-record/1";
pub const NOTICE: &str = "This record shows that the result follows from the pairs in it, not that \
    their scores, labels and costs were true or that no pair was left out. It holds no prompt and \
    no reply.";

/// One candidate's pairs, as they stood when its result was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CandidateEvidence {
    pub cutoff: Timestamp,
    pub standing: Standing,
    /// Whether the comparison was passed through [`Comparison::closed`].
    pub stopped: bool,
    /// Each job's id and its pair, in the order in which the jobs began.
    pub pairs: Vec<(String, Pair)>,
}

impl CandidateEvidence {
    pub fn new(
        cutoff: Timestamp,
        standing: Standing,
        stopped: bool,
        pairs: Vec<(String, Pair)>,
    ) -> Self {
        Self { cutoff, standing, stopped, pairs }
    }

    fn result(&self, plan: &Plan) -> CandidateResult {
        let (gate, mut evidence) = (plan.gate(), Evidence::default());
        self.pairs.iter().for_each(|(_, pair)| evidence.add(&gate, pair));
        let comparison = compare(plan, &evidence, self.standing);
        let [control, candidate] = [evidence.costs().control(), evidence.costs().candidate()];
        CandidateResult {
            comparison: if self.stopped { comparison.closed() } else { comparison },
            counts: evidence.counts(),
            control_cost_usd: control.total.cost,
            cost_usd: candidate.total.cost,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    #[serde(flatten)]
    statement: Statement,
    /// The digest of the statement, which holds the other two digests.
    digest: String,
    /// The frozen plan's exact bytes.
    plan: String,
    evidence: BTreeMap<String, CandidateEvidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Statement {
    format: String,
    method: String,
    notice: String,
    label: String,
    #[serde(rename = "final")]
    is_final: bool,
    #[serde(deserialize_with = "without_unknown_keys")]
    result: Findings,
    plan_digest: String,
    evidence_digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Findings {
    #[serde(flatten)]
    conclusion: Conclusion,
    scope: Scope,
    comparisons: BTreeMap<String, CandidateResult>,
}

/// The exact counts and costs show changes that are too small to move a bound.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CandidateResult {
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(flatten)]
    counts: PairCounts,
    control_cost_usd: Usd,
    cost_usd: Usd,
}

impl Findings {
    fn of(plan: &Plan, evidence: &BTreeMap<String, CandidateEvidence>) -> Self {
        let comparisons: BTreeMap<_, _> =
            evidence.iter().map(|(name, it)| (name.clone(), it.result(plan))).collect();
        let results = comparisons.iter().map(|(name, it)| (&**name, &it.comparison, it.counts));
        let conclusion = conclude(plan, &results.collect::<Vec<_>>());
        let counts = comparisons.iter().map(|(name, it)| (&**name, it.counts));
        Self { scope: Scope::of(conclusion.winner.as_deref(), counts), conclusion, comparisons }
    }
}

impl Record {
    /// Builds a record. `label` is `verified`, `estimate` (where the plan trusts a judge) or
    /// `synthetic`, and `conclusion` is the verdict that was given on this evidence.
    pub fn new(
        (plan, plan_json): (&Plan, &str),
        label: &str,
        is_final: bool,
        evidence: BTreeMap<String, CandidateEvidence>,
        conclusion: Conclusion,
    ) -> Self {
        let statement = Statement {
            format: FORMAT.into(),
            method: SHADOW_METHOD.into(),
            notice: NOTICE.into(),
            label: label.into(),
            is_final,
            result: Findings { conclusion, ..Findings::of(plan, &evidence) },
            plan_digest: digest(plan_json),
            evidence_digest: digest_of(&evidence),
        };
        Self { digest: digest_of(&statement), statement, plan: plan_json.into(), evidence }
    }

    /// The digest to keep elsewhere, as the file states it.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}
