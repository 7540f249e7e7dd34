//! How a candidate's tasks relate to control's, and the comparison that follows from it.

use foldhash::HashMap;
use holdgate_holdout::plan::Unit;
use holdgate_holdout::{
    ArmSums, Comparison, PairedSums, Reason, Rules, UnitRow, Verdict, compare, compare_paired, size,
};
use serde::Serialize;

use super::AnalyzeError;
use super::labels::audit_looks_chosen;
use super::runs::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Design {
    /// Both arms ran the same tasks.
    Paired,
    /// No task is in both arms.
    Independent,
    /// The arms share only some tasks. Neither analysis fits, and leaving out the unshared tasks
    /// could hide an arm's failures.
    PartialOverlap,
}

/// One candidate against control.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub design: Design,
    pub shared_tasks: u64,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Finding {
    pub(super) fn new(
        rules: &Rules,
        unit: Unit,
        control: &[Run],
        candidate: &[Run],
    ) -> Result<Self, AnalyzeError> {
        let shared = candidate.iter().filter(|run| has_task(control, run)).count();
        let design = match shared {
            0 => Design::Independent,
            _ if shared == control.len().max(candidate.len()) => Design::Paired,
            _ => Design::PartialOverlap,
        };
        let chosen = |runs| rules.audit_rate().is_some() && audit_looks_chosen(&sums(unit, runs));
        let comparison = match design {
            Design::PartialOverlap => incomplete(rules, Reason::PartialOverlap),
            _ if chosen(control) || chosen(candidate) => incomplete(rules, Reason::AuditNotRandom),
            Design::Paired => {
                compare_paired(&rules.evenly_split(), &paired(unit, control, candidate)?)
            }
            Design::Independent => {
                if let (Unit::User, Some((left, right))) = (unit, shared_user(control, candidate)) {
                    return Err(AnalyzeError::UserInTwoArms(left, right));
                }
                compare(rules, &sums(unit, control), &sums(unit, candidate), true)
            }
        };
        Ok(Self { design, shared_tasks: shared as u64, comparison })
    }
}

pub(super) fn has_task(runs: &[Run], other: &Run) -> bool {
    runs.binary_search_by_key(&other.task, |run| run.task).is_ok()
}

pub(super) fn sums(unit: Unit, runs: &[Run]) -> ArmSums {
    let mut sums = ArmSums::default();
    units(unit, runs).for_each(|row| sums.add(&row));
    sums
}

fn incomplete(rules: &Rules, reason: Reason) -> Comparison {
    Comparison::without_figures(Verdict::Incomplete, reason, size(rules).max_units)
}

fn paired(unit: Unit, control: &[Run], candidate: &[Run]) -> Result<PairedSums, AnalyzeError> {
    let disputed = control.iter().zip(candidate).find(|(left, right)| left.user != right.user);
    if let (Unit::User, Some((left, right))) = (unit, disputed) {
        return Err(AnalyzeError::TaskOfTwoUsers(left.row, right.row));
    }
    let mut sums = PairedSums::default();
    units(unit, control)
        .zip(units(unit, candidate))
        .for_each(|(left, right)| sums.add(&left, &right));
    Ok(sums)
}

/// The rows of a user who is in both arms.
fn shared_user(control: &[Run], candidate: &[Run]) -> Option<(u32, u32)> {
    let rows: HashMap<_, _> = control.iter().map(|run| (run.user, run.row)).collect();
    candidate.iter().find_map(|run| Some((*rows.get(&run.user)?, run.row)))
}

/// Sums runs into units, in order of task or user, so that paired arms line up.
fn units(unit: Unit, runs: &[Run]) -> impl Iterator<Item = UnitRow> {
    let id = move |run: &Run| if unit == Unit::User { run.user } else { Some(run.task) };
    let mut sorted: Vec<&Run> = runs.iter().collect();
    sorted.sort_unstable_by_key(|run| id(run));
    let mut sorted = sorted.into_iter().peekable();
    std::iter::from_fn(move || {
        let first = sorted.next()?;
        let mut row = first.as_row();
        while let Some(run) = sorted.next_if(|run| id(run) == id(first)) {
            row.add(&run.as_row());
        }
        Some(row)
    })
}
