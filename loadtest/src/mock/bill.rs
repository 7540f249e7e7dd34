//! Writes the mock's charges as each provider reports its costs.

use std::collections::BTreeMap;
use std::ops::Range;

use http::StatusCode;
use http::request::Parts;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::account::{Account, Amount, Charge, Kind};
use super::output::Refusal;

const DAY: i64 = 86_400;
/// Pages are short, so that any month has several.
const ENTRIES_PER_PAGE: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BillFormat {
    OpenAiApi,
    OpenAiCsv,
    AnthropicCostReport,
    AnthropicAnalytics,
    AnthropicCsv,
    OpenRouterCsv,
}

/// A day's sums, by item and kind.
type Lines = BTreeMap<(String, Kind), Amount>;

impl BillFormat {
    pub const ALL: [Self; 6] = [
        Self::OpenAiApi,
        Self::OpenAiCsv,
        Self::AnthropicCostReport,
        Self::AnthropicAnalytics,
        Self::AnthropicCsv,
        Self::OpenRouterCsv,
    ];
}

impl Account {
    /// The whole bill, from the day of the first charge to that of the last.
    pub fn bill(&self, format: BillFormat) -> String {
        let charges = self.charges();
        let seconds = || charges.iter().map(|charge| charge.at.as_second());
        let days = by_day(&charges, seconds().min().unwrap_or(0)..seconds().max().unwrap_or(0) + 1);
        match format {
            BillFormat::OpenAiCsv => openai_csv(&days),
            BillFormat::AnthropicCsv => anthropic_csv(&days),
            BillFormat::OpenRouterCsv => openrouter_csv(&charges),
            _ => page(&entries(format, &days), None).to_string(),
        }
    }

    /// Answers a request to one of the cost APIs with one page.
    pub(super) fn cost_page(&self, format: BillFormat, head: &Parts) -> Result<Value, Refusal> {
        let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok());
        let (key, names) = match format {
            BillFormat::OpenAiApi => (
                header("authorization").and_then(|it| it.strip_prefix("Bearer ")),
                ["start_time", "end_time"],
            ),
            _ => (header("x-api-key"), ["starting_at", "ending_at"]),
        };
        if key != Some(Self::ADMIN_KEY) {
            let message = format!("{key:?} is no admin key");
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
        }
        if format == BillFormat::AnthropicAnalytics && header("anthropic-beta").is_none() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "this API needs its beta header"));
        }
        let query = percent_decode_str(head.uri.query().unwrap_or_default()).decode_utf8_lossy();
        let given = |name| query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        let seconds = |name| {
            let text = given(name)?;
            text.parse().ok().or_else(|| Some(text.parse::<Timestamp>().ok()?.as_second()))
        };
        let times = seconds(names[0]).zip(seconds(names[1])).map(|(start, end)| start..end);
        let most_days = if format == BillFormat::OpenAiApi { 180 } else { 31 };
        let times =
            times.filter(|it| it.start >= 0 && it.end <= it.start.saturating_add(most_days * DAY));
        let times =
            times.ok_or_else(|| Refusal::bad_request("the range is missing or too long"))?;
        let entries = entries(format, &by_day(&self.charges(), times));
        let number = given("page").and_then(|it| it.strip_prefix("page+")?.parse().ok());
        let mut pages = entries.chunks(ENTRIES_PER_PAGE).skip(number.unwrap_or(0));
        let own = pages.next().unwrap_or_default();
        Ok(page(own, pages.next().map(|_| format!("page+{}", number.unwrap_or(0) + 1))))
    }
}

fn page(entries: &[Value], next: Option<String>) -> Value {
    json!({"data": entries, "has_more": next.is_some(), "next_page": next})
}

fn by_day(charges: &[Charge], seconds: Range<i64>) -> BTreeMap<i64, Lines> {
    let starts = (seconds.start / DAY * DAY..seconds.end).step_by(DAY as usize);
    let mut days: BTreeMap<_, _> = starts.map(|start| (start, Lines::new())).collect();
    for charge in charges {
        let Some(lines) = days.get_mut(&(charge.at.as_second() / DAY * DAY)) else { continue };
        for (kind, amount) in &charge.parts {
            let sum = lines.entry((charge.item.clone(), *kind)).or_default();
            sum.tokens = sum.tokens.saturating_add(amount.tokens);
            sum.list += amount.list;
            sum.due += amount.due;
        }
    }
    days
}

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or_default()
}

/// OpenAI names the dated snapshot of a model.
fn line_item((item, kind): &(String, Kind)) -> String {
    match ["input", "cached input", "output"].get(*kind as usize) {
        Some(tokens) => format!("{item}-2026-03-05, {tokens}"),
        None => item.clone(),
    }
}

