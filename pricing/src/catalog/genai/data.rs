//! The parts of genai-prices' data that bear on a price. All else in it is skipped.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct Provider {
    pub(super) id: String,
    pub(super) api_pattern: String,
    pub(super) fallback_model_providers: Option<Vec<String>>,
    pub(super) models: Vec<Model>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Model {
    pub(super) id: String,
    #[serde(rename = "match")]
    pub(super) matcher: Value,
    /// The last of these that is in force applies, or else the first.
    #[serde(default, deserialize_with = "one_or_several")]
    pub(super) prices: Vec<Conditional>,
    /// Each of these replaces some amounts for the requests that its `when` describes.
    pub(super) price_variants: Option<Vec<Conditional>>,
    #[serde(skip)]
    pub(super) peak_days: Option<PeakDays>,
}

/// On which days a model's hourly prices hold, which the data has no way to say.
#[derive(Clone, Copy)]
pub(super) struct PeakDays {
    pub(super) since: Date,
    pub(super) only_weekdays_since: Date,
}

/// Amounts by their key, such as `input_mtok`.
pub(super) type Amounts = BTreeMap<String, Value>;

#[derive(Clone, Default, Deserialize)]
pub(super) struct Conditional {
    pub(super) constraint: Option<Constraint>,
    #[serde(default)]
    pub(super) when: BTreeMap<String, Value>,
    pub(super) prices: Amounts,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(super) enum Constraint {
    Since {
        start_date: Date,
    },
    Daily {
        #[serde(deserialize_with = "utc_time")]
        start_time: Time,
        #[serde(deserialize_with = "utc_time")]
        end_time: Time,
    },
    Unknown(Value),
}

impl Model {
    pub(super) fn variants(&self) -> &[Conditional] {
        self.price_variants.as_deref().unwrap_or_default()
    }

    pub(super) fn constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.prices.iter().chain(self.variants()).filter_map(|it| it.constraint.as_ref())
    }

    pub(super) fn is_in_force(&self, price: &Conditional, at: DateTime) -> bool {
        match price.constraint {
            None => true,
            Some(Constraint::Since { start_date }) => at.date() >= start_date,
            Some(Constraint::Daily { start_time, end_time }) => {
                let is_within = match start_time <= end_time {
                    true => (start_time..end_time).contains(&at.time()),
                    false => !(end_time..start_time).contains(&at.time()),
                };
                is_within && self.peak_days.is_none_or(|days| at.date() >= days.since)
            }
            Some(Constraint::Unknown(_)) => false,
        }
    }
}

fn one_or_several<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Conditional>, D::Error> {
    let read = match Value::deserialize(from)? {
        several @ Value::Array(_) => serde_json::from_value(several),
        one => serde_json::from_value(one)
            .map(|prices| vec![Conditional { prices, ..Conditional::default() }]),
    };
    read.map_err(de::Error::custom)
}

/// Reads a time of day with an offset, or with none for UTC.
fn utc_time<'de, D: Deserializer<'de>>(from: D) -> Result<Time, D::Error> {
    let text = String::deserialize(from)?;
    match format!("2000-01-01T{text}").parse::<Timestamp>() {
        Ok(at) => Ok(Offset::UTC.to_datetime(at).time()),
        Err(_) => text.parse().map_err(de::Error::custom),
    }
}
