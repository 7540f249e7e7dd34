//! `holdgate routes`: lists routes, and shows, makes, changes or deletes one.

use holdgate_control::RouteChanged;
use holdgate_registry::Revision;
use holdgate_reports::RouteView;
use serde_json::json;

use crate::Failure;
use crate::assignment::{Assignment, assign};
use crate::output::{notes, table, time, visible};
use crate::remote::{RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this route's revisions, in place of all routes
    route: Option<String>,
    /// Make or change the route, as with `model=openai/gpt-6-luna`. `KEY=` removes a key
    #[arg(value_name = "KEY=VALUE")]
    assignments: Vec<Assignment>,
    /// Stop serving the route
    #[arg(long, requires = "route", conflicts_with = "assignments")]
    delete: bool,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub(crate) async fn run(Args { route, assignments, delete, remote }: Args) -> Result<(), Failure> {
    let server = remote.connect()?;
    let Some(path) = route.map(|route| path_of("routes", &route)) else {
        return remote.report(&server.get("/api/routes").await?, |all: &Vec<_>| describe(all));
    };
    if delete {
        return remote.report(&server.delete(&path).await?, describe_change);
    }
    if assignments.is_empty() {
        return remote.report(&server.get(&path).await?, describe_one);
    }
    let known = server.find::<RouteView>(&path).await?;
    let (settings, version) = known.map(|it| (it.settings, it.version)).unwrap_or_default();
    let mut request = assign(json!(settings), &assignments);
    request.insert("if_version".into(), version.into());
    remote.report(&server.put(&path, &request).await?, describe_change)
}

fn describe_change(RouteChanged { route, changed, notices, .. }: &RouteChanged) -> String {
    let state = match route.settings {
        Some(_) => route.serving.clone(),
        None => format!("Route `{}` is no longer served.", route.name),
    };
    let head = if *changed { "" } else { "Nothing to change. " };
    format!("{head}{}{}", visible(&state), notes(notices))
}

fn describe_one(route: &RouteView) -> String {
    let settings = route.settings.as_ref().map(|it| format!("Settings: {}", json!(it)));
    format!("{}\n\n{}", history(route), settings.as_deref().unwrap_or("It is no longer served."))
}

fn describe(routes: &[RouteView]) -> String {
    if routes.is_empty() {
        return "There are no routes. `holdgate routes NAME model=PROVIDER/MODEL` makes one."
            .into();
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
        let door = it.door.map(|door| door.to_string()).unwrap_or_default();
        vec![it.revision.to_string(), time(it.at), targets(it), cause, experiment, door]
    });
    table(&["revision", "at", "target", "cause", "experiment", "door"], rows)
}
