//! What becomes of calls while the ledger cannot be written.

use holdgate_config::{Durability, Server, WhenLedgerFull};
use holdgate_ledger::{Event, Micros};

use crate::refusal::Refusal;
use crate::server::Worker;

impl Worker {
    pub(crate) fn check_ledger(&self, server: &Server) -> Result<(), Refusal> {
        let ledger = &self.gateway.ledger;
        let admits = match (server.durability, server.when_ledger_full) {
            // The provider would charge for a reply that could not be released.
            (Durability::Confirmed, _) if ledger.backlog() > 0 => false,
            (_, WhenLedgerFull::Refuse) => ledger.has_room(&self.recorder),
            (_, WhenLedgerFull::Serve) => true,
        };
        admits.then_some(()).ok_or(Refusal::Unrecorded)
    }

    /// Where new calls are refused, one that was admitted is kept even past the limit.
    pub(crate) fn record(&self, server: &Server, event: &Event, at: Micros) {
        let ledger = &self.gateway.ledger;
        if server.when_ledger_full == WhenLedgerFull::Serve && !ledger.has_room(&self.recorder) {
            ledger.leave_unrecorded(at);
        } else {
            self.recorder.record(event);
        }
    }
}
