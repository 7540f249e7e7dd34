//! The file's rows as runs, by arm.

use foldhash::HashMap;
use holdgate_holdout::plan::Unit;
use holdgate_holdout::{Score, UnitRow};
use holdgate_pricing::Usd;

use super::{AnalyzeError, Selection};
use crate::TableError;
use crate::cell::{self, excerpt};
use crate::number::Numbers;
use crate::table::{Column, Table};

const MOST_ARMS: usize = 100;
const LONGEST_ARM_NAME: usize = 256;
/// The most total spend accepted, which keeps every sum of squares from overflowing.
const MOST_SPEND: Usd = Usd::from_dollars(1_000_000_000);

/// One task in one arm. Tasks and users are numbered in order of appearance.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) row: u32,
    pub(super) task: u32,
    pub(super) user: Option<u32>,
    cost: Option<Usd>,
    /// The outcome from the `success` column, until the judge's label takes its place.
    pub(super) outcome: Option<Score>,
    pub(super) judge: Option<Score>,
    /// A person's label, where `outcome` is a judge's that needs correcting.
    pub(super) audit: Option<Score>,
    capped: bool,
}

impl Run {
    /// Converts the run to a unit's row. It counts as one call, so the limit on unpriced calls
    /// applies to rows.
    pub(super) fn as_row(&self) -> UnitRow {
        let row = UnitRow {
            jobs: 1,
            outcomes: self.outcome.is_some().into(),
            score: self.outcome.map_or(0, Score::millionths),
            cost: self.cost.unwrap_or_default(),
            calls: 1,
            unpriced_calls: self.cost.is_none().into(),
            capped: self.capped.into(),
            ..UnitRow::default()
        };
        if self.audit.is_some() { row.with_audit(self.audit) } else { row }
    }
}

#[derive(Debug)]
pub(super) struct Arm {
    pub(super) name: String,
    /// The arm's runs, in order of task.
    pub(super) runs: Vec<Run>,
}

#[derive(Debug)]
pub(super) struct Runs {
    pub(super) control: Arm,
    /// The candidate arms, in name order.
    pub(super) candidates: Vec<Arm>,
    /// The arms that were not selected, in backticks.
    pub(super) left_out: Vec<String>,
    pub(super) synthetic: bool,
    pub(super) score_ignored: bool,
}

impl Runs {
    pub(super) fn read(text: &[u8], selection: &Selection) -> Result<Self, AnalyzeError> {
        if selection.candidates.iter().any(|name| name == selection.control) {
            return Err(AnalyzeError::ControlIsCandidate(excerpt(selection.control.as_bytes())));
        }
        let mut table = Table::open(text, &["task", "arm", "cost_usd", "success"])?;
        let mut reader = RunReader::new(&table, selection.unit)?;
        let score_ignored = table.optional("score")?.and(table.optional("success")?).is_some();
        let mut arms = Vec::new();
        while table.advance()? {
            let arm = arm_of(&table, reader.arm, &mut arms)?;
            let named = arm.name == selection.control || selection.candidates.contains(&arm.name);
            if named || selection.candidates.is_empty() {
                arm.runs.push(reader.read(&table)?);
            }
        }
        reader.finish(table.delimiter)?;
        let unread = arms.iter().filter(|arm| arm.runs.is_empty());
        let left_out = unread.map(|arm| excerpt(arm.name.as_bytes())).collect();
        let (control, candidates) = select(arms, selection)?;
        Ok(Self { control, candidates, left_out, synthetic: says_synthetic(text), score_ignored })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Run> {
        self.candidates.iter().chain([&self.control]).flat_map(|arm| &arm.runs)
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.candidates.iter_mut().chain([&mut self.control]).flat_map(|arm| &mut arm.runs)
    }

    /// Marks the runs that reached `cap`. A shared cap cuts off the costlier arm more often, so
    /// control's capped runs count as successes.
    pub(super) fn mark_capped(&mut self, cap: Usd) {
        for run in self.all_mut() {
            run.capped = run.cost >= Some(cap);
        }
        for run in self.control.runs.iter_mut().filter(|run| run.capped) {
            run.outcome = Some(Score::PASS);
            run.audit = run.audit.and(run.outcome);
        }
    }
}

fn says_synthetic(text: &[u8]) -> bool {
    let start = text.iter().skip_while(|byte| b"#\" ".contains(byte)).take("synthetic".len());
    start.map(u8::to_ascii_lowercase).eq(*b"synthetic")
}

struct RunReader {
    task: Column,
    arm: Column,
    cost: Column,
    outcome: Option<Column>,
    user: Option<Column>,
    judge: Option<Column>,
    unit: Unit,
    tasks: Ids,
    users: Ids,
    costs: Numbers,
    scores: Numbers,
    judge_scores: Numbers,
    spend: Usd,
}

impl RunReader {
    fn new(table: &Table, unit: Unit) -> Result<Self, TableError> {
        let judge = table.optional("judge")?;
        let outcome = table.optional("success")?.or(table.optional("score")?);
        Ok(Self {
            task: table.required("task")?,
            arm: table.required("arm")?,
            cost: table.required("cost_usd")?,
            outcome: if outcome.or(judge).is_some() {
                outcome
            } else {
                Some(table.required("success")?)
            },
            user: match unit {
                Unit::Job => table.optional("user")?,
                Unit::User => Some(table.required("user")?),
            },
            judge,
            unit,
            tasks: Ids::default(),
            users: Ids::default(),
            costs: Numbers::default(),
            scores: Numbers::default(),
            judge_scores: Numbers::default(),
            spend: Usd::ZERO,
        })
    }

