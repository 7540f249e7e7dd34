//! A made-up judge whose mistakes may favour an arm, and an audit that never errs.

use holdgate_holdout::{Rules, Score, UnitRow};
use rand::RngExt;

use crate::world::Rng;

/// Pairs hold control's value, then the candidates'.
#[derive(Clone, Copy)]
pub(crate) struct Judge {
    /// The share of failures that it passes.
    pub(crate) false_accepts: [f64; 2],
    /// The share of successes that it fails.
    pub(crate) false_rejects: [f64; 2],
    /// The share of failures that it leaves without a label.
    pub(crate) silent: [f64; 2],
}

impl Judge {
    /// Takes a draw whatever the plan, so that one seed gives an audited and a trusted judge the
    /// same jobs.
    pub(crate) fn is_drawn(rng: &mut Rng, rules: &Rules) -> bool {
        rng.random::<f64>() < rules.audit_rate().unwrap_or(0.0)
    }

    /// Puts its label in place of the job's true outcome, which the audit keeps if it is `drawn`.
    pub(crate) fn label(&self, rng: &mut Rng, side: usize, job: UnitRow, drawn: bool) -> UnitRow {
        let succeeded = job.score == Score::PASS.millionths();
        let errs =
            rng.random_bool(if succeeded { self.false_rejects } else { self.false_accepts }[side]);
        let label = (succeeded || !rng.random_bool(self.silent[side])).then_some(succeeded != errs);
        let judged = UnitRow {
            outcomes: label.is_some().into(),
            score: Score::from(label == Some(true)).millionths(),
            ..job
        };
        if drawn { judged.with_audit(Some(succeeded.into())) } else { judged }
    }
}
