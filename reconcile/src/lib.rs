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

// Begin: the table reader of `holdgate-import`.
#[path = "../../import/src/cell.rs"]
#[allow(dead_code, reason = "bills use only part of it")]
mod cell;
#[path = "../../import/src/dates.rs"]
mod dates;
#[path = "../../import/src/number.rs"]
mod number;
#[path = "../../import/src/sheet.rs"]
#[allow(unreachable_pub, reason = "it is public in its own crate")]
mod sheet;
#[path = "../../import/src/table.rs"]
#[allow(unreachable_pub, reason = "it is public in its own crate")]
mod table;
use table::TableError;
// End.

pub use bill::BillError;
pub use reconciler::Reconciler;
pub use report::{Cause, Finding, Reconciliation, Row, signed_dollars};
pub use request::{BillFile, Request};
