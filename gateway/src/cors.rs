//! Lets the web pages in `server.allowed_origins` call the clients' listener.

use holdgate_config::Server;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

/// How many seconds a browser may remember a preflight's answer.
const PREFLIGHT_LIFETIME: u32 = 600;

/// The request's `Origin`, if that page may call holdgate.
pub(crate) fn allowed_origin<'a>(
    server: &Server,
    headers: &'a HeaderMap,
) -> Option<&'a HeaderValue> {
    let origin = server.allowed_origins.first().and_then(|_| headers.get(ORIGIN))?;
    server
        .allowed_origins
        .iter()
        .any(|allowed| allowed == "*" || origin == allowed)
        .then_some(origin)
}

/// Whether a browser asks if a page may send a request. It sends no key with that question.
pub(crate) fn is_a_preflight(head: &Parts) -> bool {
    head.method == Method::OPTIONS && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

pub(crate) fn preflight_answer(asked: &HeaderMap) -> Response<String> {
    let mut answer = Response::new(String::new());
    *answer.status_mut() = StatusCode::NO_CONTENT;
    for (question, permission) in [
        (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
        (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        answer.headers_mut().extend(asked.get(question).map(|value| (permission, value.clone())));
    }
    answer.headers_mut().insert(ACCESS_CONTROL_MAX_AGE, PREFLIGHT_LIFETIME.into());
    answer
}

/// Lets the page read the reply and all of its headers, in place of whatever the provider allows.
pub(crate) fn allow(origin: &HeaderValue, reply: &mut HeaderMap) {
    let names: Vec<_> = reply.keys().map(|name| name.as_str()).collect();
    let exposed = HeaderValue::try_from(names.join(", ")).ok();
    reply.extend(exposed.map(|names| (ACCESS_CONTROL_EXPOSE_HEADERS, names)));
    reply.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    reply.append(VARY, HeaderValue::from_static("origin"));
}
