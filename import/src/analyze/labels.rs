//! Whose labels count in a file that has a judge's, and whether its audit can be believed.

use holdgate_holdout::plan::Unit;
use holdgate_holdout::{ArmSums, Labels};

use super::runs::Runs;
use super::{AnalyzeError, Selection};

/// The log of the odds against calling a random audit chosen: about 1 in 1,500 for each arm.
const EVIDENCE_OF_CHOICE: f64 = 8.0;

/// Makes the judge's labels the runs' outcomes, unless people labelled every run anyway.
pub(super) fn choose(runs: &mut Runs, selection: &Selection) -> Result<Labels, AnalyzeError> {
    let judged = runs.all().any(|run| run.judge.is_some());
    let audited = runs.all().filter(|run| run.outcome.is_some()).count();
    let audit_rate = audited as f64 / runs.all().count() as f64;
    let labels = match (selection.trust_judge, judged) {
        (true, false) => return Err(AnalyzeError::NoJudgeToTrust),
        (true, true) => Labels::TrustedJudge,
        (false, true) if audit_rate < 1.0 => Labels::AuditedJudge { audit_rate },
        (false, _) => return Ok(Labels::Reported),
    };
    if !selection.trust_judge && audited > 0 && selection.unit == Unit::User {
        return Err(AnalyzeError::AuditOfUsers);
    }
    for run in runs.all_mut() {
        run.audit = run.outcome.filter(|_| !selection.trust_judge);
        run.outcome = run.judge;
    }
    Ok(labels)
}

/// Whether the judge passed far more or fewer of the audited jobs than a random draw would hold,
/// as when people check only what it failed. The radius is Bernstein's.
pub(super) fn audit_looks_chosen(arm: &ArmSums) -> bool {
    let (audit, rate) = (arm.total.audit, arm.passed as f64 / arm.units as f64);
    let audited = audit.audited() as f64;
    let variance = audited.min(arm.units as f64 - audited) * rate * (1.0 - rate);
    let radius = (2.0 * EVIDENCE_OF_CHOICE * variance).sqrt() + 2.0 * EVIDENCE_OF_CHOICE / 3.0;
    (audit.judge_passed() as f64 - audited * rate).abs() > radius
}
