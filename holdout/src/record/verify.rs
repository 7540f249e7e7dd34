//! Checks a record against itself and says what differs.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use holdgate_pricing::Usd;
use serde_json::{Value, json};

use super::{FORMAT, Record, RecordedLook, UnitEvidence, Verified, digest_of};
use crate::plan::{CONTROL, FIRST_METHOD, METHOD, Plan, Unit, digest};
use crate::{Audit, Score, Verdict};

/// A wrong seed moves half the units, and nobody reads that many lines.
const MOST_UNITS_LISTED: usize = 10;
/// Platforms differ in the last bits of `ln` and `exp`.
const FLOAT_TOLERANCE: f64 = 1e-9;

/// Why a record does not hold: one sentence for each finding, never none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Differences(pub Vec<String>);

impl fmt::Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the record does not hold:")?;
        self.0
            .iter()
            .try_for_each(|line| write!(f, "\n  {}", line.replace(char::is_control, "\u{fffd}")))
    }
}

impl Record {
    /// Recomputes the digests, every unit's draws and the result. `pinned_digest` is the
    /// record's digest as kept elsewhere; without it, a forger who redoes everything passes.
    pub fn verify(&self, pinned_digest: Option<&str>) -> Result<Verified, Differences> {
        let plan = self.known_plan().map_err(|problem| Differences(vec![problem]))?;
        let mut found = self.wrong_digests(pinned_digest);
        found.extend(self.wrong_outline(&plan));
        for look in &self.evidence {
            found.extend(wrong_units(&plan, look));
        }
        let Some((verified, mut recomputed)) = self.replay(plan) else {
            found.push("the evidence holds no look".into());
            return Err(Differences(found));
        };
        // The summary is not compared, as its wording may change between releases.
        recomputed.conclusion.summary.clone_from(&self.statement.result.conclusion.summary);
        compare_figures("result", &json!(self.statement.result), &json!(recomputed), &mut found);
        if found.is_empty() { Ok(verified) } else { Err(Differences(found)) }
    }

    fn known_plan(&self) -> Result<Plan, String> {
        let known = |what: &str, stated: &str, ours: &[&str]| {
            ours.contains(&stated).then_some(()).ok_or_else(|| {
                let ours = ours.join("` and `");
                format!("the {what} is `{stated}`, and this release knows only `{ours}`")
            })
        };
        known("format", &self.statement.format, &[FORMAT])?;
        known("method", &self.statement.method, &[FIRST_METHOD, METHOD])?;
        let plan: Plan = serde_json::from_str(&self.plan)
            .map_err(|error| format!("the plan cannot be read: {error}"))?;
        if plan.method != self.statement.method {
            let (planned, stated) = (&plan.method, &self.statement.method);
            return Err(format!(
                "the plan's method is `{planned}`, but the record's is `{stated}`"
            ));
        }
        plan.check().map_err(|error| format!("the plan could not have run: {error}"))?;
        Ok(plan)
    }

    fn wrong_digests(&self, pinned: Option<&str>) -> Vec<String> {
        let digests = vec![
            ("plan_digest", self.statement.plan_digest.as_str(), digest(&self.plan)),
            ("evidence_digest", &self.statement.evidence_digest, digest_of(&self.evidence)),
            ("digest", &self.digest, digest_of(&self.statement)),
        ];
        wrong_digests(digests, &self.digest, pinned)
    }

    fn wrong_outline(&self, plan: &Plan) -> Vec<String> {
        let (statement, looks) = (&self.statement, &self.evidence);
        let mut judged: Vec<&String> = looks.iter().flat_map(|look| &look.candidates).collect();
        judged.sort();
        let waiting = statement.result.conclusion.verdict == Verdict::InsufficientEvidence;
        [
            (
                !judged.into_iter().eq(plan.candidates.keys()),
                "the looks do not hold each of the plan's candidates exactly once",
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
                statement.is_final && waiting && !looks.iter().any(|look| look.stopped),
                "`final` is true, but the test was neither decided nor stopped",
            ),
        ]
        .into_iter()
        .filter(|(wrong, _)| *wrong)
        .map(|(_, problem)| problem.into())
        .collect()
    }
}

