//! `holdgate verdict`: shows an experiment's verdict, and the figures behind it.

use holdgate_holdout::describe::{count, dollars, rate};
use holdgate_holdout::plan::Plan;
use holdgate_holdout::{Rules, Verdict};
use holdgate_pricing::Usd;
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
    Ok(describe_with(report, &experiment.plan, &experiment.warnings))
}

pub(super) fn describe_with(report: &VerdictReport, plan: &Plan, warnings: &[String]) -> String {
    let (rules, conclusion) = (plan.rules(), &report.conclusion);
    let mut arms: Vec<_> = report.arms.iter().collect();
    arms.sort_by_key(|(name, _)| **name != report.control);
    let figures = arms.iter().copied().map(arm_row);
    let gates = arms.iter().map(|(name, arm)| {
        let gates = arm.comparison.as_ref().map(|it| comparison_cells(&rules, it));
        [vec![name.to_string()], health_cells(arm), gates.unwrap_or_default()].concat()
    });
    let health_columns = ["arm", "errors", "median", "p95", "first token"];
    let finality = if report.is_final { "final" } else { "so far" };
    let mut parts = vec![format!(
        "{}: {} ({finality}; {}; {})\n{}",
        report.experiment,
        conclusion.verdict,
        report.state,
        shown_label(&report.label.to_string(), report.is_final),
        conclusion.summary
    )];
    match report.test_cost_usd {
        Some(spent) => parts.extend(pair_tables(&arms, &rules, spent)),
        None => parts.extend([
            table(&[&["arm", "target"], ARM_COLUMNS].concat(), figures),
            table(&[&health_columns, COMPARISON_COLUMNS].concat(), gates),
        ]),
    }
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
    parts.extend(notes.chain(&report.caveats).chain(warnings).cloned());
    parts.join("\n\n")
}

/// The figures of a shadow test: each arm's pairs and cost, the gates, and what it has spent.
fn pair_tables(arms: &[(&String, &ArmReport)], rules: &Rules, spent: Usd) -> [String; 3] {
    let pairs = arms.iter().map(|(name, arm)| {
        let counts =
            arm.pairs.map(|it| [it.pairs, it.same, it.better, it.worse, it.waiting, it.labelled]);
        let cost = arm.figures.cost_per_job_usd.map_or("-".into(), |cost| dollars(Some(cost)));
        let named = [name.to_string(), arm.target.model.clone(), cost];
        named.into_iter().chain(counts.into_iter().flatten().map(count)).collect()
    });
    let gates = arms.iter().filter_map(|(name, arm)| {
        Some([vec![name.to_string()], comparison_cells(rules, arm.comparison.as_ref()?)].concat())
    });
    let columns =
        ["arm", "target", "per job", "pairs", "same", "better", "worse", "waiting", "labelled"];
    [
        table(&columns, pairs),
        table(&[&["arm"], COMPARISON_COLUMNS].concat(), gates),
        format!("The test has spent {}.", dollars(Some(spent))),
    ]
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
