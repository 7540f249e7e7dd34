//! Exact money, token usage and prices. No I/O and no clock: time is an argument.
//!
//! ```
//! use holdgate_pricing::{Price, Usage};
//!
//! let price: Price = serde_json::from_str(r#"{"input": 2, "output": "8"}"#)?;
//! let usage = Usage { input: 1000, output: 100, ..Usage::default() };
//! assert_eq!(price.cost(&usage).map(|cost| cost.to_string()), Ok("0.0028".into()));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod balance;
mod book;
mod catalog;
mod ceiling;
mod discount;
mod money;
mod price;
mod usage;

pub use balance::Balance;
pub use book::{PriceBook, PriceQuery};
pub use catalog::{Catalog, CatalogError, Listing};
pub use ceiling::MostTokens;
pub use discount::Discount;
pub use money::{MoneyError, Rate, Usd};
pub use price::{LongContext, Price};
pub use usage::{Tier, Unpriced, Usage};
