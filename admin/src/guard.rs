//! Who may use the admin API.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use holdgate_config::{KeyDigest, comes_from_a_web_page};

use crate::Admin;
use crate::error::ApiError;

pub(crate) async fn admit(
    State(admin): State<Admin>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let ((head, body), settings) = (request.into_parts(), admin.control.settings());
    let server = &settings.server;
    let presented = head.headers.get(AUTHORIZATION).map(|it| KeyDigest::presented(it.as_bytes()));
    match server.admin_token {
        Some(token) if presented != Some(token) => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "the admin token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
        )),
        None if comes_from_a_web_page(&head, server.admin.ip().is_loopback()) => {
            Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "this request names another site as its `Origin` or `Host`; set an admin token to \
             allow that",
            ))
        }
        _ => Ok(next.run(Request::from_parts(head, body)).await),
    }
}
