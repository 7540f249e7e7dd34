//! The names and signatures of earlier releases, as thin adapters over the present ones.
#![expect(deprecated, reason = "this module defines the deprecated items")]

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use holdgate_config::{Judge, Routing};
use holdgate_ledger::{Call, Endpoint, Ledger, LedgerError};
pub use holdgate_listener::{Listener, bind};
use holdgate_protocol::Api;
use holdgate_tap::{CallStart, Caller, Host, OwnCall, Watcher};

use crate::call::PendingCall;
use crate::host::GatewayCaller;
use crate::state::Gateway;
use crate::traces::{Traces, TracesRead};

#[deprecated(note = "give `Gateway::open` a reader that reserves the memory it uses")]
pub type TraceReader = fn(Traces<'_>) -> TracesRead;

#[deprecated(note = "use `holdgate_tap::Tap`")]
pub trait Tap: Send + Sync {
    /// Runs for each attempt of a call that `judge` covers.
    fn begin(&self, judge: &Arc<Judge>, call: &Call, request: &[u8]) -> Option<Box<dyn Tapped>>;
}

#[deprecated(note = "use `holdgate_tap::Watcher`")]
pub trait Tapped: Send + Sync {
    /// Receives the reply's bytes as they go to the client.
    fn reply(&mut self, bytes: &[u8]);
    fn end(self: Box<Self>, call: &Call);
}

#[deprecated(note = "use `holdgate_tap::Host::caller`")]
pub struct JudgeCaller(GatewayCaller);

struct TapAdapter(Arc<dyn Tap>);

struct TappedAdapter(Box<dyn Tapped>);

impl holdgate_tap::Tap for TapAdapter {
    fn begin(&self, start: &CallStart<'_>) -> Option<Box<dyn Watcher>> {
        let judge = start.judge?;
        let pending = PendingCall {
            id: start.id,
            started: start.started,
            api: start.api,
            labels: start.labels.clone(),
            route: start.route.map(Into::into),
            assignment: start.assignment,
            is_fallback: start.is_fallback,
            ..PendingCall::default()
        };
        let call = Call {
            target: start.target.into(),
            streamed: start.streamed,
            request_bytes: start.request_bytes,
            ..pending.into_record()
        };
        Some(Box::new(TappedAdapter(self.0.begin(judge, &call, start.request)?)))
    }
}

impl Watcher for TappedAdapter {
    fn reply(&mut self, bytes: &[u8]) {
        self.0.reply(bytes);
    }

    fn end(self: Box<Self>, call: &Call) {
        self.0.end(call);
    }
}

impl Gateway {
    #[deprecated(note = "use `Gateway::open`; what this reader unpacks escapes the memory budget")]
    pub async fn new(
        routing: Arc<ArcSwap<Routing>>,
        ledger: Ledger,
        read_traces: TraceReader,
    ) -> Result<Arc<Self>, LedgerError> {
        Self::open(routing, ledger, move |traces, _| read_traces(traces)).await
    }

    #[deprecated(note = "use `holdgate_tap::Host::add_tap`")]
    pub fn set_tap(&self, tap: Arc<dyn Tap>) {
        self.add_tap(Arc::new(TapAdapter(tap)));
    }

    #[deprecated(note = "use `holdgate_tap::Host::caller`")]
    pub fn judge_caller(self: &Arc<Self>) -> JudgeCaller {
        JudgeCaller(Arc::clone(self).caller())
    }

    /// Does what [`Host::count_judgement`] does, for a program that has not imported that trait.
    pub fn count_judgement(&self, judge: &str, result: &'static str) {
        Host::count_judgement(self, judge, result);
    }
}

impl JudgeCaller {
    /// Returns the body of a successful reply. `endpoint` is chat completions or Messages.
    pub async fn call(&self, judge: &Judge, endpoint: Endpoint, body: Vec<u8>) -> Option<Bytes> {
        self.call_about(None, judge, endpoint, body).await
    }

    /// Like [`Self::call`], but the cost counts towards that of testing `route`.
    pub async fn call_about(
        &self,
        route: Option<&str>,
        judge: &Judge,
        endpoint: Endpoint,
        body: Vec<u8>,
    ) -> Option<Bytes> {
        let mut call = OwnCall::by_judge(judge, route, body);
        call.api = if endpoint == Endpoint::Messages { Api::Messages } else { Api::Chat };
        self.0.call(call).await.answer().cloned()
    }
}
