//! The list of client keys, and whether calls need one.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::http::Method;
use holdgate_control::Access;
use holdgate_holdout::describe::dollars;
use holdgate_registry::describe_time;
use holdgate_reports::KeyView;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::action::Action;
use super::frame::{Page, Shown};
use super::inline::{Inline, Tone, counted};
use super::table::{Table, number, words};
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Params;

const ON_A_PAGE: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    /// Part of a key's name, agent or tags.
    find: String,
    skip: usize,
}

#[derive(Template)]
#[template(path = "keys.html")]
struct Keys {
    access: Access,
    switch: Option<Action>,
    may_change: bool,
    has_keys: bool,
    find: String,
    table: Table,
    shown: String,
    next: Option<String>,
}

pub(super) fn state(key: &KeyView) -> Inline {
    let active = Inline::Badge(Tone::Good, "Active".into());
    match (key.revoked, key.in_file, key.overlap_until) {
        (true, ..) => Inline::Badge(Tone::Plain, "Revoked".into()),
        (_, true, _) => active.and(Inline::Note("In the file".into())),
        (.., Some(end)) => {
            let end = describe_time(end);
            active.and(Inline::Note(format!("The earlier key works until {end}")))
        }
        _ => active,
    }
}

pub(super) fn spend(key: &KeyView) -> Inline {
    key.settings.spend_limit.map_or(Inline::absent("no limit"), |limit| {
        let of = format!("of {} in the last {}", dollars(Some(limit.usd)), limit.period);
        Inline::cost(key.used_usd, 0).and(Inline::Note(of))
    })
}

pub(super) fn tags(key: &KeyView) -> Inline {
    let tags = &key.settings.tags;
    if tags.is_empty() { Inline::absent("none") } else { Inline::Code(tags.to_string()) }
}

pub(super) fn routes(key: &KeyView) -> Inline {
    match key.settings.routes.as_deref() {
        None => Inline::absent("any route or model"),
        Some([]) => Inline::absent("nothing"),
        Some(routes) => Inline::Code(routes.join(", ")),
    }
}

/// The button that closes an open gateway, or opens a closed one.
fn switch(access: &Access) -> Action {
    let (verb, consequence) = match access.key_required {
        true => ("Serve calls without a key", "Keys go on working, and revoked ones stay refused."),
        false => ("Require a key", "First make sure that every client has its key."),
    };
    let body = json!({"key_required": !access.key_required});
    let action = Action::new(verb, consequence.into(), "/api/access".into(), body);
    action.by(Method::PUT).noting(access.if_changed.clone())
}

pub(super) async fn list(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Params(Search { find, skip }): Params<Search>,
) -> Shown {
    let (mut keys, access) = (admin.control.reports().keys(true), admin.control.access());
    let (has_keys, wanted) = (!keys.is_empty(), find.trim().to_lowercase());
    keys.retain(|key| {
        let agent = key.settings.agent.as_deref().unwrap_or_default();
        format!("{} {agent} {}", key.name, key.settings.tags).to_lowercase().contains(&wanted)
    });
    keys.sort_by_key(|key| key.revoked);
    let rows = keys.iter().skip(skip).take(ON_A_PAGE).map(|key| {
        [Inline::link("keys", &key.name), state(key), tags(key), routes(key), spend(key)]
    });
    let columns =
        [words("Key"), words("State"), words("Tags"), words("May call"), number("Spend limit")];
    let end = skip.saturating_add(ON_A_PAGE).min(keys.len());
    let next = (end < keys.len()).then(|| Search { find: find.clone(), skip: end });
    let all = counted(keys.len() as u64, "key");
    let page = Keys {
        switch: (visitor.may_change && !access.required_by_file && !access.first_key_closes)
            .then(|| switch(&access)),
        may_change: visitor.may_change,
        table: Table::new("Keys", columns, rows),
        shown: match keys.len() > ON_A_PAGE {
            true => format!("{} to {end} of {all}", skip.saturating_add(1)),
            false => all,
        },
        next: next.and_then(|it| serde_urlencoded::to_string(it).ok()),
        access,
        has_keys,
        find,
    };
    Page::live("Keys", &page)
}
