//! What genai-prices' data leaves out, and what would otherwise give a wrong cost.

use jiff::civil::{date, time};
use serde_json::json;

use super::data::{Constraint, Model, PeakDays, Provider};

/// The data's own comments give these days. China's public holidays are off-peak too, but no data
/// lists them.
const DEEPSEEK_PEAK: PeakDays =
    PeakDays { since: date(2026, 8, 17), only_weekdays_since: date(2026, 8, 23) };

pub(super) fn missing_url(provider: &str) -> Option<&'static str> {
    (provider == "together").then_some("https://api.together.ai")
}

pub(super) fn apply(provider: &mut Provider) {
    match provider.id.as_str() {
        "deepseek" => provider.models.iter_mut().for_each(limit_peak_days),
        "openai" => set_search_model_apart(&mut provider.models),
        _ => {}
    }
}

/// DeepSeek's older models have other hours, which hold on every day.
fn limit_peak_days(model: &mut Model) {
    let has_the_new_hours = model.constraints().any(|constraint| {
        matches!(constraint, Constraint::Daily { start_time, .. } if *start_time == time(1, 0, 0, 0))
    });
    model.peak_days = has_the_new_hours.then_some(DEEPSEEK_PEAK);
}

/// The data takes this search model for `gpt-4o-mini`. Their tokens cost the same, but their
/// searches do not.
fn set_search_model_apart(models: &mut Vec<Model>) {
    const NAME: &str = "gpt-4o-mini-search-preview";
    let Some(place) = models.iter().position(|model| model.id == "gpt-4o-mini") else { return };
    if models.iter().all(|model| model.id != NAME) {
        let (id, matcher) = (NAME.into(), json!({"starts_with": NAME}));
        let mut apart = Model { id, matcher, price_variants: None, ..models[place].clone() };
        apart.prices.iter_mut().for_each(|it| _ = it.prices.remove("web_searches_kcount"));
        models.insert(place, apart);
    }
}
