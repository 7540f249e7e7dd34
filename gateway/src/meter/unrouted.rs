//! Reads the replies to requests that no route takes, for what they say about cost.
//!
//! It sees a copy of the bytes that go to the client, and holds none of them back.

mod background;
mod batch;
mod follow_up;
mod records;

use std::sync::Arc;

use bytes::Bytes;
use compact_str::{CompactString, format_compact};
use holdgate_config::{Provider, Settings};
use holdgate_ledger::{Call, Cost, timestamp};
use holdgate_pricing::Unpriced;
use holdgate_protocol::Counted;
use holdgate_protocol::path::unrouted::{BatchStatus, Retrieved, Stated, Unrouted};

use self::batch::Results;
pub(crate) use self::follow_up::FollowUp;
use self::records::{Record, Records, Shape};
use crate::memory::Reservation;
use crate::state::Worker;

/// This stands for the model where neither the request nor the reply names one.
const UNNAMED: &str = "(default)";

/// What is known of such a request before it is sent.
pub(crate) struct UnroutedRequest {
    pub(crate) kind: Unrouted,
    pub(crate) model: Option<CompactString>,
    /// Whether its model chose its upstream after all, so that the call's target is already right.
    pub(crate) has_a_target: bool,
    /// What leads the client back to holdgate, in place of the origin in a batch's `results_url`.
    pub(crate) results_origin: Option<String>,
}

impl UnroutedRequest {
    pub(crate) fn new(kind: Unrouted) -> Self {
        Self { kind, model: None, has_a_target: false, results_origin: None }
    }
}

/// Where a reply comes from, and where its findings go.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) worker: Arc<Worker>,
    pub(super) settings: Arc<Settings>,
    pub(super) provider: Arc<Provider>,
}

impl Source {
    fn target(&self, model: Option<&str>) -> CompactString {
        format_compact!("{}/{}", self.provider.name, model.unwrap_or(UNNAMED))
    }
}

/// What has been found so far, by the kind of request.
enum Findings {
    Usage { stated: Option<Stated>, model: Option<CompactString>, has_a_target: bool },
    Response { id: String, retrieved: Retrieved },
    MessageBatch { id: String },
    Results(Box<Results>),
}

pub(super) struct UnroutedReader {
    source: Source,
    records: Records,
    findings: Findings,
}

impl UnroutedReader {
    /// Starts on a successful reply, or returns `None` if it can tell nothing. `fetch` is the
    /// request's own record so far.
    pub(super) fn new(
        request: &UnroutedRequest,
        source: Source,
        fetch: Call,
        is_stream: bool,
        memory: Reservation,
    ) -> Option<Box<Self>> {
        let findings = match request.kind.clone() {
            Unrouted::Media | Unrouted::Work => {
                let (model, has_a_target) = (request.model.clone(), request.has_a_target);
                Findings::Usage { stated: None, model, has_a_target }
            }
            Unrouted::Response(id) => Findings::Response { id, retrieved: Retrieved::default() },
            Unrouted::MessageBatch(id) => Findings::MessageBatch { id },
            Unrouted::Results(id) => Findings::Results(Results::new(&source, id, fetch).into()),
            _ => return None,
        };
        let shape = match findings {
            Findings::Results(_) => Shape::Lines,
            _ if is_stream => Shape::Events,
            _ => Shape::Document,
        };
        Some(Box::new(Self { source, records: Records::new(shape, memory), findings }))
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        let Self { source, records, findings, .. } = self;
        records.push(bytes, &mut |record| findings.read(source, record));
    }

    /// Gives `call` the cost that its reply stated, or starts to record what it said of other calls.
    pub(super) fn finish(self, call: &mut Call) -> Option<FollowUp> {
        let Self { source, mut records, mut findings, .. } = self;
        records.end_record(&mut |record| findings.read(&source, record));
        match findings {
            Findings::Usage { stated, model, has_a_target } => {
                let stated = stated?;
                if !has_a_target {
                    call.target = source.target(model.as_deref().or(stated.model.as_deref()));
                }
                let at = timestamp(call.started);
                let price = source.settings.price(&call.target, stated.model.as_deref(), at);
                call.cost = cost_of(&stated.counted, || Cost::of(&stated.counted.usage, price));
                (call.usage, call.reply_model) = (stated.counted.usage, stated.model);
                None
            }
            Findings::Response { id, retrieved } => background::settle(source, id, retrieved),
            Findings::MessageBatch { .. } => None,
            Findings::Results(results) => results.finish(&source),
        }
    }
}

impl Findings {
    /// Returns whether the rest of the reply is worth reading.
    fn read(&mut self, source: &Source, record: Record<'_>) -> bool {
        match self {
            // A stream's counts are running totals, so the last one stands.
            Self::Usage { stated, .. } => *stated = Stated::read(record.json).or(stated.take()),
            Self::Response { retrieved, .. } => {
                match record.shape {
                    Shape::Events => retrieved.event(record.json),
                    Shape::Document | Shape::Lines => retrieved.document(record.json),
                }
                if record.is_outline && retrieved.is_finished {
                    retrieved.reader.note_outline();
                }
            }
            Self::MessageBatch { id } => batch::note_end(source, id, record.json),
            Self::Results(results) => return results.read(source, &record),
        }
        true
    }
}

/// The provider's own charge outranks the `listed` one, which needs sound counts.
fn cost_of(counted: &Counted, listed: impl FnOnce() -> Cost) -> Cost {
    match counted.reported {
        Some(cost) => Cost::Reported(cost),
        None if counted.is_malformed => Cost::Unknown { why: Unpriced::BadUsage, estimate: None },
        None if counted.usage.unrated_charge && counted.usage.input == 0 => {
            Cost::Unknown { why: Unpriced::UnratedCharge, estimate: None }
        }
        None => listed(),
    }
}

/// A batch's status, changed so that the client fetches the results through holdgate.
pub(crate) fn leading_back(status: Bytes, origin: &str) -> Bytes {
    BatchStatus::read(&status).and_then(|it| it.with_results_at(origin)).map_or(status, Bytes::from)
}
