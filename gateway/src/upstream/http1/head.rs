//! The first lines of an HTTP/1 request and of its reply.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Version};

use super::framing::Flaw;

const MOST_HEADERS: usize = 200;

/// `length` or `is_chunked` says where the body ends, if the request's own headers do not.
pub(super) fn write<B>(
    request: &Request<B>,
    host: &HeaderValue,
    length: Option<u64>,
    is_chunked: bool,
) -> Bytes {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let path = [if path.starts_with('/') { "" } else { "/" }, path];
    let mut head = Vec::with_capacity(512);
    for part in [request.method().as_str(), " ", path[0], path[1], " HTTP/1.1\r\n"] {
        head.extend_from_slice(part.as_bytes());
    }
    // The `http` crate lets no line break into a name, a value or a path.
    for (name, value) in [(&http::header::HOST, host)].into_iter().chain(request.headers()) {
        for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
            head.extend_from_slice(part);
        }
    }
    if let Some(length) = length {
        for part in ["content-length: ", itoa::Buffer::new().format(length), "\r\n"] {
            head.extend_from_slice(part.as_bytes());
        }
    } else if is_chunked {
        head.extend_from_slice(b"transfer-encoding: chunked\r\n");
    }
    head.extend_from_slice(b"\r\n");
    head.into()
}

/// Takes the head of the final reply off the front of `bytes`, along with any informational ones
/// before it. Returns `None` while it is not whole.
pub(super) fn parse_final(bytes: &mut Bytes) -> Result<Option<Response<()>>, Flaw> {
    while !bytes.is_empty() {
        match parse(bytes)? {
            Some(reply) if reply.status() == 101 => return Err("it switched protocols unasked"),
            Some(reply) if reply.status().is_informational() => {}
            reply => return Ok(reply),
        }
    }
    Ok(None)
}

/// Takes a reply's head off the front of `bytes`, or returns `None` while it is not whole.
fn parse(bytes: &mut Bytes) -> Result<Option<Response<()>>, Flaw> {
    const INVALID: Flaw = "its reply is not HTTP/1";
    let mut room = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut head = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        .parse_response_with_uninit_headers(&mut head, bytes, &mut room);
    let httparse::Status::Complete(length) = parsed.or(Err(INVALID))? else { return Ok(None) };
    let mut reply = Response::new(());
    *reply.status_mut() = StatusCode::from_u16(head.code.unwrap_or(0)).or(Err(INVALID))?;
    *reply.version_mut() =
        if head.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
    // The gateway adds up to five headers of its own.
    reply.headers_mut().reserve(head.headers.len() + 5);
    for header in head.headers {
        let name = HeaderName::from_bytes(header.name.as_bytes()).or(Err(INVALID))?;
        let value =
            HeaderValue::from_maybe_shared(bytes.slice_ref(header.value)).or(Err(INVALID))?;
        reply.headers_mut().append(name, value);
    }
    bytes.advance(length);
    Ok(Some(reply))
}
