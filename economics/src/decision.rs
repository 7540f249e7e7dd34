//! What to do with an agent, from its graded terms.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Grade, Graded, Term};

/// The terms that a decision needs. They are fixed here, so that leaving one out of a contract can
/// never improve its decision.
const REQUIRED: [(&str, Term); 7] = [
    ("quality", Term::MinSuccessRate),
    ("unit cost", Term::MaxCostPerSuccess),
    ("tail", Term::MaxP95JobCost),
    ("value", Term::MinNetValue),
    ("counterfactual", Term::MinGainOverBaseline),
    ("per-job caps", Term::MaxJobSpend),
    ("per-job caps", Term::MaxJobCalls),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Decision {
    /// Every term is met.
    Scale,
    /// The agent is worth its cost, but misses a term.
    Assist,
    /// The agent is not worth its cost, or the baseline is better.
    Stop,
    /// A required term is not set, or a term is not graded.
    #[default]
    Incomplete,
}

/// The decision, and one sentence that says why.
pub(crate) fn decide(terms: &[Graded]) -> (Decision, String) {
    let unset = REQUIRED.iter().filter(|(_, term)| terms.iter().all(|it| it.term != *term));
    let unset: Vec<_> = unset.map(|(dimension, term)| format!("`{term}` ({dimension})")).collect();
    if !unset.is_empty() {
        return (Decision::Incomplete, format!("The contract does not set {}.", unset.join(", ")));
    }
    let with = |grade| terms.iter().filter(move |it| it.grade == grade);
    if let Some(first) = with(Grade::NotGraded).next() {
        let alike = with(Grade::NotGraded).filter(|it| it.reason == first.reason);
        return (Decision::Incomplete, format!("Not graded: {} ({}).", names(alike), first.reason));
    }
    let is_vital = |it: &&Graded| matches!(it.term, Term::MinNetValue | Term::MinGainOverBaseline);
    match (with(Grade::Misses).find(is_vital), with(Grade::Misses).next()) {
        (Some(it), _) => (Decision::Stop, format!("It misses `{}`: {}.", it.term, it.reason)),
        (None, Some(_)) => {
            let missed = names(with(Grade::Misses));
            (Decision::Assist, format!("It is worth its cost, but misses {missed}."))
        }
        (None, None) => (Decision::Scale, "It misses no term.".into()),
    }
}

fn names<'a>(terms: impl Iterator<Item = &'a Graded>) -> String {
    terms.map(|it| format!("`{}`", it.term)).collect::<Vec<_>>().join(", ")
}
