//! One connection: TCP, any `HTTPS_PROXY` tunnel, TLS, then the HTTP version that was agreed.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::ServiceExt;

use super::Outgoing;
use crate::BoxError;

const KEEPALIVE: Duration = Duration::from_secs(30);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

type Stream = TokioIo<Either<TcpStream, Box<TlsStream<TcpStream>>>>;

/// Has no task of its own: the call that uses it drives it, which saves a wake-up for each event.
pub(super) struct Http1 {
    sender: http1::SendRequest<Outgoing>,
    /// `None` once it has closed.
    driver: Option<http1::Connection<Stream, Outgoing>>,
}

pub(super) enum Connection {
    Http1(Box<Http1>),
    /// The count of the `Arc` is that of its open streams, and one for the pool.
    Http2(http2::SendRequest<Outgoing>, Arc<()>),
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
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self::Http1(Box::new(Http1 { sender, driver: Some(driver) })))
    }

    pub(super) fn drive(&mut self, cx: &mut Context<'_>) {
        if let Self::Http1(connection) = self
            && connection.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(cx).is_ready())
        {
            connection.driver = None;
        }
    }

    /// Whether it is still open, and could take a request now.
    pub(super) fn is_ready(&mut self, cx: &mut Context<'_>) -> bool {
        self.drive(cx);
        match self {
            Self::Http1(connection) => connection.driver.is_some() && connection.sender.is_ready(),
            Self::Http2(sender, _) => !sender.is_closed(),
        }
    }

    /// `request` has only a path and query. It comes back in the error if none of it was sent.
    pub(super) async fn send(
        &mut self,
        origin: &Uri,
        host: &HeaderValue,
        mut request: Request<Outgoing>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Outgoing>>> {
        let path = request.uri().path_and_query().cloned();
        match self {
            Self::Http1(connection) => {
                request.headers_mut().insert(HOST, host.clone());
                *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
                let mut reply = pin!(connection.sender.try_send_request(request));
                poll_fn(|cx| {
                    self.drive(cx);
                    reply.as_mut().poll(cx)
                })
                .await
            }
            Self::Http2(sender, _) => {
                let mut url = origin.clone().into_parts();
                url.path_and_query = path;
                request.headers_mut().remove(HOST);
                *request.uri_mut() = Uri::from_parts(url).unwrap_or_default();
                sender.try_send_request(request).await
            }
        }
    }

    pub(super) fn poll_body(
        &mut self,
        body: &mut Incoming,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<http_body::Frame<bytes::Bytes>>>> {
        self.drive(cx);
        http_body::Body::poll_frame(Pin::new(body), cx)
    }
}
