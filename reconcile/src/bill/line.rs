//! One line of a bill, and how providers name what it is for.

use holdgate_pricing::Balance;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::excerpt;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    pub(crate) day: Date,
    pub(crate) item: Item,
    /// The kind of token that the amount is for, where the bill says.
    pub(crate) part: Option<Part>,
    pub(crate) amount: Balance,
    /// The amount before the account's discount.
    pub(crate) list_amount: Option<Balance>,
    /// All input tokens and all output tokens, where the bill counts them.
    pub(crate) tokens: Option<[u64; 2]>,
    pub(crate) is_rounded_to_cents: bool,
    /// The reply's id, on a bill that lists single calls.
    pub(crate) call_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Item {
    Model(String),
    /// A tool's fee, storage, or anything else that is not a model's tokens.
    Other(String),
    /// The bill gives only a total.
    #[default]
    Unnamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Input,
    CacheRead,
    CacheWrite,
    Output,
}

#[derive(Debug, Default)]
pub(super) struct FileContent {
    pub(super) lines: Vec<Line>,
    /// The first and the last day that the file names.
    pub(super) days: Option<(Date, Date)>,
    /// The rows that name an item, but no amount.
    pub(super) blank_rows: u64,
    /// For pages of an API, whether each of them says that another follows.
    pub(super) has_more: Option<bool>,
}

pub(crate) fn day_of(at: Timestamp) -> Date {
    Offset::UTC.to_datetime(at).date()
}

impl FileContent {
    /// Notes that the file speaks for the day of `start`, and returns that day.
    pub(super) fn cover(
        &mut self,
        start: Timestamp,
        end: Option<Timestamp>,
    ) -> Result<Date, String> {
        let day = day_of(start);
        let last_moment = end.and_then(|end| end.checked_sub(SignedDuration::from_secs(1)).ok());
        if !(2000..2200).contains(&day.year()) {
            return Err(format!("{day} is too far from today to be a day of a bill"));
        }
        if let Some(end) = end.filter(|_| last_moment.map(day_of) != Some(day)) {
            return Err(format!(
                "the time from {start} to {end} is not within one day in UTC; export the costs by \
                 day"
            ));
        }
        self.days = Some(self.days.map_or((day, day), |it| (it.0.min(day), it.1.max(day))));
        Ok(day)
    }
}

pub(super) fn check_currency(currency: Option<&str>) -> Result<(), String> {
    match currency.map(str::trim).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("usd")) {
        Some(other) => Err(format!("the currency is `{}`, and only USD is read", excerpt(other))),
        None => Ok(()),
    }
}

impl Part {
    /// Reads any provider's name for a kind of token, such as `cached input` or `input_no_cache`.
    fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        Some(match () {
            () if has(&["output"]) => Self::Output,
            () if has(&["write", "creation"]) => Self::CacheWrite,
            () if has(&["uncached", "no_cache", "no cache"]) => Self::Input,
            () if has(&["cache"]) => Self::CacheRead,
            () if has(&["input"]) => Self::Input,
            () => return None,
        })
    }
}

impl Line {
    /// Reads OpenAI's `line_item`: `MODEL, input`, perhaps after a tier and a `|`, or a tool's name.
    pub(super) fn of_openai(item: Option<&str>, quantity: Option<f64>, unit: Option<&str>) -> Self {
        let Some(whole) = item.map(str::trim).filter(|it| !it.is_empty()) else {
            return Self::default();
        };
        let name = whole.rsplit('|').next().unwrap_or(whole).trim();
        let (model, part) =
            name.split_once(',').map_or((name, None), |it| (it.0, Part::named(it.1)));
        // A model's name has no spaces, and an embedding model's line may name no kind of token.
        let is_a_model =
            !model.contains(char::is_whitespace) && model.contains(|it: char| it.is_ascii_digit());
        if part.is_none() && !is_a_model {
            return Self { item: Item::Other(excerpt(whole)), ..Self::default() };
        }
        let count = match unit {
            Some("tokens") => quantity,
            Some("1000_tokens") => quantity.map(|it| it * 1000.0),
            _ => None,
        };
        let count = count.map(|it| it.round() as u64);
        let tokens = count.map(|it| if part == Some(Part::Output) { [0, it] } else { [it, 0] });
        Self { item: Item::Model(excerpt(model.trim())), part, tokens, ..Self::default() }
    }

    pub(super) fn of_anthropic(
        model: Option<&str>,
        cost: Option<&str>,
        token: Option<&str>,
    ) -> Self {
        let other = cost.map(str::to_lowercase).filter(|kind| !kind.starts_with("token"));
        let item = match (other, model) {
            (Some(kind), _) => Item::Other(excerpt(&kind.replace('_', " "))),
            (None, Some(model)) => Item::Model(excerpt(model)),
            (None, None) => Item::Unnamed,
        };
        Self { item, part: token.and_then(Part::named), ..Self::default() }
    }
}
