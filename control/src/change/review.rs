//! The automatic consequences of a look: verdicts, dropped candidates, promotion and rollback.

use holdgate_config::Topic;
use holdgate_holdout::plan::OnAdopt;
use holdgate_holdout::{Harm, Verdict};
use holdgate_ledger::{Look, MirrorStep};
use holdgate_registry::{
    Arm, Cause, Decision, EndReason, Evaluation, Experiment, Result, State, Step, describe_failing,
};
use serde_json::json;

use super::{Change, PromoteRequest};

impl Change {
    /// Acts on a `look` at the experiment's test.
    pub(crate) fn review_test(&mut self, name: &str, look: &Look) -> Result<()> {
        self.record_final_results(name, look)?;
        self.drop_failing(name, look)?;
        let experiment = self.registry.experiment(name)?;
        match experiment.state {
            // A replica of format 1 could not follow a promotion for only some agents.
            State::Adopted if self.has_older_replicas && experiment.plan.agents.is_some() => Ok(()),
            State::Adopted if experiment.leaves_promotion_to_a_person() => Ok(()),
            State::Adopted if experiment.plan.on_adopt == OnAdopt::Promote => {
                self.promote(name, &PromoteRequest::default(), look)
            }
            State::Running | State::Adopted => Ok(()),
            // It was rolled back, or its look could not be read when it left `running`.
            _ => self.close_verdict(name, look),
        }
    }

    /// Acts on a `look` at the retained share: undoes a promotion that does harm or whose calls
    /// fail.
    pub(crate) fn review_watch(&mut self, name: &str, look: &Look) -> Result<()> {
        let experiment = self.experiment(name)?;
        let winner = experiment.promoted().map(|arm| Arm::at(look, arm.place.into()));
        let failing = winner.and_then(|arm| describe_failing("the promoted target", &arm));
        let (reason, summary) = match (&look.harm, failing) {
            (Some(harm), _) => (EndReason::Harm, harm_summary(harm)),
            (None, Some(failing)) => (EndReason::CandidateFailing, failing),
            (None, None) => return Ok(()),
        };
        self.undo_promotion(&experiment, reason, &summary)
    }

    /// Records each result that is final.
    pub(super) fn record_final_results(&mut self, name: &str, look: &Look) -> Result<()> {
        let experiment = self.registry.experiment(name)?;
        if experiment.state != State::Running {
            return Ok(());
        }
        let evaluation = experiment.evaluate(look).only_results();
        let loss =
            if experiment.plan.is_shadow() { "gets no more copies" } else { "lost its traffic" };
        let results: Vec<_> = (evaluation.candidates.iter())
            .map(|(arm, it)| (arm.clone(), it.comparison.verdict))
            .collect();
        self.record_evaluation(name, evaluation)?;
        let Some(conclusion) = self.registry.experiment(name)?.conclusion.clone() else {
            return results.into_iter().try_for_each(|(arm, verdict)| {
                let summary = format!("`{arm}` {loss}, with the verdict `{verdict}`.");
                self.drop_candidate(name, &arm, summary, None)
            });
        };
        let reason = match conclusion.verdict {
            Verdict::Adopt => {
                self.record_step(name, self.step(State::Adopted, conclusion.summary))?;
                return self.follow_up(name);
            }
            Verdict::RejectQuality => EndReason::RejectQuality,
            Verdict::RejectCost => EndReason::RejectCost,
            Verdict::Incomplete => EndReason::Incomplete,
            Verdict::Inconclusive | Verdict::InsufficientEvidence => EndReason::Inconclusive,
        };
        self.end_test(name, reason, None, &conclusion.summary)
    }

    /// Makes the verdict final as it stands, unless it already is.
    pub(super) fn close_verdict(&mut self, name: &str, look: &Look) -> Result<()> {
        let evaluation = self.registry.experiment(name)?.evaluate(look).stopped();
        self.record_evaluation(name, evaluation)
    }

    fn record_evaluation(&mut self, name: &str, evaluation: Evaluation) -> Result<()> {
        if evaluation.candidates.is_empty() {
            return Ok(());
        }
        self.decide(Decision::Evaluated {
            experiment: name.into(),
            evaluation: evaluation.into(),
        })?;
        self.end_refuted_shadow_tests(name)?;
        let experiment = self.registry.experiment(name)?;
        if experiment.plan.candidates.keys().any(|arm| experiment.result(arm).is_none()) {
            return Ok(());
        }
        let conclusion = experiment.conclude(&experiment.evaluations);
        let text = format!("Experiment `{name}`: {}", conclusion.summary);
        let data = json!({
            "experiment": name,
            "route": experiment.plan.route,
            "verdict": conclusion.verdict,
            "reason": conclusion.reason,
            "winner": conclusion.winner,
            "plan_digest": experiment.digest(),
            "label": experiment.label,
            "mode": experiment.plan.mode,
            "scope": experiment.scope(&experiment.evaluations, &conclusion),
        });
        self.decide(Decision::Concluded { experiment: name.into(), conclusion })?;
        self.announce(Topic::Verdict, &text, data)
    }

    pub(super) fn drop_failing(&mut self, name: &str, look: &Look) -> Result<()> {
        let plan = self.registry.experiment(name)?.plan.clone();
        for (place, (arm, _)) in plan.arms().enumerate() {
            let experiment = self.registry.experiment(name)?;
            let has_traffic =
                experiment.state.is_testing() && !experiment.dropped.contains_key(arm);
            let failing = describe_failing(&format!("`{arm}`"), &Arm::at(look, place));
            let Some(summary) = failing.filter(|_| has_traffic) else { continue };
            let mut evaluation = experiment.evaluate(look).stopped();
            evaluation.candidates.retain(|other, _| other == arm);
            self.record_evaluation(name, evaluation)?;
            if goes_on_without(self.registry.experiment(name)?, arm) {
                self.drop_candidate(name, arm, summary.clone(), Some(EndReason::CandidateFailing))?;
            } else {
                self.end_test(name, EndReason::CandidateFailing, Some(arm), &summary)?;
            }
            self.announce_rollback(&plan.route, Some(name), EndReason::CandidateFailing, &summary)?;
        }
        Ok(())
    }

    fn drop_candidate(
        &mut self,
        name: &str,
        arm: &str,
        summary: String,
        end_reason: Option<EndReason>,
    ) -> Result<()> {
        let experiment = self.experiment(name)?;
        self.decide(Decision::Dropped { experiment: name.into(), arm: arm.into(), at: self.at })?;
        if let Some(arm) = experiment.arms().find(|it| it.name == arm && experiment.mirrors()) {
            let (dropped, at) = (MirrorStep::Dropped { arm: arm.place }, self.at.as_microsecond());
            self.events.push(dropped.at(experiment.test_trial(), at));
        }
        let step =
            Step { arm: Some(arm.into()), end_reason, ..self.step(experiment.state, summary) };
        self.record_step(name, step)?;
        self.revise_split(&experiment, Cause::CandidateDropped)
    }
}

/// Whether another candidate is still being tested, or has won.
fn goes_on_without(experiment: &Experiment, arm: &str) -> bool {
    let has_other_winner = |winner: &Option<String>| winner.as_deref().is_some_and(|it| it != arm);
    experiment.conclusion.as_ref().is_none_or(|it| has_other_winner(&it.winner))
}

fn harm_summary(harm: &Harm) -> String {
    format!(
        "The promoted target's success rate fell {:.1} points below the retained share's, beyond \
         the margin and beyond chance.",
        -100.0 * harm.diff
    )
}
