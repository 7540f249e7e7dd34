//! What requests share: the [`Gateway`] among all threads, and a `Worker` on each thread.

use std::sync::Arc;

use arc_swap::ArcSwap;
use compact_str::CompactString;
use holdgate_config::{Durability, Routing, Server, WhenLedgerFull};
use holdgate_ledger::{Event, Ledger, LedgerError, Micros, Recorder};
use holdgate_listener::Listener;
use holdgate_tap::Tap;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::affinity::ResponseAffinity;
use crate::kept_replies::KeptReplies;
use crate::latest_refusal::LatestRefusal;
use crate::memory::MemoryBudget;
use crate::metrics::Metrics;
use crate::origins::Origins;
use crate::rate_limit::RateLimiters;
use crate::refusal::Refusal;
use crate::reservations::Reservations;
use crate::traces::{ReadTraces, Reserve, Traces, TracesRead};
use crate::upstream::Pool;

/// Exports are read this many at a time. If all were read at once, each would take part of the
/// memory budget and none would have room to finish.
const EXPORTS_AT_ONCE: usize = 2;
const REMEMBERED_BATCHES: usize = 1000;

/// The proxy. It serves nothing until [`Gateway::start`] gives it a socket.
pub struct Gateway {
    pub(crate) routing: Arc<ArcSwap<Routing>>,
    pub(crate) ledger: Ledger,
    pub(crate) listener: Listener,
    pub(crate) rate_limiters: RateLimiters,
    pub(crate) reservations: Arc<Reservations>,
    /// When each recently polled batch ended, by its id.
    pub(crate) batch_ends: Cache<CompactString, Micros>,
    /// Batches' results are stored in turn, so that a large download leaves the ledger room.
    pub(crate) batch_turn: Mutex<()>,
    pub(crate) memory: Arc<MemoryBudget>,
    pub(crate) affinity: ResponseAffinity,
    pub(crate) origins: Origins,
    pub(crate) kept_replies: KeptReplies,
    pub(crate) read_traces: Arc<ReadTraces>,
    pub(crate) export_permits: Arc<Semaphore>,
    pub(crate) taps: ArcSwap<Vec<Arc<dyn Tap>>>,
    pub(crate) metrics: Metrics,
    pub(crate) latest_refusal: LatestRefusal,
    pub(crate) stopped: CancellationToken,
}

impl Gateway {
    /// `read_traces` reads the exports that arrive at `/v1/traces`. It runs on a thread that may
    /// block, and must reserve memory before it uses any.
    pub async fn open(
        routing: Arc<ArcSwap<Routing>>,
        ledger: Ledger,
        read_traces: impl Fn(Traces<'_>, Reserve<'_>) -> TracesRead + Send + Sync + 'static,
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
            affinity: ResponseAffinity::new(ledger.clone()),
            origins: Origins::new(),
            kept_replies: KeptReplies::default(),
            ledger,
            rate_limiters: RateLimiters::default(),
            reservations: Arc::default(),
            batch_ends: Cache::new(REMEMBERED_BATCHES),
            batch_turn: Mutex::default(),
            memory: Arc::default(),
            read_traces: Arc::new(read_traces),
            export_permits: Arc::new(Semaphore::new(EXPORTS_AT_ONCE)),
            taps: ArcSwap::default(),
            metrics,
            latest_refusal: LatestRefusal::default(),
            stopped: CancellationToken::new(),
        }))
    }

    /// Returns Prometheus text that counts every call which has ended.
    pub async fn metrics(&self) -> String {
        _ = self.ledger.read(|_| Ok(())).await;
        self.metrics.text(self.listener.open_connections(), &self.ledger)
    }
}

/// One thread's view of the gateway, with its own provider connections and queue to the ledger.
pub(crate) struct Worker {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) recorder: Recorder,
    pub(crate) pool: Arc<Pool>,
}

impl Worker {
    pub(crate) fn new(gateway: Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self { recorder: gateway.ledger.recorder(), gateway, pool: Arc::default() })
    }

    /// Refuses a new call if it could not be recorded and the settings do not allow that.
    pub(crate) fn check_ledger(&self, server: &Server) -> Result<(), Refusal> {
        let ledger = &self.gateway.ledger;
        let admits = match (server.durability, server.when_ledger_full) {
            // The provider would charge for a reply that could not be released.
            (Durability::Confirmed, _) if ledger.backlog() > 0 => false,
            (_, WhenLedgerFull::Refuse) => ledger.has_room(&self.recorder),
            (_, WhenLedgerFull::Serve) => true,
        };
        admits.then_some(()).ok_or(Refusal::Unrecorded)
    }

    /// Queues an event. Where a full ledger refuses new calls, one that was admitted is kept even
    /// past the limit.
    pub(crate) fn record(&self, server: &Server, event: &Event, at: Micros) {
        let ledger = &self.gateway.ledger;
        if server.when_ledger_full == WhenLedgerFull::Serve && !ledger.has_room(&self.recorder) {
            ledger.leave_unrecorded(at);
        } else {
            self.recorder.record(event);
        }
    }
}
