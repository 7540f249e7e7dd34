//! An experiment's decision record, with each unit read back from the log.

use holdgate_holdout::Reason;
use holdgate_holdout::plan::CONTROL;
use holdgate_holdout::record::{LookEvidence, Record};
use holdgate_ledger::{Evidence, LedgerError, timestamp};
use holdgate_registry::{Evaluation, Result};

use crate::Reports;

impl Reports {
    pub async fn record(&self, name: &str) -> Result<Record> {
        let (experiment, look) = self.test(name).await?;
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
            let mut candidates = evaluations.iter().flat_map(|it| it.candidates.values());
            if candidates.any(|it| it.comparison.reason == Reason::ReplicaBehind) {
                return Err(
                    LedgerError::Behind("a replica has yet to send its calls".into()).into()
                );
            }
            let recorded = experiment.conclusion.clone();
            let is_final = recorded.is_some();
            let conclusion = recorded.unwrap_or_else(|| experiment.conclude(&evaluations));
            let looks = evaluations.into_iter().map(|it| look_evidence(it, &mut evidence));
            let (plan, label) = (&experiment.plan.json, experiment.label.to_string());
            Ok(Record::new(plan, &label, is_final, looks.collect::<Result<_>>()?, conclusion))
        };
        tokio::task::spawn_blocking(assemble).await?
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
