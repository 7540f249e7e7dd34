//! The gateway's threads. Each has its own runtime, provider connections and ledger queue.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::service::service_fn;
use tokio::runtime::Builder;

use crate::handler::handle;
use crate::state::{Gateway, Worker};

impl Gateway {
    /// Starts `server.threads` threads, which take turns at the connections that `socket` accepts.
    pub fn start(self: &Arc<Self>, socket: std::net::TcpListener) -> io::Result<Running> {
        // Each call holds two sockets, and the usual soft limit is 1,024.
        _ = rlimit::increase_nofile_limit(u64::MAX);
        let mut running = Running { gateway: Arc::clone(self), threads: Vec::new() };
        let mut places = Vec::new();
        for _ in 0..self.routing.load().settings.server.threads.max(1) {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let worker = Worker::new(Arc::clone(self));
            let (pool, stopped) = (Arc::clone(&worker.pool), self.stopped.clone());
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
                async move { Ok::<_, Infallible>(handle(&worker, request).await) }
            });
            (runtime, service)
        }));
        Ok(running)
    }
}

/// The gateway's running threads. Dropping this cuts off the calls that are still open, and returns
/// once each is recorded.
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
