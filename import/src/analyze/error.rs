//! Why a file cannot be analysed.

use holdgate_holdout::PlanError;

use crate::TableError;

/// Why a file has no verdict. The names in its variants are already in backticks, cut short and
/// safe to print.
#[derive(Debug, thiserror::Error)]
pub enum AnalyzeError {
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("the file has a header but no rows")]
    NoRows,
    #[error("no row is in the arm {name}; the file has {found}")]
    UnknownArm { name: String, found: String },
    #[error("{0} is control, so it cannot be a candidate too")]
    ControlIsCandidate(String),
    #[error("every row is in control, {0}, so there is no candidate to compare")]
    NoCandidate(String),
    #[error(
        "rows {first} and {second} hold the same task in the arm {arm}; keep one row for each task \
         and arm, with the cost of all its calls"
    )]
    RepeatedTask { arm: String, first: u32, second: u32 },
    #[error("rows {0} and {1} give one task to two users")]
    TaskOfTwoUsers(u32, u32),
    #[error(
        "rows {0} and {1} put one user in two arms with different tasks, so users were not the unit \
         that was split"
    )]
    UserInTwoArms(u32, u32),
    #[error("`--trust-judge` needs labels in a column `judge`, and the file has none")]
    NoJudgeToTrust,
    #[error(
        "the correction of `judge` takes rows to be independent, so it cannot go with `--unit user`; \
         remove that column to use `success` alone"
    )]
    AuditOfUsers,
}
