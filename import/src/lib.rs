//! Outside files and telemetry, read into reports for the ledger or rows for analysis. No prompt,
//! completion or tool argument is kept from any of them.

pub mod analyze;
mod cell;
mod claude;
mod codex;
mod dates;
mod files;
mod json;
pub mod labels;
mod number;
pub mod otlp;
mod reply;
pub mod requests;
mod rows;
pub mod sheet;
pub mod spreadsheet;
mod table;
mod tags;
pub mod text;

pub use files::{Importer, Kind, Report, expand};
pub use table::TableError;
