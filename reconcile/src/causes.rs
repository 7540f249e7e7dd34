//! Gives each day and model the likely cause of its difference.
//!
//! Causes that the figures prove come first, and each later step sees only what is left.

use std::collections::BTreeMap;

use holdgate_ledger::{Gap, QUARTER};
use holdgate_pricing::{Balance, Usd};
use jiff::civil::Date;

use crate::bill::Item;
use crate::grid::{Cell, Day, Grid, Metered};
use crate::rates::{self, Estimate};
use crate::report::Cause;

/// Unpriced or lost calls explain a difference of up to this many times their model's mean cost each. One
/// failed call must not hide a day of traffic that bypassed holdgate.
const DEAREST_CALL: f64 = 20.0;
/// A crash loses the calls that were open, and nothing counts them.
const CALLS_LOST_IN_A_CRASH: u64 = 100;

pub(crate) struct Entry<'a> {
    pub(crate) date: Date,
    pub(crate) item: &'a Item,
    pub(crate) cell: &'a Cell,
    pub(crate) cause: Cause,
}

/// An entry whose cause may still be open.
struct Case<'a> {
    date: Date,
    day: &'a Day,
    item: &'a Item,
    cell: &'a Cell,
    cause: Option<Cause>,
    /// What the bill would be at the rate of the model's other days, in dollars.
    expected: f64,
}

/// Returns the entries by day and then by model.
pub(crate) fn explain(grid: &Grid, today: Date) -> Vec<Entry<'_>> {
    let mut cases = Vec::new();
    for (&date, day) in grid {
        let first = cases.len();
        cases.extend(day.cells.iter().map(|(item, cell)| {
            let (cause, expected) = (agreement(cell), cell.metered.cost.as_f64());
            Case { date, day, item, cell, cause, expected }
        }));
        find_tool_fees(&mut cases[first..]);
    }
    let mut by_item = BTreeMap::<_, Vec<_>>::new();
    cases.iter_mut().for_each(|case| by_item.entry(case.item).or_default().push(case));
    for days in by_item.values_mut() {
        find_day_boundaries(days);
        find_rates(days, today);
    }
    let entries = cases.into_iter().map(|case| {
        let cause = case.cause.unwrap_or_else(|| likely_cause(&case, today));
        Entry { date: case.date, item: case.item, cell: case.cell, cause }
    });
    entries.collect()
}

fn agreement(cell: &Cell) -> Option<Cause> {
    match cell.difference().magnitude().as_f64() {
        size if size <= cell.precision() => Some(Cause::Matched),
        size if size <= cell.slack() => Some(Cause::Rounding),
        _ => None,
    }
}

fn cancel_out<'a>(cells: impl Iterator<Item = &'a Cell> + Clone) -> bool {
    let sum: Balance = cells.clone().map(Cell::difference).sum();
    sum.magnitude().as_f64() <= cells.map(Cell::slack).sum()
}

/// The ledger counts a search's fee with its call, and the bill has a line for all of a day's.
fn find_tool_fees(day: &mut [Case<'_>]) {
    let is_involved = |case: &Case<'_>| match case.item {
        Item::Other(name) => name.contains("web") && name.contains("search"),
        _ => case.cause.is_none() && case.cell.difference().is_negative(),
    };
    let involved = day.iter().filter(|case| is_involved(case));
    let has_a_fee = involved.clone().any(|it| it.cause.is_none() && it.cell.metered.calls == 0);
    if has_a_fee && cancel_out(involved.map(|case| case.cell)) {
        day.iter_mut().filter(|it| is_involved(it)).for_each(|it| it.cause = Some(Cause::ToolFees));
    }
}