fn wrong_units(plan: &Plan, look: &RecordedLook) -> Vec<String> {
    let (assigner, arms) = (plan.assigner(), plan.arms().map(|arm| arm.0).collect::<Vec<_>>());
    let audit_assigner = plan.audit_assigner();
    let mut seen = HashSet::with_capacity(look.units.len());
    let mut wrong = look.units.iter().filter_map(|unit| {
        let assigned = *arms.get(assigner.arm(unit.id.as_bytes()))?;
        let drawn = plan.audit_rate > 0.0 && audit_assigner.arm(unit.id.as_bytes()) == 1;
        let problem = if !seen.insert(&unit.id) {
            "appears twice".into()
        } else if unit.arm != assigned {
            format!("is in `{}`, but its draw assigns it to `{assigned}`", unit.arm)
        } else if assigned != CONTROL && !look.candidates.contains(&unit.arm) {
            format!("is in `{assigned}`, which its look does not judge")
        } else if drawn && unit.row.audit.drawn == 0 {
            "is not in the audit, but its draw puts it there".into()
        } else if !drawn && unit.row.audit != Audit::default() {
            "is in the audit, but its draw leaves it out".into()
        } else {
            format!("has {}", impossibility(plan, unit)?)
        };
        Some(format!("unit `{}` {problem}", unit.id))
    });
    let mut found: Vec<String> = wrong.by_ref().take(MOST_UNITS_LISTED).collect();
    let unlisted = wrong.count();
    if unlisted > 0 {
        found.push(format!("and {unlisted} more like these"));
    }
    found
}

fn impossibility(
    plan: &Plan,
    UnitEvidence { arm, row, .. }: &UnitEvidence,
) -> Option<&'static str> {
    let passes = |count: u64| count.saturating_mul(Score::PASS.millionths());
    // This limit keeps the sums of squares, which wrap, far from overflowing.
    let too_many = row.jobs.max(row.calls) > u32::MAX.into();
    let audit_fits = [None, Some(Score::PASS), Some(Score::FAIL)]
        .into_iter()
        .any(|human| row.with_audit(human).audit == row.audit);
    [
        (row.jobs == 0, "no job"),
        (row.jobs > 1 && plan.unit == Unit::Job, "several jobs, though the plan's unit is the job"),
        (too_many, "more jobs or calls than a unit can hold"),
        (row.outcomes > row.jobs, "more outcomes than jobs"),
        (row.score > passes(row.outcomes), "more successes than outcomes"),
        (row.late.max(row.capped).max(row.fell_back) > row.jobs, "more marked jobs than jobs"),
        (row.unpriced_calls > row.calls, "more unpriced calls than calls"),
        (row.estimated_calls > row.unpriced_calls, "more estimated calls than unpriced ones"),
        (row.estimate > Usd::ZERO && row.estimated_calls == 0, "an estimate for no call"),
        (row.capped > 0 && plan.max_job_cost.is_none(), "a capped job, though the plan has no cap"),
        (row.audit.drawn > 0 && !audit_fits, "an audit that does not fit the judge's label"),
        (
            arm == CONTROL
                && row.capped > 0
                && (row.score < passes(row.capped) || row.audit.pass_fail > 0),
            "a capped control job that is not counted as a success",
        ),
    ]
    .into_iter()
    .find_map(|(impossible, what)| impossible.then_some(what))
}

/// Describes each digest that is wrong. `digests` holds each one's key, its stated value and its
/// recomputed one.
pub fn wrong_digests(
    digests: Vec<(&str, &str, String)>,
    own: &str,
    pinned: Option<&str>,
) -> Vec<String> {
    let wrong = digests.into_iter().filter(|(_, stated, actual)| stated != actual);
    let bare = |digest: &str| digest.trim().to_ascii_lowercase().replacen("sha256:", "", 1);
    let unpinned = pinned.filter(|pinned| bare(pinned) != bare(own));
    wrong
        .map(|(key, stated, actual)| format!("`{key}` is {stated}, but the content gives {actual}"))
        .chain(unpinned.map(|pinned| format!("`digest` is {own}, not the pinned {pinned}")))
        .collect()
}

/// Adds a sentence to `found` for each value that differs.
pub fn compare_figures(path: &str, stated: &Value, recomputed: &Value, found: &mut Vec<String>) {
    match (stated, recomputed) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                compare_figures(&format!("{path}.{key}"), &stated[key], &recomputed[key], found);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                compare_figures(&format!("{path}[{index}]"), left, right, found);
            }
        }
        _ if stated == recomputed || nearly_equal(stated, recomputed) => {}
        _ => found.push(format!("`{path}` is {stated}, but the evidence gives {recomputed}")),
    }
}

fn nearly_equal(stated: &Value, recomputed: &Value) -> bool {
    let (Some(left), Some(right)) = (stated.as_f64(), recomputed.as_f64()) else { return false };
    recomputed.is_f64() && (left - right).abs() <= FLOAT_TOLERANCE * right.abs().max(1e-3)
}
