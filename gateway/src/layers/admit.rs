//! The layers that stop a call which is over a limit before any provider sees it, and reserve the
//! likely cost of one that is not.

use std::future::ready;

use holdgate_pricing::Usd;
use tokio_util::either::Either;
use tower::service_fn;

use super::{CallRequest, Forwarding, Stage, Upload, pass_on};
use crate::admission::{check_access, check_rate, reserve_spend};
use crate::call::PendingCall;
use crate::forecast::Forecast;
use crate::meter::Metering;
use crate::outgoing::Payload;
use crate::refusal::Refusal;

/// Admits a call whose target is known.
pub(super) fn layer<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<CallRequest<'a, Forwarding>> {
    guarded(next, |request| {
        check_access(&request.context, &request.call)?;
        reserve(request)?;
        check_rate(&request.context)
    })
}

/// Admits a request that passes through, before anything of it is read. One that collects earlier
/// work passes a spent limit, as that work is paid for and could otherwise never be metered.
pub(super) fn unread<'a>(
    next: impl Stage<CallRequest<'a, Upload>>,
) -> impl Stage<CallRequest<'a, Upload>> {
    guarded(next, |CallRequest { context, call, plan }| {
        check_access(context, call)?;
        if !plan.unread.kind.as_ref().is_some_and(|kind| kind.collects()) {
            reserve_spend(context, call, |_| Usd::ZERO)?;
        }
        check_rate(context)
    })
}

/// Reserves for a request that [`unread`] has admitted, if it has turned out to name a model.
pub(super) fn once_read<'a>(
    next: impl Stage<CallRequest<'a, Forwarding>>,
) -> impl Stage<CallRequest<'a, Forwarding>> {
    guarded(next, |request| if request.plan.upload.is_some() { reserve(request) } else { Ok(()) })
}

fn guarded<R: Send>(
    next: impl Stage<R>,
    check: impl Fn(&mut R) -> Result<(), Refusal> + Copy + Send,
) -> impl Stage<R> {
    service_fn(move |mut request: R| match check(&mut request) {
        Ok(()) => Either::Left(pass_on(next, request)),
        Err(refusal) => Either::Right(ready(Err(refusal))),
    })
}

fn reserve(request: &mut CallRequest<'_, Forwarding>) -> Result<(), Refusal> {
    let CallRequest { context, call, plan } = request;
    let estimate = |call: &PendingCall| {
        let (settings, tally) = (context.settings(), context.worker.gateway.ledger.tally());
        let forecast = |target| Forecast::new(settings, tally, target, call.started);
        let first = plan.itinerary.upstreams.first()?;
        match &plan.payload {
            Payload::Json(asked) => {
                let (bytes, most) = (asked.body.bytes().len(), most_output(plan));
                call.api.map(|_| forecast(&first.target.model).to_reserve(bytes, most))
            }
            _ => {
                let model = plan.metering.as_ref()?.unrouted.as_ref()?.model.as_ref()?;
                let target = format!("{}/{model}", first.provider.name);
                Some(forecast(&target).to_reserve_for_upload(plan.upload.as_ref()?.len()))
            }
        }
    };
    let reservation = reserve_spend(context, call, |call| estimate(call).unwrap_or_default())?;
    if reservation.is_some() {
        let most_output = most_output(plan);
        Metering::amend(&mut plan.metering, |it| {
            (it.reservation, it.most_output) = (reservation, most_output);
        });
    }
    Ok(())
}

fn most_output(plan: &Forwarding) -> Option<u64> {
    let Payload::Json(asked) = &plan.payload else { return None };
    asked.routed.most_output(&asked.body)
}
