//! Where a client's path and query lie at a provider.

use std::borrow::Cow;

use holdgate_config::{Provider, Upstream};
use holdgate_protocol::path::is_under_a_deployment;
use http::Uri;
use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::headers::Trust;
use crate::path::{AzureCall, gemini_model_and_action, split_version};
use crate::refusal::Refusal;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What decides a request's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// A call to a model, at the client's path.
    AsAsked,
    /// A call in Gemini's own API, whose path names the model.
    Gemini,
    /// A translated call, at this path below `/v1/`.
    Translated(&'static str),
    /// Any other request, at the client's path.
    Unread,
}

/// The path and query at the provider, and whether that is in Gemini's own API.
pub(super) fn at_provider(
    upstream: &Upstream,
    head: &Parts,
    place: Place,
    trust: Trust<'_>,
) -> Result<(Uri, bool), Refusal> {
    let (provider, received) = (&*upstream.provider, &head.uri);
    let (version, rest) = split_version(received.path()).unwrap_or_default();
    if matches!(place, Place::AsAsked | Place::Unread)
        && provider.base_path == version
        && provider.query.is_none()
        && received.query().is_none()
        && received.host().is_none()
    {
        return Ok((received.clone(), version != "/v1"));
    }
    let (model, azure) = (upstream.target.split().1, head.extensions.get::<AzureCall>());
    let is_for_gemini = place == Place::Gemini || (place == Place::Unread && version != "/v1");
    let path = match place {
        Place::Gemini => {
            let (_, action) = gemini_model_and_action(received.path()).unwrap_or_default();
            let model =
                utf8_percent_encode(model.strip_prefix("models/").unwrap_or(model), SEGMENT);
            format!("{}/models/{model}:{action}", gemini_base(provider, version))
        }
        _ if is_for_gemini => gemini_base(provider, version) + rest,
        Place::Translated(path) => under_base(provider, model, &format!("/{path}"), azure)?,
        Place::AsAsked => under_base(provider, model, rest, azure)?,
        Place::Unread => under_base(
            provider,
            azure.and_then(|it| it.deployment.as_deref()).unwrap_or(model),
            rest,
            azure,
        )?,
    };
    let name = |pair: &str| pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
    let own = || provider.query.iter().flat_map(|query| query.split('&'));
    let asked = received.query().filter(|_| !matches!(place, Place::Translated(_)));
    let passed = asked.into_iter().flat_map(|query| query.split('&')).filter(|pair| {
        let passed = name(pair);
        let value = percent_decode_str(pair.split_once('=').unwrap_or_default().1);
        // Only Azure's dated API takes a version, and it has no `/v1` in its paths.
        let is_unwanted =
            (passed == "api-version" && azure.is_some() && provider.base_path.ends_with("/v1"))
                || (passed == "key" && is_for_gemini && provider.credential.is_some());
        !is_unwanted
            && !trust.withholds(&passed, &Cow::from(value))
            && own().all(|pair| name(pair) != passed)
    });
    let query = own().chain(passed).collect::<Vec<_>>().join("&");
    let mark = if query.is_empty() { "" } else { "?" };
    let uri = Uri::try_from(format!("{path}{mark}{query}"));
    Ok((
        uri.map_err(|_| Refusal::Invalid("the path and query are too long".into()))?,
        is_for_gemini,
    ))
}

/// Gemini's own API lies beside its Chat API. Much of it is only in `v1beta`, so that version is
/// used if either the client or the provider names it.
fn gemini_base(provider: &Provider, asked_version: &str) -> String {
    let base = provider.base_path.strip_suffix("/openai").unwrap_or(&provider.base_path);
    match base.strip_suffix("/v1") {
        Some(above) => format!("{above}{asked_version}"),
        None if base.is_empty() => asked_version.into(),
        None => base.into(),
    }
}

fn under_base(
    provider: &Provider,
    model: &str,
    rest: &str,
    azure: Option<&AzureCall>,
) -> Result<String, Refusal> {
    let base = match &*provider.base_path {
        // The base URL is the bare endpoint that the client itself was written for.
        "" | "/openai" if azure.is_some() && provider.is_azure() => "/openai/deployments/{model}",
        base => base,
    };
    let base = match base.split_once("/deployments/") {
        None => Cow::from(base),
        Some((above, _)) if !is_under_a_deployment(rest) => above.into(),
        Some(_) if model.starts_with('.') => {
            return Err(Refusal::Invalid("a deployment's name cannot start with `.`".into()));
        }
        Some(_) => base.replace("{model}", &utf8_percent_encode(model, SEGMENT).to_string()).into(),
    };
    Ok(format!("{base}{rest}"))
}

#[cfg(test)]
mod tests {
    use holdgate_config::ConfigFile;
    use holdgate_holdout::Target;

    use super::Place::{AsAsked, Gemini, Translated, Unread};
    use super::*;

    #[test]
    fn urls_follow_each_provider_s_form() {
        let dated = "http://h/openai/deployments/{model}?api-version=1";
        let (google, azure) =
            ("http://h/v1beta/openai", "/openai/deployments/d/embeddings?api-version=2");
        for (base, received, place, want) in [
            ("http://h/v1/", "/v1/messages?beta=true", AsAsked, "/v1/messages?beta=true"),
            ("http://h/v1", "/v1/messages?beta=true", Translated("responses"), "/v1/responses"),
            (google, "/v1/embeddings", AsAsked, "/v1beta/openai/embeddings"),
            (
                google,
                "/v1/models/r:countTokens?alt=sse",
                Gemini,
                "/v1beta/models/a%2Fb:countTokens?alt=sse",
            ),
            (google, "/v1beta/models", Unread, "/v1beta/models"),
            ("http://h", "/v1/files?key=k&a=1", Unread, "/files?a=1"),
            ("http://h/v1", azure, AsAsked, "/v1/embeddings"),
            ("http://x.services.ai.azure.com", azure, Unread, azure),
            (dated, azure, AsAsked, "/openai/deployments/a%2Fb/embeddings?api-version=1"),
            (dated, "/v1/responses", AsAsked, "/openai/responses?api-version=1"),
        ] {
            let file = ConfigFile::parse("f".as_ref(), &format!("providers.p.base_url = '{base}'"));
            let settings = file.unwrap().settings(&|_| None).unwrap();
            let keys = &Default::default();
            let trust = Trust { is_home: false, has_gateway_key: false, settings: &settings, keys };
            let mut head = http::Request::get(received).body(()).unwrap().into_parts().0;
            crate::path::normalise(&mut head);
            let upstream = settings.upstream(&Target::new("p/a/b")).unwrap();
            assert_eq!(at_provider(&upstream, &head, place, trust).unwrap().0, want);
        }
    }
}
