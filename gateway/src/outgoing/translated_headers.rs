//! The headers of a request that goes out in another API than its provider's or its client's usual one.

use holdgate_config::{Auth, Provider};
use holdgate_protocol::{Api, Vendor};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::headers::{CREDENTIALS, GOOGLE_KEY};
use crate::refusal::Refusal;

/// Headers that begin with these are about the client's API, and could change what the provider does.
const OF_THE_CLIENT_S_API: [&str; 5] =
    ["anthropic-", "openai-beta", "x-openai-", "x-codex-", "x-claude-"];

/// How the keys of each vendor begin.
const KEY_PREFIXES: [(&str, Vendor); 4] = [
    ("sk-ant-", Vendor::Anthropic),
    ("sk-proj-", Vendor::OpenAi),
    ("sk-svcacct-", Vendor::OpenAi),
    ("AIza", Vendor::Google),
];

/// Refuses to hand one vendor a client's key that is plainly for another. A proxy may want any key.
pub(super) fn check_key(headers: &HeaderMap, provider: &Provider) -> Result<(), Refusal> {
    let values = || CREDENTIALS.into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
    let is_sent =
        |prefix| values().flat_map(str::split_whitespace).any(|it| it.starts_with(prefix));
    let is_checked =
        provider.credential.is_none() && !matches!(provider.vendor, Vendor::Other | Vendor::Local);
    match is_checked
        && KEY_PREFIXES.iter().any(|&(prefix, owner)| owner != provider.vendor && is_sent(prefix))
    {
        true => Err(Refusal::Invalid(format!(
            "this call goes to `{0}`, but its key is another vendor's, so it was not sent; set `providers.{0}.api_key_env`",
            provider.name
        ))),
        false => Ok(()),
    }
}

/// Removes every credential, and returns the key in the first.
fn take_key(headers: &mut HeaderMap) -> Option<String> {
    let values = CREDENTIALS.map(|name| headers.remove(name));
    let value = values.iter().flatten().next()?.to_str().ok()?;
    let bearer = value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Some(bearer.map_or(value, |(_, key)| key.trim()).into())
}

pub(super) fn rewrite(headers: &mut HeaderMap, api: Api, provider: &Provider) {
    let is_foreign = |name: &str| OF_THE_CLIENT_S_API.iter().any(|start| name.starts_with(start));
    let foreign: Vec<_> =
        headers.keys().filter(|name| is_foreign(name.as_str())).cloned().collect();
    foreign.into_iter().for_each(|name| _ = headers.remove(name));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for &(name, value) in api.headers() {
        headers.insert(name, HeaderValue::from_static(value));
    }
    // The client's SDK put its key where its own vendor wants it.
    if provider.credential.is_none() {
        let key = take_key(headers);
        headers.extend(key.and_then(|key| provider.auth.header(&key)));
    }
}

/// Google takes its key as a bearer token in Chat, but reads that as OAuth in its own API.
pub(super) fn move_key_for_gemini(headers: &mut HeaderMap, provider: &Provider) {
    let is_misplaced = provider.vendor == Vendor::Google && provider.auth == Auth::Bearer;
    if is_misplaced
        && provider.credential.is_some()
        && let Some(Ok(mut key)) = take_key(headers).map(HeaderValue::try_from)
    {
        key.set_sensitive(true);
        headers.insert(GOOGLE_KEY, key);
    }
}
