//! What the gateway offers to its neighbours: taps and calls for a judge, and metrics for the
//! admin.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use holdgate_listener::MetricsSource;
use holdgate_protocol::RequestBody;
use holdgate_tap::{Caller, Host, OwnCall, Tap};
use http_body_util::{BodyExt, Limited};

use crate::context::RequestContext;
use crate::itinerary::Itinerary;
use crate::layers::{self, CallRequest, Forwarding, pass_on};
use crate::outgoing::Payload;
use crate::state::{Gateway, Worker};

const LARGEST_ANSWER: usize = 1 << 20;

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
    async fn call(&self, own: OwnCall) -> Option<Bytes> {
        let (worker, head) = (&self.0, &own.api.request_head()?);
        let (routing, is_body_read) = (worker.gateway.routing.load_full(), &AtomicBool::new(true));
        let context = RequestContext { worker, routing, key: None, head, is_body_read };
        let mut call = context.new_call(Some(own.api)).ok()?;
        call.labels.agent = Some(own.account.clone());
        call.labels.key = Some(own.account);
        call.route = own.route;
        let plan = Forwarding {
            itinerary: Itinerary::only(own.upstream),
            payload: Payload::Json(RequestBody::parse(own.body.into(), usize::MAX).ok()?),
            is_tapped: false,
        };
        let reply = pass_on(layers::own_calls(), CallRequest { context, call, plan }).await.ok()?;
        let body =
            reply.status().is_success().then(|| Limited::new(reply.into_body(), LARGEST_ANSWER))?;
        Some(body.collect().await.ok()?.to_bytes())
    }
}

impl MetricsSource for Gateway {
    fn scrape(&self) -> Pin<Box<dyn Future<Output = String> + Send + '_>> {
        Box::pin(self.metrics())
    }
}
