//! Checks a whole catalog file up front, so that reading it lazily later cannot fail.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::format::{FORMAT, File, Model, ProviderEntry};
use super::matcher::Matcher;
use crate::Price;

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("not a holdgate price catalog: {0}; `holdgate prices --update` writes one")]
    Malformed(#[from] serde_json::Error),
    #[error(
        "the price catalog has format {0}, and this holdgate reads format {FORMAT}; \
         upgrade holdgate, or use a catalog exported for this release"
    )]
    UnknownFormat(u64),
    #[error("the price catalog lists no models")]
    Empty,
    #[error("the price catalog is wrong at `{entry}`: {problem}")]
    BadEntry { entry: String, problem: String },
}

pub(super) fn validate(text: &str) -> Result<(), CatalogError> {
    /// The format's number, which is read first, since the rest of a newer file may have any shape.
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `format`, `source` and `providers`")]
    struct Version {
        format: u64,
    }

    let Version { format } = serde_json::from_str(text)?;
    if format != FORMAT {
        return Err(CatalogError::UnknownFormat(format));
    }
    let File::<Vec<Model>> { source, providers, .. } = serde_json::from_str(text)?;
    if providers.iter().all(|provider| provider.models.is_empty()) {
        return Err(CatalogError::Empty);
    }
    let bad = |entry: String, problem| CatalogError::BadEntry { entry, problem };
    // Names are printed, and a downloaded file must not be able to send control codes to a
    // terminal.
    let models = providers.iter().flat_map(|provider| &provider.models).map(|model| &*model.id);
    let names = providers.iter().map(|provider| &*provider.id).chain(models);
    let mut names = names.chain([&*source.name, &*source.version]);
    if let Some(name) = names.find(|name| name.is_empty() || name.contains(char::is_control)) {
        return Err(bad(name.escape_debug().to_string(), "a name must be printable text".into()));
    }
    let mut ids = BTreeSet::new();
    if let Some(repeat) = providers.iter().find(|provider| !ids.insert(&*provider.id)) {
        return Err(bad(repeat.id.to_string(), "the provider is listed twice".into()));
    }
    for provider in &providers {
        check_provider(provider, &ids).map_err(|problem| bad(provider.id.to_string(), problem))?;
        for model in &provider.models {
            check_model(model)
                .map_err(|problem| bad(format!("{}/{}", provider.id, model.id), problem))?;
        }
    }
    Ok(())
}

fn check_provider<M>(provider: &ProviderEntry<M>, ids: &BTreeSet<&str>) -> Result<(), String> {
    match provider.borrows_from.iter().find(|lender| !ids.contains(&***lender)) {
        Some(lender) => Err(format!("it borrows from `{lender}`, which is not listed")),
        None => provider.url.check(),
    }
}

fn check_model(model: &Model) -> Result<(), String> {
    model.matcher.iter().try_for_each(Matcher::check)?;
    let mut hours = model.changes.iter().filter_map(|change| change.hours);
    if let Some((start, end)) = hours.find(|(start, end)| start >= end) {
        return Err(format!("the hours from {start} to {end} are empty; split them at midnight"));
    }
    let later = model.changes.iter().flat_map(|change| &change.price);
    match model.price.iter().chain(later).all(|price| has_only_reachable_tables(&price.whole)) {
        true => Ok(()),
        false => Err("`tiers` may hold `long_context`, but no other table may nest".into()),
    }
}

fn has_only_reachable_tables(price: &Price) -> bool {
    let is_leaf = |price: &Price| price.tiers.is_empty() && price.long_context.is_empty();
    let has_leaves = |price: &Price| price.long_context.iter().all(|long| is_leaf(&long.prices));
    has_leaves(price) && price.tiers.values().all(|tier| tier.tiers.is_empty() && has_leaves(tier))
}
