//! Carries a provider's reply to the client, metering it on the way.
//!
//! `transfer` pulls the bytes, and `format` decides when they may go on: a document once it is
//! whole, and a stream event by event. `delivery` translates them if the client needs that.

mod delivery;
mod format;
mod overflow;
mod transfer;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use compact_str::ToCompactString;
use holdgate_ledger::Ending;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderValue, Request, Response, Version};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Either, Full};
use serde_json::Value;
use tower::ServiceExt;
use tower_http::decompression::Decompression;

pub(crate) use self::delivery::{Delivery, Rewrite};
use self::format::Format;
use self::transfer::{Break, Source, Transfer};
use crate::headers;
use crate::meter::{Meter, leading_back};
use crate::refusal::Refusal;
use crate::upstream::{SendError, UpstreamBody};

/// How long to wait for usage after a client left with its whole answer.
const USAGE_GRACE: Duration = Duration::from_secs(2);

/// What a client gets: a body that is whole, or one that is still coming from the provider.
pub(crate) type Reply = Response<Either<Full<Bytes>, Relay>>;

pub(crate) fn whole_reply(response: Response<impl Into<Bytes>>) -> Reply {
    response.map(|body| Either::Left(Full::new(body.into())))
}

pub(crate) fn json_reply(body: &Value) -> Reply {
    let mut reply = whole_reply(Response::new(body.to_string()));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

async fn decompressed(reply: Response<UpstreamBody>) -> Response<Source> {
    let mut reply = Some(reply);
    let give = tower::service_fn(move |_: Request<()>| std::future::ready(reply.take().ok_or(())));
    let decoded = Decompression::new(give).oneshot(Request::new(())).await;
    decoded.map(|reply| reply.map(BodyExt::boxed_unsync)).unwrap_or_default()
}

/// Makes the client's reply from the provider's. It waits for the whole of a reply that is not a
/// stream, so that the cost can go in a header.
pub(crate) async fn start(
    sent: Result<Response<UpstreamBody>, SendError>,
    mut meter: Box<Meter>,
    delivery: Delivery,
) -> Result<Reply, Refusal> {
    let reply = match sent {
        Ok(reply) => reply,
        Err(error) => {
            if let Some(confirmation) = meter.confirmation() {
                // The provider's failure is what the client must hear, whatever the disk says.
                _ = confirmation.await;
            }
            return Err(error.refusal(meter.provider()));
        }
    };
    let has_length =
        [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|it| reply.headers().contains_key(it));
    let is_framed = has_length || reply.version() == Version::HTTP_2;
    let is_empty = reply.body().size_hint().exact() == Some(0);
    let (mut head, mut source) = match reply.headers().contains_key(CONTENT_ENCODING) {
        true => Box::pin(decompressed(reply)).await.into_parts(),
        false => reply.map(|body| body.boxed_unsync()).into_parts(),
    };
    headers::for_client(&mut head.headers, meter.provider());
    head.version = Version::default();
    let media_type = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|it| it.as_bytes().split(|byte| *byte == b';').next());
    let mut is_stream =
        media_type.is_some_and(|it| it.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"));
    if delivery.looks_for_an_overflow && is_stream && head.status.is_success() {
        source = Box::pin(overflow::as_a_refusal(&mut head, source)).await;
        is_stream = head.status.is_success();
        meter.measured.status = Some(head.status.as_u16());
    }
    let is_readable =
        head.headers.get(CONTENT_ENCODING).is_none_or(|encoding| encoding == "identity");
    let is_error = head.status.as_u16() >= 300;
    let results_origin =
        (!is_error && is_readable).then(|| meter.read_unrouted(is_stream)).flatten();
    let format = if is_error || results_origin.is_some() {
        Format::document(is_error)
    } else if !is_readable || !meter.is_metered() {
        Format::Opaque
    } else if is_stream {
        Format::events(delivery.hides_usage)
    } else {
        Format::document(false)
    };
    if !is_error {
        meter.measured.streamed = is_stream;
    }
    let rewrite = delivery.begin(&mut head, is_stream);
    let is_translated = rewrite.as_ref().is_some_and(Rewrite::is_a_translation);
    if is_translated || !matches!(format, Format::Opaque) {
        head.headers.remove(CONTENT_LENGTH);
    }
    // The server never polls a body that it knows to be empty, which would read as a hang-up.
    let is_awaited =
        is_empty || matches!(format, Format::Document(_)) || (is_translated && !is_stream);
    let rewrite = rewrite.filter(|_| is_translated || !matches!(format, Format::Opaque));
    let mut transfer = Transfer::new(source, format, meter, is_framed);
    transfer.rewrite = rewrite;
    if is_awaited {
        poll_fn(|cx| transfer.poll_ready(cx)).await;
        let provider = || transfer.meter.provider().name.clone();
        match transfer.outcome() {
            None => {}
            Some(Ok(())) => {
                let failure = transfer.rewrite.as_ref().and_then(Rewrite::failure_status);
                head.status = failure.filter(|_| !is_stream).unwrap_or(head.status);
                if let Some(cost) = transfer.meter.recorded().and_then(|cost| cost.known()) {
                    headers::set(&mut head.headers, headers::COST, &cost.to_compact_string());
                }
                let body = transfer.take_ready();
                let body = match &results_origin {
                    Some(origin) => leading_back(body, origin),
                    None => body,
                };
                return Ok(Reply::from_parts(head, Either::Left(Full::new(body))));
            }
            Some(Err(Break::Unconfirmed)) => return Err(Refusal::Unrecorded),
            Some(Err(Break::Idle)) => {
                return Err(Refusal::Timeout { provider: provider(), limit: "idle_timeout" });
            }
            Some(Err(cut @ Break::Cut)) => {
                return Err(Refusal::Provider { provider: provider(), cause: cut.to_string() });
            }
        }
    }
    Ok(Reply::from_parts(
        head,
        Either::Right(Relay { transfer: Some(Box::new(transfer)), has_flushed: false }),
    ))
}

/// A body that is passed on as it comes from the provider.
pub(crate) struct Relay {
    /// This is `None` only while the relay is being dropped.
    transfer: Option<Box<Transfer>>,
    has_flushed: bool,
}

impl Body for Relay {
    type Data = Bytes;
    type Error = Break;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Break>>> {
        let Self { transfer: Some(transfer), has_flushed } = self.get_mut() else {
            return Poll::Ready(None);
        };
        std::task::ready!(transfer.poll_ready(cx));
        match (transfer.take_ready(), transfer.outcome()) {
            (bytes, _) if !bytes.is_empty() => Poll::Ready(Some(Ok(Frame::data(bytes)))),
            // The server discards what it has not yet written when a body fails.
            (_, Some(Err(_))) if !std::mem::replace(has_flushed, true) => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            (_, outcome) => Poll::Ready(outcome.and_then(Result::err).map(Err)),
        }
    }
}

impl Drop for Relay {
    /// Many clients stop at the finish reason, one event before the usage that prices the call.
    fn drop(&mut self) {
        let Some(mut transfer) = self.transfer.take().filter(|it| it.lacks_only_usage()) else {
            return;
        };
        let (Ok(runtime), gateway) =
            (tokio::runtime::Handle::try_current(), transfer.meter.worker.gateway.clone())
        else {
            return;
        };
        let finishing = async move {
            let reading = async {
                while transfer.meter.recorded().is_none() {
                    poll_fn(|cx| transfer.poll_ready(cx)).await;
                    transfer.take_ready();
                }
            };
            _ = tokio::time::timeout(USAGE_GRACE, reading).await;
            transfer.meter.record(Ending::ClientLeft);
        };
        gateway.listener.spawn_on(finishing, &runtime);
    }
}
