//! The layer that makes each attempt's request ready for its upstream, translating it if the two
//! speak different APIs.

use std::future::ready;
use std::sync::Arc;

use holdgate_ledger::Ending;
use holdgate_tap::Watcher;
use smallvec::smallvec;
use tokio_util::either::Either;
use tower::service_fn;

use super::{Attempt, Attempted, Audience, Prepared, Stage, pass_on};
use crate::meter::{Meter, Watchers};
use crate::outgoing::{self, Unsent};
use crate::refusal::Refusal;

pub(super) fn layer<'a>(
    next: impl Stage<Prepared<'a>, Attempted, Unsent>,
) -> impl Stage<Attempt<'a>, Attempted, Unsent> {
    service_fn(move |mut attempt: Attempt<'a>| {
        match outgoing::prepare(&attempt.context, &attempt.leg, &mut attempt.payload) {
            Ok(outgoing) => {
                let Attempt { context, call, leg, audience, .. } = attempt;
                let (worker, settings) = (context.worker, Arc::clone(&context.routing.settings));
                let prepared =
                    Prepared { worker, settings, call, upstream: leg.upstream, outgoing, audience };
                Either::Left(pass_on(next, prepared))
            }
            Err(unsent) => {
                if let Unsent::Refused(refusal @ Refusal::Untranslatable { .. }) = &unsent {
                    record_for_a_test(attempt, refusal);
                }
                Either::Right(ready(Err(unsent)))
            }
        }
    })
}

/// A test counts a request that cannot be translated as one that the arm refused, at no cost.
fn record_for_a_test(attempt: Attempt<'_>, refusal: &Refusal) {
    let Attempt { context, call, leg, audience, .. } = attempt;
    let watchers: Watchers = match audience {
        Audience::Sender(receipt) => smallvec![Box::new(receipt) as Box<dyn Watcher>],
        _ if call.assignment.is_some_and(|it| it.arm.is_some()) => Watchers::new(),
        _ => return,
    };
    let (settings, api) = (Arc::clone(&context.routing.settings), call.api);
    let mut meter =
        Meter::new(Arc::clone(context.worker), settings, (call, api), leg.upstream, watchers);
    let error = refusal.response(holdgate_protocol::error::ErrorShape::OpenAi);
    meter.measured.status = Some(error.status().as_u16());
    meter.reader.document(error.body().as_bytes());
    meter.record(Ending::Failed);
}
