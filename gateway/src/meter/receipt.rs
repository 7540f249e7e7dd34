//! Hands the record of one of holdgate's own calls back to whoever made it.

use std::sync::{Arc, Mutex, PoisonError};

use holdgate_ledger::Call;
use holdgate_tap::Watcher;

/// Its clones share one record: that of the latest attempt.
#[derive(Clone, Default)]
pub(crate) struct Receipt(Arc<Mutex<Option<Call>>>);

impl Receipt {
    pub(crate) fn take(&self) -> Option<Call> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Watcher for Receipt {
    fn reply(&mut self, _: &[u8]) {}

    fn end(self: Box<Self>, call: &Call) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(call.clone());
    }
}
