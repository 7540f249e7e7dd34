//! Where a request goes once a provider has refused it with 400, 404 or 422.
//!
//! The route's `fallback_on` may send it to the fallbacks. During a test, control answers what a
//! candidate refuses, so that users are not the ones who find out.

use std::sync::Arc;

use holdgate_config::FallbackCause;
use holdgate_ledger::AnsweredBy;
use http_body_util::Either;
use memchr::memmem;

use crate::Reply;
use crate::route::Itinerary;

/// How providers say that a prompt is too long, in a code or in a message.
const TOO_LONG: [&str; 6] = [
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "exceed_context_size_error",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
];

fn says_too_long(refusal: &Reply) -> bool {
    let Either::Left(whole) = refusal.body() else { return false };
    let body = whole.clone().into_inner().unwrap_or_default().to_ascii_lowercase();
    TOO_LONG.iter().any(|words| memmem::find(&body, words.as_bytes()).is_some())
}

/// A request that a candidate refused, on its way to control.
#[derive(Clone, Copy)]
pub(crate) struct Rescue {
    /// Control's place in the itinerary. The route's own fallbacks may stand before it.
    control: usize,
}

impl Rescue {
    /// Whether a failure at `place` leaves control still to be asked.
    pub(crate) fn goes_on_after(self, place: usize) -> bool {
        place < self.control
    }

    pub(crate) fn answered_at(self, place: usize) -> AnsweredBy {
        if place < self.control { AnsweredBy::Fallback } else { AnsweredBy::Control }
    }
}

impl Itinerary {
    /// Whether the route's `fallback_on` covers this refusal.
    pub(crate) fn falls_back_on(&self, refusal: &Reply) -> bool {
        self.fallback_on.contains(&FallbackCause::BadRequest)
            || (self.fallback_on.contains(&FallbackCause::ContextLength) && says_too_long(refusal))
    }

    /// Adds control after the candidate: behind the fallbacks if they cover the refusal, as they
    /// would after a promotion, and otherwise before them.
    pub(crate) fn rescue(&mut self, fallbacks_cover_it: bool) -> Rescue {
        let place = if fallbacks_cover_it { self.upstreams.len() } else { 1 };
        if let Some(control) = &self.control
            && !self.upstreams[..place].iter().any(|it| it.target == control.target)
        {
            let rest: Vec<_> = self.upstreams.drain(place..).collect();
            self.upstreams.push(Arc::clone(control));
            self.upstreams.extend(rest.into_iter().filter(|it| it.target != control.target));
        } else {
            self.upstreams.truncate(place);
        }
        Rescue { control: place }
    }
}
