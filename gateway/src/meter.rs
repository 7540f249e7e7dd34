//! Records a call exactly once, with what it cost, when its reply ends or it is dropped.

mod metering;
mod receipt;
mod settle;
mod unrouted;

use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use holdgate_config::{Durability, Provider, Settings, Upstream};
use holdgate_ledger::{Call, Cost, Ending, ErrorCode, Event, LedgerError, timestamp};
use holdgate_pricing::{Price, Unpriced, Usd};
use holdgate_protocol::{Api, ReplyReader};
use holdgate_tap::Watcher;
use smallvec::SmallVec;

pub(crate) use self::metering::Metering;
pub(crate) use self::receipt::Receipt;
pub(crate) use self::settle::{Measured, Settlement, settle};
use self::unrouted::{FollowUp, Source, UnroutedReader};
pub(crate) use self::unrouted::{UnroutedRequest, leading_back};
use crate::call::PendingCall;
use crate::forecast::Forecast;
use crate::memory::Reservation;
use crate::redact::shows_a_secret;
use crate::state::Worker;

/// The watchers of the taps that asked to follow a call.
pub(crate) type Watchers = SmallVec<[Box<dyn Watcher>; 1]>;

pub(crate) struct Meter {
    pub(crate) measured: Measured,
    pub(crate) reader: ReplyReader,
    /// The id that the client got, where translation replaced the provider's. Outcomes name it.
    pub(crate) reply_id: Option<CompactString>,
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) worker: Arc<Worker>,
    pub(crate) metering: Option<Arc<Metering>>,
    /// What the reply set going in the ledger. It is there once the call has been recorded.
    pub(crate) follow_up: Option<FollowUp>,
    unrouted: Option<Box<UnroutedReader>>,
    call: PendingCall,
    watchers: Watchers,
    settings: Arc<Settings>,
    must_note_affinity: bool,
    began: Instant,
    recorded: Option<Cost>,
}

impl Meter {
    /// `api` is the one that the provider answers in, which need not be the client's.
    pub(crate) fn new(
        worker: Arc<Worker>,
        settings: Arc<Settings>,
        (call, api): (PendingCall, Option<Api>),
        upstream: Arc<Upstream>,
        watchers: Watchers,
    ) -> Box<Self> {
        Box::new(Self {
            measured: Measured::default(),
            reader: ReplyReader::new(api),
            reply_id: None,
            metering: None,
            follow_up: None,
            unrouted: None,
            must_note_affinity: api.is_some_and(Api::stores_replies)
                && api == call.api
                && settings.providers.len() > 1,
            upstream,
            worker,
            call,
            watchers,
            settings,
            began: Instant::now(),
            recorded: None,
        })
    }

    pub(crate) fn provider(&self) -> &Provider {
        &self.upstream.provider
    }

    pub(crate) fn is_metered(&self) -> bool {
        self.reader.api().is_some()
    }

    /// The call's cost, once the call has been recorded.
    pub(crate) fn recorded(&self) -> Option<Cost> {
        self.recorded
    }

    /// Starts an empty reservation, for the part of the reply that is held to be read.
    pub(crate) fn reservation(&self) -> Reservation {
        self.worker.gateway.memory.reservation(self.settings.server.request_buffer_bytes)
    }

    /// Starts to read a successful reply that no API meters, if it may say what something cost.
    /// Returns the origin for [`leading_back`], if the reply must pass through that.
    pub(crate) fn read_unrouted(&mut self, is_stream: bool) -> Option<String> {
        let request = self.metering.as_ref()?.unrouted.as_ref()?;
        let source = Source {
            worker: Arc::clone(&self.worker),
            settings: Arc::clone(&self.settings),
            provider: Arc::clone(&self.upstream.provider),
        };
        let fetch = self.call.clone().into_record();
        self.unrouted = UnroutedReader::new(request, source, fetch, is_stream, self.reservation());
        request.results_origin.clone()
    }

    /// Shows the watchers the bytes that go to the client next.
    pub(crate) fn show_watchers(&mut self, bytes: &[u8]) {
        self.watchers.iter_mut().for_each(|watcher| watcher.reply(bytes));
        if let Some(unrouted) = &mut self.unrouted {
            unrouted.read(bytes);
        }
    }

    /// Notes that content has begun. A client may act on a reply's id before the reply ends.
    pub(crate) fn saw_content(&mut self) {
        if self.recorded.is_some() {
            return;
        }
        self.measured.first_byte.get_or_insert_with(|| self.began.elapsed().as_micros() as u64);
        if self.must_note_affinity
            && let Some(id) = self.reader.id()
        {
            self.worker.gateway.affinity.note(id, &self.upstream.target.model);
            self.must_note_affinity = false;
        }
    }

