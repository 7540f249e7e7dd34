//! One connection: TCP, any `HTTPS_PROXY` tunnel, TLS, then the HTTP version that was agreed.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;
use http::{HeaderValue, Request, Response, Uri};
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tower::ServiceExt;

use super::http1::Http1;
use super::{OutgoingBody, SendFailure};
use crate::BoxError;

const KEEPALIVE: Duration = Duration::from_secs(30);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub(super) enum Connection {
    Http1(Box<Http1>),
    /// The `Arc` counts the open streams: each holds a clone, and the pool holds one more.
    Http2(http2::SendRequest<OutgoingBody>, Arc<()>),
}

async fn open_tcp(origin: &Uri, is_tls: bool) -> Result<TcpStream, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    let stream = match PROXIES.intercept(origin).filter(|_| is_tls) {
        None => connector.oneshot(origin.clone()).await?,
        Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
            return Err("HTTPS_PROXY must be an http:// URL".into());
        }
        Some(proxy) => {
            let tunnel = Tunnel::new(proxy.uri().clone(), connector);
            let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            let failed = |error| format!("HTTPS_PROXY: {}", super::root_cause(&error));
            tunnel.oneshot(origin.clone()).await.map_err(failed)?
        }
    };
    Ok(stream.into_inner())
}

/// An upload can be sent only once, so it leaves an empty body behind.
fn copy_or_take(request: &mut Request<OutgoingBody>) -> Request<OutgoingBody> {
    let mut copy = Request::new(match request.body_mut() {
        OutgoingBody::Left(pieces) => OutgoingBody::Left(pieces.clone()),
        upload => std::mem::replace(upload, OutgoingBody::Left(Default::default())),
    });
    request.method().clone_into(copy.method_mut());
    request.uri().clone_into(copy.uri_mut());
    request.headers().clone_into(copy.headers_mut());
    copy
}

/// RFC 9113, section 8.7: a refused stream, or one past a GOAWAY's last, was not processed.
fn was_declined(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<h2::Error>());
    cause.filter(|it| it.is_remote()).is_some_and(|it| {
        it.reason() == Some(if it.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM })
    })
}

impl Connection {
    pub(super) async fn open(
        origin: &Uri,
        tls: Option<&Arc<ClientConfig>>,
    ) -> Result<Self, BoxError> {
        let tcp = open_tcp(origin, tls.is_some()).await?;
        let stream = match tls {
            None => Either::Left(tcp),
            Some(tls) => {
                let host = origin.host().unwrap_or_default().trim_matches(['[', ']']);
                let name = ServerName::try_from(host.to_owned())?;
                let stream = TlsConnector::from(Arc::clone(tls)).connect(name, tcp).await?;
                if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                    let mut builder = http2::Builder::new(TokioExecutor::new());
                    // Room for every stream's window, so that one slow client stalls no other.
                    builder
                        .initial_stream_window_size(1 << 20)
                        .initial_connection_window_size(1 << 27);
                    builder.timer(TokioTimer::new()).keep_alive_interval(KEEPALIVE);
                    let (sender, driver) = builder.handshake(TokioIo::new(stream)).await?;
                    tokio::spawn(driver);
                    return Ok(Self::Http2(sender, Arc::default()));
                }
                Either::Right(Box::new(stream))
            }
        };
        Ok(Self::Http1(Box::new(Http1::new(stream))))
    }

    /// Whether the connection is still open, and could take a request now.
    pub(super) fn is_ready(&mut self, cx: &mut Context<'_>) -> bool {
        match self {
            Self::Http1(connection) => connection.is_ready(cx),
            Self::Http2(sender, _) => !sender.is_closed(),
        }
    }

    /// Only the path and query of `request` are used. An upload stays whole only if none of it
    /// left.
    pub(super) async fn send(
        self,
        origin: &Uri,
        host: &HeaderValue,
        request: &mut Request<OutgoingBody>,
    ) -> Result<Response<Receiving>, SendFailure> {
        match self {
            Self::Http1(mut connection) => {
                let reply = connection.send(host, request).await?;
                Ok(reply.map(|()| Receiving::Http1(connection)))
            }
            Self::Http2(mut sender, stream) => {
                let mut url = origin.clone().into_parts();
                url.path_and_query = request.uri().path_and_query().cloned();
                *request.uri_mut() = Uri::from_parts(url).unwrap_or_default();
                let sending = Box::pin(sender.try_send_request(copy_or_take(request)));
                let reply = sending.await.map_err(|mut failure| {
                    match (failure.take_message(), failure.into_error()) {
                        (Some(unsent), error) => {
                            *request = unsent;
                            SendFailure::Unsent(error.into())
                        }
                        (None, error) if error.is_user() => SendFailure::UploadCut,
                        (None, error) if was_declined(&error) => {
                            SendFailure::Declined(error.into())
                        }
                        (None, error) => SendFailure::Broken(error.into()),
                    }
                });
                Ok(reply?.map(|body| Receiving::Http2 { body, _stream: stream }))
            }
        }
    }
}

/// A reply's body, with what carries it.
pub(super) enum Receiving {
    Http1(Box<Http1>),
    Http2 { body: Incoming, _stream: Arc<()> },
}

impl Receiving {
    pub(super) fn poll_data(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, BoxError>>> {
        Poll::Ready(match self {
            Self::Http1(connection) => ready!(connection.poll_body(cx)).map(|data| Ok(data?)),
            Self::Http2 { body, .. } => ready!(Pin::new(body).poll_frame(cx))
                .map(|it| Ok(it?.into_data().unwrap_or_default())),
        })
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(connection) => {
                connection.remaining().map(SizeHint::with_exact).unwrap_or_default()
            }
            Self::Http2 { body, .. } => body.size_hint(),
        }
    }
}
