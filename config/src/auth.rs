//! How a provider's key is presented to it.

use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::Deserialize;

/// The header that carries a provider's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    Bearer,
    XApiKey,
    ApiKey,
}

impl Auth {
    /// The header that presents `key`, unless no header can carry it.
    pub fn header(self, key: &str) -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = match self {
            Self::Bearer => (AUTHORIZATION, format!("Bearer {key}")),
            Self::XApiKey => (HeaderName::from_static("x-api-key"), key.into()),
            Self::ApiKey => (HeaderName::from_static("api-key"), key.into()),
        };
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((name, value))
    }
}
