//! Whether a span's call failed, and with which HTTP status, since a refused call costs nothing.

use super::attributes::Attributes;
use super::wire::{STATUS_ERROR, Span};

/// The errors that stand for one status, as the official SDKs and Anthropic's API name them.
const NAMED_ERRORS: &[(u16, &[&str])] = &[
    (400, &["BadRequestError", "invalid_request_error"]),
    (401, &["AuthenticationError", "authentication_error"]),
    (403, &["PermissionDeniedError", "permission_error"]),
    (404, &["NotFoundError", "not_found_error"]),
    (422, &["UnprocessableEntityError"]),
    (429, &["RateLimitError", "rate_limit_error", "rate_limit_exceeded"]),
    (529, &["OverloadedError", "overloaded_error"]),
];

pub(super) fn has_failed(span: &Span) -> bool {
    span.status.as_ref().is_some_and(|status| status.code == STATUS_ERROR)
}

/// The provider's status. An error's name shows it only if nothing was counted, as the same errors
/// also end streams that have begun, and those are billed.
pub(super) fn http_status(span: &Span, has_counts: bool) -> Option<u16> {
    let attributes = Attributes(&span.attributes);
    let message = span.status.as_ref().and_then(|it| str::from_utf8(&it.message).ok());
    let (error, message) = (attributes.text(&["error.type"]), message.unwrap_or_default());
    // Azure may bill a prompt that its filter refuses.
    if error.as_deref() == Some("content_filter") || message.contains("content_filter") {
        return None;
    }
    let stated = attributes.text(&["http.response.status_code", "http.status_code"]);
    let inferred = || {
        // Python's instrumentations write `RateLimitError: Error code: 429 - …`.
        let (class, detail) = message.split_once(": ").unwrap_or_default();
        let detail = detail.strip_prefix("Error code: ").unwrap_or(detail);
        let in_message = || as_status(detail.split(' ').next()?).filter(|it| *it >= 400);
        let names = [error.as_deref().unwrap_or_default(), class];
        names.into_iter().find_map(|it| as_status(it).or_else(|| named(it))).or_else(in_message)
    };
    let may_infer = !has_counts && (has_failed(span) || error.is_some());
    stated.as_deref().and_then(as_status).or_else(|| may_infer.then(inferred)?)
}

fn as_status(text: &str) -> Option<u16> {
    text.parse().ok().filter(|status| (100..600).contains(status))
}

fn named(error: &str) -> Option<u16> {
    let class = error.rsplit('.').next()?;
    NAMED_ERRORS.iter().find(|(_, names)| names.contains(&class)).map(|(status, _)| *status)
}
