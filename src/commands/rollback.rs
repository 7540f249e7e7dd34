//! `holdgate rollback`: undoes a route's latest experiment, promotion or change of model.

use holdgate_control::{Rollback, RolledBack};
use holdgate_registry::{Cause, Revision};

use super::routes::history;
use crate::Failure;
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The route, as `holdgate routes` lists it
    route: String,
    /// Go to this revision's target, in place of undoing the latest
    #[arg(long, value_name = "REVISION")]
    to: Option<u32>,
    /// Refuse unless the route is at this revision
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u32>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { route, to, if_revision, remote }: Args) -> Result<(), Failure> {
    let path = format!("{}/rollback", path_of("routes", &route));
    remote.report(&remote.connect()?.post(&path, &Rollback { to, if_revision }).await?, describe)
}

pub(super) fn describe(RolledBack { route, changed, warning, notices, .. }: &RolledBack) -> String {
    let (name, latest) = (&route.name, route.history.last());
    let targets = latest.map(Revision::describe_targets).unwrap_or_default();
    let verb =
        if latest.is_some_and(|it| it.cause == Cause::Return) { "Returned" } else { "Rolled back" };
    let outcome = match (warning, changed) {
        (Some(warning), _) => {
            format!("On this replica, route `{name}` goes to {targets}. {warning}")
        }
        (None, true) => format!("{verb}: every new call on route `{name}` goes to {targets}."),
        (None, false) => format!(
            "Nothing to undo: route `{name}` stays on {targets}. `--to REVISION` picks another."
        ),
    };
    let notices: String = notices.iter().map(|notice| format!("\n{notice}")).collect();
    format!("{outcome}{notices}\n\n{}", history(route))
}
