//! Pages of OpenAI's and Anthropic's cost APIs. OpenAI's amounts are dollars, and Anthropic's are
//! cents.

use holdgate_pricing::Balance;
use jiff::Timestamp;
use serde_json::{Deserializer, Value};

use super::excerpt;
use super::line::{FileContent, Line, check_currency};

const NO_REPORT: &str = "it is JSON, but no cost report of OpenAI's or Anthropic's";

/// Reads one page, a list of pages, or pages that follow each other.
pub(super) fn read(text: &str) -> Result<FileContent, String> {
    let mut content = FileContent::default();
    for document in Deserializer::from_str(text).into_iter() {
        let pages = match document.map_err(|error| format!("it is not whole JSON: {error}"))? {
            Value::Array(pages) => pages,
            page => vec![page],
        };
        for page in &pages {
            let has_more = page["has_more"].as_bool();
            content.has_more =
                has_more.map(|it| it && content.has_more != Some(false)).or(content.has_more);
            // `jq .data` leaves the entries without their page.
            let entries = page["data"].as_array().map_or(std::slice::from_ref(page), Vec::as_slice);
            entries.iter().try_for_each(|entry| read_entry(entry, &mut content))?;
        }
    }
    Ok(content)
}

fn read_entry(entry: &Value, content: &mut FileContent) -> Result<(), String> {
    let is_openai = entry.get("start_time").is_some();
    let [start, end] =
        if is_openai { ["start_time", "end_time"] } else { ["starting_at", "ending_at"] };
    let day = content.cover(time(&entry[start])?.ok_or(NO_REPORT)?, time(&entry[end])?)?;
    // Anthropic's analytics have flat rows, and the other two have a list for each day.
    let results = entry["results"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
    for result in results {
        let line = if is_openai { openai_line(result) } else { anthropic_line(result) };
        let line = line.map_err(|problem| format!("on {day}, {problem}"))?;
        content.lines.push(Line { day, ..line });
    }
    Ok(())
}

fn openai_line(result: &Value) -> Result<Line, String> {
    check_currency(result["amount"]["currency"].as_str())?;
    let [item, unit] = ["line_item", "quantity_unit"].map(|key| result[key].as_str());
    let amount = match result.get("amount") {
        Some(Value::Null) => Balance::default(),
        _ => number(&result["amount"]["value"])?,
    };
    Ok(Line { amount, ..Line::of_openai(item, result["quantity"].as_f64(), unit) })
}

fn anthropic_line(result: &Value) -> Result<Line, String> {
    let [group, cost] = ["group", "cost"].map(|key| result.get(key).unwrap_or(result));
    check_currency(cost["currency"].as_str())?;
    let cents = |amount| number(amount).map(|it| it.per(100).unwrap_or_default());
    let [model, kind, token] = ["model", "cost_type", "token_type"].map(|key| group[key].as_str());
    Ok(Line {
        amount: cents(&cost["amount"])?,
        list_amount: cost.get("list_amount").filter(|it| !it.is_null()).map(cents).transpose()?,
        ..Line::of_anthropic(model, kind, token)
    })
}

fn number(value: &Value) -> Result<Balance, String> {
    let text = match value {
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string(),
        _ => return Err("a line has no amount; export the report of costs, not of usage".into()),
    };
    text.parse().map_err(|_| format!("`{}` is not an amount of up to a billion", excerpt(&text)))
}

fn time(value: &Value) -> Result<Option<Timestamp>, String> {
    let read = match value {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        seconds => seconds.as_f64().and_then(|it| Timestamp::from_second(it as i64).ok()),
    };
    read.map(Some).ok_or_else(|| format!("{} is no time", excerpt(&value.to_string())))
}
