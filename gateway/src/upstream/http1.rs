//! An HTTP/1.1 client connection, driven by the call that uses it.
//!
//! hyper's own passes each chunk through a channel, and keeps two buffers for each connection. That
//! took a third of a stream's CPU and of its memory. This one gives all the chunks of one read as
//! one piece, and holds no buffer between reads.

mod framing;
#[cfg(test)]
mod fuzz;
mod head;

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use holdgate_listener::gather;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, Version};
use http_body::Body;
use http_body_util::Either;
use smallvec::{SmallVec, smallvec};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use self::framing::Framing;
use super::{OutgoingBody, SendFailure, Stream};

const READ_BYTES: usize = 32 << 10;
const LONGEST_HEAD: usize = 256 << 10;
const UPLOAD_CUT: &str = "the upload broke off";

pub(super) struct Http1 {
    stream: Stream,
    /// What came after the reply's head, in the same read.
    unread: Bytes,
    framing: Framing,
    is_reusable: bool,
    /// The rest of a request that the provider accepted before its end.
    unsent: Option<Box<Sending>>,
}

/// A request on its way out.
struct Sending {
    queue: SmallVec<[Bytes; 4]>,
    upload: Option<hyper::body::Incoming>,
    is_chunked: bool,
    has_begun: bool,
}

enum Broken {
    Upload,
    Socket(io::Error),
}

fn invalid(flaw: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, flaw)
}

impl Sending {
    fn poll(&mut self, stream: &mut Stream, cx: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        loop {
            self.queue.retain(|piece| !piece.is_empty());
            if !self.queue.is_empty() {
                let slices: SmallVec<[_; 8]> =
                    self.queue.iter().map(|it| IoSlice::new(it)).collect();
                let writing = gather::poll_write(stream, cx, &slices);
                let mut written = match ready!(writing).map_err(Broken::Socket)? {
                    0 => return Poll::Ready(Err(Broken::Socket(io::ErrorKind::WriteZero.into()))),
                    written => written,
                };
                drop(slices);
                self.has_begun = true;
                for piece in &mut self.queue {
                    let own = written.min(piece.len());
                    piece.advance(own);
                    written -= own;
                }
                continue;
            }
            ready!(Pin::new(&mut *stream).poll_flush(cx)).map_err(Broken::Socket)?;
            let Some(upload) = &mut self.upload else { return Poll::Ready(Ok(())) };
            let frame = ready!(Pin::new(upload).poll_frame(cx)).transpose();
            let data = frame.or(Err(Broken::Upload))?.map(|it| it.into_data().unwrap_or_default());
            self.upload.take_if(|_| data.is_none());
            match data {
                Some(data) if data.is_empty() || !self.is_chunked => self.queue.push(data),
                Some(data) => {
                    self.queue.extend([format!("{:x}\r\n", data.len()).into(), data, "\r\n".into()])
                }
                None => self.queue.extend(self.is_chunked.then(|| Bytes::from("0\r\n\r\n"))),
            }
        }
    }
}

impl Http1 {
    pub(super) fn new(stream: Stream) -> Self {
        Self {
            stream,
            unread: Bytes::new(),
            framing: Framing::ENDED,
            is_reusable: true,
            unsent: None,
        }
    }

    /// Gives `take` what has arrived, which is empty once the peer has closed.
    fn poll_read<T>(
        stream: &mut Stream,
        cx: &mut Context<'_>,
        take: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let mut room = [const { MaybeUninit::uninit() }; READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut room);
        ready!(Pin::new(stream).poll_read(cx, &mut buffer))?;
        Poll::Ready(take(buffer.filled()))
    }

    /// An idle connection that has anything to read has closed, or is out of step.
    pub(super) fn is_ready(&mut self, cx: &mut Context<'_>) -> bool {
        let mut probe = [0];
        let mut probe = ReadBuf::new(&mut probe);
        // Without this, a task that has used up its turn would take any connection for idle.
        let reading = poll_fn(|cx| Pin::new(&mut self.stream).poll_read(cx, &mut probe));
        self.is_reusable
            && self.framing == Framing::ENDED
            && self.unread.is_empty()
            && std::pin::pin!(tokio::task::unconstrained(reading)).poll(cx).is_pending()
    }

