//! A client's socket, whose writes fail once the client has stopped reading.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use crate::gather;

pub(crate) struct Socket {
    stream: TcpStream,
    send_timeout: Duration,
    /// This timer exists only while a write is blocked.
    blocked: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, send_timeout: Duration) -> Self {
        Self { stream, send_timeout, blocked: None }
    }

    #[cold]
    fn poll_blocked(&mut self, cx: &mut Context<'_>, bytes: &[IoSlice<'_>]) -> Written {
        let timer = self.blocked.get_or_insert_with(|| Box::pin(sleep(self.send_timeout)));
        ready!(timer.as_mut().poll(cx));
        self.blocked = None;
        // The kernel wakes a writer only once much of its buffer is free, which can be megabytes.
        // A direct write finds any room that a slow reader has made.
        Poll::Ready(match SockRef::from(&self.stream).send_vectored(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                // Otherwise the kernel would keep the unsent bytes.
                _ = self.stream.set_zero_linger();
                Err(ErrorKind::TimedOut.into())
            }
            written => written,
        })
    }
}

type Written = Poll<io::Result<usize>>;

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Written {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        if written.is_pending() {
            return self.poll_blocked(cx, &[IoSlice::new(bytes)]);
        }
        self.blocked = None;
        written
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[IoSlice<'_>],
    ) -> Written {
        let written = gather::poll_write(&mut self.stream, cx, bytes);
        if written.is_pending() {
            return self.poll_blocked(cx, bytes);
        }
        self.blocked = None;
        written
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
