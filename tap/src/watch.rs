//! Watching clients' calls as they pass through the gateway.

use std::sync::Arc;

use compact_str::CompactString;
use holdgate_config::{Judge, Mirror, Provider};
use holdgate_ledger::{Assignment, Call, CallId, Micros, Tags};
use holdgate_protocol::Api;
use http::request::Parts;

/// Is offered each call that the gateway routes. It runs on the request path, so it may only copy
/// and queue.
pub trait Tap: Send + Sync {
    /// Runs before each attempt is sent. It returns a watcher if it wants the reply.
    fn begin(&self, call: &CallStart<'_>) -> Option<Box<dyn Watcher>>;
}

/// Follows one call to its end.
pub trait Watcher: Send + Sync {
    /// Receives the reply's bytes as they go to the client.
    fn reply(&mut self, bytes: &[u8]);

    /// Receives the call as it is recorded. This runs exactly once, however the call ends.
    fn end(self: Box<Self>, call: &Call);
}

/// Who made a call and which job it belongs to, as the client's headers and key say.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Labels {
    /// A call without a task id is a job of its own.
    pub task: Option<CompactString>,
    pub agent: Option<CompactString>,
    pub user: Option<CompactString>,
    pub stratum: Option<CompactString>,
    pub tags: Tags,
    /// The name of the client's key, never its value.
    pub key: Option<CompactString>,
}

/// What is known of a call just before it is sent.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct CallStart<'a> {
    pub id: CallId,
    pub started: Micros,
    pub labels: &'a Labels,
    /// The API, or `None` for a request that costs nothing, such as one that counts tokens.
    pub api: Option<Api>,
    pub route: Option<&'a str>,
    pub assignment: Option<Assignment>,
    /// Where this attempt goes, as `provider/model`.
    pub target: &'a str,
    pub is_fallback: bool,
    /// Whether the client asked for a stream.
    pub streamed: bool,
    /// The judge that covers the route, if any does.
    pub judge: Option<&'a Arc<Judge>>,
    /// The shadow test that covers the call, if control is to answer it.
    pub mirrored: Option<Mirrored<'a>>,
    /// The body as the client sent it.
    pub request: &'a [u8],
    /// The length of the body that the provider gets.
    pub request_bytes: u64,
}

/// A call's shadow test, and what a copy needs of the client's request.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Mirrored<'a> {
    pub mirror: &'a Arc<Mirror>,
    pub head: &'a Parts,
    pub home: &'a Arc<Provider>,
    pub has_gateway_key: bool,
}

impl<'a> Mirrored<'a> {
    pub fn new(
        mirror: &'a Arc<Mirror>,
        head: &'a Parts,
        home: &'a Arc<Provider>,
        has_gateway_key: bool,
    ) -> Self {
        Self { mirror, head, home, has_gateway_key }
    }
}

impl<'a> CallStart<'a> {
    /// Describes an unmetered call on no route. The caller then sets the fields that differ.
    pub fn new(id: CallId, labels: &'a Labels, target: &'a str, request: &'a [u8]) -> Self {
        Self {
            id,
            started: 0,
            labels,
            api: None,
            route: None,
            assignment: None,
            target,
            is_fallback: false,
            streamed: false,
            judge: None,
            mirrored: None,
            request,
            request_bytes: request.len() as u64,
        }
    }

    /// The id of the call's job.
    pub fn task_id(&self) -> CompactString {
        self.labels.task.clone().unwrap_or_else(|| self.id.text())
    }
}
