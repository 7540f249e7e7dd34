//! `holdgate verdict`: shows an experiment's verdict, and the figures behind it.

use holdgate_holdout::Verdict;
use holdgate_holdout::describe::{count, rate};
use holdgate_reports::{ArmReport, ExperimentView, VerdictReport};

use crate::Failure;
use crate::figures::{
    ARM_COLUMNS, COMPARISON_COLUMNS, arm_cells, comparison_cells, judge_table, shown_label,
    unbeaten,
};
use crate::output::{self, table};
use crate::remote::{Remote, RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment
    name: String,
    /// Exit with status 3 on any other verdict, such as `--require adopt`
    #[arg(long, value_name = "VERDICT", value_parser = |it: &str| it.to_lowercase().parse::<Verdict>())]
    require: Option<Verdict>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, require, remote }: Args) -> Result<(), Failure> {
    let server = remote.connect()?;
    let answer = server.get(&format!("{}/verdict", path_of("experiments", &name))).await?;
    let report: VerdictReport = answer.parse()?;
    if remote.json {
        output::print_json(&answer.parse::<serde_json::Value>()?)?;
    } else {
        output::print(describe(&server, &report).await?);
    }
    Failure::require(require, report.conclusion.verdict)
}

pub(super) async fn describe(server: &Remote, report: &VerdictReport) -> Result<String, Failure> {
    let path = path_of("experiments", &report.experiment);
    let experiment: ExperimentView = server.get(&path).await?.parse()?;
    let (rules, conclusion) = (experiment.plan.rules(), &report.conclusion);
    let mut arms: Vec<_> = report.arms.iter().collect();
    arms.sort_by_key(|(name, _)| **name != report.control);
    let figures = arms.iter().copied().map(arm_row);
    let gates = arms.iter().map(|(name, arm)| {
        let gates = arm.comparison.as_ref().map(|it| comparison_cells(&rules, it));
        [vec![name.to_string()], health_cells(arm), gates.unwrap_or_default()].concat()
    });
    let health_columns = ["arm", "errors", "median", "p95", "first token"];
    let finality = if report.is_final { "final" } else { "so far" };
    let mut parts = vec![
        format!(
            "{}: {} ({finality}; {}; {})\n{}",
            report.experiment,
            conclusion.verdict,
            report.state,
            shown_label(&report.label.to_string(), report.is_final),
            conclusion.summary
        ),
        table(&[&["arm", "target"], ARM_COLUMNS].concat(), figures),
        table(&[&health_columns, COMPARISON_COLUMNS].concat(), gates),
    ];
    parts.extend(judge_table(arms.iter().map(|(name, arm)| (name.as_str(), &arm.figures))));
    let fresh_labels: u64 = arms.iter().map(|(_, arm)| arm.pending_labels).sum();
    parts.extend((fresh_labels > 0).then(|| {
        format!(
            "Audit labels that count once their jobs are past the outcome window: {}.",
            count(fresh_labels)
        )
    }));
    parts.extend(unbeaten(arms.len(), &report.frontier));
    parts.extend(report.left_out());
    parts.extend(report.retained.as_ref().map(|retained| {
        let figures =
            table(&[&["arm", "target"], ARM_COLUMNS].concat(), retained.iter().map(arm_row));
        format!("Since the promotion, with the retained share as control:\n{figures}")
    }));
    let notes = report.notes.iter().filter(|note| !conclusion.summary.contains(*note));
    parts.extend(notes.chain(&report.caveats).chain(&experiment.warnings).cloned());
    Ok(parts.join("\n\n"))
}

fn arm_row((name, arm): (&String, &ArmReport)) -> Vec<String> {
    [vec![name.clone(), arm.target.model.clone()], arm_cells(&arm.figures)].concat()
}

fn health_cells(ArmReport { health, .. }: &ArmReport) -> Vec<String> {
    let millis = |value: Option<f64>| value.map_or("-".into(), |ms| format!("{ms:.0} ms"));
    let errors = health.error_rate.map_or("-".into(), |share| rate(Some(share)));
    let latencies = [health.latency_median_ms, health.latency_p95_ms, health.first_token_median_ms];
    [errors].into_iter().chain(latencies.map(millis)).collect()
}
