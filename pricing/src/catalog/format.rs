//! The catalog file, as `holdgate prices --update` keeps it.
//!
//! ```json
//! {"format": 1, "source": {"name": "acme", "version": "3", "licence": "MIT"}, "providers": [
//!   {"id": "acme", "url": {"starts_with": "https://api.acme.example"}, "borrows_from": [], "models": [
//!     {"id": "small", "match": {"starts_with": "small"}, "price": {"input": "1", "output": "4"},
//!      "changes": [{"since": "2026-03-01T00:00:00Z", "hours": ["01:00:00", "04:00:00"], "price": null}]}
//!   ]}
//! ]}
//! ```
//!
//! The first model that matches a name wins, and without `match` a model matches its own id. The
//! last change in force replaces `price`. A missing or null price is unknown. `source` may have a
//! `date`, and a change with `"weekdays": true` holds only from Monday to Friday, in UTC.

use std::sync::OnceLock;

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::Offset;
use serde::Deserialize;

use super::matcher::Matcher;
use crate::Price;

pub(super) const FORMAT: u64 = 1;

/// The catalog file. `Models` is a list of [`Model`], or raw JSON to be parsed when it is needed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File<Models> {
    #[serde(rename = "format")]
    _format: u64,
    pub(super) source: Source,
    pub(super) providers: Vec<ProviderEntry<Models>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) version: String,
    #[serde(rename = "licence")]
    _licence: String,
    pub(super) date: Option<Date>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProviderEntry<Models> {
    pub(super) id: Box<str>,
    pub(super) url: Matcher,
    /// Providers whose own models are tried, in order, for a name that this one does not list.
    #[serde(default)]
    pub(super) borrows_from: Box<[Box<str>]>,
    pub(super) models: Models,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    pub(super) id: Box<str>,
    #[serde(rename = "match")]
    pub(super) matcher: Option<Matcher>,
    pub(super) price: Option<ListPrice>,
    #[serde(default)]
    pub(super) changes: Box<[Change]>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    since: Option<Timestamp>,
    /// The hours in which the change applies: each day from the first time, in UTC, until just
    /// before the second.
    pub(super) hours: Option<(Time, Time)>,
    #[serde(default)]
    weekdays: bool,
    pub(super) price: Option<ListPrice>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct ListPrice {
    pub(super) whole: Price,
    #[serde(skip)]
    without_tiers: OnceLock<Box<Price>>,
}

impl Model {
    pub(super) fn matches(&self, lower_name: &str) -> bool {
        match &self.matcher {
            Some(matcher) => matcher.matches(lower_name),
            None => self.id.eq_ignore_ascii_case(lower_name),
        }
    }

    pub(super) fn prices_mut(&mut self) -> impl Iterator<Item = &mut Price> {
        let later = self.changes.iter_mut().flat_map(|change| &mut change.price);
        self.price.iter_mut().chain(later).map(|price| &mut price.whole)
    }

    pub(super) fn price_at(&self, at: Timestamp) -> Option<&ListPrice> {
        let change = self.changes.iter().rfind(|change| change.is_in_force(at));
        change.map_or(&self.price, |change| &change.price).as_ref()
    }
}

impl Change {
    fn is_in_force(&self, at: Timestamp) -> bool {
        let civil = || Offset::UTC.to_datetime(at);
        self.since.is_none_or(|since| at >= since)
            && self.hours.is_none_or(|(start, end)| (start..end).contains(&civil().time()))
            && !(self.weekdays && matches!(civil().weekday(), Weekday::Saturday | Weekday::Sunday))
    }
}

impl ListPrice {
    /// The price for a provider that borrows the model. It has no service tiers, which are the
    /// maker's own offer.
    pub(super) fn without_tiers(&self) -> &Price {
        self.without_tiers
            .get_or_init(|| Box::new(Price { tiers: Default::default(), ..self.whole.clone() }))
    }
}
