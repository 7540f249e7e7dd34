//! What a shadow test's verdict says beyond its pairs: why none come, what was skipped, and whether
//! it is enough to promote on.

use holdgate_holdout::describe::{count, dollars, rate};
use holdgate_holdout::shadow::{self, MOST_WAITING, PairCounts, Scope};
use holdgate_holdout::{Conclusion, Reason, Verdict};
use holdgate_ledger::{MirrorEnd, Mirroring};

use crate::evaluation::{Evaluation, ShadowEvaluation};
use crate::experiment::Experiment;
use crate::traffic::name_agents;

/// Above this share of skipped jobs, the pairs may not stand for the route's traffic.
const MOST_SKIPPED: f64 = 0.1;

impl ShadowEvaluation {
    /// The share of the drawn jobs that were skipped.
    pub fn skipped_share(&self) -> f64 {
        let skipped: u64 = self.mirroring.skipped.values().sum();
        skipped as f64 / (skipped + self.mirroring.jobs).max(1) as f64
    }

    fn describe_skipping(&self) -> Option<String> {
        let (why, _) = self.mirroring.skipped.iter().max_by_key(|(_, jobs)| **jobs)?;
        let mostly = if self.mirroring.skipped.len() > 1 { "most of them " } else { "" };
        (self.skipped_share() > MOST_SKIPPED).then(|| {
            format!(
                "{} of the drawn jobs were skipped, {mostly}because {}. The verdict says nothing \
                 of those.",
                rate(Some(self.skipped_share())),
                why.in_words()
            )
        })
    }
}

fn pairs_of(evaluations: &[Evaluation]) -> impl Iterator<Item = (&str, PairCounts)> {
    let candidates = evaluations.iter().flat_map(|it| &it.candidates);
    candidates.filter_map(|(name, it)| Some((name.as_str(), it.pairs?)))
}

impl Experiment {
    pub(crate) fn conclude_on_pairs(&self, evaluations: &[Evaluation]) -> Conclusion {
        let candidates = evaluations.iter().flat_map(|it| &it.candidates);
        let mut candidates: Vec<_> = candidates
            .map(|(name, it)| (name.as_str(), &it.comparison, it.pairs.unwrap_or_default()))
            .collect();
        candidates.sort_by_key(|(name, ..)| *name);
        let mut conclusion = shadow::conclude(&self.plan, &candidates);
        let Some((last, shadow)) =
            evaluations.last().and_then(|it| Some((it, it.shadow.as_ref()?)))
        else {
            return conclusion;
        };
        let is_undecided = conclusion.verdict != Verdict::Adopt && !conclusion.verdict.rejects();
        let is_running = is_undecided && !last.stopped;
        let sentences = [
            self.describe_failures(&shadow.mirroring, evaluations, conclusion.verdict),
            shadow.describe_skipping(),
            self.describe_pause(&shadow.mirroring).filter(|_| is_running),
            self.why_no_pairs(last, shadow)
                .filter(|_| is_running && conclusion.reason == Reason::TooFewOutcomes),
        ];
        conclusion.summary.extend(sentences.into_iter().flatten().map(|it| format!(" {it}")));
        conclusion
    }

    fn describe_failures(
        &self,
        mirroring: &Mirroring,
        evaluations: &[Evaluation],
        verdict: Verdict,
    ) -> Option<String> {
        let (name, status) = pairs_of(evaluations).find_map(|(name, pairs)| {
            let place = self.arms().find(|arm| arm.name == name)?.place;
            let fails_often = 2 * (pairs.refused + pairs.unanswered) > pairs.worse;
            Some((name, *mirroring.failures.get(&place).filter(|_| fails_often)?))
        })?;
        let remedy = match status {
            401 | 403 => ", so check its provider's `api_key_env`",
            404 => ", so check the model's name, and that its provider speaks the client's API",
            400 | 422 => ", so look for a parameter that the target must `remove` or `rename`",
            429 => ", its rate limit, so lower `share`",
            _ => "",
        };
        (verdict != Verdict::Adopt)
            .then(|| format!("The last failed copy to `{name}` got status {status}{remedy}."))
    }

    fn describe_pause(&self, mirroring: &Mirroring) -> Option<String> {
        Some(match mirroring.end {
            Some(MirrorEnd::SpendLimit) => format!(
                "Mirroring has ended, as one more job could go over the spend limit; the test has \
                 spent {}.",
                dollars(Some(mirroring.spent))
            ),
            Some(MirrorEnd::EndOfFile) => "The file has no more lines.".into(),
            Some(_) => {
                format!("Mirroring has ended at `max_units`, {} jobs.", count(mirroring.jobs))
            }
            None if mirroring.waiting >= MOST_WAITING => {
                format!("No job is drawn while {MOST_WAITING} pairs wait for a person.")
            }
            None => return None,
        })
    }

    fn why_no_pairs(&self, look: &Evaluation, shadow: &ShadowEvaluation) -> Option<String> {
        let (plan, mirroring) = (&self.plan, &shadow.mirroring);
        if look.control.pending > 0 {
            return Some(format!(
                "{} more jobs are being mirrored, and each counts once its `outcome_window` of {} \
                 is over.",
                count(look.control.pending),
                plan.outcome_window
            ));
        }
        (mirroring.jobs == 0 && mirroring.skipped.is_empty() && mirroring.end.is_none()).then(|| {
            let agents = plan.agents.as_ref().map(|it| format!(" from {}", name_agents(it)));
            let drawn = if plan.share < 1.0 { " that `share` draws" } else { "" };
            format!(
                "Nothing is being compared, as `{}` has answered no call{}{drawn} on route `{2}` \
                 since the test began. Check that clients send `{2}` as their `model`.",
                plan.control.model,
                agents.unwrap_or_default(),
                plan.route
            )
        })
    }

    /// What the verdict of a shadow test is about, given all of its evaluations.
    pub fn scope(&self, evaluations: &[Evaluation], conclusion: &Conclusion) -> Option<Scope> {
        let scope = || Scope::of(conclusion.winner.as_deref(), pairs_of(evaluations));
        self.plan.is_shadow().then(scope)
    }

    /// Whether this candidate's recorded result covers only single calls, so that promoting it
    /// takes force.
    pub fn needs_a_live_test(&self, arm: &str) -> bool {
        self.result(arm).and_then(|it| it.pairs).is_some_and(|it| it.scope() == Scope::Call)
    }

    /// Whether a person must decide on an `adopt`, whatever `on_adopt` says.
    pub fn leaves_promotion_to_a_person(&self) -> bool {
        let mut shadows = self.evaluations.iter().filter_map(|it| it.shadow.as_ref());
        let winner = self.conclusion.as_ref().and_then(|it| it.winner.as_deref());
        shadows.next_back().is_some_and(|it| it.skipped_share() > MOST_SKIPPED)
            || winner.is_some_and(|winner| self.needs_a_live_test(winner))
    }
}
