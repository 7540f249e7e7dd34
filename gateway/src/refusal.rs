//! holdgate's own errors, and the one place that gives each its status, code and headers.

use std::time::Duration;

use holdgate_pricing::Usd;
use holdgate_protocol::InvalidRequest;
use holdgate_protocol::error::ErrorShape;
use holdgate_protocol::translate::Untranslatable;
use http::header::{CONNECTION, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    BadValue(String),
    #[error("the API key is missing or unknown; send one of holdgate's client keys")]
    UnknownKey,
    #[error("this API key was revoked or replaced; ask whoever runs holdgate for a current one")]
    RetiredKey,
    #[error(
        "this listener asks for no key, so it refuses a foreign `Origin` or `Host`; call it as \
         localhost, list the page in `server.allowed_origins`, or add a `[keys.NAME]` table"
    )]
    WebPage,
    #[error("this page's `Origin` is not in `server.allowed_origins`")]
    UnlistedOrigin,
    #[error("`{target}` cannot take this request: {why}")]
    Untranslatable { target: String, why: Untranslatable },
    #[error("key `{0}` may use only the routes in its `routes`")]
    NotAllowed(String),
    #[error("key `{key}` has reached its `rate_limit`")]
    RateLimited { key: String, wait: Duration },
    #[error("key `{key}` has spent its `spend_limit` of ${limit}")]
    SpendLimit { key: String, limit: Usd },
    #[error("this job has spent the experiment's `max_job_cost` of ${0}")]
    JobCap(Usd),
    #[error("agent `{agent}` has spent its contract's `budget` of ${limit}")]
    Budget { agent: String, limit: Usd },
    #[error("open calls have reserved what is left of {0}; try again when one of them has ended")]
    Reserved(String),
    #[error("this is holdgate's listener for clients, not for admins; end the base URL in /v1")]
    OutsideV1,
    #[error(
        "the path has two versions, as in /v1/v1; this client adds its own, so drop /v1 from the \
         base URL"
    )]
    DoubledV1,
    #[error("{0}")]
    NoDestination(String),
    #[error("this path takes only POST")]
    PostOnly,
    #[error("the request's body stopped arriving for longer than `server.header_timeout`")]
    SlowBody,
    #[error("the request's body is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error(
        "once unpacked and parsed, this request needs more than all {} MiB of \
         `server.request_buffer_mib`; send smaller batches",
        .0 >> 20
    )]
    LargerThanBudget(usize),
    #[error("holdgate reads the request's JSON, so send it with {0}`Content-Encoding`")]
    Compressed(&'static str),
    #[error("holdgate takes OpenTelemetry traces only; send logs and metrics elsewhere")]
    OnlyTraces,
    #[error("holdgate does not carry WebSockets; use plain HTTP, or connect to the provider")]
    Upgrade,
    #[error("the call to provider `{provider}` failed: {cause}")]
    Provider { provider: String, cause: String },
    #[error("provider `{provider}` sent nothing within its `{limit}`")]
    Timeout { provider: String, limit: &'static str },
    #[error("holdgate cannot write its ledger, so it cannot record this; see its log")]
    Unrecorded,
    #[error("open requests fill holdgate's `server.request_buffer_mib`; try again shortly")]
    RequestBufferFull,
}

impl From<InvalidRequest> for Refusal {
    fn from(invalid: InvalidRequest) -> Self {
        Self::Invalid(invalid.to_string())
    }
}

impl Refusal {
    /// An exhausted budget is 402, as SDKs retry a 429.
    pub(crate) fn status_and_code(&self) -> (u16, &'static str) {
        match self {
            Self::Invalid(_) => (400, "invalid_request"),
            Self::Untranslatable { .. } => (400, "untranslatable"),
            Self::UnknownKey | Self::RetiredKey => (401, "invalid_api_key"),
            Self::SpendLimit { .. } => (402, "spend_limit_reached"),
            Self::JobCap(_) => (402, "job_cost_limit_reached"),
            Self::Budget { .. } => (402, "budget_reached"),
            Self::WebPage | Self::UnlistedOrigin => (403, "foreign_origin"),
            Self::NotAllowed(_) => (403, "route_not_allowed"),
            Self::OutsideV1 | Self::DoubledV1 | Self::OnlyTraces => (404, "unknown_path"),
            Self::NoDestination(_) => (404, "model_not_found"),
            Self::PostOnly => (405, "method_not_allowed"),
            Self::SlowBody => (408, "request_timeout"),
            Self::TooLarge(_) | Self::LargerThanBudget(_) => (413, "request_too_large"),
            Self::Compressed(_) => (415, "compressed_request"),
            Self::BadValue(_) => (422, "bad_value"),
            // Codex falls back to plain HTTP at once on this status, and retries on any other.
            Self::Upgrade => (426, "websocket_not_supported"),
            Self::RateLimited { .. } => (429, "rate_limit_exceeded"),
            Self::Reserved(_) => (429, "spend_reserved"),
            Self::Provider { .. } => (502, "provider_failed"),
            Self::Unrecorded => (503, "ledger_unavailable"),
            Self::RequestBufferFull => (503, "request_buffer_full"),
            Self::Timeout { .. } => (504, "provider_timeout"),
        }
    }

    pub(crate) fn response(&self, shape: ErrorShape) -> Response<String> {
        let (status, code) = self.status_and_code();
        let status_code = StatusCode::from_u16(status).unwrap_or_default();
        let mut reply = shape.response(status_code, code, &self.to_string());
        let headers = reply.headers_mut();
        if let Self::RateLimited { wait, .. } = self {
            let millis = wait.as_millis() as u64 + 1;
            headers.insert(RETRY_AFTER, millis.div_ceil(1000).into());
            headers.insert("retry-after-ms", millis.into());
        } else if matches!(self, Self::Reserved(_)) {
            // SDKs retry only twice, so a shorter wait would use that up within one open call.
            headers.insert(RETRY_AFTER, 2.into());
        } else if matches!(self, Self::RequestBufferFull) {
            headers.insert(RETRY_AFTER, 1.into());
            // The body may be unread, so the connection is not fit for another request.
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        } else if !matches!(status, 408 | 502..=504) {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        reply
    }
}
