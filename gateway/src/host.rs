//! What the gateway offers to its neighbours: taps and calls for judges and shadow tests, and
//! metrics for the admin.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use holdgate_listener::{MetricsSource, RefusedRequest};
use holdgate_protocol::RequestBody;
use holdgate_protocol::path::Routed;
use holdgate_tap::{Caller, Exchange, Host, LARGEST_REPLY, OwnCall, Tap};
use http_body_util::{BodyExt, Limited};
use tokio::time::timeout;

use crate::call::PendingCall;
use crate::context::RequestContext;
use crate::headers;
use crate::itinerary::Itinerary;
use crate::layers::{self, CallRequest, Forwarding, Sender, pass_on};
use crate::meter::Receipt;
use crate::outgoing::{ModelCall, Payload};
use crate::state::{Gateway, Worker};

/// Sends holdgate's own calls down the same layers as a client's. Keep it on one runtime.
#[non_exhaustive]
pub struct GatewayCaller(Arc<Worker>);

impl Host for Gateway {
    type Caller = GatewayCaller;

    fn add_tap(&self, tap: Arc<dyn Tap>) {
        self.taps.rcu(|taps| taps.iter().chain([&tap]).cloned().collect::<Vec<_>>());
    }

    fn caller(self: Arc<Self>) -> GatewayCaller {
        GatewayCaller(Worker::new(self))
    }

    fn count_judgement(&self, judge: &str, result: &'static str) {
        self.metrics.count_judgement(judge, result);
    }
}

impl Caller for GatewayCaller {
    async fn call(&self, own: OwnCall) -> Exchange {
        let (receipt, mut exchange) = (Receipt::default(), Exchange::default());
        let (patience, sending) = (own.timeout, self.send(own, receipt.clone(), &mut exchange));
        exchange.has_timed_out = timeout(patience, sending).await.is_err();
        // The meter has been dropped by now, so it has recorded the call however that ended.
        exchange.call = receipt.take();
        exchange
    }
}

impl GatewayCaller {
    async fn send(&self, own: OwnCall, receipt: Receipt, exchange: &mut Exchange) -> Option<()> {
        let (worker, plain) = (&self.0, own.api.request_head()?);
        let head = own.client.as_ref().map_or(&plain, |client| &client.head);
        let (routing, is_body_read) = (worker.gateway.routing.load_full(), &AtomicBool::new(true));
        let context = RequestContext { worker, routing, key: None, head, is_body_read };
        let (id, started) = (worker.recorder.next_call_id(), holdgate_ledger::now());
        let (api, route) = (Some(own.api), own.route);
        let mut call = PendingCall { id, started, api, route, ..PendingCall::default() };
        (call.labels.agent, call.labels.key) = (Some(own.agent), Some(own.account));
        let mut itinerary = Itinerary::only(own.upstream);
        itinerary.home = own.client.as_ref().map_or(itinerary.home, |it| Arc::clone(&it.home));
        let has_gateway_key = own.client.as_ref().is_some_and(|client| client.has_gateway_key);
        let body = RequestBody::parse(own.body, usize::MAX).ok()?;
        let plan = Forwarding {
            itinerary,
            payload: Payload::Json(
                ModelCall { body, routed: Routed::Metered(own.api), model: None }.into(),
            ),
            metering: None,
            upload: None,
            sender: Sender::Holdgate { receipt, is_retried: own.is_retried, has_gateway_key },
        };
        let reply = pass_on(layers::own_calls(), CallRequest { context, call, plan }).await.ok()?;
        exchange.retry_after = headers::retry_after(reply.headers());
        let body = Limited::new(reply.into_body(), LARGEST_REPLY);
        exchange.body = Some(body.collect().await.ok()?.to_bytes());
        Some(())
    }
}

impl MetricsSource for Gateway {
    fn scrape(&self) -> Pin<Box<dyn Future<Output = String> + Send + '_>> {
        Box::pin(self.metrics())
    }

    fn latest_refusal(&self) -> Option<RefusedRequest> {
        self.latest_refusal.get()
    }
}
