//! Stores reported calls and outcomes, skipping those that the ledger already holds.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::{Call, Event, Ledger, LedgerError, Micros, Snapshot};

/// A report may date a dropped call a little later than the gateway did.
const CLOCK_MARGIN: Micros = 3_600_000_000;

/// How many reports were new, and how many were skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ingested {
    pub calls: u64,
    pub charges: u64,
    pub outcomes: u64,
    /// New calls and charges of unknown cost.
    pub unpriced_calls: u64,
    pub duplicates: u64,
    /// Reports that were skipped because retention has dropped their time, so they may be
    /// duplicates.
    pub too_old: u64,
}

impl std::ops::AddAssign for Ingested {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.charges += more.charges;
        self.outcomes += more.outcomes;
        self.unpriced_calls += more.unpriced_calls;
        self.duplicates += more.duplicates;
        self.too_old += more.too_old;
    }
}

impl Ledger {
    /// Stores the new `events`, all or none. The fold skips duplicates too, so two ingests may
    /// safely race.
    pub async fn ingest(&self, mut events: Vec<Event>) -> Result<Ingested> {
        // Refuse early during a stall, as a queued read holds its events even after the caller has
        // gone.
        self.stall().map_or(Ok(()), |why| Err(LedgerError::Unwritable(why)))?;
        let offered = events.len() as u64;
        let read = self.query(move |views| {
            let earliest = views.dropped_before().map(|at| at + CLOCK_MARGIN);
            events.retain(|event| stated_time(event).is_none_or(|at| Some(at) >= earliest));
            Ok((events.len() as u64, without_duplicates(views, events)?))
        });
        let (recent, new) = read.await?;
        self.commit(&new).await?;
        let (duplicates, too_old) = (recent - new.len() as u64, offered - recent);
        let mut counts = Ingested { duplicates, too_old, ..Ingested::default() };
        for event in &new {
            if let Event::Call(call) = event {
                *if call.is_charge() { &mut counts.charges } else { &mut counts.calls } += 1;
                counts.unpriced_calls += u64::from(call.cost.unpriced().is_some());
            }
            counts.outcomes += u64::from(matches!(event, Event::Outcome(_)));
        }
        Ok(counts)
    }
}

/// The time that a report gives for itself. Only calls and outcomes are reported.
fn stated_time(event: &Event) -> Option<Micros> {
    if let Event::Outcome(outcome) = event {
        return Some(outcome.at);
    }
    event.call_change().map(|change| change.call.started)
}

fn without_duplicates(views: &mut Snapshot, events: Vec<Event>) -> Result<Vec<Event>> {
    let (mut ids, mut responses) = (HashSet::default(), HashSet::default());
    let mut new = Vec::with_capacity(events.len());
    for event in events {
        let mut repeats_a_response = |call: &Call| {
            let id = call.response_id.clone();
            id.is_some_and(|id| !responses.insert((id, call.usage.output)))
        };
        let repeats = matches!(&event, Event::Call(call) if !ids.insert(call.id) || repeats_a_response(call))
            || matches!(&event, Event::Outcome(it) if it.import_id.is_some_and(|id| !ids.insert(id)));
        if !repeats && !views.is_duplicate(&event)? {
            new.push(event);
        }
    }
    Ok(new)
}
