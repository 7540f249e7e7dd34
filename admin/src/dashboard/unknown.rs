//! What answers a path that does not exist: a page for a browser, and JSON for a program.

use axum::extract::State;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

use super::frame::{Frame, Page, protect};
use crate::error::ApiError;
use crate::guard::Visitor;
use crate::{Admin, error};

pub(crate) async fn unknown_path(
    State(admin): State<Admin>,
    head: Parts,
) -> Result<Response, ApiError> {
    let path = head.uri.path();
    if head.method != Method::GET || path.starts_with("/api/") {
        return Err(error::unknown_path());
    }
    // A browser reads `//host` and `/\host` as another site.
    if path.ends_with('/') && !path.starts_with("//") && !path.contains('\\') {
        let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Ok(
            Redirect::temporary(&format!("{}{query}", path.trim_end_matches('/'))).into_response()
        );
    }
    let accepted = head.headers.get(ACCEPT).and_then(|it| it.to_str().ok());
    if !accepted.is_some_and(|it| it.contains("text/html")) {
        return Err(error::unknown_path());
    }
    let page = Page::problem(StatusCode::NOT_FOUND, "there is no page at this address")?;
    let frame = Frame::new(page, &admin, Visitor::of_page(&head, &admin).ok());
    Ok(protect(frame.answer(StatusCode::NOT_FOUND)?).await.into_response())
}
