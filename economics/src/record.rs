//! A scorecard's decision record: one JSON file from which anyone can recompute it.
//!
//! Digests cover the compact JSON of its parts, so a change to any type in it needs a new
//! format. A record is written in the oldest format that can hold it.

use std::collections::HashSet;

use holdgate_holdout::record::{Differences, compare_figures, digest_of, wrong_digests};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{FailedCalls, JobFacts, Judged, Scope, Scorecard, Sums, UnknownSpend};

pub const FORMAT: &str = "holdgate-scorecard/1";
/// The format of a record that has failed or cut calls. It adds their ceilings, the estimates that a
/// budget counts, and the bounds of the figures.
pub const FORMAT_WITH_FAILED_CALLS: &str = "holdgate-scorecard/2";
/// The version of `docs/contracts.md` that the result follows.
const METHOD: &str = "holdgate/1";
pub const NOTICE: &str = "This record shows that the result follows from the evidence in it, not \
    that the outcome labels and costs were true or that no job was left out.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobEvidence {
    pub task: String,
    #[serde(rename = "began_at")]
    pub began: Timestamp,
    pub facts: JobFacts,
}

/// A job as a record holds it. Without failed calls it is written just like a [`JobEvidence`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    task: String,
    began_at: Timestamp,
    facts: JobFacts,
    #[serde(default, skip_serializing_if = "FailedCalls::is_empty")]
    failed_calls: FailedCalls,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    #[serde(flatten)]
    statement: Statement,
    /// The digest of the statement, which holds the contract's digest and the evidence's.
    digest: String,
    evidence: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Statement {
    format: String,
    method: String,
    notice: String,
    scope: Scope,
    #[serde(default, skip_serializing_if = "UnknownSpend::is_empty")]
    unknown_in_budget: UnknownSpend,
    /// The scorecard, kept as it was written so that the digest covers all of it.
    result: Value,
    evidence_digest: String,
}

/// A record that holds. Its scorecard is recomputed, so no sentence in it comes from the file.
#[derive(Clone, Debug)]
pub struct Verified {
    pub scope: Scope,
    pub scorecard: Scorecard,
    pub digest: String,
    pub evidence_digest: String,
}

impl Statement {
    fn format_for(unknown_in_budget: UnknownSpend, evidence: &[Row]) -> &'static str {
        let fits =
            unknown_in_budget.is_empty() && evidence.iter().all(|it| it.failed_calls.is_empty());
        if fits { FORMAT } else { FORMAT_WITH_FAILED_CALLS }
    }

    /// The scorecard, and the part of it that this format holds.
    fn grade(&self, evidence: &[Row], follows_first_release: bool) -> (Scorecard, Value) {
        let (mut sums, version) = (Sums::default(), self.scope.version.as_ref());
        sums.follows_first_release = follows_first_release;
        sums.set_unknown_in_budget(self.unknown_in_budget);
        for job in evidence {
            sums.add_with_failed_calls(&job.facts, job.failed_calls, version);
        }
        let scorecard = Scorecard::new(&self.scope, sums);
        let mut result = json!(scorecard);
        if let Some(fields) = result.as_object_mut().filter(|_| self.format == FORMAT) {
            fields.retain(|key, _| key != "bounds" && key != "failed_calls");
        }
        (scorecard, result)
    }

    /// The recomputed scorecard, and how the stated result differs from it.
    fn check(&self, evidence: &[Row]) -> (Scorecard, Vec<String>) {
        let check = |follows_first_release| {
            let ((scorecard, result), mut found) =
                (self.grade(evidence, follows_first_release), Vec::new());
            let [stated, recomputed] = [self.result.clone(), result].map(without_sentences);
            compare_figures("result", &stated, &recomputed, &mut found);
            (scorecard, found)
        };
        let now = check(false);
        // Release 0.1.0 took $0 beside unpriced calls as known, and a budget that was spent to the
        // cent as met. Its records keep those results.
        let then = (self.format == FORMAT && !now.1.is_empty()).then(|| check(true));
        then.filter(|(_, found)| found.is_empty()).unwrap_or(now)
    }
}

