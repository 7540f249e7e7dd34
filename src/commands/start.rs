//! `holdgate start`: freezes a plan and starts its experiment.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use holdgate_config::read_text;
use holdgate_reports::ExperimentView;
use serde_json::Value;

use super::experiments::describe_latest;
use crate::Failure;
use crate::assignment::{Assignment, assign};
use crate::output::notes;
use crate::remote::RemoteArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The experiment's name
    name: String,
    /// The plan's keys, as in the file, such as `route=support margin=0.05`. With
    /// `route_target=PROVIDER/MODEL`, the route is made if there is none
    #[arg(value_name = "KEY=VALUE", required_unless_present = "plan")]
    assignments: Vec<Assignment>,
    /// A plan in JSON to start from, such as one that advice gave
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { name, assignments, plan, remote }: Args) -> Result<(), Failure> {
    let base = plan.as_deref().map(read_plan).transpose().map_err(Failure::input)?;
    let mut request = assign(base.unwrap_or_default(), &assignments);
    request.insert("name".into(), name.into());
    let answer = remote.connect()?.post("/api/experiments", &request).await?;
    remote.report(&answer, |it: &ExperimentView| describe_latest(it) + &notes(&it.warnings))
}

fn read_plan(path: &Path) -> anyhow::Result<Value> {
    let text = read_text(path).with_context(|| format!("{} cannot be read", path.display()))?;
    let plan: Value =
        serde_json::from_str(&text).with_context(|| format!("{} is not JSON", path.display()))?;
    ensure!(plan.is_object(), "{} must hold one JSON object, with a plan's keys", path.display());
    Ok(plan)
}
