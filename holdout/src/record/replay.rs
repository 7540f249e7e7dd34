//! The result, computed again from a record's plan and evidence alone.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Findings, Record, RecordedLook};
use crate::plan::{CONTROL, Plan};
use crate::{ArmSums, Comparison, Conclusion, compare};

/// A record that passed. Every figure and sentence here was recomputed, none read from the file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verified {
    pub plan: Plan,
    pub label: String,
    pub is_final: bool,
    pub conclusion: Conclusion,
    /// Control at the last look.
    pub control: ArmSums,
    pub cutoff: Timestamp,
    pub candidates: BTreeMap<String, VerifiedCandidate>,
    pub plan_digest: String,
    pub evidence_digest: String,
    pub digest: String,
}

/// A candidate at the look that its result comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct VerifiedCandidate {
    pub cutoff: Timestamp,
    pub control: ArmSums,
    pub sums: ArmSums,
    pub comparison: Comparison,
}

impl Record {
    /// Recomputes the result. Returns `None` for a record with no look.
    pub(super) fn replay(&self, plan: Plan) -> Option<(Verified, Findings)> {
        let (rules, last) = (plan.rules(), self.evidence.last()?);
        let mut candidates = BTreeMap::new();
        let mut control = ArmSums::default();
        for look in &self.evidence {
            let mut arms = look.sums();
            control = arms.remove(CONTROL).unwrap_or_default();
            for name in &look.candidates {
                let sums = arms.remove(name.as_str()).unwrap_or_default();
                let open = compare(&rules, &control, &sums, look.min_duration_passed)
                    .lacking(look.unrecorded_calls);
                let comparison = if look.stopped { open.closed() } else { open };
                let (cutoff, control) = (look.cutoff, control.clone());
                candidates
                    .insert(name.clone(), VerifiedCandidate { cutoff, control, sums, comparison });
            }
        }
        let comparisons: Vec<_> =
            candidates.iter().map(|(name, arm)| (name.as_str(), &arm.comparison)).collect();
        let conclusion = plan.conclude(&control, &comparisons);
        let findings = Findings {
            conclusion: conclusion.clone(),
            comparisons: comparisons
                .iter()
                .map(|&(name, one)| (name.into(), one.clone()))
                .collect(),
            totals: self.evidence.iter().map(RecordedLook::totals).collect(),
        };
        let verified = Verified {
            plan,
            label: self.statement.label.clone(),
            is_final: self.statement.is_final,
            conclusion,
            control,
            cutoff: last.cutoff,
            candidates,
            plan_digest: self.statement.plan_digest.clone(),
            evidence_digest: self.statement.evidence_digest.clone(),
            digest: self.digest.clone(),
        };
        Some((verified, findings))
    }
}
