//! Which headers cross the gateway, in each direction.

use std::time::Duration;

use holdgate_config::{KeyDigest, Keyring, Provider, SESSION_COOKIE, Settings};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONNECTION};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use smallvec::SmallVec;

use crate::redact::shows_a_secret;

pub(crate) const OWN: &str = "x-holdgate-";
pub(crate) const TASK: HeaderName = HeaderName::from_static("x-holdgate-task");
pub(crate) const CALL: HeaderName = HeaderName::from_static("x-holdgate-call");
pub(crate) const TARGET: HeaderName = HeaderName::from_static("x-holdgate-target");
pub(crate) const ARM: HeaderName = HeaderName::from_static("x-holdgate-arm");
pub(crate) const COST: HeaderName = HeaderName::from_static("x-holdgate-cost");
pub(crate) const API: HeaderName = HeaderName::from_static("x-holdgate-api");
pub(crate) const DROPPED: HeaderName = HeaderName::from_static("x-holdgate-dropped");
pub(crate) const ESTIMATED: HeaderName = HeaderName::from_static("x-holdgate-estimated");
pub(crate) const GOOGLE_KEY: HeaderName = HeaderName::from_static("x-goog-api-key");
pub(crate) const CREDENTIALS: [HeaderName; 4] = [
    AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("api-key"),
    GOOGLE_KEY,
];

/// Returns a test for the headers that concern only one hop (RFC 9110, section 7.6.1) or only
/// holdgate.
fn stops_here(all: &HeaderMap) -> impl Fn(&str) -> bool {
    let values = all.get_all(CONNECTION).into_iter();
    let listed: SmallVec<[&[u8]; 2]> =
        values.flat_map(|it| it.as_bytes().split(|byte| *byte == b',')).collect();
    move |name| {
        matches!(
            name,
            "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade"
        ) || name.starts_with("proxy-")
            || name.starts_with(OWN)
            || listed.iter().any(|it| it.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    }
}

/// What of a client's identity a provider may see.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trust<'a> {
    /// Whether the client was set up for this provider.
    pub(crate) is_home: bool,
    /// Whether the client's key is one of holdgate's own.
    pub(crate) has_gateway_key: bool,
    pub(crate) settings: &'a Settings,
    pub(crate) keys: &'a Keyring,
}

impl Trust<'_> {
    /// Whether a header or query parameter holds a credential that is not for this provider.
    pub(crate) fn withholds(self, name: &str, value: &[u8]) -> bool {
        let is_ours = || self.keys.find(&KeyDigest::presented(value)).is_some();
        // Browsers send a host's cookies to all of its ports, the dashboard's login among them.
        if name == "cookie" && memchr::memmem::find(value, SESSION_COOKIE.as_bytes()).is_some() {
            return true;
        }
        match self.is_home {
            true => self.has_gateway_key && names_a_secret(name) && is_ours(),
            false => {
                names_a_secret(name) || matches!(name, "openai-organization" | "openai-project")
            }
        }
    }
}

fn names_a_secret(name: &str) -> bool {
    ["key", "token", "secret", "auth", "cookie"].iter().any(|word| name.contains(word))
}

pub(crate) fn for_provider(
    received: &HeaderMap,
    provider: &Provider,
    trust: Trust<'_>,
) -> HeaderMap {
    let keeps_key = provider.credential.is_none() && !trust.has_gateway_key;
    let mut headers = HeaderMap::with_capacity(received.len() + 2);
    let stops_here = stops_here(received);
    for (name, value) in received {
        let text = name.as_str();
        let is_dropped = stops_here(text)
            || matches!(text, "host" | "content-length" | "expect" | "accept-encoding")
            // A provider that sees a page's origin takes the call for that page's own.
            || (text == "origin" && !trust.settings.server.allowed_origins.is_empty())
            || (!keeps_key && CREDENTIALS.contains(name))
            || trust.withholds(text, value.as_bytes());
        if !is_dropped {
            headers.append(name, value.clone());
        }
    }
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.extend(provider.credential.clone());
    headers
}

pub(crate) fn for_client(headers: &mut HeaderMap, provider: &Provider) {
    let stops_here = stops_here(headers);
    let is_dropped = move |(name, value): &(&HeaderName, &HeaderValue)| {
        stops_here(name.as_str())
            // These speak of the provider's own host.
            || matches!(name.as_str(), "alt-svc" | "strict-transport-security")
            || shows_a_secret(value.as_bytes(), provider)
    };
    let dropped: SmallVec<[HeaderName; 4]> =
        headers.iter().filter(is_dropped).map(|(name, _)| name.clone()).collect();
    dropped.into_iter().for_each(|name| _ = headers.remove(name));
}

/// How long a provider's reply asks its client to wait.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_the_date = || {
        let date = rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some(date.duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0);
    let seconds = seconds.or_else(|| number("retry-after")).or_else(until_the_date);
    Duration::try_from_secs_f64(seconds?).ok()
}

/// Sets a header, unless `text` is something that no header can carry.
pub(crate) fn set(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    if let Ok(value) = HeaderValue::from_bytes(text.as_bytes()) {
        headers.insert(name, value);
    }
}
