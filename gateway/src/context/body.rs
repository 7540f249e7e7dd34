//! Reads a request's body whole, within its limits of size and time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::CONTENT_ENCODING;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::RequestContext;
use crate::memory::Reservation;
use crate::refusal::Refusal;

/// A declared length is only a claim, so no more than this is allocated for it in advance.
const MOST_PREALLOCATED: usize = 1 << 20;

/// hyper gives a frame that has arrived only on the poll after it is asked, so a timer is set no
/// sooner.
async fn next_frame(
    body: &mut Incoming,
    patience: Duration,
) -> Result<Option<hyper::Result<Frame<Bytes>>>, Refusal> {
    let mut is_asked = false;
    let at_hand = poll_fn(|cx| match Pin::new(&mut *body).poll_frame(cx) {
        Poll::Pending if !std::mem::replace(&mut is_asked, true) => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        polled => Poll::Ready(polled),
    });
    match at_hand.await {
        Poll::Ready(frame) => Ok(frame),
        Poll::Pending => Box::pin(timeout(patience, body.frame())).await.or(Err(Refusal::SlowBody)),
    }
}

impl RequestContext<'_> {
    /// Refuses a compressed body, where the gateway would have to read it as JSON.
    pub(crate) fn require_plain_body(&self) -> Result<(), Refusal> {
        match self.head.headers.get(CONTENT_ENCODING) {
            Some(encoding) if encoding != "identity" => Err(Refusal::Compressed("no ")),
            _ => Ok(()),
        }
    }

    /// Reads the body, and adds its bytes to `reservation` as they arrive.
    pub(crate) async fn read_body(
        &self,
        mut body: Incoming,
        most_bytes: usize,
        reservation: &mut Reservation,
    ) -> Result<Bytes, Refusal> {
        let server = &self.routing.settings.server;
        let most_bytes = most_bytes.min(server.request_buffer_bytes);
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > most_bytes {
            return Err(Refusal::TooLarge(most_bytes));
        }
        let (mut whole, mut only_piece) = (BytesMut::new(), None);
        while let Some(frame) = next_frame(&mut body, server.header_timeout).await? {
            let frame =
                frame.map_err(|_| Refusal::Invalid("the request's body was cut short".into()))?;
            let Ok(data) = frame.into_data() else { continue };
            if whole.len() + data.len() > most_bytes {
                return Err(Refusal::TooLarge(most_bytes));
            }
            reservation.grow_towards(data.len(), declared)?;
            if whole.is_empty() {
                if body.is_end_stream() {
                    only_piece = Some(data);
                    break;
                }
                whole.reserve(declared.min(MOST_PREALLOCATED));
            }
            whole.extend_from_slice(&data);
            if body.is_end_stream() {
                break;
            }
        }
        self.is_body_read.store(true, Ordering::Relaxed);
        Ok(only_piece.unwrap_or_else(|| whole.freeze()))
    }
}
