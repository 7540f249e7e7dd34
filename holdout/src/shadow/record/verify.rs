//! Checks a shadow test's record against itself and says what differs.

use std::collections::{BTreeMap, HashSet};

use holdgate_pricing::Usd;
use jiff::Timestamp;
use serde_json::json;

use super::{CandidateEvidence, FORMAT, Findings, Record};
use crate::plan::{self, Plan, SHADOW_METHOD, digest};
use crate::record::{Differences, compare_figures, digest_of, wrong_digests};
use crate::shadow::{Finding, JobCost, Pair, PairCounts, Review, Scope};
use crate::{Comparison, Conclusion, Verdict};

const MOST_PAIRS_LISTED: usize = 10;

/// What a record that holds has shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verified {
    pub plan: Plan,
    pub plan_digest: String,
    pub evidence_digest: String,
    pub digest: String,
    pub label: String,
    pub is_final: bool,
    /// The verdict, with a summary that was written from the evidence alone.
    pub conclusion: Conclusion,
    pub scope: Scope,
    pub cutoff: Timestamp,
    pub candidates: BTreeMap<String, VerifiedCandidate>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifiedCandidate {
    pub comparison: Comparison,
    pub counts: PairCounts,
    pub control_cost: Usd,
    pub cost: Usd,
}

impl Record {
    /// Recomputes the digests, every job's draws and the result. `pinned_digest` is the record's
    /// digest as kept elsewhere; without it, a forger who redoes everything passes.
    pub fn verify(&self, pinned_digest: Option<&str>) -> Result<Verified, Differences> {
        let plan = self.known_plan().map_err(|problem| Differences(vec![problem]))?;
        let statement = &self.statement;
        let digests = vec![
            ("plan_digest", statement.plan_digest.as_str(), digest(&self.plan)),
            ("evidence_digest", &statement.evidence_digest, digest_of(&self.evidence)),
            ("digest", &self.digest, digest_of(statement)),
        ];
        let mut found = wrong_digests(digests, &self.digest, pinned_digest);
        found.extend(self.wrong_outline(&plan));
        for (name, evidence) in &self.evidence {
            found.extend(wrong_pairs(&plan, name, evidence).take(MOST_PAIRS_LISTED));
        }
        let findings = Findings::of(&plan, &self.evidence);
        let mut recomputed = json!(findings);
        // The summary is not compared, as its wording may change between releases.
        recomputed["summary"] = json!(statement.result.conclusion.summary);
        compare_figures("result", &json!(statement.result), &recomputed, &mut found);
        if !found.is_empty() {
            return Err(Differences(found));
        }
        let candidates = findings.comparisons.into_iter().map(|(name, it)| {
            let (control_cost, cost) = (it.control_cost_usd, it.cost_usd);
            let (comparison, counts) = (it.comparison, it.counts);
            (name, VerifiedCandidate { comparison, counts, control_cost, cost })
        });
        Ok(Verified {
            plan,
            plan_digest: statement.plan_digest.clone(),
            evidence_digest: statement.evidence_digest.clone(),
            digest: self.digest.clone(),
            label: statement.label.clone(),
            is_final: statement.is_final,
            conclusion: findings.conclusion,
            scope: findings.scope,
            cutoff: self.evidence.values().map(|it| it.cutoff).max().unwrap_or_default(),
            candidates: candidates.collect(),
        })
    }

    fn known_plan(&self) -> Result<Plan, String> {
        let plan: Plan = serde_json::from_str(&self.plan)
            .map_err(|error| format!("the plan cannot be read: {error}"))?;
        for (what, stated, ours) in [
            ("format", &self.statement.format, FORMAT),
            ("method", &self.statement.method, SHADOW_METHOD),
            ("plan's method", &plan.method, SHADOW_METHOD),
        ] {
            if stated != ours {
                return Err(format!("the {what} is `{stated}`, and this release knows `{ours}`"));
            }
        }
        if !plan.is_shadow() {
            return Err("the plan is not that of a shadow test".into());
        }
        plan.check().map_err(|error| format!("the plan could not have run: {error}"))?;
        Ok(plan)
    }

    fn wrong_outline(&self, plan: &Plan) -> impl Iterator<Item = String> + use<> {
        let statement = &self.statement;
        let waits = statement.result.conclusion.verdict == Verdict::InsufficientEvidence;
        let is_over = self.evidence.values().any(|it| it.stopped || it.standing.has_ended);
        let problems = [
            (
                !self.evidence.keys().eq(plan.candidates.keys()),
                "the evidence does not hold exactly the plan's candidates",
            ),
            (
                !matches!(statement.label.as_str(), "verified" | "estimate" | "synthetic"),
                "`label` is not `verified`, `estimate` or `synthetic`",
            ),
            (
                plan.trust_judge && statement.label == "verified",
                "`label` is `verified`, but a plan with `trust_judge` gives only an `estimate`",
            ),
            (
                statement.is_final && waits && !is_over,
                "`final` is true, but the test was neither decided nor stopped",
            ),
        ];
        problems.into_iter().filter(|(is_wrong, _)| *is_wrong).map(|(_, problem)| problem.into())
    }
}

fn wrong_pairs<'a>(
    plan: &'a Plan,
    name: &'a str,
    evidence: &'a CandidateEvidence,
) -> impl Iterator<Item = String> {
    let (mirrored, reviewed) = (plan.shadow_assigner(), plan.review_assigner());
    let mut seen = HashSet::with_capacity(evidence.pairs.len());
    evidence.pairs.iter().filter_map(move |(job, pair)| {
        let is_drawn = pair.finding.is_reviewable() && reviewed.arm(job.as_bytes()) == 1;
        let problems = [
            (!seen.insert(job), "appears twice"),
            (mirrored.arm(job.as_bytes()) != 1, "is mirrored, but its draw leaves it out"),
            (is_drawn && pair.review == Review::NotDrawn, "is not reviewed, but its draw says so"),
            (!is_drawn && pair.review != Review::NotDrawn, "is reviewed, but was not drawn"),
            (!fits_the_plan(plan, pair), "was settled in a way that the plan does not have"),
            (!is_possible(pair.control) || !is_possible(pair.candidate), "has impossible costs"),
            (pair.control.calls != pair.candidate.calls, "has other calls in each arm"),
            (pair.control.calls > 1 && !pair.several_calls, "hides that it made several calls"),
        ];
        let (_, problem) = problems.into_iter().find(|(is_wrong, _)| *is_wrong)?;
        Some(format!("job `{job}` of `{name}` {problem}"))
    })
}

fn fits_the_plan(plan: &Plan, pair: &Pair) -> bool {
    use plan::Differences::{Judge, Repeat, Review};
    match pair.finding {
        Finding::Repeated(_) => plan.differences == Some(Repeat),
        Finding::Judged(_) => plan.differences == Some(Judge),
        Finding::Different => matches!(plan.differences, Some(Judge | Review)),
        _ => true,
    }
}

fn is_possible(cost: JobCost) -> bool {
    cost.calls > 0
        && cost.unpriced_calls <= cost.calls
        && cost.estimated_calls <= cost.unpriced_calls
        && (cost.estimate == Usd::ZERO || cost.estimated_calls > 0)
}
