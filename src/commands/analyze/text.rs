//! A file's verdict, for people.

use holdgate_holdout::Rules;
use holdgate_import::analyze::{ArmReport, Design, Finding, Report};

use crate::figures::{
    ARM_COLUMNS, COMPARISON_COLUMNS, arm_cells, comparison_cells, judge_table, unbeaten,
};
use crate::output::table;

pub(super) fn describe(report: &Report) -> String {
    let conclusion = &report.conclusion;
    let mut arms: Vec<_> = report.arms.iter().collect();
    arms.sort_by_key(|(_, arm)| arm.finding.is_some());
    let mut parts = vec![
        format!("{} ({})\n{}", conclusion.verdict, report.label, conclusion.summary),
        table(&[&["arm"], ARM_COLUMNS].concat(), arms.iter().map(|(name, arm)| arm_row(name, arm))),
        table(
            &[&["candidate", "design"], COMPARISON_COLUMNS].concat(),
            arms.iter().filter_map(|(name, arm)| {
                Some(candidate_row(&report.rules, name, arm.finding.as_ref()?))
            }),
        ),
    ];
    parts.extend(judge_table(arms.iter().map(|(name, arm)| (name.as_str(), &arm.figures))));
    parts.extend(unbeaten(arms.len(), &report.frontier));
    if !report.notes.is_empty() {
        parts.push(report.notes.join("\n"));
    }
    parts.join("\n\n")
}

fn arm_row(name: &str, ArmReport { figures, finding, .. }: &ArmReport) -> Vec<String> {
    let is_plain = finding.is_some() || name == "control";
    let name = if is_plain { name.into() } else { format!("{name} (control)") };
    [vec![name], arm_cells(figures)].concat()
}

fn candidate_row(rules: &Rules, name: &str, finding: &Finding) -> Vec<String> {
    let design = match finding.design {
        Design::Paired => "paired",
        Design::Independent => "independent",
        Design::PartialOverlap => "partial overlap",
    };
    [vec![name.into(), design.into()], comparison_cells(rules, &finding.comparison)].concat()
}
