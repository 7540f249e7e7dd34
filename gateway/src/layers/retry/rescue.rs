//! Where a request goes once a provider has refused it with 400, 404 or 422.
//!
//! The route's `fallback_on` may send it to the fallbacks. During a test, control answers what a
//! candidate refuses, so that users are not the ones who find out.

use std::sync::Arc;

use holdgate_config::FallbackCause;
use holdgate_ledger::AnsweredBy;
use holdgate_protocol::error::{says_prompt_is_too_long, says_sealed_state_is_foreign};
use http_body_util::Either;

use crate::itinerary::Itinerary;
use crate::relay::Reply;

fn says(refusal: &Reply, is_said_in: fn(&[u8]) -> bool) -> bool {
    let Either::Left(whole) = refusal.body() else { return false };
    is_said_in(&whole.clone().into_inner().unwrap_or_default())
}

pub(super) fn blames_sealed_state(refusal: &Reply) -> bool {
    says(refusal, says_sealed_state_is_foreign)
}

/// A request that a candidate refused, on its way to control.
#[derive(Clone, Copy)]
pub(super) struct Rescue {
    /// Control's place in the itinerary. The route's own fallbacks may stand before it.
    control: usize,
}

impl Rescue {
    /// Whether a failure at `place` leaves control still to be asked.
    pub(super) fn goes_on_after(self, place: usize) -> bool {
        place < self.control
    }

    pub(super) fn answered_at(self, place: usize) -> AnsweredBy {
        if place < self.control { AnsweredBy::Fallback } else { AnsweredBy::Control }
    }
}

/// Whether the route's `fallback_on` covers this refusal.
pub(super) fn falls_back_on(itinerary: &Itinerary, refusal: &Reply) -> bool {
    itinerary.fallback_on.contains(&FallbackCause::BadRequest)
        || (itinerary.fallback_on.contains(&FallbackCause::ContextLength)
            && says(refusal, says_prompt_is_too_long))
}

/// Adds control after the candidate: behind the fallbacks if they cover the refusal, as they
/// would after a promotion, and otherwise before them.
pub(super) fn add_control(itinerary: &mut Itinerary, fallbacks_cover_it: bool) -> Rescue {
    let place = if fallbacks_cover_it { itinerary.upstreams.len() } else { 1 };
    if let Some(control) = &itinerary.control
        && !itinerary.upstreams[..place].iter().any(|it| it.target == control.target)
    {
        let rest: Vec<_> = itinerary.upstreams.drain(place..).collect();
        itinerary.upstreams.push(Arc::clone(control));
        itinerary.upstreams.extend(rest.into_iter().filter(|it| it.target != control.target));
    } else {
        itinerary.upstreams.truncate(place);
    }
    Rescue { control: place }
}
