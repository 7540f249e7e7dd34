//! Finds a reported call's target, however its library spells the provider and the model.

use compact_str::{CompactString, format_compact};
use holdgate_pricing::PriceBook;
use jiff::Timestamp;

use super::CallReport;

/// The name under which a provider has prices, and the other names that libraries give it, in
/// lower case and with only their letters and digits.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("aws", &["amazon", "amazonbedrock", "awsbedrock", "bedrock", "bedrockconverse"]),
    ("azure", &["az", "azureai", "azureopenai", "azaiopenai", "azureaiopenai"]),
    ("fireworks", &["fireworksai"]),
    ("gemini", &["gcp", "gcpgemini", "gcpvertexai", "google", "googleai", "googlegenai"]),
    ("gemini", &["googlevertex", "googlevertexai", "vertex", "vertexai"]),
    ("google", &["gemini"]),
    ("mistral", &["mistralai"]),
    ("moonshotai", &["moonshot"]),
    ("together", &["togetherai"]),
    ("voyageai", &["voyage"]),
    ("xai", &["xai"]),
];

/// A model's name without spaces around it, and without the path that Google's APIs put before it.
pub(super) fn plain_model(model: &str) -> &str {
    let model = model.trim();
    let is_a_path = ["models/", "publishers/", "projects/"].iter().any(|it| model.starts_with(it));
    model.rsplit_once("models/").filter(|_| is_a_path).map_or(model, |(_, name)| name)
}

/// `provider/model`, or `charge/NAME`. The provider keeps its stated name unless only its usual one
/// has a price, as the user may have given that name to a provider or a price table.
pub(super) fn of(report: &CallReport, prices: &PriceBook, at: Timestamp) -> CompactString {
    let Some(model) = report.model.as_deref().map(plain_model) else {
        return format_compact!("charge/{}", report.name.as_deref().unwrap_or_default());
    };
    let (stated, model) = match (report.provider.as_deref().map(str::trim), model.split_once('/')) {
        (Some(provider), Some((prefix, bare))) if prefix == provider => (provider, bare),
        (Some(provider), _) => (provider, model),
        (None, Some(both)) => both,
        (None, None) => (prices.likely_provider(model, at).unwrap_or("unknown"), model),
    };
    let (usual, model) = (usual_name(stated), plain_model(model));
    let reply_model = report.reply_model.as_deref().map(plain_model);
    let target = |provider: &str| format_compact!("{provider}/{model}");
    let has_own_price = |provider: &&str| {
        reply_model.into_iter().chain([model]).any(|it| prices.own_price(provider, it).is_some())
    };
    let has_a_price =
        |provider: &&str| prices.of_target(&target(provider), reply_model, at).is_some();
    let names = || [stated, &usual].into_iter().filter(|_| usual != stated);
    target(names().find(has_own_price).or_else(|| names().find(has_a_price)).unwrap_or(stated))
}

fn usual_name(provider: &str) -> CompactString {
    let letters: CompactString = provider
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|it| it.to_ascii_lowercase())
        .collect();
    let known = SPELLINGS.iter().find(|(_, others)| others.contains(&letters.as_str()));
    known.map_or(letters, |(name, _)| (*name).into())
}
