//! Outside files, read into rows for analysis.

pub mod analyze;
mod cell;
mod number;
mod table;
pub mod text;

pub use table::TableError;
