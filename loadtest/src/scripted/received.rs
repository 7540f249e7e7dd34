//! Reads requests off a connection.

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};
use httparse::Status;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};

const MAX_HEADERS: usize = 256;
const READ_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// With its query, as sent.
    pub path: String,
    pub headers: HeaderMap,
    /// The exact bytes, less any chunk framing.
    pub body: Bytes,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// `Null` if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub(super) fn header_is(&self, name: &str, value: &str) -> bool {
        self.header(name).is_some_and(|sent| sent.eq_ignore_ascii_case(value))
    }
}

/// Its methods give `None` once the peer has left or has sent something that is not HTTP.
pub(super) struct RequestReader<'a> {
    socket: ReadHalf<'a>,
    unread: BytesMut,
}

impl<'a> RequestReader<'a> {
    pub(super) fn new(socket: ReadHalf<'a>) -> Self {
        Self { socket, unread: BytesMut::new() }
    }

    pub(super) async fn next(&mut self, writer: &mut WriteHalf<'_>) -> Option<Received> {
        let mut request = self.parse(parse_head).await?;
        if request.header_is("expect", "100-continue") {
            writer.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await.ok()?;
        }
        if request.header_is("transfer-encoding", "chunked") {
            request.body = self.chunked_body().await?;
        } else if let Some(length) = request.header("content-length") {
            request.body = self.take(length.parse().ok()?).await?;
        }
        Some(request)
    }

    /// Waits for the peer to leave, keeping any pipelined request for later.
    pub(super) async fn closed(&mut self) {
        while self.fill().await.is_some() {}
    }

    async fn chunked_body(&mut self) -> Option<Bytes> {
        let mut body = BytesMut::new();
        while let size @ 1.. = self.parse(|bytes| httparse::parse_chunk_size(bytes).ok()).await? {
            body.extend_from_slice(&self.take(size.try_into().ok()?).await?);
            self.take(2).await.filter(|line_end| line_end == "\r\n")?;
        }
        self.parse(skip_trailers).await?;
        Some(body.freeze())
    }

    async fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> Parsed<T>) -> Option<T> {
        loop {
            if let Status::Complete((used, parsed)) = parser(&self.unread)? {
                self.unread.advance(used);
                return Some(parsed);
            }
            self.fill().await?;
        }
    }

    async fn take(&mut self, length: usize) -> Option<Bytes> {
        while self.unread.len() < length {
            self.fill().await?;
        }
        Some(self.unread.split_to(length).freeze())
    }

    async fn fill(&mut self) -> Option<()> {
        if self.unread.len() == self.unread.capacity() {
            self.unread.reserve(READ_BYTES);
        }
        (self.socket.read_buf(&mut self.unread).await.ok()? > 0).then_some(())
    }
}

/// When complete, the number of bytes used and what they held.
type Parsed<T> = Option<Status<(usize, T)>>;

fn parse_head(bytes: &[u8]) -> Parsed<Received> {
    let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut slots);
    let Status::Complete(used) = head.parse(bytes).ok()? else { return Some(Status::Partial) };
    let mut headers = HeaderMap::new();
    for header in head.headers.iter() {
        let name: HeaderName = header.name.parse().ok()?;
        headers.append(name, HeaderValue::from_bytes(header.value).ok()?);
    }
    let (method, path) = (head.method?.into(), head.path?.into());
    Some(Status::Complete((used, Received { method, path, headers, body: Bytes::new() })))
}

fn skip_trailers(bytes: &[u8]) -> Parsed<()> {
    Some(match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_HEADERS]).ok()? {
        Status::Complete((used, _)) => Status::Complete((used, ())),
        Status::Partial => Status::Partial,
    })
}
