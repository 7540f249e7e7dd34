//! One verdict for an experiment, from the comparisons of its candidates.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::comparison::Comparison;
use crate::rules::Rules;
use crate::summary::{Summary, reporting_assumption};
use crate::sums::ArmSums;
use crate::verdict::{Reason, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub reason: Reason,
    /// Of the adopted candidates, the one with the highest lower bound on its saving.
    pub winner: Option<String>,
    /// Further units until the nearest candidate is decided, if current rates hold.
    pub more_units: Option<u64>,
    /// With an audited judge, the human labels that the same candidate and control still need.
    pub labels_needed: Option<u64>,
    /// What decided it, or what is missing and what to do.
    pub summary: String,
}

impl Conclusion {
    /// Adds a sentence to the summary.
    pub(crate) fn with_note(mut self, note: Option<String>) -> Self {
        self.summary.extend(note.map(|note| format!(" {note}")));
        self
    }
}

/// Combines the candidates' comparisons into one verdict. `rules` are the ones that gave them.
pub fn conclude(
    rules: &Rules,
    control: &ArmSums,
    candidates: &[(&str, &Comparison)],
) -> Conclusion {
    conclude_with(rules, 1.0, control, candidates)
}

/// Like [`conclude`], for comparisons that were made under [`Rules::as_reported`] of the `stated`
/// rules.
pub fn conclude_on_true_outcomes(
    stated: &Rules,
    control: &ArmSums,
    candidates: &[(&str, &Comparison)],
) -> Conclusion {
    let rules = stated.as_reported();
    conclude_with(&rules, rules.margin / stated.margin, control, candidates)
        .with_note(reporting_assumption(stated))
}

fn conclude_with(
    rules: &Rules,
    margin_scale: f64,
    control: &ArmSums,
    candidates: &[(&str, &Comparison)],
) -> Conclusion {
    conclude_in_words(candidates, |name, comparison| {
        let candidates = candidates.len();
        Summary { rules, margin_scale, control, name, comparison, candidates }.sentence()
    })
}

/// Finds the candidate that sets the verdict, and has `summary` put its result into words.
pub(crate) fn conclude_in_words(
    candidates: &[(&str, &Comparison)],
    summary: impl FnOnce(&str, &Comparison) -> String,
) -> Conclusion {
    let leading = candidates.iter().min_by(|(_, left), (_, right)| {
        let rank = |one: &Comparison| (precedence(one.verdict), one.more_units.unwrap_or(u64::MAX));
        let saving = |one: &Comparison| one.cost.and_then(|gate| gate.lower).unwrap_or(f64::MIN);
        rank(left).cmp(&rank(right)).then(saving(right).total_cmp(&saving(left)))
    });
    let Some(&(name, comparison)) = leading else {
        return Conclusion {
            verdict: Verdict::InsufficientEvidence,
            reason: Reason::TooFewOutcomes,
            winner: None,
            more_units: None,
            labels_needed: None,
            summary: "There is no candidate to compare with control.".into(),
        };
    };
    Conclusion {
        verdict: comparison.verdict,
        reason: comparison.reason,
        winner: (comparison.verdict == Verdict::Adopt).then(|| name.into()),
        more_units: comparison.more_units,
        labels_needed: comparison.labels_needed,
        summary: summary(name, comparison),
    }
}

/// Ranks verdicts, lowest first. Short of an adoption, an experiment is only as settled as its
/// least settled candidate.
fn precedence(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Adopt => 0,
        Verdict::Incomplete => 1,
        Verdict::InsufficientEvidence => 2,
        Verdict::Inconclusive => 3,
        Verdict::RejectCost => 4,
        Verdict::RejectQuality => 5,
    }
}
