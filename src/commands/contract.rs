//! `holdgate contract`: shows, sets or ends an agent's contract.

use holdgate_registry::ContractHistory;
use serde_json::json;

use crate::Failure;
use crate::assignment::{Assignment, assign};
use crate::output::{table, time, visible};
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent
    agent: String,
    /// Terms to set, as in the file, such as `min_success_rate=0.9`. `KEY=` removes one
    #[arg(value_name = "KEY=VALUE")]
    assignments: Vec<Assignment>,
    /// End the contract. Its versions stay
    #[arg(long, conflicts_with = "assignments")]
    end: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { agent, assignments, end, remote }: Args) -> Result<(), Failure> {
    let (server, path) = (remote.connect()?, format!("{}/contract", path_of("agents", &agent)));
    let answer = if end {
        server.delete(&path).await?
    } else if assignments.is_empty() {
        server.get(&path).await?
    } else {
        let known = server.find::<ContractHistory>(&path).await?;
        let current = known.and_then(|it| it.version.and(it.versions.into_iter().last()));
        let current = current.map(|tenure| tenure.version);
        let mut request = assign(json!(current.as_ref().map(|it| &it.contract)), &assignments);
        request.insert("if_version".into(), current.map_or(0, |it| it.version).into());
        server.put(&path, &request).await?
    };
    remote.report(&answer, describe)
}

fn describe(history: &ContractHistory) -> String {
    let agent = visible(&history.agent);
    let Some(latest) = history.versions.last() else {
        return format!("Agent `{agent}` has no contract.");
    };
    let rows = history.versions.iter().map(|it| {
        let until = it.until.map_or("now".into(), time);
        vec![it.version.version.to_string(), time(it.version.at), until]
    });
    let versions = table(&["version", "from", "until"], rows);
    if history.version.is_none() {
        return format!("The contract of agent `{agent}` has ended.\n\n{versions}");
    }
    let terms = assign(json!(latest.version.contract), &[]).into_iter();
    let terms = terms.filter(|it| !it.1.is_null()).map(|(key, value)| vec![key, value.to_string()]);
    let (number, terms) = (latest.version.version, table(&["term", "value"], terms));
    format!("Agent `{agent}` is under version {number} of its contract.\n\n{terms}\n\n{versions}")
}