/// Removes the sentences from a result, as their wording may change between releases.
fn without_sentences(mut result: Value) -> Value {
    match &mut result {
        Value::Object(fields) => {
            fields.retain(|key, _| key != "reason" && key != "notes");
            fields.values_mut().for_each(|field| *field = without_sentences(field.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|it| *it = without_sentences(it.take())),
        _ => {}
    }
    result
}

impl Record {
    pub fn new(scope: Scope, evidence: Vec<JobEvidence>) -> Self {
        let jobs = evidence.into_iter().map(|job| (job, FailedCalls::default()));
        Self::with_failed_calls(scope, UnknownSpend::default(), jobs)
    }

    /// Like [`Self::new`], with the failed or cut calls of the budget's period and of each job.
    pub fn with_failed_calls(
        scope: Scope,
        unknown_in_budget: UnknownSpend,
        jobs: impl IntoIterator<Item = (JobEvidence, FailedCalls)>,
    ) -> Self {
        let rows = jobs.into_iter().map(|(JobEvidence { task, began, facts }, failed_calls)| Row {
            task,
            began_at: began,
            facts,
            failed_calls,
        });
        let mut evidence: Vec<_> = rows.collect();
        evidence.sort_by(|left, right| left.task.cmp(&right.task));
        let mut statement = Statement {
            format: Statement::format_for(unknown_in_budget, &evidence).into(),
            method: METHOD.into(),
            notice: NOTICE.into(),
            result: Value::Null,
            scope,
            unknown_in_budget,
            evidence_digest: digest_of(&evidence),
        };
        statement.result = statement.grade(&evidence, false).1;
        Self { digest: digest_of(&statement), statement, evidence }
    }

    /// Recomputes the digests, the audit's draw and the result. Without `pinned_digest`, a forger
    /// who redoes everything passes.
    pub fn verify(&self, pinned_digest: Option<&str>) -> Result<Verified, Differences> {
        let Statement { format, method, scope, evidence_digest, .. } = &self.statement;
        if ![FORMAT, FORMAT_WITH_FAILED_CALLS].contains(&format.as_str()) || method != METHOD {
            let problem = format!(
                "this release knows only `{FORMAT}` and `{FORMAT_WITH_FAILED_CALLS}`, by the method `{METHOD}`"
            );
            return Err(Differences(vec![problem]));
        }
        let mut digests = vec![
            ("evidence_digest", evidence_digest.as_str(), digest_of(&self.evidence)),
            ("digest", self.digest.as_str(), digest_of(&self.statement)),
        ];
        if let Some(version) = &scope.version {
            let invalid = |error| Differences(vec![format!("the contract is not valid: {error}")]);
            version.contract.check(&scope.agent).map_err(invalid)?;
            digests.push(("scope.version.digest", &version.digest, version.contract.digest()));
        }
        let mut found = wrong_digests(digests, &self.digest, pinned_digest);
        found.extend(self.wrong_job());
        found.extend(self.wrong_failed_calls());
        let (scorecard, differences) = self.statement.check(&self.evidence);
        found.extend(differences);
        if !found.is_empty() {
            return Err(Differences(found));
        }
        let (digest, evidence_digest) = (self.digest.clone(), evidence_digest.clone());
        Ok(Verified { scope: scope.clone(), scorecard, digest, evidence_digest })
    }

    fn wrong_failed_calls(&self) -> Option<String> {
        let Statement { format, scope, unknown_in_budget: in_budget, .. } = &self.statement;
        let fitting = Statement::format_for(*in_budget, &self.evidence);
        if format != fitting {
            return Some(format!("a record of this evidence has the format `{fitting}`"));
        }
        (!in_budget.failed_calls.are_among(scope.budget_use.unpriced))
            .then(|| "the budget has more failed calls than calls of unknown cost".into())
    }

    fn wrong_job(&self) -> Option<String> {
        let (scope, mut seen) = (&self.statement.scope, HashSet::new());
        self.evidence.iter().find_map(|Row { task, began_at: began, facts, failed_calls }| {
            let problem = match &facts.judged {
                _ if !seen.insert(task) => "is listed twice",
                _ if !(scope.since..scope.until).contains(began) => "began outside the window",
                _ if !failed_calls.are_among(facts.unpriced.into()) => {
                    "has more failed calls than calls of unknown cost"
                }
                Some(it) if it.key != Judged::key_of(task) => {
                    "has an audit key that is not its own"
                }
                _ => return None,
            };
            Some(format!("job `{task}` {problem}"))
        })
    }
}
