//! A request body that is sent from slices, so that the client's bytes are never copied.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use holdgate_protocol::Slices;
use http_body::{Body, Frame, SizeHint};

#[derive(Clone, Debug, Default)]
pub(crate) struct Pieces {
    /// The slices that are still to be sent, in reverse order so that the next one can be popped.
    rest: Slices,
}

impl Pieces {
    pub(crate) fn in_order(&self) -> impl Iterator<Item = &Bytes> {
        self.rest.iter().rev()
    }
}

impl From<Slices> for Pieces {
    fn from(mut slices: Slices) -> Self {
        slices.reverse();
        Self { rest: slices }
    }
}

impl From<Bytes> for Pieces {
    fn from(whole: Bytes) -> Self {
        Self { rest: Some(whole).filter(|it| !it.is_empty()).into_iter().collect() }
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.rest.pop().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.iter().map(|piece| piece.len() as u64).sum())
    }
}
