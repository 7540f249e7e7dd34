//! Remembers the latest request that holdgate refused. No provider saw it, so the ledger lacks it.

use std::sync::Mutex;

use holdgate_listener::RefusedRequest;

use crate::refusal::Refusal;

#[derive(Default)]
pub(crate) struct LatestRefusal(Mutex<Option<RefusedRequest>>);

impl LatestRefusal {
    pub(crate) fn note(&self, refusal: &Refusal) {
        // A request never waits here. If the lock is held, another refusal is about as recent.
        let Ok(mut latest) = self.0.try_lock() else { return };
        let why = match refusal {
            // These may quote the request, which only its sender may see.
            Refusal::Invalid(_) | Refusal::BadValue(_) | Refusal::Untranslatable { .. } => {
                "it cannot be used as it is written, and the client's error says why".into()
            }
            other => other.to_string(),
        };
        *latest =
            Some(RefusedRequest::new(holdgate_ledger::now(), refusal.status_and_code().0, why));
    }

    pub(crate) fn get(&self) -> Option<RefusedRequest> {
        self.0.lock().ok()?.clone()
    }
}
