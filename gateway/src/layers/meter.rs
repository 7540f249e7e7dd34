//! The layer that starts a meter for each attempt, and offers the attempt to the taps.

use std::sync::Arc;

use holdgate_config::Judge;
use holdgate_tap::{CallStart, Mirrored, Watcher};
use http::Response;
use http_body::Body;
use http_body_util::Either;
use smallvec::smallvec;
use tower::service_fn;

use super::{Attempted, Audience, Outbound, Prepared, Stage, pass_on};
use crate::meter::{Meter, Watchers};
use crate::outgoing::{Outgoing, Unsent};
use crate::upstream::{SendError, UpstreamBody};

pub(super) fn layer<'a, S>(next: S) -> impl Stage<Prepared<'a>, Attempted, Unsent>
where
    S: for<'b> Stage<Outbound<'b>, Response<UpstreamBody>, SendError>,
{
    service_fn(move |attempt: Prepared<'a>| {
        let watchers = watchers_of(&attempt);
        let Prepared { worker, settings, call, upstream, outgoing, audience } = attempt;
        let Outgoing { mut request, metered_as, asks_for_a_stream, most_tokens, delivery } =
            outgoing;
        let id = call.id;
        let mut meter =
            Meter::new(Arc::clone(worker), settings, (call, metered_as), upstream, watchers);
        meter.metering = match audience {
            Audience::Nobody { metering, upload } => {
                upload.into_iter().for_each(|it| *request.body_mut() = Either::Left(it.into()));
                metering
            }
            Audience::Taps { metering, .. } => metering,
            Audience::Sender(_) => None,
        };
        meter.reply_id = delivery.reply_id();
        meter.measured.streamed = asks_for_a_stream;
        meter.measured.most_tokens = most_tokens;
        meter.measured.request_bytes = request.body().size_hint().lower();
        async move {
            let (provider, was_sent) = (&meter.upstream.provider, &mut meter.measured.was_sent);
            let outbound =
                Outbound { pool: &worker.pool, provider, request: &mut request, was_sent };
            let sent = pass_on(next, outbound).await;
            match &sent {
                Ok(reply) => meter.measured.status = Some(reply.status().as_u16()),
                Err(error) => {
                    tracing::warn!(provider = meter.provider().name, call = %id, "{error}");
                    meter.record(error.ending());
                }
            }
            Ok(Attempted { sent, meter, delivery })
        }
    })
}

fn watchers_of(attempt: &Prepared<'_>) -> Watchers {
    match &attempt.audience {
        Audience::Nobody { .. } => Watchers::new(),
        Audience::Sender(receipt) => smallvec![Box::new(receipt.clone()) as Box<dyn Watcher>],
        Audience::Taps { body, judge, mirror, head, has_gateway_key, .. } => {
            let mirrored =
                mirror.as_ref().map(|(it, home)| Mirrored::new(it, head, home, *has_gateway_key));
            offer_to_taps(attempt, body, judge.as_ref(), mirrored)
        }
    }
}

fn offer_to_taps(
    attempt: &Prepared<'_>,
    body: &[u8],
    judge: Option<&Arc<Judge>>,
    mirrored: Option<Mirrored<'_>>,
) -> Watchers {
    let call = &attempt.call;
    let mut start = CallStart::new(call.id, &call.labels, &attempt.upstream.target.model, body);
    start.started = call.started;
    start.api = call.api;
    start.route = call.route.as_deref();
    start.assignment = call.assignment;
    start.is_fallback = call.is_fallback;
    start.streamed = attempt.outgoing.asks_for_a_stream;
    start.judge = judge;
    start.mirrored = mirrored;
    start.request_bytes = attempt.outgoing.request.body().size_hint().lower();
    attempt.worker.gateway.taps.load().iter().filter_map(|tap| tap.begin(&start)).collect()
}
