//! Replies that take time, as a load test asks for them in `mock_pace`.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use http_body_util::combinators::BoxBody;
use hyper::body::Frame;
use serde::Deserialize;
use serde_json::Value;

use super::call::Call;
use super::output::{HttpReply, Refusal, chunk_events, event_stream};
use super::state::State;

/// Events with no gap between them go out in writes of about this size.
const WRITE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Pace {
    latency_ms: u32,
    extra_events: usize,
    event_gap_ms: u32,
    until_hangup: bool,
}

struct CountedOnHangup {
    state: Arc<State>,
    model: String,
}

impl Drop for CountedOnHangup {
    fn drop(&mut self) {
        self.state.count_abandoned(&self.model);
    }
}

async fn pause(milliseconds: u32) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds.into())).await;
    }
}

impl Pace {
    pub(super) fn asked_by(request: &Value) -> Result<Self, Refusal> {
        let pace = request.get("mock_pace").map_or(Ok(Self::default()), Self::deserialize);
        pace.map_err(|error| Refusal::bad_request(format!("`mock_pace`: {error}")))
    }

    pub(super) async fn wait(self) {
        pause(self.latency_ms).await;
    }

    pub(super) fn shapes_a_stream(self) -> bool {
        self.extra_events > 0 || self.until_hangup
    }

    /// Also counts the call.
    pub(super) fn stream(self, chunks: &[Value], state: &Arc<State>, call: &Call<'_>) -> HttpReply {
        let mut events = chunk_events(chunks).map(Bytes::from);
        let opening = events.next().unwrap_or_default();
        let per_write = if self.event_gap_ms > 0 { 1 } else { WRITE_BYTES / opening.len().max(1) };
        let (per_write, repeated) = (per_write.max(1), opening.clone());
        let extra = stream::iter((0..self.extra_events).step_by(per_write)).then(move |sent| {
            let write = Bytes::from(repeated.repeat(per_write.min(self.extra_events - sent)));
            async move {
                pause(self.event_gap_ms).await;
                write
            }
        });
        let start = stream::iter([opening]).chain(extra);
        let frame = |bytes| Ok(Frame::data(bytes));
        if !self.until_hangup {
            state.count(call.model, call.tokens);
            let whole = start.chain(stream::iter(events.collect::<Vec<_>>()));
            return event_stream(BoxBody::new(StreamBody::new(whole.map(frame))));
        }
        let counted = CountedOnHangup { state: Arc::clone(state), model: call.model.into() };
        let silence = stream::poll_fn(move |_| {
            let _held_by_the_body = &counted;
            Poll::Pending
        });
        event_stream(BoxBody::new(StreamBody::new(start.chain(silence).map(frame))))
    }
}
