//! Records each result of a batch as a call, while the client downloads them.
//!
//! A result's id follows from the provider's, so the ledger keeps it once however often and on
//! however many replicas it is fetched.

use std::sync::Arc;

use foldhash::HashSet;
use holdgate_ledger::{
    Call, CallId, Cost, Endpoint, Event, LedgerError, MAX_ID_BYTES, Micros, Repriced, Snapshot,
    now, timestamp,
};
use holdgate_pricing::{Tier, Unpriced, Usage, Usd};
use holdgate_protocol::path::unrouted::{BatchLine, BatchResult, BatchStatus};
use jiff::Timestamp;

use super::records::Record;
use super::{FollowUp, Source, cost_of};

/// The service tier under which a price table gives its batch rates.
const TIER: &str = "batch";
/// The catalog's providers that bill a batch's tokens at half their usual rates.
const AT_HALF_PRICE: [&str; 3] = ["openai", "anthropic", "azure"];
/// A rollback or a read waits behind at most one commit of this many results.
const RESULTS_PER_COMMIT: usize = 256;
/// There was no Batch API before April 2024, so an earlier time is a placeholder.
const EARLIEST: Micros = 1_711_929_600_000_000;
const WITHOUT_USAGE: Cost = Cost::Unknown { why: Unpriced::NoUsage, estimate: None };

/// Notes when one of Anthropic's batches ended, as its results carry no time.
pub(super) fn note_end(source: &Source, id: &str, status: &[u8]) {
    let ended = BatchStatus::read(status).and_then(|it| it.ended_at()?.parse::<Timestamp>().ok());
    if let Some(ended) = ended.filter(|_| id.len() <= MAX_ID_BYTES) {
        source.worker.gateway.batch_ends.insert(id.into(), ended.as_microsecond());
    }
}

pub(super) struct Results {
    /// The id of the file or batch that is being downloaded.
    id: String,
    /// The download's own record, whose labels each result takes.
    fetch: Call,
    ended: Option<Micros>,
    unsent: Vec<Call>,
    has_any: bool,
    latest: Option<FollowUp>,
}

impl Results {
    pub(super) fn new(source: &Source, id: String, fetch: Call) -> Self {
        let ended = source.worker.gateway.batch_ends.get(id.as_str());
        Self { id, fetch, ended, unsent: Vec::new(), has_any: false, latest: None }
    }

    /// Returns whether the file may hold further results.
    pub(super) fn read(&mut self, source: &Source, line: &Record<'_>) -> bool {
        match BatchLine::read(line.json, line.is_outline) {
            BatchLine::Billed(result) => self.unsent.push(self.call(source, *result, line)),
            BatchLine::Free => {}
            _ => return self.has_any,
        }
        self.has_any = true;
        if self.unsent.len() == RESULTS_PER_COMMIT {
            self.send(source);
        }
        true
    }

    pub(super) fn finish(mut self, source: &Source) -> Option<FollowUp> {
        if !self.unsent.is_empty() {
            self.send(source);
        }
        self.latest
    }

    fn call(&self, source: &Source, result: BatchResult, line: &Record<'_>) -> Call {
        let BatchResult { id, custom_id, response_id, model, created, counted, .. } = result;
        let place = id.as_deref().unwrap_or(&self.id);
        let created = created.and_then(|it| Micros::try_from(it).ok()?.checked_mul(1_000_000));
        let made = created.or(self.ended).filter(|at| (EARLIEST..self.fetch.started).contains(at));
        let own_task = (1..=MAX_ID_BYTES).contains(&custom_id.len()).then(|| (&custom_id).into());
        let mut call = Call {
            id: CallId::derived(&[b"batch", place.as_bytes(), custom_id.as_bytes()]),
            started: made.unwrap_or(self.fetch.started),
            task: self.fetch.task.clone().or(own_task),
            target: source.target(model.as_deref()),
            endpoint: Endpoint::Reported,
            status: Some(200),
            reply_model: model,
            response_id,
            reply_bytes: line.json.len() as u64,
            cost: WITHOUT_USAGE,
            ..self.fetch.clone()
        };
        if let Some(counted) = counted {
            call.usage = Usage { tier: Tier::new(TIER), ..counted.usage.clone() };
            call.cost = cost_of(&counted, || at_batch_rates(source, &call));
        }
        call
    }

    fn send(&mut self, source: &Source) {
        let (gateway, calls) = (&source.worker.gateway, std::mem::take(&mut self.unsent));
        let shared = Arc::clone(gateway);
        self.latest = FollowUp::start(gateway, "a batch's result", move || {
            let (gateway, calls) = (Arc::clone(&shared), calls.clone());
            async move {
                let _turn = gateway.batch_turn.lock().await;
                let events = gateway.ledger.query(|snapshot| new_events(snapshot, calls)).await?;
                gateway.ledger.commit(&events).await?;
                // Limits count a result once it is folded.
                gateway.ledger.read(|_| Ok(true)).await
            }
        });
    }
}

/// The catalog lists no batch rates, so they follow from the provider's rule. A user's own table
/// may be a negotiated one, and so has to state them.
fn at_batch_rates(source: &Source, call: &Call) -> Cost {
    let Source { settings, provider, .. } = source;
    let price = settings.price(&call.target, None, timestamp(call.started));
    let model = call.reply_model.as_deref().unwrap_or_default();
    let halves = provider.catalog_id.as_deref().is_some_and(|id| AT_HALF_PRICE.contains(&id))
        && settings.prices.own_price(&provider.name, model).is_none();
    let halved = price.filter(|it| halves && !it.tiers.contains_key(TIER)).and_then(|price| {
        let usual = Usage { tier: Tier::Base, ..call.usage.clone() };
        let discount = Usd::from_units(price.cost_of_tokens(&usual)?.units() / 2);
        Some(price.cost(&usual).ok()?.saturating_sub(discount))
    });
    halved.map_or_else(|| Cost::of(&call.usage, price), Cost::Listed)
}

/// The events for those of `calls` that the ledger lacks. The fold skips duplicates too, so two
/// replicas may safely race.
fn new_events(snapshot: &mut Snapshot, calls: Vec<Call>) -> Result<Vec<Event>, LedgerError> {
    let (mut events, mut responses) = (Vec::new(), HashSet::default());
    for mut call in calls {
        // Retention may have dropped an older result, which would then count twice.
        if Some(call.started) < snapshot.dropped_before() || snapshot.call(call.id)?.is_some() {
            continue;
        }
        if let Some(id) = call.response_id.clone() {
            let holder = snapshot.call_with_response(&id)?;
            // An application's own report of this result has no bytes. Any other holder is another
            // call, from a server that reuses ids, and the fold must not take this for its copy.
            match holder {
                Some(it) if !it.is_proxied() && it.reply_bytes == 0 => continue,
                None if responses.insert(id) => {}
                _ => call.response_id = None,
            }
        }
        // A key's running total takes no reported call, but it takes a repricing, once and on
        // every replica. So a result that counts against a key gets its cost by one.
        if call.key.is_some() && call.cost.for_limits() > Usd::ZERO {
            events.push(Event::Call(Call { cost: WITHOUT_USAGE, ..call.clone() }));
            events.push(Event::Repriced(Repriced { call, was: WITHOUT_USAGE, at: now() }));
        } else {
            events.push(Event::Call(call));
        }
    }
    Ok(events)
}
