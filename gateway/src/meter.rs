//! Records a call exactly once, when its reply ends or it is dropped, with what it cost.

mod reading;
mod usage;

use std::sync::Arc;
use std::time::Instant;

use holdgate_config::{Durability, Provider, Settings};
use holdgate_ledger::{Call, Cost, Ending, Endpoint, ErrorCode, Event, LedgerError, timestamp};
use holdgate_pricing::{Price, Unpriced, Usd};

pub(crate) use self::reading::{EventKind, Progress, Reading};
use crate::handler::Asked;
use crate::relay::shows_a_secret;
use crate::server::Worker;
use crate::tap::Tapped;

pub(crate) struct Meter {
    pub(crate) call: Call,
    pub(crate) reading: Reading,
    pub(crate) was_sent: bool,
    pub(crate) provider: Arc<Provider>,
    pub(crate) worker: Arc<Worker>,
    pub(crate) tapped: Option<Box<dyn Tapped>>,
    settings: Arc<Settings>,
    capped_by: Option<u32>,
    must_note_holder: bool,
    began: Instant,
    recorded: Option<Cost>,
}

impl Meter {
    pub(crate) fn new(
        asked: &Asked<'_>,
        call: Call,
        provider: Arc<Provider>,
        capped_by: Option<u32>,
    ) -> Box<Self> {
        Box::new(Self {
            reading: Reading::new(call.endpoint),
            must_note_holder: call.endpoint == Endpoint::Responses
                && asked.routing.settings.providers.len() > 1,
            call,
            was_sent: false,
            tapped: None,
            provider,
            worker: Arc::clone(asked.worker),
            settings: Arc::clone(&asked.routing.settings),
            capped_by,
            began: Instant::now(),
            recorded: None,
        })
    }

    pub(crate) fn recorded(&self) -> Option<Cost> {
        self.recorded
    }

    /// Notes that content has begun. A client may act on a reply's id before the reply ends.
    pub(crate) fn saw_content(&mut self) {
        if self.recorded.is_some() {
            return;
        }
        self.call.first_byte.get_or_insert_with(|| self.began.elapsed().as_micros() as u64);
        if self.must_note_holder
            && let Some(id) = &self.reading.id
        {
            self.worker.gateway.holders.note(id, &self.call.target);
            self.must_note_holder = false;
        }
    }

    /// Resolves once the record is on disk, where the settings promise that.
    pub(crate) fn confirmation(
        &self,
    ) -> Option<impl Future<Output = Result<(), LedgerError>> + use<>> {
        let is_promised = self.settings.server.durability == Durability::Confirmed;
        is_promised.then(|| self.worker.gateway.ledger.commit(&[]))
    }

    /// `transfer` is how the bytes ended. Only queues, and does nothing the second time.
    pub(crate) fn record(&mut self, transfer: Ending) {
        if self.recorded.is_some() {
            return;
        }
        let (mut call, reading) = (std::mem::take(&mut self.call), &mut self.reading);
        call.duration = self.began.elapsed().as_micros() as u64;
        (call.reply_model, call.response_id) = (reading.model.take(), reading.id.take());
        let price = (call.endpoint != Endpoint::Other)
            .then(|| {
                self.settings.price(
                    &call.target,
                    call.reply_model.as_deref(),
                    timestamp(call.started),
                )
            })
            .flatten();
        settle(&mut call, reading, transfer, self.was_sent, price);
        let tally = self.worker.gateway.ledger.tally();
        if let Some(calibration) =
            call.cost.lacks_an_estimate().then(|| tally.calibration(&call.target)).flatten()
        {
            call.cost = calibration.estimated(&call, price);
        }
        // Before the event, so that the fold never gets ahead of these sums.
        let amount = call.cost.for_limits();
        if self.capped_by.is_some() {
            tally.change_job_spend(call.job_key(), self.capped_by, |spent| spent + amount);
        }
        if let Some(key) = call.key.as_ref().filter(|_| amount > Usd::ZERO) {
            tally.add_key_spend(key, call.ended(), amount);
        }
        if let Some((agent, spent)) = call.agent.as_ref().zip(call.cost.known_or_estimate()) {
            tally.add_agent_spend(agent, spent);
        }
        self.tapped.take().into_iter().for_each(|tapped| tapped.end(&call));
        self.recorded = Some(call.cost);
        let ended = call.ended();
        let code = self.reading.error_code.take();
        let code = code.filter(|code| !shows_a_secret(code.as_bytes(), &self.provider));
        if let Some((code, assignment)) = code.zip(call.candidate_assignment()) {
            let error = Event::ErrorCode(ErrorCode::new(&call, assignment, code));
            self.worker.record(&self.settings.server, &error, ended);
        }
        self.worker.record(&self.settings.server, &Event::Call(call), ended);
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

/// Gives `call` its usage, ending and cost, by the first rule that applies.
pub(crate) fn settle(
    call: &mut Call,
    reading: &Reading,
    transfer: Ending,
    was_sent: bool,
    price: Option<&Price>,
) {
    let counted = reading.counted();
    let is_metered = call.endpoint != Endpoint::Other;
    let is_error = call.status.is_some_and(|status| status >= if is_metered { 300 } else { 400 });
    call.ending = match reading.progress {
        _ if is_error => Ending::Failed,
        _ if !is_metered => transfer,
        Progress::Failed | Progress::FailedWithUsage => Ending::Failed,
        Progress::Complete if counted.is_some() => Ending::Complete,
        Progress::Open if transfer == Ending::Complete => Ending::Interrupted,
        Progress::Open | Progress::Complete => transfer,
    };
    let is_refused = matches!(call.status, Some(300..=407 | 409..=498 | 503 | 529));
    let unknown = |why| Cost::Unknown { why, estimate: None };
    call.cost = match (call.ending, &counted) {
        _ if !is_metered => Cost::Unmetered,
        _ if !was_sent || (is_refused && !reading.is_filtered) => Cost::Unbilled,
        (Ending::Failed, _) if reading.progress != Progress::FailedWithUsage => {
            unknown(Unpriced::ProviderError)
        }
        (Ending::Interrupted | Ending::Unreachable, _) => unknown(Unpriced::Interrupted),
        (Ending::ClientLeft, _) => unknown(Unpriced::ClientLeft),
        (Ending::Timeout, _) => unknown(Unpriced::Timeout),
        (_, None) => unknown(Unpriced::NoUsage),
        (_, Some(counted)) => match counted.reported {
            Some(cost) => Cost::Reported(cost),
            None if counted.is_malformed => unknown(Unpriced::BadUsage),
            None if reading.is_free_refusal && counted.usage.output == 0 => Cost::Unbilled,
            None => Cost::of(&counted.usage, price),
        },
    };
    call.usage = counted.map(|counted| counted.usage).unwrap_or_default();
}
