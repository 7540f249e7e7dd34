//! Finds the model that a name stands for, parsing only the providers that are asked about.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use jiff::civil::Date;
use quick_cache::sync::Cache;
use serde_json::value::RawValue;

use super::format::{File, Model, ProviderEntry};
use crate::Discount;

/// Clients choose model names, so both their number and their length are bounded.
const REMEMBERED_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Index {
    pub(super) source: String,
    pub(super) date: Option<Date>,
    pub(super) providers: Vec<Provider>,
    pub(super) positions: HashMap<Box<str>, usize>,
}

pub(super) struct Provider {
    /// The provider's entry, whose `models` is the range of their JSON in the catalog's text.
    pub(super) entry: ProviderEntry<Range<usize>>,
    discount: Discount,
    models: OnceLock<Box<[Model]>>,
    remembered: OnceLock<Cache<Box<str>, Option<Place>>>,
}

#[derive(Clone, Copy)]
struct Place {
    provider: usize,
    model: usize,
}

pub(super) struct Found<'a> {
    pub(super) model: &'a Model,
    pub(super) is_borrowed: bool,
}

impl Index {
    pub(super) fn skim(text: &str, discount: Discount) -> Result<Self, serde_json::Error> {
        let File::<&RawValue> { source, providers, .. } = serde_json::from_str(text)?;
        let positions = providers.iter().map(|entry| entry.id.clone()).zip(0..).collect();
        let providers = providers.into_iter().map(|entry| {
            let ProviderEntry { id, url, borrows_from, models } = entry;
            let start = models.get().as_ptr().addr() - text.as_ptr().addr();
            let models = start..start + models.get().len();
            let entry = ProviderEntry { id, url, borrows_from, models };
            Provider { entry, discount, models: OnceLock::new(), remembered: OnceLock::new() }
        });
        let (date, source) = (source.date, format!("{} {}", source.name, source.version));
        Ok(Self { source, date, providers: providers.collect(), positions })
    }

    pub(super) fn find(&self, text: &str, provider: &str, name: &str) -> Option<Found<'_>> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let asked = *self.positions.get(provider)?;
        let remembered =
            self.providers[asked].remembered.get_or_init(|| Cache::new(REMEMBERED_NAMES));
        let place = remembered.get(name).unwrap_or_else(|| {
            let lower = name.to_lowercase();
            let place = self
                .scan(text, asked, &lower)
                .or_else(|| self.scan(text, asked, &with_dashed_dates(&lower)?));
            remembered.insert(name.into(), place);
            place
        })?;
        let model = &self.providers[place.provider].models(text)[place.model];
        Some(Found { model, is_borrowed: place.provider != asked })
    }

    fn scan(&self, text: &str, asked: usize, name: &str) -> Option<Place> {
        let lenders = self.providers[asked].entry.borrows_from.iter();
        let lenders = lenders.filter_map(|id| self.positions.get(id).copied());
        [asked].into_iter().chain(lenders).find_map(|provider| {
            let models = self.providers[provider].models(text);
            Some(Place { provider, model: models.iter().position(|model| model.matches(name))? })
        })
    }
}

impl Provider {
    pub(super) fn models(&self, text: &str) -> &[Model] {
        self.models.get_or_init(|| {
            let json = text.get(self.entry.models.clone());
            let mut models: Box<[Model]> =
                json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let prices = models.iter_mut().flat_map(Model::prices_mut);
            prices.for_each(|price| self.discount.apply(price));
            models
        })
    }
}

/// Rewrites `gpt-5.2-20251211` as `gpt-5.2-2025-12-11`. Returns `None` if the name has no such
/// date.
fn with_dashed_dates(name: &str) -> Option<String> {
    let dashed = |part: &str| {
        let (digits, rest) = part.split_at_checked(8)?;
        let is_whole = digits.starts_with("20") && (rest.is_empty() || rest.starts_with(':'));
        let date: Date = digits.parse().ok().filter(|_| is_whole)?;
        Some(format!("{date}{rest}"))
    };
    let (first, later) = name.split_once('-')?;
    let mut rewritten = first.to_owned();
    for part in later.split('-') {
        rewritten.push('-');
        rewritten.push_str(dashed(part).as_deref().unwrap_or(part));
    }
    (rewritten != name).then_some(rewritten)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::BUILT_IN;

    #[test]
    fn only_real_dates_gain_dashes() {
        for (name, want) in [
            ("m-20251211", Some("m-2025-12-11")),
            ("m-20251211-pro", Some("m-2025-12-11-pro")),
            ("m-20251211:free", Some("m-2025-12-11:free")),
            ("m-20250230", None),
            ("m-202512110", None),
            ("m-19991211", None),
            ("20251211", None),
            ("m-2025121é", None),
        ] {
            assert_eq!(with_dashed_dates(name).as_deref(), want, "{name}");
        }
    }

    #[test]
    fn a_lookup_parses_one_provider_and_remembers_a_bounded_number_of_names() {
        let index = Index::skim(BUILT_IN, Discount::NONE).unwrap();
        for n in 0..4 * REMEMBERED_NAMES {
            assert!(index.find(BUILT_IN, "groq", &format!("unknown-{n}")).is_none());
        }
        let parsed = index.providers.iter().filter(|provider| provider.models.get().is_some());
        let [groq] = parsed.collect::<Vec<_>>()[..] else { panic!("parsed other providers") };
        assert!((1..=REMEMBERED_NAMES).contains(&groq.remembered.get().unwrap().len()));
    }
}
