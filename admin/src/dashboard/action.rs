//! A button that asks for confirmation, and then sends a request to the API.
//!
//! Each request carries the state that its page was drawn from, so that one whose words are no
//! longer true is refused.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::http::Method;
use holdgate_control::{Control, Rollback};
use holdgate_reports::RouteView;
use serde::Serialize;

use super::inline::{Inline, encoded};
use crate::error::ApiError;

#[derive(Template)]
#[template(path = "parts/action.html")]
pub(super) struct Action {
    /// The element's id, which is unique on its page.
    id: String,
    verb: String,
    consequence: Inline,
    notices: Vec<Inline>,
    method: Method,
    path: String,
    body: String,
    is_primary: bool,
    /// The page to open afterwards, where this one would have nothing left to show.
    leads_to: Option<String>,
    /// For a forced promotion, which also asks for a reason: each candidate's name and model.
    arms: Vec<[String; 2]>,
}

impl HtmlSafe for Action {}

impl Action {
    pub(super) fn new(verb: &str, consequence: String, path: String, body: impl Serialize) -> Self {
        Self {
            id: verb.to_lowercase().replace(' ', "-"),
            verb: verb.into(),
            consequence: Inline::Prose(consequence),
            notices: Vec::new(),
            method: Method::POST,
            path,
            body: serde_json::json!(body).to_string(),
            is_primary: false,
            leads_to: None,
            arms: Vec::new(),
        }
    }

    pub(super) fn primary(self) -> Self {
        Self { is_primary: true, ..self }
    }

    /// Gives it an id of its own, on a page that has several with one verb.
    pub(super) fn identified_as(self, id: String) -> Self {
        Self { id, ..self }
    }

    pub(super) fn by(self, method: Method) -> Self {
        Self { method, ..self }
    }

    pub(super) fn leading_to(self, page: String) -> Self {
        Self { leads_to: Some(page), ..self }
    }

    /// Adds what else follows, each on a line of its own.
    pub(super) fn noting(self, notices: impl IntoIterator<Item = String>) -> Self {
        Self { notices: notices.into_iter().map(Inline::Prose).collect(), ..self }
    }

    pub(super) fn asking_why(self, arms: Vec<[String; 2]>) -> Self {
        Self { arms, ..self }
    }

    /// The button for a rollback, or `None` if that would change nothing.
    pub(super) fn rollback(
        control: &Control,
        route: &RouteView,
        to: Option<u32>,
    ) -> Result<Option<Self>, ApiError> {
        let Some(preview) = control.preview_rollback(&route.name, to)? else { return Ok(None) };
        let (name, targets) = (&route.name, preview.revision.describe_targets());
        let action = Self::new(
            &to.map_or("Roll back".into(), |revision| format!("Return to revision {revision}")),
            format!("Every new call on route `{name}` will go to {targets}."),
            format!("/api/routes/{}/rollback", encoded(name)),
            Rollback { to, if_revision: Some(route.revision) },
        );
        Ok(Some(action.noting(preview.notices)))
    }
}
