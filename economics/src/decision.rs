//! What to do with an agent, from its graded terms.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::terms::Finding;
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
    /// A required term is not set, or a term is not graded and could change the decision.
    #[default]
    Incomplete,
}

/// The decision, and why. Terms that depend on what failed calls cost are tried both ways. More cost
/// never improves a decision, so one that is the same at both ends holds for every cost between.
pub(crate) fn decide(findings: &[Finding]) -> (Decision, String) {
    let assuming = |grade| {
        let terms = findings.iter().map(|it| match it.depends_on_failed_calls {
            true => Graded { grade, ..it.graded.clone() },
            false => it.graded.clone(),
        });
        decide_on(&terms.collect::<Vec<_>>())
    };
    let (best, reason) = assuming(Grade::Meets);
    let open = || findings.iter().filter(|it| it.depends_on_failed_calls).map(|it| &it.graded);
    let Some(first) = open().next().filter(|_| best != Decision::Incomplete) else {
        return (best, reason);
    };
    match assuming(Grade::Misses).0 {
        worst if worst == best => {
            (best, format!("{reason} That holds whatever its failed or cut calls cost."))
        }
        worst => {
            let is_shared = open().all(|it| it.reason == first.reason);
            let why = if is_shared { format!(" ({})", first.reason) } else { String::new() };
            let terms = names(open());
            let range = format!(
                "It is {best} if its failed or cut calls cost nothing, and {worst} at worst."
            );
            (Decision::Incomplete, format!("{range} Not graded: {terms}{why}."))
        }
    }
}

fn decide_on(terms: &[Graded]) -> (Decision, String) {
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
