//! Who may use the admin listener, and for what.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use holdgate_config::{KeyDigest, Server, comes_from_a_web_page, names_another_machine};
use jiff::Timestamp;

use crate::error::ApiError;
use crate::guesses::{Counting, Guesses, Peer};
use crate::session::Session;
use crate::{Admin, reconcile};

pub(crate) const CSRF_HEADER: &str = "x-holdgate-csrf";

#[derive(Clone, Copy)]
pub(crate) struct Visitor {
    pub(crate) may_change: bool,
    /// The login session, if a cookie let the visitor in.
    pub(crate) session: Option<Session>,
}

impl Visitor {
    /// The visitor that everyone is taken for when no token is set.
    const ANYONE: Self = Self { may_change: true, session: None };

    pub(crate) fn with_token(presented: KeyDigest, server: &Server) -> Option<Self> {
        let (_, may_change) = tokens(server).find(|(token, _)| *token == presented)?;
        Some(Self { may_change, session: None })
    }

    fn identify(head: &Parts, server: &Server, guesses: &Guesses) -> Result<Self, ApiError> {
        let presented = head.headers.get(AUTHORIZATION).map(|it| {
            let guess = (Peer::of(&head.extensions), KeyDigest::presented(it.as_bytes()));
            guesses.try_token(guess, Counting::DistinctTokens, |it| Self::with_token(it, server))
        });
        let by_header = presented.transpose()?.flatten();
        let by_cookie = || {
            tokens(server).find_map(|(token, may_change)| {
                let session = Session::resume(&head.headers, token, Timestamp::now())?;
                Some(Self { may_change, session: Some(session) })
            })
        };
        by_header.or_else(by_cookie).ok_or_else(|| {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "the admin token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
            )
        })
    }

    /// Identifies a page's visitor. Pages change nothing, so a link from another site may open one.
    pub(crate) fn of_page(head: &Parts, admin: &Admin) -> Result<Self, ApiError> {
        let server = &admin.control.settings().server;
        match server.admin_token {
            Some(_) => Self::identify(head, server, &admin.wrong_bearers),
            None if server.admin.ip().is_loopback() && names_another_machine(head) => {
                Err(foreign_origin())
            }
            None => Ok(Self::ANYONE),
        }
    }

    fn of_api(head: &Parts, admin: &Admin) -> Result<Self, ApiError> {
        let server = &admin.control.settings().server;
        match server.admin_token {
            Some(_) => Self::identify(head, server, &admin.wrong_bearers),
            None if comes_from_a_web_page(head, server.admin.ip().is_loopback()) => {
                Err(foreign_origin())
            }
            None => Ok(Self::ANYONE),
        }
    }

    pub(crate) fn check_may_change(self) -> Result<(), ApiError> {
        let refusal =
            || ApiError::forbidden("read_only", "this token only reads; use the admin token");
        self.may_change.then_some(()).ok_or_else(refusal)
    }

    fn check_change(self, head: &Parts) -> Result<(), ApiError> {
        let csrf_token = head.headers.get(CSRF_HEADER).map_or(&[][..], |it| it.as_bytes());
        self.check_may_change()?;
        if self.session.is_some_and(|session| !session.has_csrf_token(csrf_token)) {
            let message = "this change did not come from a page of this login; reload and retry";
            Err(ApiError::forbidden("invalid_csrf_token", message))
        } else {
            Ok(())
        }
    }
}

/// The configured tokens, each with whether it may change anything.
pub(crate) fn tokens(server: &Server) -> impl Iterator<Item = (KeyDigest, bool)> {
    let both = [(server.admin_token, true), (server.viewer_token, false)];
    both.into_iter().filter_map(|(token, may_change)| Some((token?, may_change)))
}

pub(crate) fn foreign_origin() -> ApiError {
    ApiError::forbidden(
        "foreign_origin",
        "this request names another site as its `Origin` or `Host`; set an admin token to allow \
         that",
    )
}

pub(crate) async fn admit(
    State(admin): State<Admin>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let visitor = Visitor::of_api(&head, &admin)?;
    head.extensions.insert(visitor);
    if !head.method.is_safe() && head.uri.path() != reconcile::PAGE_PATH {
        visitor.check_change(&head)?;
    }
    Ok(next.run(Request::from_parts(head, body)).await)
}
