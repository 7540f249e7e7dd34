//! Keeps anything reported from counting twice, however often and in whatever order it arrives.

use super::Views;
use super::fold::response_hash;
use crate::error::Result;
use crate::{Call, Event, JobKey, Outcome};

impl Call {
    /// Whether a reported call with the same response id is this one again. Some local servers
    /// reuse ids, so between two reports the output must match too.
    pub(crate) fn is_repeated_by(&self, report: &Call) -> bool {
        self.response_id == report.response_id
            && (self.is_proxied() || self.usage.output == report.usage.output)
    }
}

impl Views {
    /// Whether the views already hold what `event` says. The fold skips such an event.
    pub(crate) fn is_duplicate(&mut self, event: &Event) -> Result<bool> {
        Ok(match event {
            Event::Call(call) if !call.is_proxied() => {
                self.call(call.id)?.is_some() || self.has_response_of(call)?
            }
            Event::Outcome(Outcome { import_id: Some(id), .. }) => {
                let found = self.index.find(&self.store.spans, id.short(), |position| {
                    let is_it = |it: &Outcome| it.import_id == Some(*id);
                    Ok(matches!(self.log.read(position)?.0, Event::Outcome(it) if is_it(&it))
                        .then_some(()))
                });
                found?.is_some()
            }
            // Each names the cost that it replaces, so it applies once.
            Event::Repriced(it) => self.call(it.call.id)?.is_none_or(|call| call.cost != it.was),
            Event::Withdrawn(it) => self.call(it.id)?.is_none_or(|call| call.cost != it.cost),
            _ => false,
        })
    }

    fn has_response_of(&mut self, report: &Call) -> Result<bool> {
        let Some(id) = &report.response_id else { return Ok(false) };
        let hash = response_hash(JobKey::of(id));
        Ok(self.find_call(hash, |call| call.is_repeated_by(report))?.is_some())
    }

    /// Notices a report that came before the gateway's own record of the same call.
    pub(super) fn note_twin(&mut self, call: &Call) -> Result<()> {
        if !call.is_proxied() {
            self.state.has_reported_responses = true;
        } else if self.state.has_reported_responses
            && let Some(id) = &call.response_id
            && let Some(twin) = self.call_with_response(id)?.filter(|it| !it.is_proxied())
        {
            self.state.twins.insert(twin.id);
        }
        Ok(())
    }

    /// The events that take back such reports.
    pub fn withdrawals(&mut self) -> Result<Vec<Event>> {
        let twins: Vec<_> = self.state.twins.iter().copied().collect();
        let calls = twins.into_iter().filter_map(|id| self.call(id).transpose());
        calls.map(|call| call.map(Event::Withdrawn)).collect()
    }
}
