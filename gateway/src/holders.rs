//! Stored replies, files and conversations exist at one provider, so a follow-up must go there.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use holdgate_config::{Route, Settings, Upstream};
use holdgate_holdout::Target;
use holdgate_ledger::Endpoint;
use memchr::memmem;
use quick_cache::sync::Cache;
use tokio::time::timeout;

use crate::request::JsonBody;
use crate::route::Itinerary;
use crate::server::Gateway;

const REMEMBERED_REPLIES: usize = 100_000;
const LONGEST_LOOKUP: Duration = Duration::from_secs(5);

/// The target behind each recent reply id. Older ones are in the ledger.
pub(crate) struct Holders(Cache<CompactString, CompactString>);

impl Holders {
    pub(crate) fn new() -> Self {
        Self(Cache::new(REMEMBERED_REPLIES))
    }

    pub(crate) fn note(&self, response_id: &str, target: &str) {
        self.0.insert(response_id.into(), target.into());
    }
}

/// Whether the request names something that the client stored with its own provider.
fn uses_client_s_storage(endpoint: Endpoint, body: &JsonBody) -> bool {
    let stored_fields: &[&str] = match endpoint {
        Endpoint::Responses => &["conversation", "prompt"],
        _ => &[],
    };
    let json = body.bytes();
    // Within a string these quotes would be escaped, so prose cannot match.
    let has = |name: &[u8], value_starts: &[&[u8]]| {
        memmem::find_iter(json, name).any(|at| {
            let value = json[at + name.len()..].trim_ascii_start().strip_prefix(b":");
            value.is_some_and(|value| {
                value_starts.iter().any(|it| value.trim_ascii_start().starts_with(it))
            })
        })
    };
    stored_fields.iter().any(|name| body.raw(name).is_some())
        || has(br#""file_id""#, &[br#""file"#, br#""assistant-"#])
        || has(br#""vector_store_ids""#, &[b"["])
        || has(br#""container""#, &[br#""cntr_"#, br#""container_"#])
}

impl Gateway {
    /// The upstream that gave the reply with this id.
    pub(crate) async fn holder(
        &self,
        settings: &Settings,
        response_id: &str,
    ) -> Option<Arc<Upstream>> {
        let target = match self.holders.0.get(response_id) {
            Some(target) => target,
            None => {
                let id = response_id.to_owned();
                let lookup = self.ledger.read(move |views| views.call_with_response(&id));
                timeout(LONGEST_LOOKUP, lookup).await.ok()?.ok()??.target
            }
        };
        settings.upstream(&Target::new(&target)).ok()
    }

    /// Keeps to the provider whose stored state the call needs. Returns whether that took the
    /// call away from its first choice.
    pub(crate) async fn follow_stored_state(
        &self,
        settings: &Settings,
        route: &Route,
        endpoint: Endpoint,
        body: &JsonBody,
        itinerary: &mut Itinerary,
    ) -> bool {
        let is_at = |upstream: &Upstream, holder: &Upstream| {
            Arc::ptr_eq(&upstream.provider, &holder.provider)
        };
        let previous = body.small_field("previous_response_id");
        let mut reachable = itinerary.upstreams.iter().chain(&itinerary.control);
        let holder = match previous.as_ref().and_then(|id| id.as_str()) {
            Some(id) => self.holder(settings, id).await.unwrap_or_else(|| Arc::clone(&route.home)),
            None if reachable.all(|it| is_at(it, &route.home)) => return false,
            None if uses_client_s_storage(endpoint, body) => Arc::clone(&route.home),
            None => return false,
        };
        let is_diverted = itinerary.upstreams.first().is_some_and(|first| !is_at(first, &holder));
        itinerary.upstreams.retain(|upstream| is_at(upstream, &holder));
        itinerary.control.take_if(|control| !is_at(control, &holder));
        itinerary.is_on_trial &= !is_diverted;
        if is_diverted {
            // The route's own targets come first, as they carry the edits that their models need.
            let same = route.upstreams().find(|it| it.target.model == holder.target.model);
            itinerary.upstreams.retain(|upstream| upstream.target.model != holder.target.model);
            itinerary.upstreams.insert(0, same.cloned().unwrap_or(holder));
        }
        is_diverted
    }
}
