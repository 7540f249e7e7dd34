//! Lays the bill's lines and the ledger's spend side by side, by day and model.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use holdgate_ledger::{
    DAY, Gap, GroupBy, LedgerError, Micros, Series, Snapshot, Totals, timestamp,
};
use holdgate_pricing::{Balance, Usd};
use jiff::civil::Date;

use crate::bill::{Bill, Item, Line, Part, day_of};
use crate::names::model_key;

const HALF_A_CENT: f64 = 0.005;
/// No bill is trusted beyond six decimals of a dollar.
const FINEST_AMOUNT: f64 = 1e-6;
/// A discounted rate is rounded to six decimals of a dollar per million tokens.
const ROUNDING_PER_TOKEN: f64 = 5e-13;

/// One model on one day.
#[derive(Debug, Default)]
pub(crate) struct Cell {
    /// The name to show: the ledger's, or else the bill's.
    pub(crate) name: Option<String>,
    pub(crate) billed: Billed,
    pub(crate) metered: Metered,
}

#[derive(Debug, Default)]
pub(crate) struct Billed {
    pub(crate) amount: Balance,
    lines: u64,
    pub(crate) parts: BTreeMap<Part, Balance>,
    /// These two are `None` unless every line gives them.
    pub(crate) list_amount: Option<Balance>,
    tokens: Option<[u64; 2]>,
    /// The calls that the bill lists by an id that the ledger does not hold.
    pub(crate) unknown_calls: u64,
    /// Lines of 0 are often left out, so this holds for all cells of such a bill.
    is_rounded_to_cents: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Metered {
    pub(crate) cost: Usd,
    pub(crate) calls: u64,
    pub(crate) unpriced_calls: u64,
    pub(crate) unmetered_calls: u64,
    pub(crate) input_tokens: u64,
    pub(crate) cache_read_tokens: u64,
    pub(crate) output_tokens: u64,
    /// The models of this cell as requests named them.
    pub(crate) models: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Day {
    pub(crate) cells: BTreeMap<Item, Cell>,
    /// The gaps that touch this day.
    pub(crate) gaps: Vec<Gap>,
    /// The provider's requests to unmetered paths, most of which name no model.
    pub(crate) unmetered_calls: u64,
    /// Whether there were calls whose model and provider the ledger no longer tells apart.
    pub(crate) has_other_models: bool,
}

pub(crate) type Grid = BTreeMap<Date, Day>;

impl Cell {
    pub(crate) fn difference(&self) -> Balance {
        self.billed.amount - self.metered.cost.into()
    }

    /// How far the two sides can be apart, in dollars, when both are right and the bill is exact.
    pub(crate) fn precision(&self) -> f64 {
        let tokens = self.metered.input_tokens.saturating_add(self.metered.output_tokens);
        // Errors of many lines mostly cancel out, so they must not add up to a call's cost.
        FINEST_AMOUNT * (self.billed.lines.max(4) as f64).sqrt()
            + ROUNDING_PER_TOKEN * tokens as f64
    }

    /// Like [`Self::precision`], with the bill's rounding to cents.
    pub(crate) fn slack(&self) -> f64 {
        let rounding = if self.billed.is_rounded_to_cents { HALF_A_CENT } else { 0.0 };
        self.precision() + rounding * self.billed.lines.max(1) as f64
    }

    /// Whether the bill counts the same tokens as the ledger, or `None` if it counts none.
    pub(crate) fn tokens_agree(&self) -> Option<bool> {
        let metered = [self.metered.input_tokens, self.metered.output_tokens];
        self.billed.tokens.map(|billed| billed == metered)
    }
}

impl Billed {
    fn add(&mut self, line: &Line) {
        if self.lines == 0 {
            (self.list_amount, self.tokens) = (Some(Balance::default()), Some([0, 0]));
        }
        self.lines += 1;
        self.amount = self.amount + line.amount;
        self.list_amount = self.list_amount.zip(line.list_amount).map(|(sum, more)| sum + more);
        self.tokens = (self.tokens.zip(line.tokens))
            .map(|(sum, more)| [sum[0].saturating_add(more[0]), sum[1].saturating_add(more[1])]);
        if let Some(part) = line.part {
            let sum = self.parts.entry(part).or_default();
            *sum = *sum + line.amount;
        }
    }
}

impl Metered {
    fn add(&mut self, model: &str, totals: &Totals) {
        self.cost += totals.cost_usd;
        self.calls += totals.calls;
        self.unpriced_calls += totals.unpriced_calls;
        self.unmetered_calls += totals.unmetered_calls;
        self.input_tokens = self.input_tokens.saturating_add(totals.input_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(totals.cache_read_tokens);
        self.output_tokens = self.output_tokens.saturating_add(totals.output_tokens);
        self.models.insert(model.into());
    }
}

fn times_of(day: Date) -> Range<Micros> {
    let start = day.duration_since(Date::constant(1970, 1, 1)).as_secs() * 1_000_000;
    start..start + DAY
}

impl Day {
    /// The cell of an item. `is_itemised` is false on a day for which the bill has only a total.
    fn cell(&mut self, item: &Item, is_itemised: bool) -> &mut Cell {
        let (key, name) = match item {
            Item::Model(name) if is_itemised => (Item::Model(model_key(name)), Some(name)),
            Item::Other(name) if is_itemised => (Item::Other(name.to_lowercase()), Some(name)),
            _ => (Item::Unnamed, None),
        };
        self.cells.entry(key).or_insert_with(|| Cell { name: name.cloned(), ..Cell::default() })
    }
}

pub(crate) fn lay_out(
    bill: &Bill,
    provider: &str,
    snapshot: &mut Snapshot,
) -> Result<Grid, LedgerError> {
    let model_of =
        |target: &str| Some(target.strip_prefix(provider)?.strip_prefix('/')?.to_owned());
    let is_a_total = |line: &&Line| line.item == Item::Unnamed && line.amount != Balance::default();
    let only_totals: BTreeSet<_> = bill.lines.iter().filter(is_a_total).map(|it| it.day).collect();
    let mut grid = Grid::new();
    for &date in &bill.days {
        let day = grid.entry(date).or_default();
        day.gaps = snapshot.gaps(&times_of(date));
        // A crash before the first recorded call says nothing of the days before holdgate ran.
        day.gaps.retain(|gap| gap.since.is_some() || times_of(date).contains(&gap.until));
        for (target, totals) in snapshot.spend(times_of(date), Some(GroupBy::Model))?.groups {
            day.has_other_models |= target.as_deref() == Some(Series::OTHER_MODELS);
            let Some(model) = target.as_deref().and_then(model_of) else { continue };
            day.unmetered_calls += totals.unmetered_calls;
            let cell = day.cell(&Item::Model(model.clone()), !only_totals.contains(&date));
            cell.metered.add(&model, &totals);
        }
    }
    for line in &bill.lines {
        // A call that both sides know goes to the ledger's day and model, whatever the bill says.
        let call = line.call_id.as_deref().map(|id| snapshot.call_with_response(id)).transpose()?;
        let known = call.as_ref().and_then(Option::as_ref).and_then(|call| {
            Some((day_of(timestamp(call.ended())), Item::Model(model_of(&call.target)?)))
        });
        let is_unknown = call.is_some() && known.is_none();
        let known = known.filter(|(date, _)| bill.days.contains(date));
        let (date, item) = known.as_ref().map_or((line.day, &line.item), |it| (it.0, &it.1));
        let cell = grid.entry(date).or_default().cell(item, !only_totals.contains(&date));
        cell.billed.add(line);
        cell.billed.unknown_calls += u64::from(is_unknown);
    }
    let is_rounded_to_cents = bill.lines.iter().any(|line| line.is_rounded_to_cents);
    for day in grid.values_mut() {
        day.cells.retain(|_, it| it.metered.calls > 0 || it.difference() != Balance::default());
        day.cells.values_mut().for_each(|it| it.billed.is_rounded_to_cents = is_rounded_to_cents);
    }
    Ok(grid)
}