fn openai_result((line, amount): (&(String, Kind), &Amount)) -> Value {
    json!({
        "object": "organization.costs.result", "line_item": line_item(line), "project_id": null,
        "amount": {"value": amount.due.to_string().parse::<f64>().ok(), "currency": "usd"},
        "quantity": amount.tokens, "quantity_unit": (line.1 != Kind::Fee).then_some("tokens"),
    })
}

fn anthropic_group((item, kind): &(String, Kind)) -> Value {
    match ["uncached_input_tokens", "cache_read_input_tokens", "output_tokens"].get(*kind as usize)
    {
        Some(tokens) => {
            json!({"model": format!("{item}-20260305"), "cost_type": "tokens", "token_type": tokens})
        }
        None => json!({"model": null, "cost_type": item.replace(' ', "_"), "token_type": null}),
    }
}

fn entries(format: BillFormat, days: &BTreeMap<i64, Lines>) -> Vec<Value> {
    let cents = |usd: Decimal| (usd * Decimal::ONE_HUNDRED).normalize().to_string();
    let of_day = |(&start, lines): (&i64, &Lines)| {
        let times = json!({"starting_at": time(start), "ending_at": time(start + DAY)});
        let with = super::output::with;
        match format {
            BillFormat::OpenAiApi => {
                let results: Value = lines.iter().map(openai_result).collect();
                vec![json!({"start_time": start, "end_time": start + DAY, "results": results})]
            }
            BillFormat::AnthropicCostReport => {
                let results = lines.iter().map(|(line, it)| {
                    with(
                        &anthropic_group(line),
                        json!({"amount": cents(it.due), "currency": "USD"}),
                    )
                });
                vec![with(&times, json!({"results": results.collect::<Value>()}))]
            }
            _ => Vec::from_iter(lines.iter().map(|(line, it)| {
                let (amount, list) = (cents(it.due), cents(it.list));
                let cost = json!({"amount": amount, "list_amount": list, "currency": "USD"});
                with(&times, json!({"group": anthropic_group(line), "cost": cost}))
            })),
        }
    };
    days.iter().flat_map(of_day).collect()
}

fn openai_csv(days: &BTreeMap<i64, Lines>) -> String {
    let mut text =
        "start_time,end_time,amount_value,amount_currency,line_item,user_email\n".to_owned();
    for (start, lines) in days {
        let times = format!("{start},{}", start + DAY);
        if lines.is_empty() {
            text += &format!("{times},,,,\n");
        }
        for (line, Amount { due, .. }) in lines {
            let due = due.normalize();
            let amount = match due.is_zero() {
                true => "0E-6176".into(),
                false => format!("{due:.9}{:0<21}", ""),
            };
            text += &format!("{times},{amount},usd,\"{}\",ada@example.com\n", line_item(line));
        }
    }
    text
}

/// Gives `Large 5.5` for `large-5-5`.
fn display_name(model: &str) -> String {
    let mut name = String::new();
    for part in model.split('-') {
        let is_digit = |letter: char| letter.is_ascii_digit();
        name.push(if name.ends_with(is_digit) && part.starts_with(is_digit) { '.' } else { ' ' });
        let mut letters = part.chars();
        name.extend(letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters));
    }
    name.trim().into()
}

fn anthropic_csv(days: &BTreeMap<i64, Lines>) -> String {
    let mut text =
        "usage_date_utc,model,workspace,token_type,cost_usd,list_price_usd,cost_type\n".to_owned();
    for (start, lines) in days {
        for ((item, kind), Amount { due, list, .. }) in lines {
            let tokens = ["input_no_cache", "input_cache_read", "output"].get(*kind as usize);
            let (model, tokens, cost) = match tokens {
                Some(tokens) => (display_name(item), *tokens, "token".into()),
                None => ("--".into(), "--", item.replace(' ', "_")),
            };
            let (day, due, list) = (time(*start).strftime("%F"), due.round_dp(2), list.round_dp(2));
            text += &format!("{day},{model},Default,{tokens},{due:.2},{list:.2},{cost}\n");
        }
    }
    text
}

/// OpenRouter lists calls, so a fee of its own has no place here.
fn openrouter_csv(charges: &[Charge]) -> String {
    let mut text =
        "generation_id,created_at,cost_total,tokens_prompt,tokens_completion,model_permaslug\n"
            .to_owned();
    for Charge { at, item, reply_id, parts } in charges {
        let (Some(id), [(_, input), (_, cached), (_, output)]) = (reply_id, &parts[..]) else {
            continue;
        };
        let (at, due) =
            (at.strftime("%F %T%.3f"), (input.due + cached.due + output.due).normalize());
        let (input, output) = (input.tokens + cached.tokens, output.tokens);
        text += &format!("{id},{at},{due},{input},{output},mock/{item}-20260305\n");
    }
    text
}
