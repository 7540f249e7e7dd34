//! Logging in, which trades a token for a cookie, and logging out.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use holdgate_config::{KeyDigest, host_of};
use jiff::Timestamp;
use serde::Deserialize;

use super::frame::{Frame, Page};
use crate::Admin;
use crate::error::ApiError;
use crate::guard::{Visitor, tokens};
use crate::guesses::{Counting, Peer};
use crate::input::{Params, whole_body};
use crate::session::Session;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    token: String,
    next: String,
}

#[derive(Template)]
#[template(path = "login.html")]
struct Login<'a> {
    next: &'a str,
    problem: Option<&'static str>,
}

impl Fields {
    /// Where to go after the login. It must be a path of this listener, and a browser reads
    /// `//host` and `/\host` as another site.
    fn destination(&self) -> &str {
        let is_plain = self.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let is_local = is_plain && self.next.starts_with('/') && !self.next.starts_with("//");
        if is_local { &self.next } else { "/" }
    }

    fn form(&self, admin: &Admin, status: StatusCode) -> Result<Response, ApiError> {
        if admin.control.settings().server.admin_token.is_none() {
            return Ok(Redirect::to(self.destination()).into_response());
        }
        let problem = match status {
            StatusCode::UNAUTHORIZED => Some("That token is not one of this server's."),
            StatusCode::TOO_MANY_REQUESTS => {
                Some("Too many wrong tokens were tried. Wait a minute.")
            }
            _ => None,
        };
        let login = Login { next: self.destination(), problem };
        Frame::new(Page::still("Log in", &login)?, admin, None).answer(status)
    }
}

fn check_origin(headers: &HeaderMap) -> Result<(), ApiError> {
    match headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin") {
        true => Ok(()),
        false => Err(ApiError::forbidden("foreign_origin", "this form was sent by another site")),
    }
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Params(fields): Params<Fields>,
) -> Result<Response, ApiError> {
    fields.form(&admin, StatusCode::OK)
}

pub(super) async fn enter(
    State(admin): State<Admin>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    check_origin(&head.headers)?;
    let (host, peer) = (host_of(&head).map(str::to_owned), Peer::of(&head.extensions));
    let request = Request::from_parts(head, body);
    let server = &admin.control.settings().server;
    // Behind a proxy that ends TLS, only the browser knows the scheme.
    let origin = request.headers().get(ORIGIN).map_or(&[][..], |it| it.as_bytes());
    let is_https = server.admin_tls.is_some() || origin.starts_with(b"https://");
    let body = whole_body(request, &admin).await?;
    let fields: Fields = serde_urlencoded::from_bytes(&body).map_err(ApiError::bad_value)?;
    let token = KeyDigest::of(fields.token.trim());
    let check = |token| Visitor::with_token(token, server);
    match admin.wrong_logins.try_token((peer, token), Counting::EveryTry, check) {
        Ok(Some(_)) => {}
        Ok(None) => return fields.form(&admin, StatusCode::UNAUTHORIZED),
        Err(error) => return fields.form(&admin, error.status()),
    }
    let cookie = Session::begin(token, Timestamp::now()).cookie(host.as_deref(), is_https);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(fields.destination())).into_response())
}

pub(super) async fn leave(
    State(admin): State<Admin>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    check_origin(&headers)?;
    let settings = admin.control.settings();
    let ending =
        tokens(&settings.server).flat_map(|(token, _)| Session::ending_cookies(&headers, token));
    let ending: Vec<_> = ending.map(|cookie| (SET_COOKIE, cookie)).collect();
    Ok((AppendHeaders(ending), Redirect::to("/login")))
}
