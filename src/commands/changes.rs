//! `holdgate changes`: when each change was made, and through which door.

use holdgate_admin::Changes;
use holdgate_registry::ChangeKind;
use serde::Serialize;

use super::named;
use crate::Failure;
use crate::output::{table, time};
use crate::remote::{RemoteArgs, with_query};

#[derive(clap::Args, Serialize)]
pub(crate) struct Args {
    /// Only those of this route, experiment, agent or key
    name: Option<String>,
    /// Only those of one kind: route, experiment, contract or key
    #[arg(long, value_parser = named::<ChangeKind>)]
    kind: Option<ChangeKind>,
    /// Only those before the change with this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<usize>,
    /// How many to show, up to 1,000 [default: 100]
    #[arg(long)]
    limit: Option<usize>,
    #[command(flatten)]
    #[serde(skip)]
    remote: RemoteArgs,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let answer = args.remote.connect()?.get(&with_query("/api/changes", &args)?).await?;
    args.remote.report(&answer, describe)
}

fn describe(Changes { changes, next_before, .. }: &Changes) -> String {
    if changes.is_empty() {
        return "There are no such changes.".into();
    }
    let rows = changes.iter().map(|it| {
        let door = it.door.map_or("unknown".into(), |door| door.to_string());
        let subject = format!("{} {}", it.kind, it.name);
        vec![it.number.to_string(), time(it.at), door, subject, it.summary.clone()]
    });
    let more = next_before.map(|it| format!("\n\n`--before {it}` shows earlier ones."));
    table(&["number", "at", "door", "of", "change"], rows) + &more.unwrap_or_default()
}
