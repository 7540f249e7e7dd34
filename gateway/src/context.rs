//! What every layer may know of the request that it is working on.

mod body;
mod compression;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use holdgate_config::{ClientKey, Routing, Settings};
use holdgate_protocol::Api;
use holdgate_protocol::error::ErrorShape;
use http::request::Parts;

use crate::call::PendingCall;
use crate::labels;
use crate::memory::Reservation;
use crate::refusal::Refusal;
use crate::state::Worker;

/// A request that has been authenticated, without its body.
#[derive(Clone)]
pub(crate) struct RequestContext<'a> {
    pub(crate) worker: &'a Arc<Worker>,
    pub(crate) routing: Arc<Routing>,
    /// The client's key, or `None` where the listener asks for none.
    pub(crate) key: Option<&'a ClientKey>,
    pub(crate) head: &'a Parts,
    /// This is set once the whole body has been read, after which the connection can be reused.
    pub(crate) is_body_read: &'a AtomicBool,
}

impl RequestContext<'_> {
    pub(crate) fn settings(&self) -> &Settings {
        &self.routing.settings
    }

    /// Takes the newest routing snapshot, so that a slow upload does not outlast a rollback.
    pub(crate) fn refresh_routing(&mut self) {
        self.routing = self.worker.gateway.routing.load_full();
    }

    pub(crate) fn error_shape(&self) -> ErrorShape {
        ErrorShape::of(self.head.uri.path(), &self.head.headers)
    }

    pub(crate) fn reservation(&self) -> Reservation {
        self.worker.gateway.memory.reservation(self.settings().server.request_buffer_bytes)
    }

    /// Starts a call now, with the labels that the request's headers and key give it.
    pub(crate) fn new_call(&self, api: Option<Api>) -> Result<PendingCall, Refusal> {
        let (id, started) = (self.worker.recorder.next_call_id(), holdgate_ledger::now());
        let labels = labels::read(&self.head.headers, self.key)?;
        Ok(PendingCall { id, started, api, labels, ..PendingCall::default() })
    }
}
