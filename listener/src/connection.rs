//! One client's connection, from its TLS handshake to its close.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::BoxError;
use crate::http2::OpenRequests;
use crate::socket::Socket;

/// How long a client may go on sending a request that has been refused.
const LINGER: Duration = Duration::from_secs(5);

type Stream = Either<Socket, Box<TlsStream<Socket>>>;

pub(crate) struct Connection {
    pub(crate) tls: Option<Arc<ServerConfig>>,
    pub(crate) header_timeout: Duration,
    pub(crate) send_timeout: Duration,
    pub(crate) max_connections: usize,
    /// This tracks everything that counts towards `max_connections`.
    pub(crate) all: TaskTracker,
    pub(crate) draining: CancellationToken,
}

impl Connection {
    pub(crate) async fn serve<S, B>(self, stream: std::net::TcpStream, service: S) -> Option<()>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + 'static,
        S::Future: Send,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let stream = TcpStream::from_std(stream).ok()?;
        _ = stream.set_nodelay(true);
        let stream = Socket::new(stream, self.send_timeout);
        let stream = match self.tls.clone() {
            None => Either::Left(stream),
            Some(tls) => {
                let handshake = timeout(self.header_timeout, TlsAcceptor::from(tls).accept(stream));
                let handshake = Box::pin(self.draining.run_until_cancelled(handshake));
                Either::Right(Box::new(handshake.await?.ok()?.ok()?))
            }
        };
        if matches!(&stream, Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2")) {
            return Box::pin(self.serve_http2(stream, service)).await;
        }
        self.serve_http1(stream, service).await
    }

    async fn serve_http1<S, B>(&self, mut stream: Stream, service: S) -> Option<()>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
        B: Body<Error: Into<BoxError>> + 'static,
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.header_timeout);
        {
            let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                biased;
                ended = connection.as_mut() => ended.ok()?,
                () = self.draining.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    return connection.await.ok();
                }
            }
        }
        // Closing with bytes unread resets the connection, and the client would never see why.
        let discarding = async { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await };
        self.draining.run_until_cancelled(timeout(LINGER, discarding)).await.map(drop)
    }

    async fn serve_http2<S, B>(&self, stream: Stream, service: S) -> Option<()>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + 'static,
        S::Future: Send,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let requests = OpenRequests::new(self.all.clone(), self.max_connections, self.send_timeout);
        let service = requests.within_limits(service);
        let mut builder = http2::Builder::new(requests.clone());
        builder.timer(TokioTimer::new()).keep_alive_interval(self.header_timeout);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            ended = connection.as_mut() => return ended.ok(),
            () = requests.none_for(self.header_timeout) => {}
            () = self.draining.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        // A silent client never acknowledges the shutdown.
        tokio::select! {
            ended = connection => ended.ok(),
            () = requests.none_for(self.header_timeout.min(LINGER)) => None,
        }
    }
}
