//! `holdgate rollback`.

use holdgate_control::{Rollback, RolledBack};

use crate::Failure;
use crate::output::{table, time};
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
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
    let rows = route.history.iter().map(|it| {
        let (cause, experiment) = (it.cause.to_string(), it.experiment.clone().unwrap_or_default());
        vec![it.revision.to_string(), time(it.at), it.target.model.clone(), cause, experiment]
    });
    format!("{outcome}\n\n{}", table(&["revision", "at", "target", "cause", "experiment"], rows))
}