    /// Returns a future that resolves once the record is on disk, if the settings promise that.
    pub(crate) fn confirmation(
        &self,
    ) -> Option<impl Future<Output = Result<(), LedgerError>> + use<>> {
        let is_promised = self.settings.server.durability == Durability::Confirmed;
        is_promised.then(|| self.worker.gateway.ledger.commit(&[]))
    }

    /// Records the call, given how the transfer of its bytes ended. This only queues, and does
    /// nothing the second time.
    pub(crate) fn record(&mut self, transfer: Ending) {
        if self.recorded.is_some() {
            return;
        }
        let capped_by = self.call.capped_by;
        let call = self.build_record(transfer);
        self.count_towards_limits(&call, capped_by);
        // The reservation may go only now that the cost counts in its place.
        self.metering = None;
        self.watchers.drain(..).for_each(|watcher| watcher.end(&call));
        self.recorded = Some(call.cost);
        let ended = call.ended();
        let code = self.reader.error_code();
        let code = code.filter(|code| !shows_a_secret(code.as_bytes(), self.provider()));
        if let Some((code, assignment)) = code.zip(call.candidate_assignment()) {
            let error = Event::ErrorCode(ErrorCode::new(&call, assignment, code.clone()));
            self.worker.record(&self.settings.server, &error, ended);
        }
        self.worker.record(&self.settings.server, &Event::Call(call), ended);
    }

    fn build_record(&mut self, transfer: Ending) -> Call {
        let pending = std::mem::take(&mut self.call);
        let (target, measured, model) =
            (&self.upstream.target.model, &self.measured, self.reader.model());
        let started = timestamp(pending.started);
        let price = pending
            .api
            .and_then(|_| self.settings.price(target, model.map(|it| it.as_str()), started));
        let Settlement { ending, cost, usage } = settle(measured, &self.reader, transfer, price);
        let mut call = Call {
            target: target.as_str().into(),
            first_byte: measured.first_byte,
            duration: self.began.elapsed().as_micros() as u64,
            streamed: measured.streamed,
            status: measured.status,
            request_bytes: measured.request_bytes,
            reply_bytes: measured.reply_bytes,
            reply_model: model.cloned(),
            response_id: self.reply_id.take().or_else(|| self.reader.id().cloned()),
            ending,
            usage,
            cost,
            ..pending.into_record()
        };
        if let Some(unrouted) = self.unrouted.take() {
            self.follow_up = unrouted.finish(&mut call);
        } else if matches!(cost, Cost::Unknown { .. }) {
            call.cost = self.with_an_estimate(&call, price);
            call.most_tokens = self.measured.most_tokens.filter(|_| call.lost_its_usage());
        }
        call
    }

    /// The cost of a call whose usage is unknown, with an estimate where one can be made.
    fn with_an_estimate(&self, call: &Call, price: Option<&Price>) -> Cost {
        let forecast =
            || Forecast::at_price(price, self.worker.gateway.ledger.tally(), &call.target);
        let metering = self.metering.as_deref();
        let most_output = metering.and_then(|it| it.most_output);
        let goes_on = metering.is_some_and(|it| it.is_background) && call.response_id.is_some();
        match call.cost.unpriced() {
            // Leaving a background call's stream does not stop the work.
            Some(why @ (Unpriced::NoUsage | Unpriced::ClientLeft | Unpriced::Interrupted))
                if goes_on =>
            {
                Cost::Unknown { why, estimate: forecast().of_background(call, most_output) }
            }
            _ if call.cost.lacks_an_estimate() => {
                let is_limited = metering.is_some_and(|it| it.reservation.is_some());
                forecast().of_cut_off(call, is_limited, most_output)
            }
            _ => call.cost,
        }
    }

    /// This runs before the event is queued, so that the fold never gets ahead of these sums.
    fn count_towards_limits(&self, call: &Call, capped_by: Option<u32>) {
        let tally = self.worker.gateway.ledger.tally();
        let amount = call.cost.for_limits();
        if capped_by.is_some() {
            tally.change_job_spend(call.job_key(), capped_by, |spent| spent + amount);
        }
        if let Some(key) = call.key.as_ref().filter(|_| amount > Usd::ZERO) {
            tally.add_key_spend(key, call.ended(), amount);
        }
        if let Some((agent, spent)) = call.agent.as_ref().zip(call.cost.known_or_estimate()) {
            tally.add_agent_spend(agent, spent);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.recorded.is_none() {
            let is_stopping = self.worker.gateway.stopped.is_cancelled();
            self.record(if is_stopping { Ending::Interrupted } else { Ending::ClientLeft });
        }
    }
}
