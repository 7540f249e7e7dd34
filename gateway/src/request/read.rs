//! Reads a request's body whole, within its limits of size and time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::handler::Asked;
use crate::refusal::Refusal;
use crate::request_buffer::Share;

/// A declared length is only a claim, so it reserves no more than this.
const MOST_RESERVED: usize = 1 << 20;

/// hyper gives a frame that has arrived only on the poll after it is asked, so a timer is set no sooner.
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

impl Asked<'_> {
    pub(crate) async fn read_body(
        &self,
        headers: &HeaderMap,
        mut body: Incoming,
        most_bytes: usize,
        share: &mut Share<'_>,
    ) -> Result<Bytes, Refusal> {
        let server = &self.routing.settings.server;
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refusal::Compressed);
        }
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
            share.grow(data.len(), declared, server.request_buffer_bytes)?;
            if whole.is_empty() {
                if body.is_end_stream() {
                    only_piece = Some(data);
                    break;
                }
                whole.reserve(declared.min(MOST_RESERVED));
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
