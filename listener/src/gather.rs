//! Writes several slices to a socket in one system call, by whichever way is cheaper.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncWrite, ReadBuf};

/// Up to this many bytes, a copy and `send` cost less than `writev`.
const MOST_COPIED: usize = 3072;

/// Behaves like [`AsyncWrite::poll_write_vectored`].
pub fn poll_write(
    stream: &mut (impl AsyncWrite + Unpin),
    cx: &mut Context<'_>,
    pieces: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() > MOST_COPIED {
        return Pin::new(stream).poll_write_vectored(cx, pieces);
    }
    let mut room = [const { MaybeUninit::uninit() }; MOST_COPIED];
    let mut whole = ReadBuf::uninit(&mut room);
    pieces.iter().for_each(|piece| whole.put_slice(piece));
    Pin::new(stream).poll_write(cx, whole.filled())
}
