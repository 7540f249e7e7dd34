//! `[routes.NAME]`: what the file says of a route.

use holdgate_holdout::Target;
use http::HeaderName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSettings {
    pub model: Target,
    #[serde(default)]
    pub fallbacks: Vec<Target>,
    /// Further causes for a fallback, beyond a provider's outage or rate limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_on: Vec<FallbackCause>,
    pub task_from: Option<TaskFrom>,
}

impl RouteSettings {
    /// A route that only sends its calls to `model`.
    pub fn to(model: Target) -> Self {
        Self { model, fallbacks: Vec::new(), fallback_on: Vec::new(), task_from: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackCause {
    /// The prompt is too long for the model.
    ContextLength,
    /// The provider refused the request with 400, 404 or 422, for whatever reason.
    BadRequest,
}

/// Where a job's id is, for a client that cannot add our header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum TaskFrom {
    Header(HeaderName),
    /// A field of the body, then any fields within it.
    Body(Vec<String>),
}

impl From<TaskFrom> for String {
    fn from(place: TaskFrom) -> Self {
        match place {
            TaskFrom::Header(name) => format!("header:{name}"),
            TaskFrom::Body(fields) => format!("body:{}", fields.join(".")),
        }
    }
}

impl TryFrom<String> for TaskFrom {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORMS: &str = "`task_from` must be `header:NAME` or `body:FIELD`";
        // A task id is stored, so it must be neither a key nor a prompt.
        const PRIVATE: [&str; 10] = [
            "authorization",
            "x-api-key",
            "api-key",
            "proxy-authorization",
            "cookie",
            "messages",
            "input",
            "prompt",
            "system",
            "instructions",
        ];
        let (place, name) = text.split_once(':').ok_or(FORMS)?;
        let name = name.trim();
        match place.trim().to_lowercase().as_str() {
            _ if PRIVATE.contains(&name.to_lowercase().as_str()) => {
                Err("task ids are stored, so `task_from` cannot name a key or a prompt")
            }
            "header" => name.parse().map(Self::Header).map_err(|_| FORMS),
            "body" if !name.split('.').any(str::is_empty) => {
                Ok(Self::Body(name.split('.').map(String::from).collect()))
            }
            _ => Err(FORMS),
        }
    }
}
