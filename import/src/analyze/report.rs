//! A file's verdict, in the shape of an experiment's.

use std::collections::BTreeMap;

use foldhash::HashSet;
use holdgate_holdout::describe::{count, planned_percent, rate};
use holdgate_holdout::plan::{CostBasis, Unit};
use holdgate_holdout::{
    ArmFigures, Conclusion, Labels, MissingOutcome, Reason, Rules, conclude_on_true_outcomes,
    frontier,
};
use serde::Serialize;

use super::design::{has_task, sums};
use super::runs::{Arm, Run, Runs};
use super::{AnalyzeError, Design, Finding};

/// A file's verdict. Fields that only a gateway knows are null or 0, so that one script reads both
/// verdicts.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    experiment: (),
    state: (),
    plan_digest: (),
    /// `measured`, since nobody witnessed the assignment; `estimate` on a trusted judge's labels;
    /// or `synthetic`.
    pub label: &'static str,
    #[serde(flatten)]
    pub conclusion: Conclusion,
    #[serde(rename = "final")]
    is_final: bool,
    pub control: String,
    unit: Unit,
    cost_basis: CostBasis,
    unenrolled: u64,
    unmatched_outcomes: u64,
    pub arms: BTreeMap<String, ArmReport>,
    pub frontier: Vec<String>,
    /// What a reader should know of how the file was read.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub rules: Rules,
}

#[derive(Clone, Debug, Serialize)]
pub struct ArmReport {
    target: (),
    pending: u64,
    #[serde(flatten)]
    pub figures: ArmFigures,
    /// The comparison with control, or `None` for control itself.
    #[serde(flatten)]
    pub finding: Option<Finding>,
}

impl Report {
    pub(super) fn new(stated: Rules, unit: Unit, runs: &Runs) -> Result<Self, AnalyzeError> {
        let rules = stated.as_reported();
        let arm_report = |sums, finding| ArmReport {
            target: (),
            pending: 0,
            figures: ArmFigures::new(&rules, &sums),
            finding,
        };
        let control = sums(unit, &runs.control.runs);
        let mut arms =
            BTreeMap::from([(runs.control.name.clone(), arm_report(control.clone(), None))]);
        let mut notes = file_notes(unit, runs);
        for arm in &runs.candidates {
            let finding = Finding::new(&rules, unit, &runs.control.runs, &arm.runs)?;
            notes.extend(candidate_note(&rules, &runs.control, arm, &finding));
            arms.insert(arm.name.clone(), arm_report(sums(unit, &arm.runs), Some(finding)));
        }
        if control.total.capped > 0 {
            notes.push(format!(
                "Control's runs that reached `max_job_cost` ({}) count as successes.",
                count(control.total.capped)
            ));
        }
        let findings =
            || arms.iter().filter_map(|(name, arm)| Some((name.as_str(), arm.finding.as_ref()?)));
        let comparisons: Vec<_> = findings().map(|(name, one)| (name, &one.comparison)).collect();
        let all_paired = findings().all(|(_, one)| one.design == Design::Paired);
        let stated = if all_paired { stated.evenly_split() } else { stated };
        let conclusion = conclude_on_true_outcomes(&stated, &control, &comparisons);
        let rules = stated.as_reported();
        if all_paired && conclusion.more_units.is_some() {
            notes
                .push("Paired arms count two units for each task or user, one in each arm.".into());
        }
        let any_paired = findings().any(|(_, one)| one.design == Design::Paired);
        notes.extend(judge_notes(&rules, runs, any_paired));
        let is_rejected = |arm: &ArmReport| {
            arm.finding.as_ref().is_some_and(|it| it.comparison.verdict.rejects())
        };
        let standing = arms.iter().filter(|(_, arm)| !is_rejected(arm));
        let figures: Vec<_> = standing.map(|(name, arm)| (name.as_str(), &arm.figures)).collect();
        Ok(Self {
            experiment: (),
            state: (),
            plan_digest: (),
            label: match rules.labels {
                _ if runs.synthetic => "synthetic",
                Labels::TrustedJudge => "estimate",
                Labels::Reported | Labels::AuditedJudge { .. } => "measured",
            },
            is_final: conclusion.verdict.is_final(),
            conclusion,
            control: runs.control.name.clone(),
            unit,
            cost_basis: CostBasis::Spend,
            unenrolled: 0,
            unmatched_outcomes: 0,
            frontier: frontier(&figures),
            arms,
            notes,
            rules,
        })
    }
}

fn file_notes(unit: Unit, runs: &Runs) -> Vec<String> {
    let arms = || runs.candidates.iter().chain([&runs.control]);
    // A misspelt arm would otherwise lose its rows unseen.
    let left_out = format!("Rows of other arms are left out: {}.", runs.left_out.join(", "));
    [
        (!runs.left_out.is_empty(), left_out.as_str()),
        (runs.score_ignored, "The `score` column is not used, since the file has `success`."),
        (
            unit == Unit::Job && arms().any(|arm| has_returning_user(&arm.runs)),
            "Some users have several tasks. If users were split between arms or sampled, and not \
             tasks, these bounds are too narrow: pass `--unit user`.",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.into())
    .collect()
}

fn judge_notes(rules: &Rules, runs: &Runs, any_paired: bool) -> Vec<String> {
    let audit_rate = rules.audit_rate().filter(|share| *share > 0.0);
    let corrected = format!(
        "Success rates are the judge's, corrected by the {} of rows that have `success`. Those must \
         have been drawn at random.",
        rate(audit_rate)
    );
    [
        (
            rules.labels == Labels::Reported && runs.all().any(|run| run.judge.is_some()),
            "The `judge` column is not needed, since every row has `success`.",
        ),
        (rules.labels == Labels::TrustedJudge, "Only the `judge` column counts, uncorrected."),
        (
            rules.audit_rate() == Some(0.0),
            "Fill `success` on a random sample of each arm's rows, or pass `--trust-judge`.",
        ),
        (audit_rate.is_some(), corrected.as_str()),
        (
            audit_rate.is_some() && any_paired,
            "The correction takes paired arms as independent, so their bounds are wider than with \
             `success` on every row.",
        ),
        (
            audit_rate.is_some() && rules.missing_outcome != MissingOutcome::Exclude,
            "`--missing-outcome` does not apply: the audit also covers rows that the judge left empty.",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.into())
    .collect()
}

fn has_returning_user(runs: &[Run]) -> bool {
    let mut seen = HashSet::default();
    runs.iter().filter_map(|run| run.user).any(|user| !seen.insert(user))
}

fn candidate_note(rules: &Rules, control: &Arm, arm: &Arm, finding: &Finding) -> Option<String> {
    match finding.comparison.reason {
        Reason::PartialOverlap => {
            let first_alone = |one: &Arm, other: &Arm| {
                one.runs.iter().filter(|run| !has_task(&other.runs, run)).map(|run| run.row).min()
            };
            let row =
                first_alone(control, arm).into_iter().chain(first_alone(arm, control)).min()?;
            let [shared, of_control, of_arm] =
                [finding.shared_tasks, control.runs.len() as u64, arm.runs.len() as u64].map(count);
            Some(format!(
                "`{}` has {of_control} tasks and `{}` {of_arm}, of which {shared} are in both; the \
                 first that is in only one stands in row {row}.",
                control.name, arm.name
            ))
        }
        Reason::SampleRatioMismatch => Some(format!(
            "If `{}` was not meant to get {}% of the units, pass its share with `--share`.",
            arm.name,
            planned_percent(rules.share)
        )),
        _ => None,
    }
}
