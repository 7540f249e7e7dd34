//! What a request's path asks the gateway to do.

use holdgate_protocol::path::{Routed, routed, stored_reply};
use http::Method;
use percent_encoding::percent_decode_str;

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
    /// The request goes where the `model` in its body says.
    Routed(Routed),
    /// The body is an application's own data, which must never pass through to a provider.
    Intake(Intake),
    Models,
    Model(String),
    /// The request goes to a provider unread. It may concern the stored reply with this id.
    PassThrough(Option<String>),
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
        if method == Method::POST
            && let Some(routed) = routed(&segments)
        {
            return Ok(Self::Routed(routed));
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
            _ => Self::PassThrough(stored_reply(&segments).map(Into::into)),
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
