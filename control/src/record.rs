//! An experiment's decision record, with each unit read back from the log.

use holdgate_holdout::Reason;
use holdgate_holdout::plan::CONTROL;
use holdgate_holdout::record::{LookEvidence, Record};
use holdgate_ledger::{Evidence, LedgerError, timestamp};

use crate::Control;
use crate::error::Result;
use crate::judgement::Judgement;

impl Control {
    pub async fn record(&self, name: &str) -> Result<Record> {
        let (registry, look) = self.review(name).await?;
        let experiment = registry.experiment(name)?.clone();
        let trial = experiment.test_trial();
        let mut evidence = self.ledger().read(move |views| views.evidence(trial)).await?;
        let assemble = move || {
            let judgements = experiment.judgements_at(&look);
            let mut candidates = judgements.iter().flat_map(|it| it.candidates.values());
            if candidates.any(|it| it.comparison.reason == Reason::ReplicaBehind) {
                return Err(
                    LedgerError::Behind("a replica has yet to send its calls".into()).into()
                );
            }
            let recorded = experiment.conclusion.clone();
            let is_final = recorded.is_some();
            let conclusion = recorded.unwrap_or_else(|| experiment.conclude(&judgements));
            let looks = judgements.into_iter().map(|it| look_evidence(it, &mut evidence));
            let (plan, label) = (&experiment.plan.json, experiment.label.to_string());
            Ok(Record::new(plan, &label, is_final, looks.collect::<Result<_>>()?, conclusion))
        };
        tokio::task::spawn_blocking(assemble).await?
    }
}

fn look_evidence(judgement: Judgement, evidence: &mut Evidence) -> Result<LookEvidence> {
    let mut units = evidence.units(judgement.position, judgement.mature_before)?;
    units.retain(|unit| unit.arm == CONTROL || judgement.candidates.contains_key(&unit.arm));
    let candidates = judgement.candidates.into_iter();
    Ok(LookEvidence {
        cutoff: timestamp(judgement.at),
        log_position: judgement.position,
        min_duration_passed: judgement.min_duration_passed,
        stopped: judgement.stopped,
        unrecorded_calls: judgement.unrecorded_calls,
        comparisons: candidates.map(|(name, candidate)| (name, candidate.comparison)).collect(),
        units,
    })
}
