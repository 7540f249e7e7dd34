//! The cost exports of OpenAI, Anthropic and OpenRouter, told apart by their columns. All three are
//! in dollars.

use holdgate_pricing::Balance;

use super::excerpt;
use super::line::{FileContent, Item, Line, check_currency};
use crate::TableError;
use crate::sheet::Sheet;

struct Format {
    /// The column of each row's time.
    time: &'static str,
    amount: &'static str,
    others: &'static [&'static str],
    /// Reads the rest of a row, given its amount.
    read: fn(&mut Sheet<'_>, Balance) -> Result<Line, TableError>,
}

const FORMATS: [Format; 3] = [
    Format {
        time: "start_time",
        amount: "amount_value",
        others: &["end_time", "amount_currency", "line_item", "quantity", "quantity_unit"],
        read: openai_line,
    },
    Format {
        time: "usage_date_utc",
        amount: "cost_usd",
        others: &["model", "cost_type", "token_type", "list_price_usd"],
        read: anthropic_line,
    },
    Format {
        time: "created_at",
        amount: "cost_total",
        others: &[
            "generation_id",
            "model_permaslug",
            "tokens_prompt",
            "tokens_completion",
            "byok_usage_inference",
        ],
        read: openrouter_line,
    },
];

const NO_BILL: &str = "it is no cost report that holdgate reads. A CSV needs the columns \
    `start_time` and `amount_value` (OpenAI), `usage_date_utc` and `cost_usd` (Anthropic), or \
    `created_at` and `cost_total` (OpenRouter); export the provider's costs, not its usage";

pub(super) fn read(text: &str) -> Result<FileContent, String> {
    let columns = |it: &Format| [&[it.time, it.amount], it.others].concat();
    let names: Vec<_> = FORMATS.iter().flat_map(columns).collect();
    let mut sheet = match Sheet::open(text.as_bytes(), &names) {
        Err(TableError::NoHeader(_)) => return Err(NO_BILL.into()),
        other => other.map_err(|error| error.to_string())?,
    };
    let is_known = |it: &&Format| sheet.has(it.time) && sheet.has(it.amount);
    let format = FORMATS.iter().find(is_known).ok_or(NO_BILL)?;
    read_rows(&mut sheet, format).map_err(|error| error.to_string())
}

fn read_rows(sheet: &mut Sheet<'_>, format: &Format) -> Result<FileContent, TableError> {
    sheet.learn_dates(format.time)?;
    let mut content = FileContent::default();
    while sheet.advance()? {
        // A sum that someone added below the rows is no line of the bill.
        if sheet.text(format.time).is_some_and(|it| it.to_lowercase().contains("total")) {
            continue;
        }
        let amount = sheet.amount(format.amount)?;
        let Some(start) = sheet.time(format.time)? else {
            let problem = format!("it has no `{}`; if it is a total, remove it", format.time);
            match amount {
                Some(_) => return Err(sheet.bad_row(problem)),
                None => continue,
            }
        };
        let day = content.cover(start, sheet.time("end_time")?).map_err(|it| sheet.bad_row(it))?;
        let line = (format.read)(sheet, amount.unwrap_or_default())?;
        // OpenAI gives a day with no spend a row with no amount and no item.
        if amount.is_some() || line.item != Item::Unnamed {
            content.blank_rows += u64::from(amount.is_none());
            content.lines.push(Line { day, ..line });
        }
    }
    Ok(content)
}

fn openai_line(sheet: &mut Sheet<'_>, amount: Balance) -> Result<Line, TableError> {
    check_currency(sheet.text("amount_currency").as_deref()).map_err(|it| sheet.bad_row(it))?;
    let [item, unit] = ["line_item", "quantity_unit"].map(|name| sheet.text(name));
    // A count of thousands has decimals, whose mark a spreadsheet may have changed.
    let quantity = sheet.count("quantity").filter(|_| unit.as_deref() == Some("tokens"));
    let line = Line::of_openai(item.as_deref(), quantity.map(|it| it as f64), unit.as_deref());
    Ok(Line { amount, ..line })
}

fn anthropic_line(sheet: &mut Sheet<'_>, amount: Balance) -> Result<Line, TableError> {
    let list_amount = sheet.amount("list_price_usd")?;
    let [model, kind, token] = ["model", "cost_type", "token_type"].map(|name| sheet.text(name));
    let line = Line::of_anthropic(model.as_deref(), kind.as_deref(), token.as_deref());
    Ok(Line { amount, list_amount, is_rounded_to_cents: true, ..line })
}

fn openrouter_line(sheet: &mut Sheet<'_>, amount: Balance) -> Result<Line, TableError> {
    let [input, output] = ["tokens_prompt", "tokens_completion"].map(|name| sheet.count(name));
    Ok(Line {
        // With the user's own provider key, the gateway records the fee and that provider's charge.
        amount: amount + sheet.amount("byok_usage_inference")?.unwrap_or_default(),
        item: sheet.text("model_permaslug").map_or(Item::Unnamed, |it| Item::Model(excerpt(&it))),
        tokens: input.zip(output).map(Into::into),
        call_id: sheet.text("generation_id").map(Into::into),
        ..Line::default()
    })
}
