//! What the paths below `/v1/` mean in the providers' APIs. A path is given as its segments.

pub mod unrouted;

use crate::api::Api;
use crate::request::RequestBody;

/// Azure's dated API keeps these paths under a deployment, and all others above it.
const UNDER_A_DEPLOYMENT: [&str; 5] =
    ["/chat/completions", "/completions", "/embeddings", "/audio/", "/images/"];

/// A request that goes where the `model` in its body says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routed {
    Metered(Api),
    /// The request is not metered, as when it counts tokens.
    Free(Api),
}

impl Routed {
    /// The API to meter the reply by.
    pub fn api(self) -> Option<Api> {
        match self {
            Self::Metered(api) => Some(api),
            Self::Free(_) => None,
        }
    }

    /// The API that the request is written in.
    pub fn spoken(self) -> Api {
        let (Self::Metered(api) | Self::Free(api)) = self;
        api
    }

    /// The most output tokens that the request allows, over all the choices that it asks for.
    pub fn most_output(self, body: &RequestBody) -> Option<u64> {
        if !self.spoken().generates_text() {
            return Some(0);
        }
        let gemini = body.get("generationConfig").object();
        let limits = ["max_completion_tokens", "max_tokens", "max_output_tokens"];
        let mut limits =
            limits.map(|it| body.get(it)).into_iter().chain([gemini.get("maxOutputTokens")]);
        Some(limits.find_map(|it| it.as_u64())?.saturating_mul(body.choices()))
    }

    /// Whether the provider will answer at once, and go on working until a poll shows the usage.
    pub fn runs_in_background(self, body: &RequestBody) -> bool {
        self == Self::Metered(Api::Responses) && body.get("background").is_true()
    }

    /// Whether the reply may state a usage although no API meters it, as Gemini's embeddings do.
    pub fn may_state_usage(self) -> bool {
        self == Self::Free(Api::Gemini)
    }
}

/// Says whether a POST to this path is routed. Case is ignored, as a lenient provider ignores it.
pub fn routed(segments: &[&str]) -> Option<Routed> {
    let is = |name: &&str| {
        let (mut wanted, mut given) = (name.split('/'), segments.iter());
        wanted.all(|it| given.next().is_some_and(|segment| segment.eq_ignore_ascii_case(it)))
            && given.next().is_none()
    };
    let mut apis = Api::ALL.iter().filter(|api| !api.names_model_in_path());
    apis.find_map(|&api| routed_in(api, is)).or_else(|| {
        let (_, action) = gemini_call(segments)?;
        routed_in(Api::Gemini, |name| name.eq_ignore_ascii_case(action))
    })
}

fn routed_in(api: Api, is: impl Fn(&&str) -> bool) -> Option<Routed> {
    match api.spec().paths.iter().any(&is) {
        true => Some(Routed::Metered(api)),
        false => api.spec().free_paths.iter().any(is).then_some(Routed::Free(api)),
    }
}

/// The model and the action in a path such as `models/MODEL:generateContent`. The model may be
/// `provider/model`, with or without `models/` in front, as SDKs leave that out before a slash.
pub fn gemini_call<'a>(segments: &[&'a str]) -> Option<(String, &'a str)> {
    let (last, above) = segments.split_last()?;
    let (model, action) = last.rsplit_once(':')?;
    // Vertex AI's models and tuned ones have resource names of their own, and pass through unread.
    if matches!(above, ["projects" | "publishers" | "tunedModels", ..]) {
        return None;
    }
    let above = above.strip_prefix(&["models"]).unwrap_or(above);
    Some(([above, &[model]].concat().join("/"), action))
}

/// Whether a path asks for a stream, as Gemini's do.
pub fn asks_for_a_stream(path: &str) -> bool {
    path.ends_with(":streamGenerateContent")
}

/// Splits a path of an `AzureOpenAI` client into its deployment, if it names one, and what follows
/// `/v1` in OpenAI's own form. The client's endpoint may end in `/v1` or not.
pub fn azure_call(path: &str) -> Option<(Option<&str>, &str)> {
    let below_v1 = path.strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
    let rest = match below_v1.unwrap_or(path).strip_prefix("/openai") {
        Some(rest) if rest.starts_with("/v1/") => rest.get(3..)?,
        Some(rest) => rest,
        None => below_v1.filter(|rest| rest.starts_with("/deployments/"))?,
    };
    let deployment = rest.strip_prefix("/deployments/").and_then(|rest| {
        // A deployment may be written as `provider/model`, so its end is found by what follows it.
        let ends = UNDER_A_DEPLOYMENT.iter().chain(&["/responses"]).filter_map(|it| rest.find(it));
        rest.split_at_checked(ends.min().or_else(|| rest.find('/'))?)
    });
    match deployment {
        Some((name, rest)) => Some((Some(name), rest)),
        None => rest.starts_with('/').then_some((None, rest)),
    }
}

/// The id of the stored reply that a path reads, cancels or deletes.
pub fn stored_reply<'a>(segments: &[&'a str]) -> Option<&'a str> {
    match segments {
        ["responses", id, ..] | ["chat", "completions", id, ..] => Some(id),
        _ => None,
    }
}

/// Whether Azure's dated API serves this path, given without its `/v1`, under a deployment.
pub fn is_under_a_deployment(path: &str) -> bool {
    UNDER_A_DEPLOYMENT.iter().any(|it| path.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_api_is_listed_in_its_place_and_found_by_its_own_path() {
        for (place, &api) in Api::ALL.iter().enumerate() {
            assert_eq!(api as usize, place);
            let head = api.request_head().unwrap();
            let segments: Vec<_> = head.uri.path().split('/').skip(2).collect();
            assert_eq!(routed(&segments), Some(Routed::Metered(api)));
            assert_eq!(serde_json::json!(api), api.name());
        }
    }

    #[test]
    fn every_form_of_azure_s_paths_is_known() {
        for (path, want) in [
            ("/openai/deployments/d/chat/completions", Some((Some("d"), "/chat/completions"))),
            ("/v1/openai/deployments/p/m/embeddings", Some((Some("p/m"), "/embeddings"))),
            ("/v1/deployments/d/audio/speech", Some((Some("d"), "/audio/speech"))),
            ("/openai/responses", Some((None, "/responses"))),
            ("/v1/openai/v1/responses", Some((None, "/responses"))),
            ("/v1/chat/completions", None),
            ("/openaiish/x", None),
        ] {
            assert_eq!(azure_call(path), want, "{path}");
        }
    }
}
