//! List prices of public models.

use jiff::Timestamp;

use crate::Price;

#[derive(Debug)]
pub struct Catalog;

impl Catalog {
    pub fn built_in() -> Self {
        Self
    }

    pub fn price(&self, _provider: &str, _model: &str, _at: Timestamp) -> Option<&Price> {
        None
    }
}
