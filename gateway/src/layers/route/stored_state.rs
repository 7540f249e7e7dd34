//! Stored replies, items, files and conversations exist at one provider, so a follow-up must go there.

use std::sync::Arc;

use holdgate_config::{Route, Upstream};
use holdgate_holdout::Target;
use holdgate_protocol::sealed::{Seal, needed_item};
use holdgate_protocol::{Api, RequestBody};

use crate::context::RequestContext;
use crate::itinerary::Itinerary;

/// Narrows `itinerary` to the provider whose stored state the call needs. Returns whether that took
/// the call away from its first choice.
pub(super) async fn follow(
    context: &RequestContext<'_>,
    route: &Route,
    api: Api,
    body: &RequestBody,
    itinerary: &mut Itinerary,
) -> bool {
    let is_at =
        |upstream: &Upstream, holder: &Upstream| Arc::ptr_eq(&upstream.provider, &holder.provider);
    let affinity = &context.worker.gateway.affinity;
    let mut reachable = itinerary.upstreams.iter().chain(&itinerary.control);
    let item = api.stores_replies().then(|| needed_item(body)).flatten();
    let holder = match (body.previous_reply(), item) {
        (Some(id), _) => affinity
            .upstream_of(context.settings(), &id)
            .await
            .unwrap_or_else(|| Arc::clone(&route.home)),
        (None, Some((item, seal))) => {
            let maker = context.worker.gateway.origins.maker_of(item);
            let remembered =
                maker.and_then(|it| context.settings().upstream(&Target::new(&it.target)).ok());
            let has_the_seal =
                |it: &&Arc<Upstream>| Some(Seal::new(&it.provider.name, api)) == seal;
            remembered.unwrap_or_else(|| {
                route.upstreams().find(has_the_seal).unwrap_or(&route.home).clone()
            })
        }
        _ if reachable.all(|it| is_at(it, &route.home)) => return false,
        _ if body.uses_client_storage(Some(api)) => Arc::clone(&route.home),
        _ => return false,
    };
    let is_diverted = itinerary.upstreams.first().is_some_and(|first| !is_at(first, &holder));
    itinerary.upstreams.retain(|upstream| is_at(upstream, &holder));
    itinerary.control.take_if(|control| !is_at(control, &holder));
    itinerary.last_resort.take_if(|last| !is_at(last, &holder));
    itinerary.is_on_trial &= !is_diverted;
    if is_diverted {
        // The route's own targets come first, as they carry the edits that their models need.
        let same = route.upstreams().find(|it| it.target.model == holder.target.model);
        itinerary.upstreams.retain(|upstream| upstream.target.model != holder.target.model);
        itinerary.upstreams.insert(0, same.cloned().unwrap_or(holder));
    }
    is_diverted
}