fn find_day_boundaries(days: &mut [&mut Case<'_>]) {
    for later in 1..days.len() {
        let pair = &mut days[later - 1..=later];
        let [first, second] = [&pair[0], &pair[1]].map(|case| case.cell.difference().is_negative());
        if first != second
            && pair.iter().all(|case| case.cause.is_none())
            && pair[0].date.tomorrow().is_ok_and(|next| next == pair[1].date)
            && cancel_out(pair.iter().map(|case| case.cell))
        {
            pair.iter_mut().for_each(|case| case.cause = Some(Cause::DayBoundary));
        }
    }
}

/// A bill lags by up to 24 hours, so yesterday's may be short until the end of today.
fn is_recent(date: Date, today: Date) -> bool {
    today.duration_since(date).as_hours() <= 24
}

fn find_rates(days: &mut [&mut Case<'_>], today: Date) {
    let has_agreeing_days = days.iter().any(|case| case.cause.is_some());
    let is_open = |case: &&mut &mut Case<'_>| case.cause.is_none() && !is_unpriced(case);
    let mut open: Vec<_> = days.iter_mut().filter(is_open).collect();
    let cells: Vec<_> = open.iter().map(|case| case.cell).collect();
    // Part of a day's calls can be a round share of them by chance.
    let trusts_a_round_share =
        !has_agreeing_days && open.iter().any(|it| !is_recent(it.date, today));
    for (case, is_rate) in open.iter_mut().zip(rates::find(&cells, trusts_a_round_share)) {
        case.cause = is_rate.then_some(Cause::Rate);
    }
    // Under a discount, a day with extra traffic can still be billed less than was metered.
    let at_rate = days.iter().filter(|case| case.cause == Some(Cause::Rate));
    let Some(since) = at_rate.clone().map(|case| case.date).next() else { return };
    let ratio = Estimate::ratio(&at_rate.map(|case| case.cell).collect::<Vec<_>>());
    for case in days.iter_mut().filter(|case| !has_agreeing_days || case.date >= since) {
        case.expected *= ratio.map_or(1.0, |it| it.value);
    }
}

fn excess(case: &Case<'_>) -> f64 {
    case.cell.billed.amount.as_f64() - case.expected
}

/// Whether so many calls like the model's others could have cost what was billed in excess.
fn could_cost(case: &Case<'_>, calls: u64) -> bool {
    let Metered { cost, calls: all, unpriced_calls, .. } = case.cell.metered;
    let mean = cost.as_f64() / all.saturating_sub(unpriced_calls).max(1) as f64;
    calls > 0 && (cost == Usd::ZERO || excess(case) <= DEAREST_CALL * mean * calls as f64)
}

fn is_unpriced(case: &Case<'_>) -> bool {
    let Cell { metered, billed, .. } = case.cell;
    metered.unpriced_calls >= billed.unknown_calls.max(1)
        && excess(case) > 0.0
        && (case.cell.tokens_agree() == Some(true) || could_cost(case, metered.unpriced_calls))
}

/// The most calls that a gap is taken to have lost.
fn lost_calls(gap: &Gap) -> u64 {
    let is_long = gap.since.is_some_and(|since| gap.until.saturating_sub(since) > QUARTER);
    match gap.crashes {
        0 if gap.unrecorded_calls > 0 => gap.unrecorded_calls,
        crashes if crashes > 0 && !is_long => {
            crashes.saturating_mul(CALLS_LOST_IN_A_CRASH).saturating_add(gap.unrecorded_calls)
        }
        _ => u64::MAX,
    }
}

fn likely_cause(case: &Case<'_>, today: Date) -> Cause {
    let Case { date, day, item, cell, .. } = *case;
    let is_of_another_path = cell.metered.calls == 0 && !is_a_text_model(item);
    match () {
        () if cell.billed.amount.is_negative() => Cause::Credit,
        () if excess(case) < 0.0 && is_recent(date, today) => Cause::BillPending,
        () if excess(case) < 0.0 => Cause::NotBilled,
        () if is_unpriced(case) => Cause::Unpriced,
        () if matches!(item, Item::Other(_)) => Cause::Unmetered,
        () if cell.metered.unmetered_calls > 0 && cell.metered.calls == 0 => Cause::Unmetered,
        () if is_of_another_path && day.unmetered_calls > 0 => Cause::Unmetered,
        () if could_cost(case, day.gaps.iter().map(lost_calls).fold(0, u64::saturating_add)) => {
            Cause::Gap
        }
        () => Cause::Bypassed,
    }
}

/// A request to an unmetered path seldom shows its model, so the model's name is all there is.
fn is_a_text_model(item: &Item) -> bool {
    let others = ["audio", "dall", "image", "realtime", "sora", "transcribe", "tts", "whisper"];
    !matches!(item, Item::Model(name) if others.iter().any(|word| name.contains(word)))
}
