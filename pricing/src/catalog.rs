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
mod genai;
mod index;
mod matcher;
mod validate;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;

use self::index::Index;
pub use self::validate::CatalogError;
use crate::{Discount, Price};

const BUILT_IN: &str = include_str!("../catalog.json");
/// Providers add models and change prices every few weeks.
const FRESH_DAYS: i64 = 60;

pub struct Catalog {
    text: Cow<'static, str>,
    discount: Discount,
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
        Self { text: Cow::Borrowed(BUILT_IN), discount: Discount::NONE, index: OnceLock::new() }
    }

    /// Checks every entry of a file in the built-in catalog's format.
    pub fn parse(mut text: String) -> Result<Self, CatalogError> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        validate::validate(&text)?;
        let index = Index::skim(&text, Discount::NONE)?.into();
        Ok(Self { text: Cow::Owned(text), discount: Discount::NONE, index })
    }

    /// Like [`Self::parse`], but also takes the data that genai-prices publishes. That has no date
    /// of its own, so `date` says when it was current.
    pub fn import(text: String, date: Date) -> Result<Self, CatalogError> {
        let converted = genai::convert(text.trim_start_matches('\u{feff}'), date).transpose()?;
        Self::parse(converted.unwrap_or(text))
    }

    /// The catalog as a file that [`Self::parse`] reads.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn discounted(&self, discount: Discount) -> Self {
        Self { text: self.text.clone(), discount, index: OnceLock::new() }
    }

    /// The day on which the prices were current, if the catalog says.
    pub fn date(&self) -> Option<Date> {
        self.index().date
    }

    /// Says what to do if the prices are too old to be trusted.
    pub fn age_warning(&self, now: Timestamp) -> Option<String> {
        let days_since =
            |date| Offset::UTC.to_datetime(now).date().duration_since(date).as_hours() / 24;
        let age = match self.date().map(days_since) {
            Some(..=FRESH_DAYS) => return None,
            Some(days) => format!("is {days} days old"),
            // Only releases before this one exported that data without a date.
            None if self.source().starts_with(genai::NAME) => {
                "is older than the built-in one".into()
            }
            None => return None,
        };
        Some(format!(
            "the price catalog ({}) {age}, so new models have no price and others may have a wrong \
             one; run `holdgate prices --update` and reload",
            self.source()
        ))
    }

    /// The name and version of the data, such as `genai-prices 0.4.2`.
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
        // The text has passed `parse`, or is the built-in one, which a test checks.
        self.index.get_or_init(|| Index::skim(&self.text, self.discount).unwrap_or_default())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("source", &self.source()).finish_non_exhaustive()
    }
}
