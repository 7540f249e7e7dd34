//! Writes genai-prices' data, from standard input, as the built-in catalog.
//! `scripts/export_prices.py` runs it.

use std::io::{read_to_string, stdin};

use holdgate_pricing::Catalog;
use jiff::Timestamp;
use jiff::tz::Offset;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    let catalog = Catalog::import(read_to_string(stdin())?, today)?;
    Ok(std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/catalog.json"), catalog.text())?)
}
