//! `holdgate routes`: lists routes, or one route's revisions.

use holdgate_registry::Revision;
use holdgate_reports::RouteView;

use crate::Failure;
use crate::output::{table, time};
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this route's revisions, in place of all routes
    route: Option<String>,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { route, remote }: Args) -> Result<(), Failure> {
    let server = remote.connect()?;
    match route {
        Some(route) => remote.report(&server.get(&path_of("routes", &route)).await?, history),
        None => remote.report(&server.get("/api/routes").await?, |all: &Vec<_>| describe(all)),
    }
}

fn describe(routes: &[RouteView]) -> String {
    if routes.is_empty() {
        return "There are no routes. Add a `[routes.NAME]` table to make one.".into();
    }
    let rows = routes.iter().map(|it| {
        let experiment = it.experiment.clone().unwrap_or_default();
        vec![
            it.name.clone(),
            it.history.last().map(targets).unwrap_or_default(),
            it.revision.to_string(),
            experiment,
        ]
    });
    table(&["route", "target", "revision", "split by"], rows)
}

fn targets(revision: &Revision) -> String {
    revision.describe_targets().replace('`', "")
}

pub(super) fn history(route: &RouteView) -> String {
    let rows = route.history.iter().map(|it| {
        let (cause, experiment) = (it.cause.to_string(), it.experiment.clone().unwrap_or_default());
        vec![it.revision.to_string(), time(it.at), targets(it), cause, experiment]
    });
    table(&["revision", "at", "target", "cause", "experiment"], rows)
}
