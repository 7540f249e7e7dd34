//! Compares a provider's bill with what holdgate metered, by day and model, and gives the likely
//! cause of each difference. It only reads: no recorded cost changes, and no bill is kept.
//!
//! [`Request::read`] reads the bill's files, and [`Reconciler::compare`] holds them against a
//! snapshot of the ledger.

mod advice;
mod bill;
mod causes;
mod grid;
mod names;
mod rates;
mod reconciler;
mod report;
mod request;

use holdgate_import::{TableError, sheet};

pub use bill::BillError;
pub use reconciler::Reconciler;
pub use report::{Cause, Finding, Reconciliation, Row, signed_dollars};
pub use request::{BillFile, Request};
