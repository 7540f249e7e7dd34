//! The gateway's threads. Each has its own runtime, provider connections and ledger queue.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arc_swap::ArcSwap;
use holdgate_config::Routing;
use holdgate_ledger::{Ledger, LedgerError, Recorder};
use hyper::service::service_fn;
use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;

use crate::admit::RateLimiters;
use crate::holders::Holders;
use crate::intake::TraceReader;
use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::request_buffer::RequestBuffer;
use crate::tap::Tap;
use crate::upstream::Pool;

/// What all threads share.
pub struct Gateway {
    pub(crate) routing: Arc<ArcSwap<Routing>>,
    pub(crate) ledger: Ledger,
    pub(crate) listener: Listener,
    pub(crate) rate_limiters: RateLimiters,
    pub(crate) request_buffer: RequestBuffer,
    pub(crate) holders: Holders,
    pub(crate) read_traces: TraceReader,
    pub(crate) tap: OnceLock<Arc<dyn Tap>>,
    pub(crate) metrics: Metrics,
    pub(crate) stopped: CancellationToken,
}

pub(crate) struct Worker {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) recorder: Recorder,
    pub(crate) pool: Arc<Pool>,
}

impl Gateway {
    pub async fn new(
        routing: Arc<ArcSwap<Routing>>,
        ledger: Ledger,
        read_traces: TraceReader,
    ) -> Result<Arc<Self>, LedgerError> {
        let metrics = Metrics::new();
        let observer = metrics.observer(Arc::clone(&routing));
        ledger
            .read(|views| {
                views.observe(observer);
                Ok(())
            })
            .await?;
        Ok(Arc::new(Self {
            listener: Listener::new(Arc::clone(&routing), |server| server.tls.clone()),
            routing,
            ledger,
            rate_limiters: RateLimiters::default(),
            request_buffer: RequestBuffer::default(),
            holders: Holders::new(),
            read_traces,
            tap: OnceLock::new(),
            metrics,
            stopped: CancellationToken::new(),
        }))
    }

    /// Prometheus text that counts every call which has ended.
    pub async fn metrics(&self) -> String {
        _ = self.ledger.read(|_| Ok(())).await;
        self.metrics.text(self.listener.tasks().len(), &self.ledger)
    }

    pub fn start(self: &Arc<Self>, socket: std::net::TcpListener) -> io::Result<Running> {
        // Each call holds two sockets, and the usual soft limit is 1,024.
        _ = rlimit::increase_nofile_limit(u64::MAX);
        let mut running = Running { gateway: Arc::clone(self), threads: Vec::new() };
        let mut places = Vec::new();
        for _ in 0..self.routing.load().settings.server.threads.max(1) {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (pool, stopped) = (Arc::new(Pool::default()), self.stopped.clone());
            let (gateway, recorder) = (Arc::clone(self), self.ledger.recorder());
            let worker = Arc::new(Worker { gateway, recorder, pool: Arc::clone(&pool) });
            places.push((runtime.handle().clone(), worker));
            running.threads.push(thread::Builder::new().name("gateway".into()).spawn(
                move || {
                    runtime.block_on(stopped.run_until_cancelled(pool.close_idle_connections()));
                    runtime.shutdown_timeout(Duration::from_secs(1));
                },
            )?);
        }
        let (first, mut turn) = (places[0].0.clone(), 0);
        first.spawn(self.listener.clone().accept(socket, move || {
            turn = (turn + 1) % places.len();
            let (runtime, worker) = places[turn].clone();
            let service = service_fn(move |request| {
                let worker = Arc::clone(&worker);
                async move { Ok::<_, Infallible>(worker.handle(request).await) }
            });
            (runtime, service)
        }));
        Ok(running)
    }
}

/// Dropping it cuts off the calls still open, and returns once each is recorded.
pub struct Running {
    gateway: Arc<Gateway>,
    threads: Vec<JoinHandle<()>>,
}

impl Running {
    /// Takes no more requests, and waits for the open ones.
    pub async fn drain(&self) {
        self.gateway.listener.drain().await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.gateway.stopped.cancel();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
