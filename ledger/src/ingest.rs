//! Stores reported calls and outcomes, skipping those that the ledger already holds.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;
use crate::{Call, CallId, Event, Ledger, LedgerError, Micros, Snapshot};

/// A report may date a dropped call a little later than the gateway did.
const CLOCK_MARGIN: Micros = 3_600_000_000;
/// How often a later report of a reply can replace an earlier one.
const MOST_REVISIONS: u8 = 64;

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
    /// Calls that replaced an earlier report, which was made before their reply had ended.
    #[serde(default)]
    pub updated: u64,
}

impl std::ops::AddAssign for Ingested {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.charges += more.charges;
        self.outcomes += more.outcomes;
        self.unpriced_calls += more.unpriced_calls;
        self.duplicates += more.duplicates;
        self.too_old += more.too_old;
        self.updated += more.updated;
    }
}

impl Ledger {
    /// Stores the new `events`, all or none. The fold skips duplicates too, so two ingests may
    /// safely race.
    pub async fn ingest(&self, mut events: Vec<Event>) -> Result<Ingested> {
        // Refuse early during a stall, as a queued read holds its events even after the caller has
        // gone.
        self.stall().map_or(Ok(()), |why| Err(LedgerError::Unwritable(why)))?;
        let offered = events.len();
        let read = self.query(move |views| {
            let earliest = views.dropped_before().map(|at| at + CLOCK_MARGIN);
            events.retain(|event| stated_time(event).is_none_or(|at| Some(at) >= earliest));
            let too_old = (offered - events.len()) as u64;
            let (new, counts) = changes(views, events)?;
            Ok((new, Ingested { too_old, ..counts }))
        });
        let (new, counts) = read.await?;
        self.commit(&new).await?;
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

/// The events that change what the ledger holds, and their counts.
fn changes(views: &mut Snapshot, events: Vec<Event>) -> Result<(Vec<Event>, Ingested)> {
    let (mut ids, mut responses) = (HashSet::default(), HashSet::default());
    let (mut new, mut withdrawn) = (Vec::with_capacity(events.len()), Vec::new());
    let mut counts = Ingested::default();
    for mut event in events {
        let mut repeats_a_response = |call: &Call| {
            let id = call.response_id.clone();
            id.is_some_and(|id| !responses.insert((id, call.usage.output)))
        };
        let (mut repeats, mut replaced) = (false, None);
        if let Event::Withdrawn(call) = &event {
            withdrawn.extend(views.call(call.id)?.filter(|stored| !stored.is_proxied()));
            continue;
        } else if let Event::Outcome(outcome) = &event {
            repeats = outcome.import_id.is_some_and(|id| !ids.insert(id));
        } else if let Event::Call(call) = &mut event {
            repeats = !ids.insert(call.id) || repeats_a_response(call);
            if let Some((stored, revision)) = earlier_report(views, call)? {
                repeats |= call.usage.output <= stored.usage.output || revision == MOST_REVISIONS;
                (call.id, replaced) = (revised_id(call.id, revision + 1), Some(stored));
            }
        }
        if repeats || views.is_duplicate(&event)? {
            counts.duplicates += 1;
            continue;
        }
        if let Event::Call(call) = &event {
            *match replaced {
                Some(_) => &mut counts.updated,
                None if call.is_charge() => &mut counts.charges,
                None => &mut counts.calls,
            } += 1;
            counts.unpriced_calls += u64::from(call.cost.unpriced().is_some());
        }
        counts.outcomes += u64::from(matches!(event, Event::Outcome(_)));
        withdrawn.extend(replaced);
        new.push(event);
    }
    // Withdrawals come last, so that no job is ever without its call.
    new.extend(withdrawn.into_iter().map(Event::Withdrawn));
    Ok((new, counts))
}

/// The stored report of the same reply under the same id, and the number of its revision. A log
/// that is still being written gives a reply's output so far, and all of it later.
fn earlier_report(views: &mut Snapshot, call: &Call) -> Result<Option<(Call, u8)>> {
    let Some(response) = &call.response_id else { return Ok(None) };
    let latest = views.call_with_response(response)?.filter(|it| !it.is_proxied());
    let Some(latest) = latest else { return Ok(None) };
    let revision = (0..=MOST_REVISIONS).find(|it| revised_id(call.id, *it) == latest.id);
    // Only a look-up by id gives the latest cost, which a withdrawal must name.
    Ok(views.call(latest.id)?.zip(revision))
}

/// Two imports that race to revise a call give it the same id, so the fold keeps one of them.
fn revised_id(id: CallId, revision: u8) -> CallId {
    match revision {
        0 => id,
        _ => CallId::derived(&[b"revision", &id.0, &[revision]]),
    }
}
