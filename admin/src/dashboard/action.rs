//! A button that asks for confirmation, and then posts to the API.

use askama::Template;
use askama::filters::HtmlSafe;
use holdgate_control::{Rollback, RouteView};
use holdgate_holdout::Target;
use serde::Serialize;

use super::inline::{Inline, encoded};

#[derive(Template)]
#[template(path = "parts/action.html")]
pub(super) struct Action {
    /// Unique on its page.
    id: String,
    verb: String,
    consequence: Inline,
    path: String,
    body: String,
    is_primary: bool,
    /// For a forced promotion, which also asks for a reason.
    arms: Vec<String>,
}

impl HtmlSafe for Action {}

impl Action {
    pub(super) fn new(verb: &str, consequence: String, path: String, body: impl Serialize) -> Self {
        Self {
            id: verb.to_lowercase().replace(' ', "-"),
            verb: verb.into(),
            consequence: Inline::Prose(consequence),
            path,
            body: serde_json::json!(body).to_string(),
            is_primary: false,
            arms: Vec::new(),
        }
    }

    pub(super) fn primary(self) -> Self {
        Self { is_primary: true, ..self }
    }

    pub(super) fn asking_why(self, arms: Vec<String>) -> Self {
        Self { arms, ..self }
    }

    /// It is refused if the route has moved on since the page was drawn.
    pub(super) fn rollback(route: &RouteView, target: &Target, to: Option<u32>) -> Self {
        let ending = route.experiment.as_ref().map(|it| format!(" This ends `{it}`."));
        let (name, model, ending) = (&route.name, &target.model, ending.unwrap_or_default());
        Self::new(
            &to.map_or("Roll back".into(), |revision| format!("Return to revision {revision}")),
            format!("Every new call on route `{name}` will go to `{model}`.{ending}"),
            format!("/api/routes/{}/rollback", encoded(name)),
            Rollback { to, if_revision: Some(route.revision) },
        )
    }
}
