//! The models that advice may suggest: the configured providers' current ones, and those that the
//! user has priced.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdgate_config::{Settings, Upstream};
use holdgate_holdout::Target;
use holdgate_pricing::Price;
use jiff::Timestamp;

use super::profile::Profile;

/// Each catalog provider's current models for general work, with their context windows as
/// genai-prices gives them. The catalog keeps retired and special models too, and marks none.
const CURRENT: &[(&str, &[(&str, u64)])] = &[
    (
        "openai",
        &[("gpt-6-luna", 1_050_000), ("gpt-6.1-terra", 1_050_000), ("gpt-6.2-sol", 1_050_000)],
    ),
    (
        "anthropic",
        &[
            ("claude-haiku-5-5", 1_000_000),
            ("claude-sonnet-5-6", 1_000_000),
            ("claude-opus-5-6", 1_000_000),
        ],
    ),
    ("google", &[("gemini-3.5-flash-lite", 1_000_000), ("gemini-4-hydrogen", 1_048_576)]),
    ("deepseek", &[("deepseek-flash", 1_000_000), ("deepseek-v4-pro", 1_000_000)]),
    ("mistral", &[("mistral-5-flash", 1_000_000), ("mistral-large-4", 1_048_576)]),
    ("x-ai", &[("grok-4.3", 1_000_000), ("grok-4.7", 500_000)]),
    ("groq", &[("openai/gpt-oss-120b", 131_072), ("qwen/qwen3.8-27b", 131_072)]),
    ("together", &[("zai-org/GLM-5.3-Flash", 1_048_575), ("Qwen/Qwen4-Max", 1_000_000)]),
    (
        "openrouter",
        &[
            ("openai/gpt-6-luna", 1_050_000),
            ("anthropic/claude-haiku-5.5", 1_000_000),
            ("openai/gpt-6.1-terra", 1_050_000),
            ("anthropic/claude-sonnet-5.6", 1_000_000),
        ],
    ),
];
/// What a model with no known window is taken to hold, unless it has answered a longer prompt.
const ASSUMED_WINDOW: u64 = 32_000;
/// A prompt may fill this share of a window. The answer needs room, and tokenisers differ.
const USABLE_SHARE: f64 = 0.8;
/// Each model is priced on each workload, so a file's further tables are passed over.
const MOST_OWN_MODELS: usize = 100;

pub(super) struct Model<'a> {
    pub(super) upstream: Arc<Upstream>,
    pub(super) price: &'a Price,
    pub(super) longest_prompt: u64,
}

pub(super) struct Models<'a>(Vec<Model<'a>>);

impl<'a> Models<'a> {
    pub(super) fn new(settings: &'a Settings, profiles: &[Profile]) -> Self {
        let usable = |window: u64| (window as f64 * USABLE_SHARE) as u64;
        let own = settings.prices.own_names().filter_map(|name| target_of_table(settings, name));
        let mut limits: BTreeMap<_, _> =
            own.take(MOST_OWN_MODELS).map(|it| (it, usable(ASSUMED_WINDOW))).collect();
        for provider in settings.providers.values() {
            let listed = CURRENT.iter().filter(|it| Some(it.0) == provider.catalog_id.as_deref());
            for (model, window) in listed.flat_map(|it| it.1) {
                limits.insert(format!("{}/{model}", provider.name), usable(*window));
            }
        }
        for profile in profiles {
            if let Some(limit) = limits.get_mut(&profile.name.model) {
                *limit = profile.sums.longest_prompt.max(*limit);
            }
        }
        let models = limits.into_iter().filter_map(|(target, longest_prompt)| {
            let price = settings.price(&target, None, Timestamp::now());
            Some(Model {
                // A model with no price for output writes no text.
                price: price.filter(|it| it.output.is_some() && !target.contains("embed"))?,
                upstream: settings.upstream(&Target::new(&target)).ok()?,
                longest_prompt,
            })
        });
        Self(models.collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Model<'a>> {
        self.0.iter()
    }
}

/// The target that a call would reach whose `model` is the name of this price table.
fn target_of_table(settings: &Settings, name: &str) -> Option<String> {
    if name.split_once('/').is_some_and(|(provider, _)| settings.providers.contains_key(provider)) {
        return Some(name.into());
    }
    let usual = settings.default_provider.as_ref().or(settings.providers.values().next())?;
    let provider = settings.provider_for_model(name, settings.api_of(usual)).ok()?;
    // A slash may belong to the model's name, or follow a provider that only imports name.
    (!name.contains('/') || provider.catalog_id.is_none())
        .then(|| format!("{}/{name}", provider.name))
}

#[cfg(test)]
mod tests {
    use holdgate_pricing::Catalog;

    use super::*;

    #[test]
    fn every_current_model_has_a_price_in_the_built_in_catalog() {
        let catalog = Catalog::built_in();
        let at = "2026-12-30T12:00:00Z".parse().unwrap();
        for (provider, models) in CURRENT {
            for (model, _) in *models {
                let price = catalog.price(provider, model, at);
                assert!(price.is_some_and(|it| it.output.is_some()), "{provider}/{model}");
            }
        }
    }
}
