//! The verdict on a CSV of runs, with no gateway: a row for each task in each arm.
//!
//! ```
//! use holdgate_holdout::{Rules, Verdict, plan::Unit};
//! use holdgate_import::analyze::{Selection, analyze};
//!
//! let csv = b"task,arm,cost_usd,success\nt1,large,0.40,yes\nt1,small,0.05,yes\n";
//! let selection =
//!     Selection { control: "large", candidates: &[], unit: Unit::Job, trust_judge: false };
//! let report = analyze(csv, &selection, |candidates| Rules::new(0.05, 0.2, candidates))?;
//! assert_eq!(report.conclusion.verdict, Verdict::InsufficientEvidence);
//! # Ok::<(), holdgate_import::analyze::AnalyzeError>(())
//! ```

mod design;
mod error;
mod labels;
mod report;
mod runs;

use holdgate_holdout::Rules;
use holdgate_holdout::plan::Unit;

pub use self::design::{Design, Finding};
pub use self::error::AnalyzeError;
pub use self::report::{ArmReport, Report};
use self::runs::Runs;

/// Which rows count, and what a unit is.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    pub control: &'a str,
    /// The arms to compare with control, or empty for every other arm in the file.
    pub candidates: &'a [String],
    pub unit: Unit,
    /// Takes the `judge` column as the outcomes, uncorrected.
    pub trust_judge: bool,
}

/// Gives the verdict on a CSV of runs. `rules_for` is given the number of candidates, which only
/// the file may know. The file also sets the rules' `labels`. Their margin is about true outcomes,
/// as a new plan's is.
pub fn analyze(
    text: &[u8],
    selection: &Selection,
    rules_for: impl Fn(usize) -> Rules,
) -> Result<Report, AnalyzeError> {
    // A bad flag is reported before a large file is read.
    rules_for(1).check()?;
    let mut runs = Runs::read(text, selection)?;
    let labels = labels::choose(&mut runs, selection)?;
    let rules = Rules { labels, ..rules_for(runs.candidates.len()) };
    rules.check()?;
    if let Some(cap) = rules.max_job_cost {
        runs.mark_capped(cap);
    }
    Report::new(rules, selection.unit, &runs)
}
