//! The one shape of every error.

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use holdgate_ledger::LedgerError;
use holdgate_registry::ControlError;
use holdgate_shadow::ReviewError;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub code: String,
    pub message: String,
}

#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    code: Option<&'static str>,
    message: String,
}

/// Goes with an error's response, so that a page can show it in place of the JSON.
#[derive(Clone)]
pub(crate) struct Explanation(pub(crate) String);

pub(crate) type Answer<T> = Result<Json<T>, ApiError>;

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, code: None, message: message.to_string() }
    }

    pub(crate) fn forbidden(code: &'static str, message: &str) -> Self {
        Self { code: Some(code), ..Self::new(StatusCode::FORBIDDEN, message) }
    }

    pub(crate) fn bad_value(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}; {hint}", self.message), ..self }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    fn code(&self) -> &'static str {
        if let Some(code) = self.code {
            return code;
        }
        match self.status {
            StatusCode::UNAUTHORIZED => "invalid_token",
            StatusCode::NOT_FOUND => "not_found",
            StatusCode::METHOD_NOT_ALLOWED => "method_not_allowed",
            StatusCode::REQUEST_TIMEOUT => "request_timeout",
            StatusCode::CONFLICT => "wrong_state",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::UNPROCESSABLE_ENTITY => "bad_value",
            StatusCode::TOO_MANY_REQUESTS => "too_many_guesses",
            StatusCode::SERVICE_UNAVAILABLE => "ledger_unavailable",
            _ => "invalid_request",
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let explanation = Extension(Explanation(self.message.clone()));
        let error = Problem { code: self.code().into(), message: self.message };
        let mut response = (self.status, explanation, Json(ErrorBody { error })).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(RETRY_AFTER, crate::guesses::PERIOD.as_secs().into());
        }
        response
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let status = match error {
            ControlError::NotFound(_) => StatusCode::NOT_FOUND,
            ControlError::WrongState(_)
            | ControlError::Config(_)
            | ControlError::Ledger(LedgerError::ShortenedMeanwhile) => StatusCode::CONFLICT,
            ControlError::BadValue(_) | ControlError::Ledger(LedgerError::NoRecord(_)) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            ControlError::Ledger(LedgerError::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            ControlError::Ledger(_) | ControlError::Unreadable(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        ControlError::from(error).into()
    }
}

impl From<ReviewError> for ApiError {
    fn from(error: ReviewError) -> Self {
        match error {
            ReviewError::Ledger(error) => error.into(),
            ReviewError::UnknownPair(..) => Self::not_found(error),
            _ => Self::new(StatusCode::CONFLICT, error),
        }
    }
}

pub(crate) fn unknown_path() -> ApiError {
    ApiError::not_found(
        "this is holdgate's admin listener, and it has no such path; /api/openapi.json lists them",
    )
}

pub(crate) async fn wrong_method(method: Method) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path does not take {method}"))
}
