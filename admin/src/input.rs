//! Reads paths, queries and bodies, and refuses bad ones in the API's own error shape.

use std::ops::Range;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use holdgate_holdout::Span;
use holdgate_ledger::{Micros, now, timestamp};
use holdgate_reports::Window;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::IntoParams;

use crate::Admin;
use crate::error::ApiError;

/// The one variable of a path.
pub(crate) struct Name(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Self(name)).map_err(|it| ApiError::bad_value(it.body_text()))
    }
}

/// The two variables of a path.
pub(crate) struct Names(pub(crate) String, pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Names {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path((first, second))| Self(first, second))
            .map_err(|it| ApiError::bad_value(it.body_text()))
    }
}

/// A query, in which an empty value is the same as none.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Self::read(parts.uri.query().unwrap_or_default())
    }
}

impl<T: DeserializeOwned> Params<T> {
    pub(crate) fn read(query: &str) -> Result<Self, ApiError> {
        let given: Vec<_> = query
            .split('&')
            .filter(|pair| !matches!(pair.split_once('='), Some((_, ""))))
            .collect();
        let query = given.join("&");
        let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        let read = serde_path_to_error::deserialize(fields);
        read.map(Self).map_err(|it| ApiError::bad_value(format!("in the query, {it}")))
    }
}

/// JSON under any content type, as `curl -d` sends it. No body is the same as `{}`.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Admin> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, admin: &Admin) -> Result<Self, ApiError> {
        match json(request, admin).await? {
            object @ Value::Object(_) => typed(object).map(Self),
            _ => Err(ApiError::bad_value("the body must be a JSON object")),
        }
    }
}

/// A body that is one object, or a list of them.
pub(crate) struct List<T>(pub(crate) Vec<T>);

impl<T: DeserializeOwned> FromRequest<Admin> for List<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, admin: &Admin) -> Result<Self, ApiError> {
        match json(request, admin).await? {
            list @ Value::Array(_) => typed(list).map(Self),
            one => typed(one).map(|one| Self(vec![one])),
        }
    }
}

pub(crate) async fn whole_body(request: Request, admin: &Admin) -> Result<Bytes, ApiError> {
    let patience = admin.control.settings().server.header_timeout;
    tokio::time::timeout(patience, Bytes::from_request(request, admin))
        .await
        .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive"))?
        .map_err(|it| ApiError::new(it.status(), it.body_text()))
}

async fn json(request: Request, admin: &Admin) -> Result<Value, ApiError> {
    let bytes = whole_body(request, admin).await?;
    let text = if bytes.trim_ascii().is_empty() { &b"{}"[..] } else { &bytes };
    serde_json::from_slice(text)
        .map_err(|it| ApiError::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {it}")))
}

/// Deserialises `value`, with an error that names the key at fault.
pub(crate) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(ApiError::bad_value)
}

/// Parses an RFC 3339 time; a date or a month, which stands for its start in UTC; or an age such as
/// `30d`, which stands for that long before now.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let midnight = |day: &str| format!("{text}{day}T00:00:00Z").parse().ok();
    let age = || Some(timestamp(now() - text.parse::<Span>().ok()?.micros()));
    // A `+` that was not escaped in a URL arrives as a space.
    let exact = text.parse().or_else(|_| text.replace(' ', "+").parse()).ok();
    // A length of time may be written as 09:00:00, which here would be meant as a time of day.
    let age = || age().filter(|_| !text.contains(':'));
    exact.or_else(|| midnight("")).or_else(|| midnight("-01")).or_else(age).ok_or_else(|| {
        format!(
            "`{text}` is no time; write 2026-03-01, 2026-03, an age such as 30d, or with a zone: \
             2026-03-01T09:00:00+05:30"
        )
    })
}

/// From `since` up to, but not including, `until`.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct IntervalQuery {
    /// The start: an RFC 3339 time, a date or a month in UTC, or an age such as `30d`.
    since: Option<String>,
    /// The first time that is left out.
    until: Option<String>,
}

impl FromRequestParts<Admin> for Interval {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, ApiError> {
        let Params(IntervalQuery { since, until }) =
            Params::from_request_parts(parts, admin).await?;
        Self::new(since.as_deref(), until.as_deref())
    }
}

impl From<Interval> for Window {
    fn from(Interval { since, until }: Interval) -> Self {
        Self { since, until }
    }
}

impl Interval {
    pub(crate) fn new(since: Option<&str>, until: Option<&str>) -> Result<Self, ApiError> {
        let time =
            |text: Option<&str>| text.map(parse_time).transpose().map_err(ApiError::bad_value);
        let is_one_month = since == until && since.is_some_and(|it| it.len() == "2026-12".len());
        match (time(since)?, time(until)?) {
            _ if is_one_month => Err(ApiError::bad_value(
                "`until` is the first time that is left out, so give the month after `since`",
            )),
            (Some(since), Some(until)) if since > until => {
                Err(ApiError::bad_value("`since` is later than `until`"))
            }
            (since, until) => Ok(Self { since, until }),
        }
    }

    pub(crate) fn micros(self) -> Range<Micros> {
        let (since, until) = (self.since.unwrap_or_default(), self.until.unwrap_or(Timestamp::MAX));
        since.as_microsecond()..until.as_microsecond()
    }
}
