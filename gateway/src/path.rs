//! What a request's path asks for, and where that is at a provider.

use std::borrow::Cow;

use holdgate_config::Provider;
use holdgate_ledger::Endpoint;
use http::{HeaderMap, Method, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::headers::Trust;
use crate::intake::Intake;
use crate::refusal::Refusal;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Azure's dated API keeps these under a deployment, and all else above it.
const UNDER_A_DEPLOYMENT: [&str; 5] =
    ["/chat/completions", "/completions", "/embeddings", "/audio/", "/images/"];

/// The shape of an error that the client's SDK understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    OpenAi,
    Anthropic,
}

impl Dialect {
    pub(crate) fn of(path: &str, headers: &HeaderMap) -> Self {
        let is_anthropic =
            path.starts_with("/v1/messages") || headers.contains_key("anthropic-version");
        if is_anthropic { Self::Anthropic } else { Self::OpenAi }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Goes where the body's `model` says. Metered, unless the endpoint is [`Endpoint::Other`].
    Routed(Endpoint),
    /// An application's own data, which must never pass through to a provider.
    Intake(Intake),
    Models,
    Model(String),
    /// Concerns the stored reply with this id.
    Stored(String),
    PassThrough,
}

impl Purpose {
    /// Reads the path as a lenient provider would, so that no spelling slips past the meter.
    pub(crate) fn of(method: &Method, path: &str) -> Result<Self, Refusal> {
        let rest = path.strip_prefix("/v1/").ok_or(Refusal::OutsideV1)?;
        let rest = percent_decode_str(rest).decode_utf8_lossy();
        let segments: smallvec::SmallVec<[&str; 4]> =
            rest.split(['/', '\\']).filter(|segment| !segment.is_empty()).collect();
        if segments.iter().any(|segment| matches!(segment.split(';').next(), Some("." | ".."))) {
            return Err(Refusal::Invalid("the path holds a `.` or `..` segment".into()));
        }
        let is = |name: &str| {
            let (mut wanted, mut given) = (name.split('/'), segments.iter());
            wanted.all(|it| given.next().is_some_and(|segment| segment.eq_ignore_ascii_case(it)))
                && given.next().is_none()
        };
        let routed = [
            ("chat/completions", Endpoint::Chat),
            ("responses", Endpoint::Responses),
            ("messages", Endpoint::Messages),
            ("embeddings", Endpoint::Embeddings),
            ("completions", Endpoint::Completions),
            ("responses/compact", Endpoint::Responses),
            ("responses/input_tokens", Endpoint::Other),
            ("messages/count_tokens", Endpoint::Other),
        ];
        if method == Method::POST
            && let Some((_, endpoint)) = routed.into_iter().find(|(name, _)| is(name))
        {
            return Ok(Self::Routed(endpoint));
        }
        Ok(match segments[..] {
            ["v1", ..] => return Err(Refusal::DoubledV1),
            ["outcomes" | "costs" | "traces" | "assignments"] if method != Method::POST => {
                return Err(Refusal::PostOnly);
            }
            ["outcomes"] => Self::Intake(Intake::Outcomes),
            ["costs"] => Self::Intake(Intake::Costs),
            ["traces"] => Self::Intake(Intake::Traces),
            ["assignments"] => Self::Intake(Intake::Assignments),
            // An exporter that is given our address sends these too, and they may hold prompts.
            ["logs" | "metrics"] => return Err(Refusal::OnlyTraces),
            ["models"] if method == Method::GET => Self::Models,
            ["models", ..] if method == Method::GET => Self::Model(segments[1..].join("/")),
            ["responses", id, ..] | ["chat", "completions", id, ..] => Self::Stored(id.into()),
            _ => Self::PassThrough,
        })
    }
}

/// The path and query at `provider`.
pub(crate) fn at_provider(
    provider: &Provider,
    model: &str,
    asked: &Uri,
    trust: Trust<'_>,
) -> Result<Uri, Refusal> {
    if provider.base_path == "/v1"
        && provider.query.is_none()
        && asked.query().is_none()
        && asked.host().is_none()
    {
        return Ok(asked.clone());
    }
    let rest = asked.path().strip_prefix("/v1").unwrap_or_default();
    let base = match provider.base_path.split_once("/deployments/") {
        None => Cow::from(&provider.base_path),
        Some((above, _)) if !UNDER_A_DEPLOYMENT.iter().any(|it| rest.starts_with(it)) => {
            above.into()
        }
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
    let passed = asked.query().into_iter().flat_map(|query| query.split('&')).filter(|pair| {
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
    fn every_spelling_of_a_metered_path_is_metered() {
        for path in ["/v1/chat/completions/", "/v1//chat/completions", "/v1/Chat/%63ompletions"] {
            let purpose = Purpose::of(&Method::POST, path).unwrap();
            assert_eq!(purpose, Purpose::Routed(Endpoint::Chat), "{path}");
        }
        for path in ["/v1/files/../chat/completions", "/v1/%2e%2e/admin", "/v1/v1/messages", "/x"] {
            assert!(Purpose::of(&Method::POST, path).is_err(), "{path}");
        }
    }

    #[test]
    fn urls_follow_each_provider_s_form() {
        let dated = "http://h/openai/deployments/{model}?api-version=1";
        for (base, asked, is_home, want) in [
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
            let url = at_provider(&settings.providers["p"], "a/b", &asked.parse().unwrap(), trust);
            assert_eq!(url.unwrap(), want);
        }
    }
}
