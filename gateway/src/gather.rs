//! Writes several pieces at once.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;
use tokio::io::AsyncWrite;

/// Up to here, a copy and `send` cost less than `writev`.
const MOST_COPIED: usize = 3072;

pub(crate) fn poll_write(
    stream: &mut (impl AsyncWrite + Unpin),
    cx: &mut Context<'_>,
    pieces: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() > MOST_COPIED {
        return Pin::new(stream).poll_write_vectored(cx, pieces);
    }
    let mut whole = SmallVec::<[u8; MOST_COPIED]>::new();
    pieces.iter().for_each(|piece| whole.extend_from_slice(piece));
    Pin::new(stream).poll_write(cx, &whole)
}
