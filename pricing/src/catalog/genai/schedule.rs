//! Lists every change of a model's price, by day and by hour.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time};
use serde::Serialize;

use super::data::{Constraint, Model};
use super::tables::price_at;
use crate::Price;

/// Every day and hour is tried against every price, so their number is bounded.
const MOST_PRICES: usize = 200;

#[derive(Serialize)]
pub(super) struct Change {
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hours: Option<(Time, Time)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    weekdays: bool,
    pub(super) price: Option<Price>,
}

/// The first change is the price from the beginning of time. There is none if a condition is of an
/// unknown kind, as any of the prices could then be the wrong one.
pub(super) fn changes(model: &Model) -> Result<Vec<Change>, String> {
    if model.prices.len() + model.variants().len() > MOST_PRICES {
        return Err(format!("it has more than {MOST_PRICES} prices"));
    }
    let (mut days, mut times) = (BTreeSet::from([Date::MIN]), BTreeSet::from([Time::MIN]));
    days.extend(model.peak_days.iter().flat_map(|it| [it.since, it.only_weekdays_since]));
    for constraint in model.constraints() {
        match *constraint {
            Constraint::Since { start_date } => _ = days.insert(start_date),
            Constraint::Daily { start_time, end_time } => times.extend([start_time, end_time]),
            Constraint::Unknown(ref it)
                if !(it["start_date"].is_null() && it["start_time"].is_null()) =>
            {
                return Err("write a price's date as 2026-03-01, and its times as 09:00:00Z".into());
            }
            Constraint::Unknown(_) => return Ok(Vec::new()),
        }
    }
    let (mut found, mut previous) = (Vec::new(), None);
    for day in days {
        let weekdays = model.peak_days.is_some_and(|it| day >= it.only_weekdays_since);
        let prices: Vec<_> = times.iter().map(|it| price_at(model, day.to_datetime(*it))).collect();
        let today = Some((prices.clone(), weekdays));
        if today == previous {
            continue;
        }
        previous = today;
        let since = (!found.is_empty()).then(|| format!("{day}T00:00:00Z"));
        let usual = prices.first().cloned().flatten();
        let price = usual.clone();
        found.push(Change { since: since.clone(), hours: None, weekdays: false, price });
        let ends = times.iter().copied().skip(1).chain([Time::MAX]);
        for (hours, price) in times.iter().copied().zip(ends).zip(prices) {
            if price != usual {
                found.push(Change { since: since.clone(), hours: Some(hours), weekdays, price });
            }
        }
    }
    Ok(found)
}
