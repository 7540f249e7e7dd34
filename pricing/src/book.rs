//! Which price applies to a call: the user's own tables first, then the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Catalog, Price, Unpriced, Usage, Usd};

/// The names under which a call's price is looked for.
#[derive(Clone, Copy, Debug)]
pub struct PriceQuery<'a> {
    /// The provider's name in the configuration.
    pub provider: &'a str,
    /// The provider's id in the catalog, if the catalog knows it.
    pub catalog_provider: Option<&'a str>,
    pub sent_model: &'a str,
    /// The model that the reply names, often a dated snapshot of the one sent.
    pub reply_model: Option<&'a str>,
    pub at: Timestamp,
}

#[derive(Debug)]
pub struct PriceBook {
    /// Keyed by `provider/model`, or by `model` alone for any provider.
    own: BTreeMap<String, Price>,
    catalog: Arc<Catalog>,
}

impl PriceBook {
    pub fn new(own: BTreeMap<String, Price>, catalog: Arc<Catalog>) -> Self {
        Self { own, catalog }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn own_price(&self, provider: &str, model: &str) -> Option<&Price> {
        let qualified = compact_str::CompactString::from(provider) + "/" + model;
        self.own.get(qualified.as_str()).or_else(|| self.own.get(model))
    }

    pub fn price(&self, query: PriceQuery<'_>) -> Option<&Price> {
        let models = || query.reply_model.into_iter().chain([query.sent_model]);
        let own = models().find_map(|model| self.own_price(query.provider, model));
        own.or_else(|| {
            let provider = query.catalog_provider?;
            models().find_map(|model| self.catalog.price(provider, model, query.at))
        })
    }

    pub fn cost(&self, query: PriceQuery<'_>, usage: &Usage) -> Result<Usd, Unpriced> {
        self.price(query).ok_or(Unpriced::NoPrice)?.cost(usage)
    }
}