    pub(super) async fn send(
        &mut self,
        host: &HeaderValue,
        request: &mut Request<OutgoingBody>,
    ) -> Result<Response<()>, SendFailure> {
        let (length, is_head) =
            (request.body().size_hint().exact(), request.method() == Method::HEAD);
        let is_framed = request.headers().contains_key(CONTENT_LENGTH)
            || (length == Some(0) && request.method() != Method::POST);
        let is_chunked = !is_framed && length.is_none();
        let mut queue: SmallVec<_> =
            smallvec![head::write(request, host, length.filter(|_| !is_framed), is_chunked)];
        let upload = match request.body_mut() {
            Either::Left(pieces) => {
                queue.extend(pieces.in_order().cloned());
                None
            }
            body => match std::mem::replace(body, Either::Left(Default::default())) {
                Either::Right(upload) => Some(upload),
                Either::Left(_) => None,
            },
        };
        let mut sending = Sending { queue, upload, is_chunked, has_begun: false };
        let mut sent = None;
        self.is_reusable = false;
        // A provider may refuse a request before it has read all of it.
        let reply = poll_fn(|cx| {
            if sent.is_none()
                && let Poll::Ready(result) = sending.poll(&mut self.stream, cx)
            {
                sent = Some(result);
            }
            match &sent {
                Some(Err(Broken::Upload)) => Poll::Ready(Err(invalid(UPLOAD_CUT))),
                Some(Err(Broken::Socket(error))) if !sending.has_begun => {
                    Poll::Ready(Err(error.kind().into()))
                }
                _ => self.poll_head(cx),
            }
        });
        let begun = reply.await.and_then(|mut reply| {
            self.framing = match is_head {
                true => Framing::ENDED,
                false => Framing::of_reply(&mut reply).map_err(invalid)?,
            };
            Ok(reply)
        });
        match (begun, sent) {
            (Ok(reply), sent) => {
                let says = |word: &[u8]| {
                    framing::items(reply.headers(), CONNECTION)
                        .any(|it| it.eq_ignore_ascii_case(word))
                };
                let stays_open =
                    !says(b"close") && (reply.version() == Version::HTTP_11 || says(b"keep-alive"));
                self.is_reusable = stays_open
                    && self.framing != Framing::UntilClose
                    && matches!(sent, Some(Ok(())));
                if sent.is_none() && reply.status().is_success() {
                    self.unsent = Some(Box::new(sending));
                }
                Ok(reply)
            }
            (Err(_), Some(Err(Broken::Upload))) => Err(SendFailure::UploadCut),
            (Err(error), _) if sending.has_begun => Err(SendFailure::Broken(error.into())),
            (Err(error), _) => {
                sending.upload.into_iter().for_each(|it| *request.body_mut() = Either::Right(it));
                Err(SendFailure::Unsent(error.into()))
            }
        }
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Response<()>>> {
        loop {
            if let Some(reply) = head::parse_final(&mut self.unread).map_err(invalid)? {
                return Poll::Ready(Ok(reply));
            }
            let unread = &mut self.unread;
            ready!(Self::poll_read(&mut self.stream, cx, |more| match unread.len() {
                _ if more.is_empty() => Err(invalid("it closed the connection")),
                LONGEST_HEAD.. => Err(invalid("its reply's headers are too long")),
                _ => {
                    *unread = [&unread[..], more].concat().into();
                    Ok(())
                }
            }))?;
        }
    }

    /// The body's length that is still to come, where it is known.
    pub(super) fn remaining(&self) -> Option<u64> {
        if let Framing::Length(left) = self.framing { Some(left) } else { None }
    }

    /// Yields the body's next bytes, or `None` at its end.
    pub(super) fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        if let Some(unsent) = &mut self.unsent
            && let Poll::Ready(sent) = unsent.poll(&mut self.stream, cx)
        {
            self.unsent = None;
            if matches!(sent, Err(Broken::Upload)) {
                return Poll::Ready(Some(Err(invalid(UPLOAD_CUT))));
            }
        }
        while self.framing != Framing::ENDED {
            let Self { stream, unread, framing, is_reusable, .. } = self;
            let mut decode = |input: &[u8]| match *framing {
                Framing::UntilClose if input.is_empty() => {
                    *framing = Framing::ENDED;
                    Ok(Bytes::new())
                }
                _ if input.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
                _ => {
                    let mut content = BytesMut::with_capacity(input.len());
                    *is_reusable &= framing.decode(input, &mut content).map_err(invalid)? == 0;
                    Ok(content.freeze())
                }
            };
            let content = match unread.is_empty() {
                true => ready!(Self::poll_read(stream, cx, decode)),
                false => decode(&std::mem::take(unread)),
            };
            if !content.as_ref().is_ok_and(Bytes::is_empty) {
                return Poll::Ready(Some(content));
            }
        }
        Poll::Ready(None)
    }
}
