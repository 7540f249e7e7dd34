//! One thread's open connections to providers.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use holdgate_config::Provider;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use tokio::time::{interval, timeout};

use super::connection::{Connection, Receiving};
use super::{OutgoingBody, SendError, SendFailure, root_cause};
use crate::BoxError;
use crate::turn::let_others_catch_up;

const LONGEST_IDLE: Duration = Duration::from_secs(55);
const SWEEP: Duration = Duration::from_secs(5);
/// This is below the 100 that RFC 9113 asks servers to allow, so that no call queues behind others.
const MOST_STREAMS: usize = 64;
const MOST_RESENDS: u8 = 2;

/// One provider's connections. A reload makes new providers, and the first call to one closes the
/// old one's connections.
struct ProviderConnections {
    provider: Arc<Provider>,
    /// Idle HTTP/1 connections and all HTTP/2 ones, with their last use.
    connections: Vec<(Connection, Instant)>,
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<ProviderConnections>>);

impl Pool {
    fn kept(&self) -> MutexGuard<'_, Vec<ProviderConnections>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep(&self, provider: &Arc<Provider>, connection: Connection) {
        let (mut all, entry) = (self.kept(), (connection, Instant::now()));
        match all.iter_mut().find(|kept| kept.provider.name == provider.name) {
            Some(kept) if Arc::ptr_eq(&kept.provider, provider) => kept.connections.push(entry),
            Some(_) => {}
            None => all.push(ProviderConnections {
                provider: Arc::clone(provider),
                connections: vec![entry],
            }),
        }
    }

    fn take(&self, provider: &Arc<Provider>, cx: &mut Context<'_>) -> Option<Connection> {
        let mut all = self.kept();
        let kept = all.iter_mut().find(|kept| kept.provider.name == provider.name)?;
        if !Arc::ptr_eq(&kept.provider, provider) {
            *kept = ProviderConnections { provider: Arc::clone(provider), connections: Vec::new() };
        }
        let kept = &mut kept.connections;
        for place in (0..kept.len()).rev() {
            let is_ready = kept[place].0.is_ready(cx);
            match &mut kept[place] {
                _ if !is_ready => drop(kept.remove(place)),
                (Connection::Http1(_), _) => return Some(kept.remove(place).0),
                (Connection::Http2(sender, streams), used)
                    if Arc::strong_count(streams) <= MOST_STREAMS =>
                {
                    *used = Instant::now();
                    return Some(Connection::Http2(sender.clone(), Arc::clone(streams)));
                }
                _ => {}
            }
        }
        None
    }

    async fn connect(&self, provider: &Arc<Provider>) -> Result<Connection, SendError> {
        let opening = Connection::open(&provider.origin, provider.tls.as_ref());
        let connection = timeout(provider.connect_timeout, opening)
            .await
            .map_err(|_| SendError::Unreachable("no connection within `connect_timeout`".into()))?
            .map_err(|error| SendError::Unreachable(root_cause(&*error)))?;
        if let Connection::Http2(sender, streams) = &connection {
            self.keep(provider, Connection::Http2(sender.clone(), Arc::clone(streams)));
        }
        Ok(connection)
    }

    /// Sets `was_sent` while the provider may have processed the request. Only one that it has
    /// not is sent again, as any other may be billed.
    pub(crate) async fn send(
        self: &Arc<Self>,
        provider: &Arc<Provider>,
        request: &mut Request<OutgoingBody>,
        was_sent: &mut bool,
    ) -> Result<Response<UpstreamBody>, SendError> {
        let mut resends =
            if matches!(request.body(), OutgoingBody::Left(_)) { MOST_RESENDS } else { 0 };
        let_others_catch_up().await;
        loop {
            let pooled = poll_fn(|cx| Poll::Ready(self.take(provider, cx))).await;
            let is_reused = pooled.is_some();
            let connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.connect(provider)).await?,
            };
            *was_sent = true;
            let sending = connection.send(&provider.origin, &provider.host, request);
            let sent = timeout(provider.first_byte_timeout, sending).await;
            *was_sent = !matches!(sent, Ok(Err(SendFailure::Unsent(_) | SendFailure::Declined(_))));
            match sent.or(Err(SendError::Timeout))? {
                Ok(reply) => {
                    let (pool, provider) = (Arc::clone(self), Arc::clone(provider));
                    return Ok(reply.map(|body| UpstreamBody { body: Some(body), pool, provider }));
                }
                Err(SendFailure::Unsent(_)) if is_reused => {}
                Err(SendFailure::Declined(_)) if resends > 0 => resends -= 1,
                Err(SendFailure::Unsent(error) | SendFailure::Declined(error)) => {
                    return Err(SendError::Unreachable(root_cause(&*error)));
                }
                Err(SendFailure::UploadCut) => return Err(SendError::UploadCut),
                Err(SendFailure::Broken(error)) => {
                    return Err(SendError::Broken(root_cause(&*error)));
                }
            }
        }
    }

    pub(crate) async fn close_idle_connections(&self) {
        let mut ticks = interval(SWEEP);
        loop {
            ticks.tick().await;
            let mut cx = Context::from_waker(Waker::noop());
            self.kept().retain_mut(|kept| {
                kept.connections
                    .retain_mut(|(it, used)| used.elapsed() < LONGEST_IDLE && it.is_ready(&mut cx));
                !kept.connections.is_empty()
            });
        }
    }
}

/// A provider's reply. Reading it to its end gives the connection back to the pool, and dropping it
/// sooner cancels the provider's call.
pub(crate) struct UpstreamBody {
    /// This is `None` once the body has ended.
    body: Option<Receiving>,
    pool: Arc<Pool>,
    provider: Arc<Provider>,
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        let data = ready!(body.poll_data(cx));
        let has_ended =
            data.is_none() || matches!(body, Receiving::Http1(it) if it.remaining() == Some(0));
        if let Some(Receiving::Http1(connection)) = this.body.take_if(|_| has_ended) {
            this.pool.keep(&this.provider, Connection::Http1(connection));
        }
        Poll::Ready(data.map(|data| data.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Receiving::size_hint)
    }
}
