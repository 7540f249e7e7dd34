//! The form that makes a route, or changes one.

use askama::Template;
use axum::Extension;
use axum::extract::State;
use holdgate_config::RouteSettings;
use holdgate_holdout::Target;
use holdgate_reports::RouteView;
use serde::Serialize;
use serde_json::{Value, json};

use super::frame::{Page, Shown};
use super::inline::{Inline, encoded};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::input::Name;

const APIS: [&str; 4] = ["chat", "responses", "messages", "gemini"];
const FALLBACK_CAUSES: [(&str, &str); 4] = [
    ("[]", "Nothing else"),
    (r#"["context_length"]"#, "A prompt that is too long"),
    (r#"["bad_request"]"#, "Any refused request"),
    (r#"["bad_request","context_length"]"#, "Both of these"),
];

#[derive(Template)]
#[template(path = "route_form.html")]
struct Form<'a> {
    /// The route's name and the same for a path, or `None` for a new route.
    name: Option<(&'a str, String)>,
    version: u32,
    model: &'a Target,
    providers: String,
    fallbacks: String,
    /// The fallbacks as JSON. Their lines show only names, so the script keeps their edits from this.
    whole_fallbacks: String,
    /// Each option's value and words, and whether it is selected.
    fallback_causes: Vec<(&'a str, &'a str, bool)>,
    apis: Vec<(&'a str, bool)>,
    task_from: String,
    set: String,
    rename: String,
    has_more: bool,
    notices: Vec<Inline>,
}

/// A table as JSON, or nothing if it is empty.
fn table(table: impl Serialize) -> String {
    Some(json!(table)).filter(|it| *it != json!({})).map(|it| it.to_string()).unwrap_or_default()
}

/// What someone should know before changing `route`.
fn notices(admin: &Admin, route: &RouteView, settings: &RouteSettings) -> Vec<String> {
    let (name, registry) = (&route.name, admin.control.registry());
    let is_moved = route.target != settings.model || !route.agent_targets.is_empty();
    let moved = is_moved
        .then(|| format!("{} Saving with the same model leaves that as it is.", route.serving));
    let frozen = registry
        .test_on(name)
        .map(|it| format!("The model cannot change while `{}` splits this route.", it.plan.name));
    let ended = registry.watch_on(name).map(|it| it.warning_of_its_end("Another model"));
    let mirrored = registry.mirroring_on(name);
    let mirrored = mirrored.map(|it| format!("Another model ends `{}`.", it.plan.name));
    let in_file = registry.in_file(name).map(|_| {
        "This route is also in the configuration file. What you save here stands until someone \
         edits its table there."
            .into()
    });
    [moved, frozen, ended, mirrored, in_file].into_iter().flatten().collect()
}

/// A route's `model` says which provider its clients hold keys for, so a wrong one gives those away.
fn notice_of_clients_keys(admin: &Admin) -> Option<String> {
    let routing = admin.control.routing().load();
    let providers = &routing.settings.providers;
    let keyless = providers.values().filter(|it| it.credential.is_none());
    let names: Vec<_> = keyless.map(|it| format!("`{}`", it.name)).collect();
    (!routing.keys.is_required && providers.len() > 1 && !names.is_empty()).then(|| {
        format!(
            "With a model at {}, the keys that this route's clients send go on to that provider, \
             as it has no `api_key_env`.",
            names.join(" or ")
        )
    })
}

fn page(admin: &Admin, title: &str, route: Option<&RouteView>, settings: &RouteSettings) -> Shown {
    let RouteSettings { model, fallbacks, fallback_on, task_from } = settings;
    let mut causes: Vec<_> = fallback_on.iter().map(|it| json!(it)).collect();
    causes.sort_by_key(Value::to_string);
    causes.dedup();
    let causes = Value::from(causes).to_string();
    let mut notices = route.map(|it| notices(admin, it, settings)).unwrap_or_default();
    notices.extend(notice_of_clients_keys(admin));
    let form = Form {
        name: route.map(|it| (it.name.as_str(), encoded(&it.name))),
        version: route.map_or(0, |it| it.version),
        model,
        providers: Vec::from_iter(admin.control.settings().providers.keys().cloned()).join(", "),
        fallbacks: fallbacks.iter().map(|it| format!("{}\n", it.model)).collect(),
        whole_fallbacks: json!(fallbacks).to_string(),
        fallback_causes: FALLBACK_CAUSES
            .map(|(value, words)| (value, words, value == causes))
            .into(),
        apis: APIS.map(|api| (api, model.api.as_deref() == Some(api))).into(),
        task_from: task_from.clone().map(String::from).unwrap_or_default(),
        set: table(&model.set),
        rename: table(&model.rename),
        has_more: model.has_edits() || task_from.is_some() || !fallback_on.is_empty(),
        notices: notices.into_iter().map(Inline::Prose).collect(),
    };
    Page::still(title, &form)
}

pub(super) async fn new(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    visitor.check_may_change()?;
    page(&admin, "New route", None, &RouteSettings::to(Target::default()))
}

pub(super) async fn edit(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
    Name(name): Name,
) -> Shown {
    visitor.check_may_change()?;
    let route = admin.control.reports().route(&name)?;
    let deleted = || ApiError::not_found(format!("route `{name}` is no longer served"));
    page(
        &admin,
        &format!("Edit {name}"),
        Some(&route),
        route.settings.as_ref().ok_or_else(deleted)?,
    )
}