    fn read(&mut self, table: &Table) -> Result<Run, TableError> {
        let cost = cell::amount(table.cell(self.cost), table.row, &mut self.costs)
            .map_err(|problem| table.bad_cell(self.cost, problem))?;
        self.spend += cost.unwrap_or_default();
        if self.spend > MOST_SPEND {
            return Err(table.bad_cell(self.cost, "the costs so far pass the limit of $1 billion"));
        }
        let user =
            self.user.filter(|user| self.unit == Unit::User || !table.cell(*user).is_empty());
        Ok(Run {
            row: table.row as u32,
            task: self.tasks.number(table, self.task)?,
            user: user.map(|column| self.users.number(table, column)).transpose()?,
            cost,
            outcome: label(table, self.outcome, &mut self.scores)?,
            judge: label(table, self.judge, &mut self.judge_scores)?,
            audit: None,
            capped: false,
        })
    }

    fn finish(self, delimiter: u8) -> Result<(), TableError> {
        self.costs.check_marks(delimiter, self.cost)
    }
}

fn label(
    table: &Table,
    column: Option<Column>,
    scores: &mut Numbers,
) -> Result<Option<Score>, TableError> {
    let Some(column) = column else { return Ok(None) };
    cell::outcome(table.cell(column), table.row, scores)
        .map_err(|problem| table.bad_cell(column, problem))
}

#[derive(Default)]
struct Ids(HashMap<Box<[u8]>, u32>);

impl Ids {
    fn number(&mut self, table: &Table, column: Column) -> Result<u32, TableError> {
        let next = self.0.len() as u32;
        Ok(*self.0.entry(filled(table, column)?.into()).or_insert(next))
    }
}

fn filled<'a>(table: &'a Table, column: Column) -> Result<&'a [u8], TableError> {
    match table.cell(column) {
        b"" => Err(table.bad_cell(column, "the cell is empty; fill it or remove the row")),
        cell => Ok(cell),
    }
}

fn arm_of<'a>(
    table: &Table,
    column: Column,
    arms: &'a mut Vec<Arm>,
) -> Result<&'a mut Arm, TableError> {
    let cell = filled(table, column)?;
    let refuse = |problem: &str| table.bad_cell(column, format!("{} {problem}", excerpt(cell)));
    if let Some(index) = arms.iter().position(|arm| arm.name.as_bytes().eq_ignore_ascii_case(cell))
    {
        let arm = &mut arms[index];
        if arm.name.as_bytes() != cell {
            return Err(refuse(&format!(
                "is spelt `{}` in earlier rows; use one spelling",
                arm.name
            )));
        }
        return Ok(arm);
    }
    let name =
        str::from_utf8(cell).map_err(|_| refuse("is not UTF-8; save the file as CSV UTF-8"))?;
    if name.len() > LONGEST_ARM_NAME || name.contains(char::is_control) {
        return Err(refuse(&format!("is not one line of at most {LONGEST_ARM_NAME} bytes")));
    }
    if arms.len() == MOST_ARMS {
        return Err(refuse(&format!("is one more than the limit of {MOST_ARMS} arms")));
    }
    Ok(arms.push_mut(Arm { name: name.into(), runs: Vec::new() }))
}

fn select(mut arms: Vec<Arm>, selection: &Selection) -> Result<(Arm, Vec<Arm>), AnalyzeError> {
    if arms.is_empty() {
        return Err(AnalyzeError::NoRows);
    }
    arms.sort_by(|left, right| left.name.cmp(&right.name));
    let place = |name: &str| {
        arms.iter().position(|arm| arm.name == name).ok_or_else(|| {
            let found: Vec<_> = arms.iter().map(|arm| excerpt(arm.name.as_bytes())).collect();
            AnalyzeError::UnknownArm { name: excerpt(name.as_bytes()), found: found.join(", ") }
        })
    };
    let control = place(selection.control)?;
    selection.candidates.iter().try_for_each(|name| place(name).map(drop))?;
    for Arm { name, runs } in &mut arms {
        runs.sort_unstable_by_key(|run| (run.task, run.row));
        if let Some([first, second]) =
            runs.array_windows().find(|[one, next]| one.task == next.task)
        {
            let arm = excerpt(name.as_bytes());
            return Err(AnalyzeError::RepeatedTask { arm, first: first.row, second: second.row });
        }
    }
    let control = arms.remove(control);
    arms.retain(|arm| !arm.runs.is_empty());
    if arms.is_empty() {
        return Err(AnalyzeError::NoCandidate(excerpt(control.name.as_bytes())));
    }
    Ok((control, arms))
}
