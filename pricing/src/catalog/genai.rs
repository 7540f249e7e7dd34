//! Turns the data that genai-prices publishes into a catalog file.
//!
//! The same data always gives the same bytes, with one model to a line.

mod corrections;
mod data;
mod patterns;
mod schedule;
mod tables;

use jiff::civil::Date;
use serde_json::{Value, json};

use self::data::{Model, Provider};
use super::CatalogError;
use super::format::FORMAT;

pub(super) const NAME: &str = "genai-prices";

/// Returns `None` if `text` is JSON but not genai-prices' data: a list of providers, alone or under
/// `providers`. `date` is the day on which it was current, unless it names one itself.
pub(super) fn convert(text: &str, date: Date) -> Option<Result<String, CatalogError>> {
    let data = match serde_json::from_str(text) {
        Ok(data) => data,
        Err(error) => return Some(Err(error.into())),
    };
    let (providers, about) = match data {
        Value::Array(providers) => (providers, Value::Null),
        Value::Object(mut about) if !about.contains_key("format") => {
            let Value::Array(providers) = about.remove("providers")? else { return None };
            (providers, about.into())
        }
        _ => return None,
    };
    let date = about["date"].as_str().and_then(|it| it.parse().ok()).unwrap_or(date);
    let version = about["version"].as_str().map_or_else(|| date.to_string(), String::from);
    let source = json!({"name": NAME, "version": version, "licence": "MIT", "date": date});
    let lines: Result<_, _> = providers.into_iter().map(provider_text).collect();
    let head = json!({"format": FORMAT, "source": source});
    Some(lines.map(|lines| ending_in_list(&head, "providers", lines) + "\n"))
}

fn bad(entry: &str, problem: impl ToString) -> CatalogError {
    let entry = entry.escape_debug().to_string();
    CatalogError::BadEntry { entry, problem: problem.to_string() }
}

fn provider_text(provider: Value) -> Result<String, CatalogError> {
    let id = provider["id"].as_str().unwrap_or("a provider with no id").to_owned();
    let mut provider: Provider = serde_json::from_value(provider).map_err(|it| bad(&id, it))?;
    corrections::apply(&mut provider);
    let mut url = patterns::url(&provider.api_pattern).map_err(|it| bad(&id, it))?;
    if let Some(missing) = corrections::missing_url(&id) {
        url = json!({"any": [url, {"starts_with": missing}]});
    }
    let mut head = json!({"id": id, "url": url});
    if let Some(lenders) = provider.fallback_model_providers.filter(|it| !it.is_empty()) {
        head["borrows_from"] = lenders.into();
    }
    let line =
        |model: &Model| model_line(model).map_err(|it| bad(&format!("{id}/{}", model.id), it));
    let lines = provider.models.iter().map(line).collect::<Result<_, _>>()?;
    Ok(ending_in_list(&head, "models", lines))
}

/// A model with no price keeps its entry, or its name would match a later, different model. For the
/// same reason, a condition on names that cannot be read is an error.
fn model_line(model: &Model) -> Result<String, String> {
    let mut entry = json!({"id": model.id});
    let matcher = patterns::name(&model.matcher)?;
    if matcher != json!({"equals": model.id.to_lowercase()}) {
        entry["match"] = matcher;
    }
    let mut changes = schedule::changes(model)?.into_iter();
    if let Some(price) = changes.next().and_then(|first| first.price) {
        entry["price"] = json!(price);
    }
    if changes.len() > 0 {
        entry["changes"] = json!(changes.as_slice());
    }
    Ok(entry.to_string())
}

fn ending_in_list(head: &Value, key: &str, lines: Vec<String>) -> String {
    let mut open = head.to_string();
    open.pop();
    format!("{open},\"{key}\":[\n{}\n]}}", lines.join(",\n"))
}
