//! The answer to a request that arrives while `max_connections` are open.

use holdgate_protocol::error::ErrorShape;
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};

pub(crate) fn turn_away<B>(request: &Request<B>) -> Response<String> {
    let mut response = ErrorShape::of(request.uri().path(), request.headers()).response(
        StatusCode::SERVICE_UNAVAILABLE,
        "too_many_connections",
        "holdgate has `server.max_connections` open; try again shortly",
    );
    response.headers_mut().insert(RETRY_AFTER, 1.into());
    // The body is unread, so the connection is not fit for another request.
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
