//! `holdgate rollback`.

use holdgate_control::{Rollback, RolledBack};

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

pub(super) fn describe(RolledBack { route, changed, warning, .. }: &RolledBack) -> String {
    let (name, target) = (&route.name, &route.target.model);
    let outcome = match changed {
        true => format!("Rolled back: every new call on route `{name}` goes to `{target}`."),
        false => format!(
            "Nothing to undo: route `{name}` stays on `{target}`. `--to REVISION` picks another."
        ),
    };
    let outcome = match warning {
        Some(warning) => format!("On this replica, route `{name}` goes to `{target}`. {warning}"),
        None => outcome,
    };
    format!("{outcome}\n\n{}", history(route))
}
