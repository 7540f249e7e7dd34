//! Which price applies to a call: the user's own tables first, then the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Catalog, Discount, Price, Unpriced, Usage, Usd};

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
    /// The user's own prices, keyed by `provider/model`, or by `model` alone for any provider.
    own: BTreeMap<String, Price>,
    catalog: Arc<Catalog>,
    /// The catalog's id for each configured provider, if it has one.
    providers: BTreeMap<String, Option<String>>,
    /// A book of lowered prices for each provider that gives a discount.
    discounted: BTreeMap<String, (Discount, PriceBook)>,
}

/// The catalog's ids of those who sell their own models.
const MAKERS: [&str; 6] = ["openai", "anthropic", "google", "x-ai", "deepseek", "mistral"];

impl PriceBook {
    pub fn new(own: BTreeMap<String, Price>, catalog: Arc<Catalog>) -> Self {
        Self { own, catalog, providers: BTreeMap::new(), discounted: BTreeMap::new() }
    }

    pub fn add_provider(&mut self, name: &str, catalog_id: Option<&str>) {
        self.providers.insert(name.into(), catalog_id.map(Into::into));
    }

    /// Takes `discount` off every price of this provider, the user's own tables included.
    pub fn set_discount(&mut self, provider: &str, discount: Discount) {
        let mut own = self.own.clone();
        own.values_mut().for_each(|price| discount.apply(price));
        let book = Self::new(own, Arc::new(self.catalog.discounted(discount)));
        self.discounted.insert(provider.into(), (discount, book));
    }

    pub fn discount(&self, provider: &str) -> Discount {
        self.discounted.get(provider).map_or(Discount::NONE, |(discount, _)| *discount)
    }

    /// The price of a call to `target` (`provider/model`) whose reply named `reply_model`. A
    /// provider that is not configured, as in an import, is looked up under its own name.
    pub fn of_target(
        &self,
        target: &str,
        reply_model: Option<&str>,
        at: Timestamp,
    ) -> Option<&Price> {
        let (provider, sent_model) = target.split_once('/')?;
        let catalog_provider = match (self.providers.get(provider), provider) {
            (Some(id), _) => id.as_deref(),
            (None, "gemini") => Some("google"),
            (None, "xai") => Some("x-ai"),
            (None, name) => Some(name),
        };
        self.price(PriceQuery { provider, catalog_provider, sent_model, reply_model, at })
    }

    /// Guesses the provider of a model that is named without one: the one whose own table prices
    /// it, or else its maker.
    pub fn likely_provider(&self, model: &str, at: Timestamp) -> Option<&str> {
        let mut own = self.own.keys().filter_map(|name| name.split_once('/'));
        let maker = || MAKERS.into_iter().find(|it| self.catalog.price(it, model, at).is_some());
        own.find(|(_, priced)| *priced == model).map(|(provider, _)| provider).or_else(maker)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The names of the user's own tables: `provider/model`, or a model alone.
    pub fn own_names(&self) -> impl Iterator<Item = &str> {
        self.own.keys().map(String::as_str)
    }

    pub fn own_price(&self, provider: &str, model: &str) -> Option<&Price> {
        let qualified = compact_str::CompactString::from(provider) + "/" + model;
        self.own.get(qualified.as_str()).or_else(|| self.own.get(model))
    }

    pub fn price(&self, query: PriceQuery<'_>) -> Option<&Price> {
        if let Some((_, book)) = self.discounted.get(query.provider) {
            return book.price(query);
        }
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
