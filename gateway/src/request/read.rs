//! Reads a request's body whole, within its limits of size and time.

use std::sync::atomic::Ordering;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::handler::Asked;
use crate::refusal::Refusal;
use crate::request_buffer::Share;

/// A declared length is only a claim, so it reserves no more than this.
const MOST_RESERVED: usize = 1 << 20;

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
        while let Some(frame) =
            timeout(server.header_timeout, body.frame()).await.or(Err(Refusal::SlowBody))?
        {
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
