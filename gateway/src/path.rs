//! What a request's path asks the gateway to do.

use std::borrow::Cow;

use holdgate_protocol::path::unrouted::Unrouted;
use holdgate_protocol::path::{Routed, azure_call, gemini_call, routed, stored_reply};
use http::Method;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use crate::refusal::Refusal;

/// The kinds of report that an application can post to the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intake {
    Outcomes,
    Costs,
    Traces,
    Assignments,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The request goes where its model says.
    Routed(Routed),
    /// The body is an application's own data, which must never pass through to a provider.
    Intake(Intake),
    Models,
    Model(String),
    /// The request goes to a provider as it is.
    PassThrough(Unread),
}

/// What the path alone says of a request that passes through.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Unread {
    /// The id of the stored reply that the path names, if it names one.
    pub(crate) stored_reply: Option<String>,
    /// What its reply may say about cost.
    pub(crate) kind: Option<Unrouted>,
}

/// Marks a request from a client that was written for Azure, with the deployment that its path named.
#[derive(Clone, Debug)]
pub(crate) struct AzureCall {
    pub(crate) deployment: Option<String>,
}

/// Rewrites Azure's and Google's paths for OpenAI's APIs as OpenAI's own, so that nothing further
/// on needs to know them.
pub(crate) fn normalise(head: &mut Parts) {
    let path = head.uri.path();
    let (azure, rest) = match azure_call(path) {
        Some((name, rest)) => {
            (Some(AzureCall { deployment: name.map(|it| decoded(it).into()) }), rest)
        }
        None => match path.strip_prefix("/v1beta/openai").filter(|rest| rest.starts_with('/')) {
            Some(rest) => (None, rest),
            None => return,
        },
    };
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut parts = head.uri.clone().into_parts();
    parts.path_and_query = format!("/v1{rest}{query}").parse().ok().or(parts.path_and_query);
    if let Ok(uri) = parts.try_into() {
        head.uri = uri;
        azure.into_iter().for_each(|azure| _ = head.extensions.insert(azure));
    }
}

fn decoded(path: &str) -> Cow<'_, str> {
    percent_decode_str(path).decode_utf8_lossy()
}

fn segments_of(path: &str) -> SmallVec<[&str; 4]> {
    path.split(['/', '\\']).filter(|segment| !segment.is_empty()).collect()
}

/// The version that a path begins with, and the rest of it from the next `/` on.
pub(crate) fn split_version(path: &str) -> Option<(&str, &str)> {
    let versions = ["/v1", "/v1beta"].into_iter();
    versions.filter_map(|it| Some((it, path.strip_prefix(it)?))).find(|it| it.1.starts_with('/'))
}

/// The model and the action of a call in Gemini's own API.
pub(crate) fn gemini_model_and_action(path: &str) -> Option<(String, String)> {
    let rest = decoded(split_version(path)?.1);
    gemini_call(&segments_of(&rest)).map(|(model, action)| (model, action.into()))
}

impl Purpose {
    /// Reads the path as a lenient provider would, so that no spelling slips past the meter.
    pub(crate) fn of(method: &Method, path: &str) -> Result<Self, Refusal> {
        let (version, rest) = split_version(path).ok_or(Refusal::OutsideV1)?;
        let rest = decoded(rest);
        let segments = segments_of(&rest);
        if segments.iter().any(|segment| matches!(segment.split(';').next(), Some("." | ".."))) {
            return Err(Refusal::Invalid("the path holds a `.` or `..` segment".into()));
        }
        if method == Method::POST
            && let Some(routed) = routed(&segments)
        {
            return Ok(Self::Routed(routed));
        }
        Ok(match segments[..] {
            ["v1" | "v1beta", ..] => return Err(Refusal::DoubledV1),
            _ if version != "/v1" => Self::PassThrough(Unread::default()),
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
            _ => Self::PassThrough(Unread {
                stored_reply: stored_reply(&segments).map(Into::into),
                kind: Unrouted::of(method, &segments),
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use holdgate_protocol::Api;

    use super::*;

    #[test]
    fn every_spelling_of_a_metered_path_is_metered() {
        for path in ["/v1/chat/completions/", "/v1//chat/completions", "/v1/Chat/%63ompletions"] {
            let purpose = Purpose::of(&Method::POST, path).unwrap();
            assert_eq!(purpose, Purpose::Routed(Routed::Metered(Api::Chat)), "{path}");
        }
        for path in ["/v1/files/../chat/completions", "/v1/%2e%2e/admin", "/v1/v1/messages", "/x"] {
            assert!(Purpose::of(&Method::POST, path).is_err(), "{path}");
        }
    }
}
