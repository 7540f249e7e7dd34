//! A scorecard's decision record: one JSON file from which anyone can recompute it.
//!
//! Digests cover the compact JSON of its parts, so a change to any type in it needs a new
//! [`FORMAT`].

use std::collections::HashSet;

use holdgate_holdout::record::{Differences, compare_figures, digest_of, wrong_digests};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{JobFacts, Judged, Scope, Scorecard, Sums};

pub const FORMAT: &str = "holdgate-scorecard/1";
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    #[serde(flatten)]
    statement: Statement,
    /// The digest of the statement, which holds the contract's digest and the evidence's.
    digest: String,
    evidence: Vec<JobEvidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Statement {
    format: String,
    method: String,
    notice: String,
    scope: Scope,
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

fn grade(scope: &Scope, evidence: &[JobEvidence]) -> Scorecard {
    let mut sums = Sums::default();
    evidence.iter().for_each(|job| sums.add(&job.facts, scope.version.as_ref()));
    Scorecard::new(scope, sums)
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
    pub fn new(scope: Scope, mut evidence: Vec<JobEvidence>) -> Self {
        evidence.sort_by(|left, right| left.task.cmp(&right.task));
        let statement = Statement {
            format: FORMAT.into(),
            method: METHOD.into(),
            notice: NOTICE.into(),
            result: json!(grade(&scope, &evidence)),
            scope,
            evidence_digest: digest_of(&evidence),
        };
        Self { digest: digest_of(&statement), statement, evidence }
    }

    /// Recomputes the digests, the audit's draw and the result. Without `pinned_digest`, a forger
    /// who redoes everything passes.
    pub fn verify(&self, pinned_digest: Option<&str>) -> Result<Verified, Differences> {
        let Statement { format, method, scope, result, evidence_digest, .. } = &self.statement;
        if (format.as_str(), method.as_str()) != (FORMAT, METHOD) {
            let problem = format!("this release knows only `{FORMAT}` by the method `{METHOD}`");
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
        let scorecard = grade(scope, &self.evidence);
        let [stated, recomputed] = [result.clone(), json!(scorecard)].map(without_sentences);
        compare_figures("result", &stated, &recomputed, &mut found);
        if !found.is_empty() {
            return Err(Differences(found));
        }
        let (digest, evidence_digest) = (self.digest.clone(), evidence_digest.clone());
        Ok(Verified { scope: scope.clone(), scorecard, digest, evidence_digest })
    }

    fn wrong_job(&self) -> Option<String> {
        let (scope, mut seen) = (&self.statement.scope, HashSet::new());
        self.evidence.iter().find_map(|JobEvidence { task, began, facts }| {
            let problem = match &facts.judged {
                _ if !seen.insert(task) => "is listed twice",
                _ if !(scope.since..scope.until).contains(began) => "began outside the window",
                Some(it) if it.key != Judged::key_of(task) => {
                    "has an audit key that is not its own"
                }
                _ => return None,
            };
            Some(format!("job `{task}` {problem}"))
        })
    }
}
