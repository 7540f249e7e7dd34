//! Table cells for a verdict's arms, the same for a file and for an experiment.

use holdgate_holdout::describe::{count, dollars, points, rate};
use holdgate_holdout::{ArmFigures, Comparison, Rules};
use holdgate_registry::Label;

use crate::output::table;

pub(crate) const ARM_COLUMNS: &[&str] =
    &["units", "outcomes", "success", "unpriced", "cost", "per success"];
pub(crate) const COMPARISON_COLUMNS: &[&str] = &["quality", "saving", "verdict"];

pub(crate) fn arm_cells(figures: &ArmFigures) -> Vec<String> {
    let nothing_priced = figures.unpriced_calls == figures.calls;
    vec![
        count(figures.units),
        count(figures.outcomes),
        rate(figures.success_rate),
        count(figures.unpriced_calls),
        dollars((!nothing_priced).then_some(figures.cost_usd)),
        dollars(figures.cost_per_success_usd),
    ]
}

pub(crate) fn comparison_cells(rules: &Rules, comparison: &Comparison) -> Vec<String> {
    vec![
        comparison.quality.map_or("-".into(), |gate| gate.describe(rules)),
        comparison.cost.map_or("-".into(), |gate| gate.describe(rules)),
        format!("{} ({})", comparison.verdict, comparison.reason),
    ]
}

/// What the audit says of the judge in each arm; none without an audited judge.
pub(crate) fn judge_table<'a>(
    arms: impl Iterator<Item = (&'a str, &'a ArmFigures)>,
) -> Option<String> {
    let rows = arms.filter_map(|(name, figures)| {
        let judge = figures.judge?;
        Some(vec![
            name.into(),
            rate(judge.judged_rate),
            rate(figures.success_rate),
            count(judge.audited),
            count(judge.waiting),
            points(judge.net_bias),
        ])
    });
    let mut rows = rows.peekable();
    rows.peek()?;
    Some(table(&["arm", "judged", "corrected", "audited", "waiting", "judge's bias"], rows))
}

/// A line that names the arms on the frontier. Returns `None` with two arms, where the table
/// already says it.
pub(crate) fn unbeaten(arms: usize, frontier: &[String]) -> Option<String> {
    (arms > 2 && !frontier.is_empty())
        .then(|| format!("Unbeaten on both cost and quality: {}", frontier.join(", ")))
}

/// The label to show. `verified` says how the arms were assigned, but beside an open test it would
/// read as approval, so there it becomes `randomised`.
pub(crate) fn shown_label(label: &str, is_final: bool) -> &str {
    if label == Label::Verified.to_string() && !is_final { "randomised" } else { label }
}
