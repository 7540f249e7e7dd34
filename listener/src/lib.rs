//! Accepts connections and serves HTTP on them, within the limits of `[server]` and until a drain.
//!
//! The gateway and the admin API each run one [`Listener`], and give it the service that answers.

mod connection;
pub mod gather;
mod http2;
mod overload;
mod socket;

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use holdgate_config::{Routing, Server};
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::connection::Connection;
use self::overload::turn_away;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// This many connections past the limit are told why they are refused. Any more are just closed.
const MOST_TURNED_AWAY: usize = 256;
const TIME_TO_TURN_AWAY: Duration = Duration::from_secs(2);

/// A server whose metrics are served on another listener, as the gateway's are on the admin's.
pub trait MetricsSource: Send + Sync + 'static {
    /// Returns the metrics in Prometheus's text format.
    fn scrape(&self) -> Pin<Box<dyn Future<Output = String> + Send + '_>>;

    /// The latest request that the server itself refused, since it started.
    fn latest_refusal(&self) -> Option<RefusedRequest> {
        None
    }
}

/// A request that a server refused. It holds nothing of the request's text or keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefusedRequest {
    /// Microseconds since the Unix epoch.
    pub at: i64,
    pub status: u16,
    pub why: String,
}

impl RefusedRequest {
    pub fn new(at: i64, status: u16, why: String) -> Self {
        Self { at, status, why }
    }
}

/// Opens a listening socket. This needs a tokio runtime, though any runtime may then accept on it.
pub fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)?.into_std()
}

/// Serves one socket. Clones share their connections, so any of them can drain all.
#[derive(Clone)]
pub struct Listener {
    routing: Arc<ArcSwap<Routing>>,
    tls: fn(&Server) -> Option<Arc<ServerConfig>>,
    draining: CancellationToken,
    connections: TaskTracker,
}

impl Listener {
    /// Each new connection takes its certificate and limits from `routing` as it then is.
    pub fn new(
        routing: Arc<ArcSwap<Routing>>,
        tls: fn(&Server) -> Option<Arc<ServerConfig>>,
    ) -> Self {
        Self { routing, tls, draining: CancellationToken::new(), connections: TaskTracker::new() }
    }

    /// How many connections and requests count towards `max_connections` now.
    pub fn open_connections(&self) -> usize {
        self.connections.len()
    }

    /// Runs work that outlives its connection. It counts as one, so a drain waits for it.
    pub fn spawn_on(&self, work: impl Future<Output = ()> + Send + 'static, runtime: &Handle) {
        self.connections.spawn_on(work, runtime);
    }

    /// Takes no more connections or requests, and waits for those under way.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    /// Runs until a drain. `place` gives each connection its runtime and its service.
    pub async fn accept<S, B>(
        self,
        socket: std::net::TcpListener,
        mut place: impl FnMut() -> (Handle, S),
    ) where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + 'static,
        S::Future: Send,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        self.accept_by_peer(socket, move |_| place()).await;
    }

    /// Like [`Self::accept`], but `place` is told each connection's remote address.
    pub async fn accept_by_peer<S, B>(
        self,
        socket: std::net::TcpListener,
        mut place: impl FnMut(SocketAddr) -> (Handle, S),
    ) where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + 'static,
        S::Future: Send,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let Ok(socket) = TcpListener::from_std(socket) else {
            return tracing::error!("a listener could not start");
        };
        let turned_away = TaskTracker::new();
        while let Some(accepted) = self.draining.run_until_cancelled(socket.accept()).await {
            let (stream, peer) = match accepted.and_then(|(it, peer)| Ok((it.into_std()?, peer))) {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(20)).await;
                    continue;
                }
            };
            let server = &self.routing.load().settings.server;
            let connection = Connection {
                tls: (self.tls)(server),
                header_timeout: server.header_timeout,
                send_timeout: server.send_timeout,
                max_connections: server.max_connections,
                all: self.connections.clone(),
                // Each connection gets a token of its own, so that connections share no lock.
                draining: self.draining.child_token(),
            };
            if self.connections.len() < server.max_connections {
                let (runtime, service) = place(peer);
                self.connections.spawn_on(connection.serve(stream, service), &runtime);
            } else if turned_away.len() < MOST_TURNED_AWAY {
                let service = service_fn(|request| ready(Ok(turn_away(&request))));
                let refusing = connection.serve(stream, service);
                turned_away.spawn(timeout(TIME_TO_TURN_AWAY, refusing));
            }
        }
    }
}
