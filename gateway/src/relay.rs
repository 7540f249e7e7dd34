//! Carries a provider's reply to the client, metering it on the way.

mod document;
mod events;
mod redact;
#[cfg(test)]
mod tests;
mod transfer;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use compact_str::ToCompactString;
use holdgate_config::Provider;
use holdgate_ledger::{Ending, Endpoint};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{Request, Response, Version};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use tower::ServiceExt;
use tower_http::decompression::Decompression;

use self::document::Document;
use self::events::Events;
pub(crate) use self::redact::shows_a_secret;
use self::transfer::{Break, Transfer};
use crate::meter::{Meter, Reading};
use crate::refusal::Refusal;
use crate::upstream::UpstreamBody;
use crate::{BoxError, Reply, headers};

/// How long to wait for usage after a client left with its whole answer.
const USAGE_GRACE: Duration = Duration::from_secs(2);

type Source = UnsyncBoxBody<Bytes, BoxError>;

/// How a reply's bytes are read, and when they are let through.
enum Format {
    Events(Events),
    Document(Document),
    Opaque,
}

/// What a format lets through.
#[derive(Default)]
struct Released {
    bytes: Bytes,
    /// The client will take these bytes as the end of the reply.
    is_last: bool,
}

impl Format {
    /// Takes from `buffer` what may go to the client; with `is_end`, all of it.
    fn release(
        &mut self,
        buffer: &mut BytesMut,
        is_end: bool,
        reading: &mut Reading,
        provider: &Provider,
    ) -> Released {
        match self {
            Self::Events(events) => events.release(buffer, is_end, reading, provider),
            Self::Document(document) => document.release(buffer, is_end, reading, provider),
            Self::Opaque => Released { bytes: buffer.split().freeze(), is_last: false },
        }
    }
}

async fn decompressed(reply: Response<UpstreamBody>) -> Response<Source> {
    let mut reply = Some(reply);
    let give = tower::service_fn(move |_: Request<()>| std::future::ready(reply.take().ok_or(())));
    let decoded = Decompression::new(give).oneshot(Request::new(())).await;
    decoded.map(|reply| reply.map(BodyExt::boxed_unsync)).unwrap_or_default()
}

/// Waits for the whole of a reply that is no stream, so that its cost can go in a header.
pub(crate) async fn start(
    reply: Response<UpstreamBody>,
    mut meter: Box<Meter>,
    hides_usage: bool,
) -> Result<Reply, Refusal> {
    let has_length =
        [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|it| reply.headers().contains_key(it));
    let is_framed = has_length || reply.version() == Version::HTTP_2;
    let is_empty = reply.body().size_hint().exact() == Some(0);
    let (mut head, source) = match reply.headers().contains_key(CONTENT_ENCODING) {
        true => Box::pin(decompressed(reply)).await.into_parts(),
        false => reply.map(|body| body.boxed_unsync()).into_parts(),
    };
    headers::for_client(&mut head.headers, &meter.provider);
    head.version = Version::default();
    let media_type = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|it| it.as_bytes().split(|byte| *byte == b';').next());
    let is_stream =
        media_type.is_some_and(|it| it.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"));
    let is_readable =
        head.headers.get(CONTENT_ENCODING).is_none_or(|encoding| encoding == "identity");
    let is_error = head.status.as_u16() >= 300;
    let format = match meter.call.endpoint {
        _ if is_error => Format::Document(Document::new(true)),
        _ if !is_readable => Format::Opaque,
        Endpoint::Other => Format::Opaque,
        _ if is_stream => Format::Events(Events::new(hides_usage)),
        _ => Format::Document(Document::new(false)),
    };
    if !is_error {
        meter.call.streamed = is_stream;
    }
    if !matches!(format, Format::Opaque) {
        head.headers.remove(CONTENT_LENGTH);
    }
    // The server never polls a body that it knows to be empty, which would read as a hang-up.
    let is_awaited = is_empty || matches!(format, Format::Document(_));
    let mut transfer = Transfer::new(source, format, meter, is_framed);
    if is_awaited {
        poll_fn(|cx| transfer.poll_ready(cx)).await;
        let provider = || transfer.meter.provider.name.clone();
        match transfer.outcome() {
            None => {}
            Some(Ok(())) => {
                if let Some(cost) = transfer.meter.recorded().and_then(|cost| cost.known()) {
                    headers::set(&mut head.headers, headers::COST, &cost.to_compact_string());
                }
                return Ok(Reply::from_parts(head, Either::Left(Full::new(transfer.take_ready()))));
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

pub(crate) struct Relay {
    /// `None` only while it is dropped.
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
        gateway.listener.tasks().spawn_on(finishing, &runtime);
    }
}
