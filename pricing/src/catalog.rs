//! List prices of public models, by provider, name and time.
//!
//! Nothing is parsed until it is asked for, and name lookups are cached.
//!
//! ```
//! use holdgate_pricing::Catalog;
//!
//! let catalog = Catalog::built_in();
//! let price = catalog.price("openai", "gpt-4o-2024-08-06", "2026-01-01T00:00:00Z".parse()?);
//! assert_eq!(price.and_then(|price| price.input), Some("2.5".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod format;
mod index;
mod matcher;
mod validate;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use jiff::Timestamp;
use serde::Serialize;

use self::index::Index;
pub use self::validate::CatalogError;
use crate::Price;

const BUILT_IN: &str = include_str!("../catalog.json");

pub struct Catalog {
    text: Cow<'static, str>,
    index: OnceLock<Index>,
}

/// One result of [`Catalog::search`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Listing<'a> {
    pub provider: &'a str,
    pub model: &'a str,
    pub price: &'a Price,
}

impl Catalog {
    pub fn built_in() -> Self {
        Self { text: Cow::Borrowed(BUILT_IN), index: OnceLock::new() }
    }

    /// Checks every entry of a file in the built-in catalog's format.
    pub fn parse(mut text: String) -> Result<Self, CatalogError> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        validate::validate(&text)?;
        let index = Index::skim(&text)?.into();
        Ok(Self { text: Cow::Owned(text), index })
    }

    /// The name and version of the data, such as `genai-prices 0.4.0`.
    pub fn source(&self) -> &str {
        &self.index().source
    }

    pub fn has_provider(&self, id: &str) -> bool {
        self.index().positions.contains_key(id)
    }

    /// The id of the provider that serves this URL.
    pub fn provider_for_url(&self, base_url: &str) -> Option<&str> {
        let url = base_url.to_lowercase();
        let mut entries = self.index().providers.iter().map(|provider| &provider.entry);
        entries.find(|entry| entry.url.matches(&url)).map(|entry| &*entry.id)
    }

    /// The price in force `at` a time. `provider` is a catalog id, such as `openai` or `x-ai`.
    pub fn price(&self, provider: &str, model: &str, at: Timestamp) -> Option<&Price> {
        let found = self.index().find(&self.text, provider, model)?;
        let price = found.model.price_at(at)?;
        Some(if found.is_borrowed { price.without_tiers() } else { &price.whole })
    }

    /// The priced models whose `provider/model` contains `text`, in any case, and those that
    /// `text` stands for as a model's name, with or without its provider in front.
    pub fn search(&self, text: &str, at: Timestamp) -> Vec<Listing<'_>> {
        let (index, wanted) = (self.index(), text.to_lowercase());
        let mut listings = Vec::new();
        for entry in &index.providers {
            let provider = &*entry.entry.id;
            let qualified = wanted.strip_prefix(provider).and_then(|rest| rest.strip_prefix('/'));
            let named = index.find(&self.text, provider, qualified.unwrap_or(&wanted));
            if let Some(found) = named.as_ref().filter(|found| found.is_borrowed)
                && qualified.is_some()
                && let Some(price) = found.model.price_at(at)
            {
                let (model, price) = (&*found.model.id, price.without_tiers());
                listings.push(Listing { provider, model, price });
            }
            for model in entry.models(&self.text) {
                let is_named = named.as_ref().is_some_and(|found| std::ptr::eq(found.model, model));
                if (is_named || format!("{provider}/{}", model.id).to_lowercase().contains(&wanted))
                    && let Some(price) = model.price_at(at)
                {
                    listings.push(Listing { provider, model: &model.id, price: &price.whole });
                }
            }
        }
        listings
    }

    fn index(&self) -> &Index {
        // Only the built-in text is skimmed here, and a test checks that it passes `parse`.
        self.index.get_or_init(|| Index::skim(&self.text).unwrap_or_default())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("source", &self.source()).finish_non_exhaustive()
    }
}
