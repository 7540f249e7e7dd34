//! Checks for the kinds of value that several tables share.

use std::time::Duration;

use holdgate_holdout::Span;
use http::Uri;

use crate::source::{ConfigError, Source};

/// A timeout's value, which must be above zero.
pub(crate) fn timeout(
    source: &Source,
    keys: &[&str],
    given: Option<Span>,
    default_seconds: u32,
) -> Result<Duration, ConfigError> {
    match given.unwrap_or(Span::from_secs(default_seconds)).duration() {
        Duration::ZERO => Err(source.error(keys, "a timeout must be longer than 0s")),
        duration => Ok(duration),
    }
}

/// Parses an `http` or `https` URL with a host, and no password or fragment.
pub(crate) fn web_url(text: &str) -> Option<Uri> {
    let url: Uri = text.trim().parse().ok()?;
    let authority = url.authority()?;
    let has_valid_port = authority.as_str() == authority.host() || authority.port_u16().is_some();
    let is_usable = matches!(url.scheme_str()?, "http" | "https")
        && !authority.host().is_empty()
        && has_valid_port
        && !authority.as_str().contains('@')
        && !text.contains('#');
    is_usable.then_some(url)
}
