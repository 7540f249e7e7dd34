//! `holdgate experiments`: lists all experiments with their states and verdicts.

use holdgate_holdout::describe::count;
use holdgate_reports::ExperimentView;

use crate::Failure;
use crate::figures::shown_label;
use crate::output::{table, time};
use crate::remote::RemoteArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { remote }: Args) -> Result<(), Failure> {
    let answer = remote.connect()?.get("/api/experiments").await?;
    remote.report(&answer, |experiments: &Vec<_>| describe(experiments))
}

fn describe(experiments: &[ExperimentView]) -> String {
    if experiments.is_empty() {
        return "There are no experiments. `holdgate start` or an `[experiments.NAME]` table starts one.".into();
    }
    let rows = experiments.iter().map(|it| {
        vec![
            it.name.clone(),
            it.route.clone(),
            time(it.started_at),
            it.end_reason.map_or(it.state.to_string(), |reason| format!("{} ({reason})", it.state)),
            it.verdict.to_string(),
            it.more_units.map_or("-".into(), count),
            shown_label(&it.label.to_string(), it.is_final).into(),
        ]
    });
    let header = ["experiment", "route", "started", "state", "verdict", "more units", "label"];
    let warnings = experiments
        .iter()
        .flat_map(|it| it.warnings.iter().map(|warning| format!("\n\n{}: {warning}", it.name)));
    table(&header, rows) + &warnings.collect::<String>()
}

/// Describes the latest step in an experiment's history.
pub(super) fn describe_latest(experiment: &ExperimentView) -> String {
    let summary = experiment.history.last().map_or("", |step| &step.summary);
    format!("{} ({}): {summary}", experiment.name, experiment.state)
}
