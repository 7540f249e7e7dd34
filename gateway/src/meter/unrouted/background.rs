//! Settles a background call from a poll that shows it finished.
//!
//! The settlement is a repricing of the call that began the work. It names the cost that it
//! replaces, so the ledger applies one however many polls, restarts or replicas offer it.

use std::sync::Arc;

use holdgate_ledger::{Call, Cost, Endpoint, Event, LedgerError, Repriced, now, timestamp};
use holdgate_pricing::Unpriced;
use holdgate_protocol::Counted;
use holdgate_protocol::path::unrouted::Retrieved;

use super::{FollowUp, Source, cost_of};

struct Finished {
    source: Source,
    id: String,
    retrieved: Retrieved,
    counted: Counted,
}

pub(super) fn settle(source: Source, id: String, retrieved: Retrieved) -> Option<FollowUp> {
    let counted = retrieved.reader.counted().filter(|_| retrieved.is_finished)?;
    let gateway = Arc::clone(&source.worker.gateway);
    let finished = Arc::new(Finished { source, id, retrieved, counted });
    FollowUp::start(&gateway, "a background call's cost", move || Arc::clone(&finished).record())
}

impl Finished {
    /// Returns whether nothing is left to do.
    async fn record(self: Arc<Self>) -> Result<bool, LedgerError> {
        let ledger = &self.source.worker.gateway.ledger;
        let Some(call) = self.recorded_call().await? else {
            // Another replica may have made the call, and not yet shared its record.
            return Ok(!(ledger.is_shared() && self.retrieved.is_background));
        };
        if !self.settles(&call) {
            return Ok(true);
        }
        ledger.commit(&[self.settlement(call)]).await?;
        // An estimate that was stored meanwhile would have made the ledger skip the settlement.
        Ok(self.recorded_call().await?.is_none_or(|call| !self.settles(&call)))
    }

    /// The call that began the work, at its latest cost.
    async fn recorded_call(&self) -> Result<Option<Call>, LedgerError> {
        let id = self.id.clone();
        let lookup = self.source.worker.gateway.ledger.query(move |snapshot| {
            snapshot.call_with_response(&id)?.map_or(Ok(None), |first| snapshot.call(first.id))
        });
        lookup.await
    }

    /// Whether `call` went to the provider that was polled, and still lacks its usage.
    fn settles(&self, call: &Call) -> bool {
        let lacks_usage = |why: Unpriced| why == Unpriced::NoUsage || why.is_cut_off();
        call.endpoint == Endpoint::Responses
            && call.cost.unpriced().is_some_and(lacks_usage)
            && call.target.split('/').next() == Some(&self.source.provider.name)
    }

    fn settlement(&self, call: Call) -> Event {
        let reply_model = self.retrieved.reader.model().or(call.reply_model.as_ref()).cloned();
        let at = timestamp(call.started);
        let price = self.source.settings.price(&call.target, reply_model.as_deref(), at);
        let cost = cost_of(&self.counted, || Cost::of(&self.counted.usage, price));
        let (was, usage) = (call.cost, self.counted.usage.clone());
        Event::Repriced(Repriced {
            call: Call { cost, usage, reply_model, ..call },
            was,
            at: now(),
        })
    }
}
