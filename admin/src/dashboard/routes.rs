//! Routes: where each points, why, and the way back.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::Method;
use holdgate_ledger::Micros;
use holdgate_pricing::{Balance, Usd};
use holdgate_registry::{Cause, ChangeKind, Door, Label, Revision};
use holdgate_reports::{Amounts, RouteView, Savings, SavingsPeriod};
use serde_json::json;

use super::action::Action;
use super::changes::ChangeList;
use super::frame::{Page, Shown};
use super::inline::{Inline, encoded, words as in_words};
use super::table::{Keys, Table, number, words};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Name;

#[derive(Template)]
#[template(path = "routes.html")]
struct Routes {
    table: Table,
    may_change: bool,
}

#[derive(Template)]
#[template(path = "route.html")]
struct Route<'a> {
    route: &'a RouteView,
    is_served: bool,
    target: Inline,
    experiment: Option<Inline>,
    rollback: Option<Action>,
    /// The address of its form, for a visitor who may change it.
    edit: Option<String>,
    delete: Option<Action>,
    settings: Option<Keys>,
    /// Whether the file says something else of it.
    overrules_the_file: bool,
    changes: ChangeList,
    revisions: Vec<Entry>,
    saved: Inline,
    net: Option<String>,
    periods: Table,
}

struct Entry {
    number: u32,
    at: Inline,
    why: Inline,
    door: Option<&'static str>,
    target: Inline,
    action: Option<Action>,
}

fn why(revision: &Revision) -> Inline {
    let cause = Inline::text(match revision.cause {
        Cause::File => "Set in the configuration file",
        Cause::Edit => "Set outside the file",
        Cause::ExperimentStarted => "Split for the start of",
        Cause::CandidateDropped => "A candidate lost its traffic in",
        Cause::ExperimentEnded => "Back on control at the end of",
        Cause::Promotion => "Promoted from",
        Cause::RetainEnded => "Ended the retained share of",
        Cause::Rollback if revision.experiment.is_some() => "Rolled back from",
        Cause::Rollback => "Rolled back",
        Cause::Return if revision.experiment.is_some() => "Put back after a rollback, which ended",
        Cause::Return => "Put back after a rollback",
    });
    let experiment = revision.experiment.iter().map(|it| Inline::link("experiments", it));
    Inline::Several([cause].into_iter().chain(experiment).collect())
}

/// A saving with its interval below it, so that a column of them lines up.
fn saving(amounts: &Amounts, label: Option<Label>) -> Inline {
    let saved = amounts.saved_usd.as_deref().and_then(|it| it.parse::<Balance>().ok());
    let Some((saved, [_, lower, upper])) = saved.zip(amounts.in_dollars()) else {
        return Inline::absent("unknown");
    };
    let interval = Inline::Note(format!("[{lower}, {upper}]"));
    Inline::amount(saved).and(label.map(Inline::Label).into()).and(interval)
}

fn saved(savings: &Savings) -> Inline {
    match savings.label {
        Some(label) => saving(&savings.amounts, Some(label)),
        None => Inline::absent(if savings.periods.is_empty() { "not measured" } else { "unknown" }),
    }
}

/// The button that deletes a route, or `None` while a live test prevents that.
fn delete(admin: &Admin, route: &RouteView) -> Option<Action> {
    let notices = admin.control.preview_route_deletion(&route.name).ok()?;
    let name = &route.name;
    let consequence =
        format!("Route `{name}` will no longer be served. Its history and savings stay.");
    let (path, body) =
        (format!("/api/routes/{}", encoded(name)), json!({"if_version": route.version}));
    Some(Action::new("Delete", consequence, path, body).by(Method::DELETE).noting(notices))
}

pub(super) async fn list(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    let mut rows = Vec::new();
    for route in admin.control.reports().routes() {
        let latest = route
            .history
            .last()
            .map(|it| why(it).and(Inline::Note(format!("Revision {}", it.revision))));
        let savings = admin.control.reports().savings(&route.name, 0..Micros::MAX).await?;
        let net =
            savings.net.net_usd.as_deref().filter(|_| savings.net.testing_cost_usd > Usd::ZERO);
        let net =
            net.map(|net| Inline::Note(format!("{} after testing", Amounts::describe_one(net))));
        rows.push([
            Inline::link("routes", &route.name),
            route.history.last().map(Inline::targets).into(),
            latest.into(),
            saved(&savings).and(net.into()),
        ]);
    }
    let columns =
        [words("Route"), words("Target"), words("Latest change"), number("Saved [95% interval]")];
    let table = Table::new("Routes", columns, rows);
    Page::live("Routes", &Routes { table, may_change: visitor.may_change })
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
) -> Shown {
    let route = admin.control.reports().route(&name)?;
    let savings = admin.control.reports().savings(&name, 0..Micros::MAX).await?;
    let is_served = admin.control.reports().serves(&name);
    let entry = |revision: &Revision| {
        // Each other target gets one button, at its latest revision.
        let latest = route.history.iter().rfind(|it| it.sends_like(revision)).map(|it| it.revision);
        let is_offered = revision.revision != route.revision && latest == Some(revision.revision);
        Ok(Entry {
            number: revision.revision,
            at: Inline::Time(revision.at),
            why: why(revision),
            door: revision.door.filter(|door| *door != Door::File).map(Door::describe),
            target: Inline::targets(revision),
            action: match is_offered && visitor.may_change {
                true => Action::rollback(&admin.control, &route, Some(revision.revision))?,
                false => None,
            },
        })
    };
    let period = |it: &SavingsPeriod| {
        [
            Inline::link("experiments", &it.experiment),
            Inline::text(&it.arm),
            Inline::Text(in_words(it.stage)).and(
                it.ended_on_failing_calls
                    .then(|| Inline::Note("ended on failing calls".into()))
                    .into(),
            ),
            Inline::count(it.jobs),
            saving(&it.amounts, it.label),
        ]
    };
    let columns = [
        words("Experiment"),
        words("Arm"),
        words("Stage"),
        number("Jobs"),
        number("Saved [95% interval]"),
    ];
    let (registry, may_edit) = (admin.control.registry(), is_served && visitor.may_change);
    let page = Route {
        edit: may_edit.then(|| format!("/routes/{}/edit", encoded(&name))),
        delete: may_edit.then(|| delete(&admin, &route)).flatten(),
        settings: route.settings.as_ref().map(Keys::of),
        overrules_the_file: registry.edits.get(&name).is_some_and(|it| it.in_file.is_some()),
        changes: ChangeList::of(&registry, ChangeKind::Route, &name)?,
        is_served,
        target: route.history.last().map(|it| Inline::Prose(it.describe_targets())).into(),
        experiment: route.experiment.as_ref().map(|it| Inline::link("experiments", it)),
        rollback: Action::rollback(&admin.control, &route, None)?.filter(|_| visitor.may_change),
        revisions: route.history.iter().rev().map(entry).collect::<Result<_, ApiError>>()?,
        saved: saved(&savings),
        net: savings.net.describe(),
        periods: Table::new("Savings by period", columns, savings.periods.iter().map(period)),
        route: &route,
    };
    Page::live(&name, &page)
}
