//! An experiment's verdict in words. The statistics know only sums, so where something else is
//! the reason that there is no verdict, this names it and says what to do.

use holdgate_holdout::describe::count;
use holdgate_holdout::plan::Unit;
use holdgate_holdout::{Conclusion, Reason, Verdict, reporting_assumption};
use holdgate_ledger::{Failing, GradingCounts};

use crate::evaluation::{Arm, Candidate, Evaluation};
use crate::experiment::Experiment;
use crate::traffic::name_agents;

/// The fewest failed gradings that are reported, as fewer may be a passing fault.
const FEWEST_MISSES: u64 = 5;

/// Explains why an arm lost its traffic, or returns `None` unless its calls kept failing.
pub fn describe_failing(who: &str, arm: &Arm) -> Option<String> {
    let Failing { failed, jobs } = arm.failing?;
    let error =
        arm.health.last_error.as_ref().map(|error| format!(" The last failure was {error}."));
    Some(format!(
        "Calls to {who} failed in {failed} of its last {jobs} jobs, far more often than control's, \
         so it lost its traffic.{} This is a safeguard, not a statistical result.",
        error.unwrap_or_default()
    ))
}

impl Experiment {
    /// The verdict from all of the experiment's evaluations, oldest first.
    pub fn conclude(&self, evaluations: &[Evaluation]) -> Conclusion {
        if self.plan.is_shadow() {
            return self.conclude_on_pairs(evaluations);
        }
        let mut candidates: Vec<_> = evaluations.iter().flat_map(|it| &it.candidates).collect();
        candidates.sort_by_key(|(name, _)| *name);
        let comparisons: Vec<_> =
            candidates.iter().map(|(name, it)| (name.as_str(), &it.comparison)).collect();
        let control = evaluations.last().map(|last| last.control.sums.clone()).unwrap_or_default();
        let mut conclusion = self.plan.conclude(&control, &comparisons);
        let lacks_outcomes = conclusion.reason == Reason::TooFewOutcomes;
        let last = evaluations.last().filter(|_| lacks_outcomes);
        if let Some(summary) = failed_candidates(conclusion.verdict, &candidates) {
            conclusion.summary = summary;
        } else if let Some(problem) =
            evaluations.last().and_then(|it| self.describe_failing_judge(it))
            && matches!(
                conclusion.reason,
                Reason::TooFewOutcomes | Reason::MissingOutcomes | Reason::JudgeNotAudited
            )
        {
            conclusion.summary = format!("No verdict can be given. {problem}");
        } else if let Some(cause) = last.and_then(|last| self.why_no_outcomes_count(last)) {
            let assumption = reporting_assumption(&self.plan.stated_rules());
            let assumption = assumption.filter(|_| !self.plan.follows_first_method());
            let summary = [Some(format!("Not enough evidence: {cause}.")), assumption];
            conclusion.summary = summary.into_iter().flatten().collect::<Vec<_>>().join(" ");
        }
        conclusion
    }

    /// Describes the judge's failures, if it left most of the jobs that it was asked about
    /// unlabelled.
    pub fn describe_failing_judge(&self, look: &Evaluation) -> Option<String> {
        let GradingCounts { labels, misses, last_miss, .. } = look.gradings;
        let (judge, why) = (&self.plan.judged_by.as_ref()?.name, last_miss?.in_words());
        (misses >= FEWEST_MISSES && misses > labels).then(|| {
            format!(
                "Judge `{judge}` left {} of {} jobs without a label. The last time, it {why}. Mend \
                 that in `[judges.{judge}]`; a new `model` or `rubric` needs a new test.",
                count(misses),
                count(misses + labels)
            )
        })
    }

    fn why_no_outcomes_count(&self, look: &Evaluation) -> Option<String> {
        let arms = || look.candidates.values().map(|it| &it.arm).chain([&look.control]);
        let enrolled: u64 = arms().map(|arm| arm.sums.units + arm.pending).sum();
        let (left_out, unmatched) = (look.left_out, look.unmatched_outcomes);
        let has_outcomes =
            |arm: &Arm| arm.sums.reported + arm.sums.total.late + arm.pending_outcomes > 0;
        if left_out.no_id > enrolled {
            let (id, remedy) = match self.plan.unit {
                Unit::Job => ("task", "`x-holdgate-task`, or set the route's `task_from`"),
                Unit::User => ("user", "`x-holdgate-user`"),
            };
            let jobs = count(left_out.no_id);
            Some(format!(
                "{jobs} of the route's jobs had no {id} id and could not take part, so send {remedy}"
            ))
        } else if let Some(agents) =
            self.plan.agents.as_ref().filter(|_| enrolled == 0 && left_out.other_agents > 0)
        {
            Some(format!(
                "the test is for {}, and all of the route's jobs ({}) were of others, so check that \
                 calls carry that name in `x-holdgate-agent` or in their key",
                name_agents(agents),
                count(left_out.other_agents)
            ))
        } else {
            (unmatched > 0 && enrolled > 0 && !arms().any(has_outcomes)).then(|| {
                format!(
                    "the outcomes so far ({}) name no known job, so check that their `task` is the \
                     `x-holdgate-task` of the job's calls",
                    count(unmatched)
                )
            })
        }
    }
}

/// The summary of a test in which every candidate that has no verdict was dropped for failing.
fn failed_candidates(verdict: Verdict, candidates: &[(&String, &Candidate)]) -> Option<String> {
    let failures: Vec<_> = (candidates.iter())
        .filter_map(|(name, it)| describe_failing(&format!("`{name}`"), &it.arm))
        .collect();
    let others_ended = candidates
        .iter()
        .all(|(_, it)| it.arm.failing.is_some() || it.comparison.verdict.is_final());
    let is_decided = verdict == Verdict::Adopt || verdict.rejects();
    (!failures.is_empty() && others_ended && !is_decided).then(|| {
        format!(
            "{} Mend the cause, such as a parameter that the target must `remove` or `rename`, and \
             start a new test.",
            failures.join(" ")
        )
    })
}
