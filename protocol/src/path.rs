//! What the paths below `/v1/` mean in the providers' APIs. A path is given as its segments.

use crate::api::Api;

/// Azure's dated API keeps these paths under a deployment, and all others above it.
const UNDER_A_DEPLOYMENT: [&str; 5] =
    ["/chat/completions", "/completions", "/embeddings", "/audio/", "/images/"];

/// A request that goes where the `model` in its body says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routed {
    Metered(Api),
    /// The request costs nothing, as when it counts tokens.
    Free,
}

impl Routed {
    /// The API to meter the reply by.
    pub fn api(self) -> Option<Api> {
        match self {
            Self::Metered(api) => Some(api),
            Self::Free => None,
        }
    }
}

/// Says whether a POST to this path is routed. Case is ignored, as a lenient provider ignores it.
pub fn routed(segments: &[&str]) -> Option<Routed> {
    let is = |name: &&str| {
        let (mut wanted, mut given) = (name.split('/'), segments.iter());
        wanted.all(|it| given.next().is_some_and(|segment| segment.eq_ignore_ascii_case(it)))
            && given.next().is_none()
    };
    Api::ALL.iter().find_map(|&api| match api.spec().paths.iter().any(is) {
        true => Some(Routed::Metered(api)),
        false => api.spec().free_paths.iter().any(is).then_some(Routed::Free),
    })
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
        }
    }
}
