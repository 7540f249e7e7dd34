//! A shadow test's verdict in words: what decided it, or what is missing and what to do.

use super::evidence::{PairCounts, Scope};
use crate::conclusion::conclude_in_words;
use crate::describe::count;
use crate::plan::{Differences, Plan};
use crate::summary::Summary;
use crate::{ArmSums, Comparison, Conclusion, Reason, Verdict};

/// Combines the candidates' comparisons into one verdict.
pub fn conclude(plan: &Plan, candidates: &[(&str, &Comparison, PairCounts)]) -> Conclusion {
    let comparisons: Vec<_> = candidates.iter().map(|(name, it, _)| (*name, *it)).collect();
    conclude_in_words(&comparisons, |name, comparison| {
        let counts = candidates.iter().find(|it| it.0 == name).map(|it| it.2).unwrap_or_default();
        let (rules, control) = (&plan.rules(), &ArmSums::default());
        let candidates = candidates.len();
        let live = Summary { rules, margin_scale: 1.0, control, name, comparison, candidates };
        let grounds = match comparison.reason {
            Reason::TooFewOutcomes => {
                format!("it needs {} pairs, and has {}", plan.min_outcomes, counts.pairs)
            }
            Reason::MissingOutcomes => format!(
                "`expected` matched neither reply in any of the {} pairs that differ, so compare \
                 only the answer, with `extract` or `fields`",
                count(counts.unexpected)
            ),
            Reason::UnpricedCalls => "more than 1% of an arm's calls have no known cost, so check \
                that its model has a price and that its provider reports usage"
                .into(),
            _ => format!("on {} pairs, {}", count(counts.pairs), live.grounds()),
        };
        let sentences = [
            Some(format!("{}: {grounds}{}.", live.opening(), live.unchecked())),
            outlook(comparison, counts),
            unrepeated(comparison, counts),
            failures(comparison, counts),
            ungraded(plan, counts),
            narrow_scope(comparison, counts),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    })
}

fn outlook(comparison: &Comparison, counts: PairCounts) -> Option<String> {
    let waiting = match counts.waiting {
        0 => None,
        1 => Some("1 pair waits for a person.".to_owned()),
        many => Some(format!("{} pairs wait for a person.", count(many))),
    };
    let more = comparison.more_units.map(|more| {
        let beyond = match counts.pairs.saturating_add(more) > comparison.max_units {
            true => ", which is past `max_units`",
            false => "",
        };
        format!("It needs about {} more pairs{beyond}.", count(more))
    });
    let sentences: Vec<_> = waiting.into_iter().chain(more).collect();
    let is_open = comparison.verdict == Verdict::InsufficientEvidence;
    (is_open && !sentences.is_empty()).then(|| sentences.join(" "))
}

/// `repeat` blames the candidate for every answer that control itself cannot give twice.
fn unrepeated(comparison: &Comparison, counts: PairCounts) -> Option<String> {
    let matters = 2 * counts.unrepeated > counts.worse && 10 * counts.unrepeated > counts.pairs;
    (matters && comparison.verdict != Verdict::Adopt).then(|| {
        format!(
            "In {} of the pairs control did not repeat itself, so `repeat` cannot tell whether the \
             candidate is worse. For free text, test with a judge (`differences = \"judge\"`), or \
             compare only the answer with `fields` or `extract`.",
            count(counts.unrepeated)
        )
    })
}

fn failures(comparison: &Comparison, counts: PairCounts) -> Option<String> {
    let failed = counts.refused + counts.unanswered;
    (2 * failed > counts.worse && comparison.verdict != Verdict::Adopt).then(|| {
        format!(
            "The candidate refused {} of the requests and gave no whole reply to {} within \
             `outcome_window`, and each of those counts as worse.",
            count(counts.refused),
            count(counts.unanswered)
        )
    })
}

fn ungraded(plan: &Plan, counts: PairCounts) -> Option<String> {
    let differing = counts.pairs - counts.same;
    (plan.differences == Some(Differences::Judge) && 2 * counts.ungraded > differing).then(|| {
        format!(
            "The judge gave no usable grade in {} of the {} pairs that differ, so check its key, \
             its `spend_limit` and its `timeout`.",
            count(counts.ungraded),
            count(differing)
        )
    })
}

fn narrow_scope(comparison: &Comparison, counts: PairCounts) -> Option<String> {
    (comparison.verdict == Verdict::Adopt && counts.scope() == Scope::Call).then(|| {
        format!(
            "This holds for single calls only: {} of the jobs made several, and the candidate only \
             answered conversations that control had led. A live test must confirm it.",
            count(counts.several_calls)
        )
    })
}
