//! One client key, and the forms that make, limit, rotate and revoke it.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::Extension;
use axum::extract::State;
use axum::http::Method;
use holdgate_config::KeySettings;
use holdgate_control::Access;
use holdgate_registry::ChangeKind;
use holdgate_reports::KeyView;
use serde_json::json;

use super::action::Action;
use super::changes::ChangeList;
use super::frame::{Page, Shown};
use super::inline::{Inline, encoded};
use super::keys;
use crate::Admin;
use crate::guard::Visitor;
use crate::input::Name;

#[derive(Template)]
#[template(path = "new_key.html")]
struct NewKey {
    fields: Fields,
    access: Access,
    if_closed: Vec<Inline>,
}

#[derive(Template)]
#[template(path = "key.html")]
struct Key<'a> {
    key: &'a KeyView,
    path: String,
    facts: [(&'static str, Inline); 6],
    /// This is `None` for a visitor who may not change the key, and for a revoked key.
    revoke: Option<Action>,
    fields: Fields,
    changes: ChangeList,
}

/// A key's settings, as the text of a form's fields.
#[derive(Template)]
#[template(path = "parts/key_fields.html")]
struct Fields {
    tags: String,
    usd: String,
    spend_period: String,
    calls: String,
    rate_period: String,
    agent: String,
    routes: String,
    /// An empty list allows nothing, which an empty field must not turn into everything.
    allows_nothing: bool,
    has_more: bool,
}

impl HtmlSafe for Fields {}

impl From<&KeySettings> for Fields {
    fn from(key: &KeySettings) -> Self {
        let (spend, rate) = (key.spend_limit, key.rate_limit);
        Self {
            tags: key.tags.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
            usd: spend.map(|it| it.usd.to_string()).unwrap_or_default(),
            spend_period: spend.map_or("30d".into(), |it| it.period.to_string()),
            calls: rate.map(|it| it.calls.to_string()).unwrap_or_default(),
            rate_period: rate.map_or("1m".into(), |it| it.period.to_string()),
            agent: key.agent.clone().unwrap_or_default(),
            routes: key.routes.as_ref().map(|it| it.join("\n")).unwrap_or_default(),
            allows_nothing: key.routes.as_ref().is_some_and(Vec::is_empty),
            has_more: rate.is_some() || key.agent.is_some() || key.routes.is_some(),
        }
    }
}

pub(super) async fn new(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    visitor.check_may_change()?;
    let (access, fields) = (admin.control.access(), Fields::from(&KeySettings::default()));
    let if_closed = access.if_changed.iter().cloned().map(Inline::Prose).collect();
    Page::still("New key", &NewKey { fields, access, if_closed })
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
) -> Shown {
    let (key, path) =
        (admin.control.reports().key(&name)?, format!("/api/keys/{}", encoded(&name)));
    let consequence = format!(
        "Every new call with key `{name}` will get 401, on every replica. Calls that are open run \
         to their end. This cannot be undone."
    );
    // It names no version, as a key that has leaked must go whatever else was done to it.
    let revoke = Action::new("Revoke", consequence, path.clone(), json!({})).by(Method::DELETE);
    let revoke = revoke.noting(admin.control.preview_revocation(&name)?);
    let rate = key.settings.rate_limit.map(|it| format!("{} calls in {}", it.calls, it.period));
    let page = Key {
        facts: [
            ("State", keys::state(&key)),
            ("Tags", keys::tags(&key)),
            ("Spend limit", keys::spend(&key)),
            ("Rate limit", rate.map_or(Inline::absent("no limit"), Inline::Text)),
            ("May call", keys::routes(&key)),
            ("Agent", key.settings.agent.clone().map_or(Inline::absent("any"), Inline::Text)),
        ],
        revoke: Some(revoke).filter(|_| visitor.may_change && !key.revoked),
        fields: Fields::from(&key.settings),
        changes: ChangeList::of(&admin.control.registry(), ChangeKind::Key, &name)?,
        key: &key,
        path,
    };
    Page::still(&name, &page)
}
