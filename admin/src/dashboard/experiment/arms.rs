//! An experiment's arms, a column each.

use std::collections::BTreeMap;

use holdgate_holdout::JudgeFigures;
use holdgate_holdout::describe::{count, points, rate};
use holdgate_holdout::plan::CONTROL;
use holdgate_holdout::shadow::PairCounts;
use holdgate_reports::{ArmReport, VerdictReport};

use crate::dashboard::inline::Inline;
use crate::dashboard::table::{Table, number, words};

type Row = (&'static str, fn(&ArmReport) -> Inline);

const FIGURES: [Row; 15] = [
    ("Model", |arm| Inline::target(&arm.target)),
    ("Success rate", |arm| Inline::figure(arm.figures.success_rate, rate)),
    ("Cost per success", |arm| {
        Inline::cost(arm.figures.cost_per_success_usd, arm.figures.unpriced_calls)
    }),
    ("Cost per job", |arm| Inline::cost(arm.figures.cost_per_job_usd, arm.figures.unpriced_calls)),
    ("Cost", |arm| {
        Inline::cost(
            arm.figures.cost_per_job_usd.map(|_| arm.figures.cost_usd),
            arm.figures.unpriced_calls,
        )
    }),
    ("Units", |arm| Inline::count(arm.figures.units)),
    ("Outcomes", |arm| Inline::count(arm.figures.outcomes)),
    ("Jobs stopped by the cap", |arm| Inline::count(arm.figures.capped)),
    ("Refused requests", |arm| Inline::count(arm.health.refused_requests)),
    ("Calls", |arm| Inline::count(arm.figures.calls)),
    ("Calls of unknown cost", |arm| Inline::count(arm.figures.unpriced_calls)),
    ("Failed calls", |arm| Inline::figure(arm.health.error_rate, rate)),
    ("Median latency", |arm| millis(arm.health.latency_median_ms)),
    ("95th percentile latency", |arm| millis(arm.health.latency_p95_ms)),
    ("First token", |arm| millis(arm.health.first_token_median_ms)),
];

const PAIRS: [Row; 14] = [
    FIGURES[0],
    FIGURES[3],
    FIGURES[4],
    ("Pairs", |arm| of_pairs(arm, |it| it.pairs)),
    ("The same", |arm| of_pairs(arm, |it| it.same)),
    ("Better", |arm| of_pairs(arm, |it| it.better)),
    ("Worse", |arm| of_pairs(arm, |it| it.worse)),
    ("Of those, refused", |arm| of_pairs(arm, |it| it.refused)),
    ("Of those, unanswered", |arm| of_pairs(arm, |it| it.unanswered)),
    ("Labelled by a person", |arm| of_pairs(arm, |it| it.labelled)),
    ("Without a label yet", |arm| of_pairs(arm, |it| it.waiting)),
    ("Lost or expired", |arm| of_pairs(arm, |it| it.missing)),
    FIGURES[9],
    FIGURES[10],
];

fn of_pairs(arm: &ArmReport, cell: fn(PairCounts) -> u64) -> Inline {
    arm.pairs.map(cell).map(Inline::count).into()
}

/// The rows that show whether a promoted target keeps up with the retained share.
const RETAINED_ROWS: usize = 7;

const AUDIT: [Row; 7] = [
    ("The judge passed", |arm| of_judge(arm, |it| Inline::figure(it.judged_rate, rate))),
    ("Corrected by the audit", |arm| Inline::figure(arm.figures.success_rate, rate)),
    ("Net bias", |arm| of_judge(arm, |it| Inline::figure(it.net_bias, points))),
    ("Wrongly passed", |arm| of_judge(arm, |it| Inline::count(it.false_accepts))),
    ("Wrongly failed", |arm| of_judge(arm, |it| Inline::count(it.false_rejects))),
    ("Audited", audited),
    ("Waiting for a label", |arm| of_judge(arm, |it| Inline::count(it.waiting))),
];

fn millis(value: Option<f64>) -> Inline {
    value.map_or(Inline::absent("unknown"), |ms| Inline::Text(format!("{ms:.0} ms")))
}

fn of_judge(arm: &ArmReport, cell: fn(JudgeFigures) -> Inline) -> Inline {
    arm.figures.judge.map_or(Inline::absent("unknown"), cell)
}

/// The cell that counts audited jobs. A label shows as soon as it is given, though it counts only
/// once its job is old enough.
fn audited(arm: &ArmReport) -> Inline {
    let Some(judge) = arm.figures.judge else { return Inline::absent("unknown") };
    let fresh = (arm.pending_labels > 0)
        .then(|| Inline::Note(format!("{} not counted yet", count(arm.pending_labels))));
    Inline::count(judge.audited + arm.pending_labels).and(fresh.into())
}

fn table(name: &'static str, arms: &BTreeMap<String, ArmReport>, rows: &[Row]) -> Table {
    let mut arms: Vec<_> = arms.iter().collect();
    arms.sort_by_key(|(name, _)| *name != CONTROL);
    let columns = [words("Arm")].into_iter().chain(arms.iter().map(|(name, _)| number(name)));
    let rows = rows.iter().map(|(title, cell)| {
        [Inline::text(title)]
            .into_iter()
            .chain(arms.iter().map(|it| cell(it.1)))
            .collect::<Vec<_>>()
    });
    Table::new(name, columns, rows).side_by_side()
}

pub(super) fn side_by_side(report: &VerdictReport) -> Table {
    table(
        "Figures of each arm",
        &report.arms,
        if report.mode.is_live() { &FIGURES } else { &PAIRS },
    )
}

/// The table of figures since the promotion, or `None` without a retained share.
pub(super) fn retained(report: &VerdictReport) -> Option<Table> {
    Some(table("Figures since the promotion", report.retained.as_ref()?, &FIGURES[..RETAINED_ROWS]))
}

/// The table of the judge's figures, or `None` without an audited judge.
pub(super) fn judged(report: &VerdictReport) -> Option<Table> {
    let has_judge = report.arms.values().any(|arm| arm.figures.judge.is_some());
    has_judge.then(|| table("The judge in each arm", &report.arms, &AUDIT))
}
