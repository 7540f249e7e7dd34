//! What surrounds every page: the login check, the navigation and the security headers.

use askama::Template;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::inline::{Inline, encoded};
use crate::Admin;
use crate::error::{ApiError, Explanation};
use crate::guard::Visitor;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors \
                      'none'";
const SECTIONS: &[(&str, &str)] = &[
    ("/", "Overview"),
    ("/advice", "Advice"),
    ("/spend", "Spend"),
    ("/experiments", "Experiments"),
    ("/routes", "Routes"),
    ("/agents", "Agents"),
    ("/keys", "Keys"),
    ("/jobs", "Jobs"),
    ("/reconcile", "Reconcile"),
    ("/audit", "Audit"),
    ("/changes", "Changes"),
];
/// The forms that lie outside the path of their section, each with that path.
const FORMS: [(&str, &str); 4] = [
    ("/new-experiment", "/experiments"),
    ("/new-route", "/routes"),
    ("/new-key", "/keys"),
    ("/contract", "/agents"),
];

/// A page's own part, which [`surround`] puts into the frame.
#[derive(Clone)]
pub(super) struct Page {
    title: String,
    html: String,
    is_live: bool,
}

pub(super) type Shown = Result<Page, ApiError>;

impl Page {
    /// A page that the script keeps up to date.
    pub(super) fn live(title: &str, content: &impl Template) -> Shown {
        Ok(Self { is_live: true, ..Self::still(title, content)? })
    }

    pub(super) fn still(title: &str, content: &impl Template) -> Shown {
        Ok(Self { title: title.into(), html: render(content)?, is_live: false })
    }

    pub(super) fn problem(status: StatusCode, explanation: &str) -> Shown {
        let heading = match status {
            StatusCode::NOT_FOUND => "Not found",
            _ => "This page cannot be shown",
        };
        Self::still(heading, &Problem { heading, explanation: Inline::sentence(explanation) })
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

pub(super) fn render(content: &impl Template) -> Result<String, ApiError> {
    content.render().map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

#[derive(Template)]
#[template(path = "frame.html")]
pub(super) struct Frame<'a> {
    page: Page,
    section: &'a str,
    is_synthetic: bool,
    /// The visitor, or `None` before the login.
    visitor: Option<Visitor>,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    heading: &'static str,
    explanation: Inline,
}

impl Frame<'_> {
    pub(super) fn new(page: Page, admin: &Admin, visitor: Option<Visitor>) -> Self {
        Self { page, section: "", is_synthetic: admin.control.is_synthetic(), visitor }
    }

    /// A frame with no navigation, for a listener that has only this page.
    pub(super) fn bare(page: Page) -> Self {
        Self { page, section: "", is_synthetic: false, visitor: None }
    }

    pub(super) fn answer(&self, status: StatusCode) -> Result<Response, ApiError> {
        Ok((status, Html(render(self)?)).into_response())
    }
}

fn section_of(uri: &Uri) -> &'static str {
    let path = FORMS.into_iter().find(|it| it.0 == uri.path()).map_or(uri.path(), |it| it.1);
    SECTIONS.iter().map(|it| it.0).rfind(|start| path.starts_with(start)).unwrap_or_default()
}

pub(super) async fn surround(
    State(admin): State<Admin>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let visitor = match Visitor::of_page(&head, &admin) {
        Err(error) if error.status() == StatusCode::UNAUTHORIZED => {
            let wanted = head.uri.path_and_query().map_or("/", |it| it.as_str());
            return Ok(Redirect::to(&format!("/login?next={}", encoded(wanted))).into_response());
        }
        other => other?,
    };
    let section = section_of(&head.uri);
    head.extensions.insert(visitor);
    let mut response = next.run(Request::from_parts(head, body)).await;
    let (status, carried) = (response.status(), response.extensions_mut());
    let page = match (carried.remove::<Page>(), carried.remove::<Explanation>()) {
        (Some(page), _) => page,
        (None, Some(Explanation(explanation))) => Page::problem(status, &explanation)?,
        (None, None) => return Ok(response),
    };
    Frame { section, ..Frame::new(page, &admin, Some(visitor)) }.answer(status)
}

pub(super) async fn protect(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}
