//! An experiment's decision record, with each unit read back from the log.

use std::collections::BTreeMap;

use holdgate_holdout::Reason;
use holdgate_holdout::plan::CONTROL;
use holdgate_holdout::record::{LookEvidence, Record};
use holdgate_holdout::shadow::record::CandidateEvidence;
use holdgate_holdout::shadow::{self, Standing};
use holdgate_ledger::{Evidence, LedgerError, timestamp};
use holdgate_registry::{ControlError, Evaluation, Result};

use crate::Reports;

impl Reports {
    pub async fn record(&self, name: &str) -> Result<Record> {
        let (experiment, look) = self.test(name).await?;
        if experiment.plan.is_shadow() {
            let problem = format!("`{name}` is a shadow test, whose record has another format");
            return Err(ControlError::WrongState(problem));
        }
        if !look.is_exact && experiment.conclusion.is_none() {
            return Err(
                LedgerError::Behind("the costs of the test's jobs are changing".into()).into()
            );
        }
        let experiment = experiment.clone();
        let trial = experiment.test_trial();
        let mut evidence = self.ledger.query(move |snapshot| snapshot.evidence(trial)).await?;
        let assemble = move || {
            let evaluations = experiment.evaluations_at(&look);
            check_none_withheld(&evaluations)?;
            let recorded = experiment.conclusion.clone();
            let is_final = recorded.is_some();
            let conclusion = recorded.unwrap_or_else(|| experiment.conclude(&evaluations));
            let looks = evaluations.into_iter().map(|it| look_evidence(it, &mut evidence));
            let (plan, label) = (&experiment.plan.json, experiment.label.to_string());
            Ok(Record::new(plan, &label, is_final, looks.collect::<Result<_>>()?, conclusion))
        };
        tokio::task::spawn_blocking(assemble).await?
    }

    /// The record of a shadow test, or `None` if the experiment is a live one.
    pub async fn shadow_record(&self, name: &str) -> Result<Option<shadow::record::Record>> {
        let (experiment, look) = self.test(name).await?;
        if !experiment.plan.is_shadow() {
            return Ok(None);
        }
        let (experiment, trial) = (experiment.clone(), experiment.test_trial());
        let mut log = self.ledger.read(move |views| views.pair_log(trial)).await?;
        let assemble = move || {
            let (evaluations, mut evidence) = (experiment.evaluations_at(&look), BTreeMap::new());
            check_none_withheld(&evaluations)?;
            for arm in experiment.arms().skip(1) {
                let look = evaluations.iter().find(|it| it.candidates.contains_key(arm.name));
                let Some((look, shadow)) = look.and_then(|it| Some((it, it.shadow.as_ref()?)))
                else {
                    continue;
                };
                let pairs = log.pairs(arm.place, shadow.steps, shadow.as_of)?;
                let standing = Standing::new(shadow.has_ended, look.min_duration_passed);
                let read =
                    CandidateEvidence::new(timestamp(look.at), standing, look.stopped, pairs);
                evidence.insert(arm.name.to_owned(), read);
            }
            let (plan, recorded) = (&experiment.plan, experiment.conclusion.clone());
            let (label, is_final) = (experiment.label.to_string(), recorded.is_some());
            let conclusion = recorded.unwrap_or_else(|| experiment.conclude(&evaluations));
            let plan = (&*plan.plan, &*plan.json);
            Ok(Some(shadow::record::Record::new(plan, &label, is_final, evidence, conclusion)))
        };
        tokio::task::spawn_blocking(assemble).await?
    }
}

fn check_none_withheld(evaluations: &[Evaluation]) -> Result<()> {
    let mut candidates = evaluations.iter().flat_map(|it| it.candidates.values());
    match candidates.any(|it| it.comparison.reason == Reason::ReplicaBehind) {
        true => Err(LedgerError::Behind("a replica has yet to send its calls".into()).into()),
        false => Ok(()),
    }
}

fn look_evidence(evaluation: Evaluation, evidence: &mut Evidence) -> Result<LookEvidence> {
    let mut units = evidence.units(evaluation.position, evaluation.mature_before)?;
    units.retain(|unit| unit.arm == CONTROL || evaluation.candidates.contains_key(&unit.arm));
    let candidates = evaluation.candidates.into_iter();
    Ok(LookEvidence {
        cutoff: timestamp(evaluation.at),
        log_position: evaluation.position,
        min_duration_passed: evaluation.min_duration_passed,
        stopped: evaluation.stopped,
        unrecorded_calls: evaluation.unrecorded_calls,
        comparisons: candidates.map(|(name, candidate)| (name, candidate.comparison)).collect(),
        units,
    })
}
