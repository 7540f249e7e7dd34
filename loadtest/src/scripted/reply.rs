//! The script of one reply.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;

/// A status, headers and a list of steps, which are played in the order they were added.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) framing: Framing,
    pub(super) before_headers: Vec<Step>,
    pub(super) body: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Chunked,
    /// `None` announces the true length.
    Length(Option<usize>),
    UntilClose,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Send(Bytes),
    Pause(Duration),
    WaitFor(Arc<Notify>),
    Stall,
    Close,
    Reset,
}

impl Reply {
    /// A chunked reply with no headers and no steps.
    pub fn new(status: u16) -> Self {
        let framing = Framing::Chunked;
        Self { status, headers: Vec::new(), framing, before_headers: Vec::new(), body: Vec::new() }
    }

    /// `text` as it is, with a content length.
    pub fn json(status: u16, text: impl ToString) -> Self {
        let reply = Self::new(status).header("content-type", "application/json");
        reply.content_length().bytes(text.to_string())
    }

    /// An event stream with one chunk for each piece. No `data:` or blank line is added.
    pub fn sse(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let reply = Self::new(200).header("content-type", "text/event-stream");
        pieces.into_iter().fold(reply, Self::bytes)
    }

    /// Closes the connection without sending a byte.
    pub fn close_without_reply() -> Self {
        Self::new(200).step_before_headers(Step::Close)
    }

    /// Keeps the connection open and never sends a byte.
    pub fn never() -> Self {
        Self::new(200).step_before_headers(Step::Stall)
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header, unchecked. `connection: close` is honoured.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn chunked(self) -> Self {
        Self { framing: Framing::Chunked, ..self }
    }

    /// Announces the total length of all the steps' bytes.
    pub fn content_length(self) -> Self {
        Self { framing: Framing::Length(None), ..self }
    }

    /// Announces this length, whatever is then sent.
    pub fn claimed_length(self, length: usize) -> Self {
        Self { framing: Framing::Length(Some(length)), ..self }
    }

    /// Announces no length, and ends the body by closing the connection.
    pub fn until_close(self) -> Self {
        Self { framing: Framing::UntilClose, ..self }
    }

    pub fn delay_headers(self, delay: Duration) -> Self {
        self.step_before_headers(Step::Pause(delay))
    }

    /// Sends the headers only after `release` is notified.
    pub fn hold_headers(self, release: Arc<Notify>) -> Self {
        self.step_before_headers(Step::WaitFor(release))
    }

    /// Sends these bytes in a write, and a chunk, of their own.
    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        self.step(Step::Send(Bytes::copy_from_slice(bytes.as_ref())))
    }

    pub fn pause(self, pause: Duration) -> Self {
        self.step(Step::Pause(pause))
    }

    /// `notify_one` releases one reply, even one that has yet to reach this step.
    pub fn wait_for(self, release: Arc<Notify>) -> Self {
        self.step(Step::WaitFor(release))
    }

    /// Sends nothing more, until the peer hangs up.
    pub fn stall(self) -> Self {
        self.step(Step::Stall)
    }

    /// Closes the connection in good order, without a last chunk.
    pub fn close(self) -> Self {
        self.step(Step::Close)
    }

    /// Aborts the connection with a TCP reset.
    pub fn reset(self) -> Self {
        self.step(Step::Reset)
    }

    fn step(mut self, step: Step) -> Self {
        self.body.push(step);
        self
    }

    fn step_before_headers(mut self, step: Step) -> Self {
        self.before_headers.push(step);
        self
    }
}
