//! Where a client's path and query lie at a provider.

use std::borrow::Cow;

use holdgate_config::Provider;
use holdgate_protocol::path::is_under_a_deployment;
use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::headers::Trust;
use crate::refusal::Refusal;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The path and query at `provider`.
pub(super) fn at_provider(
    provider: &Provider,
    model: &str,
    received: &Uri,
    trust: Trust<'_>,
) -> Result<Uri, Refusal> {
    if provider.base_path == "/v1"
        && provider.query.is_none()
        && received.query().is_none()
        && received.host().is_none()
    {
        return Ok(received.clone());
    }
    let rest = received.path().strip_prefix("/v1").unwrap_or_default();
    let base = match provider.base_path.split_once("/deployments/") {
        None => Cow::from(&provider.base_path),
        Some((above, _)) if !is_under_a_deployment(rest) => above.into(),
        Some(_) if model.starts_with('.') => {
            return Err(Refusal::Invalid("a deployment's name cannot start with `.`".into()));
        }
        Some(_) => provider
            .base_path
            .replace("{model}", &utf8_percent_encode(model, SEGMENT).to_string())
            .into(),
    };
    let name = |pair: &str| pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
    let own = || provider.query.iter().flat_map(|query| query.split('&'));
    let passed = received.query().into_iter().flat_map(|query| query.split('&')).filter(|pair| {
        let passed = name(pair);
        let value = percent_decode_str(pair.split_once('=').unwrap_or_default().1);
        !trust.withholds(&passed, &Cow::from(value)) && own().all(|pair| name(pair) != passed)
    });
    let query = own().chain(passed).collect::<Vec<_>>().join("&");
    let mark = if query.is_empty() { "" } else { "?" };
    Uri::try_from(format!("{base}{rest}{mark}{query}"))
        .map_err(|_| Refusal::Invalid("the path and query are too long".into()))
}

#[cfg(test)]
mod tests {
    use holdgate_config::ConfigFile;

    use super::*;

    #[test]
    fn urls_follow_each_provider_s_form() {
        let dated = "http://h/openai/deployments/{model}?api-version=1";
        for (base, received, is_home, want) in [
            ("http://h/v1/", "/v1/messages?beta=true", true, "/v1/messages?beta=true"),
            ("http://h/v1beta/openai", "/v1/embeddings", true, "/v1beta/openai/embeddings"),
            ("http://h", "/v1/files?key=k&a=1", false, "/files?a=1"),
            (
                dated,
                "/v1/embeddings?api-version=2",
                true,
                "/openai/deployments/a%2Fb/embeddings?api-version=1",
            ),
            (dated, "/v1/responses", true, "/openai/responses?api-version=1"),
        ] {
            let file = ConfigFile::parse("f".as_ref(), &format!("providers.p.base_url = '{base}'"));
            let settings = file.unwrap().settings(&|_| None).unwrap();
            let trust = Trust { is_home, has_gateway_key: false, settings: &settings };
            let url =
                at_provider(&settings.providers["p"], "a/b", &received.parse().unwrap(), trust);
            assert_eq!(url.unwrap(), want);
        }
    }
}
