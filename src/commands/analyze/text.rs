//! A file's verdict, for people.

use holdgate_holdout::Rules;
use holdgate_holdout::describe::{count, dollars, rate};
use holdgate_import::analyze::{ArmReport, Design, Finding, Report};

use crate::output::table;

pub(super) fn describe(report: &Report) -> String {
    let conclusion = &report.conclusion;
    let mut arms: Vec<_> = report.arms.iter().collect();
    arms.sort_by_key(|(_, arm)| arm.finding.is_some());
    let mut parts = vec![
        format!("{} ({})\n{}", conclusion.verdict, report.label, conclusion.summary),
        table(
            &["arm", "units", "outcomes", "success", "unpriced", "cost", "per success"],
            arms.iter().map(|(name, arm)| arm_row(name, arm)),
        ),
        table(
            &["candidate", "design", "quality", "saving", "verdict"],
            arms.iter().filter_map(|(name, arm)| {
                Some(candidate_row(&report.rules, name, arm.finding.as_ref()?))
            }),
        ),
    ];
    if arms.len() > 2 && !report.frontier.is_empty() {
        parts.push(format!("Unbeaten on both cost and quality: {}", report.frontier.join(", ")));
    }
    if !report.notes.is_empty() {
        parts.push(report.notes.join("\n"));
    }
    parts.join("\n\n")
}

fn arm_row(name: &str, ArmReport { figures, finding, .. }: &ArmReport) -> Vec<String> {
    let nothing_priced = figures.unpriced_calls == figures.calls;
    vec![
        if finding.is_some() || name == "control" {
            name.into()
        } else {
            format!("{name} (control)")
        },
        count(figures.units),
        count(figures.outcomes),
        rate(figures.success_rate),
        count(figures.unpriced_calls),
        dollars((!nothing_priced).then_some(figures.cost_usd)),
        dollars(figures.cost_per_success_usd),
    ]
}

fn candidate_row(rules: &Rules, name: &str, finding: &Finding) -> Vec<String> {
    let comparison = &finding.comparison;
    let design = match finding.design {
        Design::Paired => "paired",
        Design::Independent => "independent",
        Design::PartialOverlap => "partial overlap",
    };
    vec![
        name.into(),
        design.into(),
        comparison.quality.map_or("-".into(), |gate| gate.describe(rules)),
        comparison.cost.map_or("-".into(), |gate| gate.describe(rules)),
        format!("{} ({})", comparison.verdict, comparison.reason),
    ]
}
