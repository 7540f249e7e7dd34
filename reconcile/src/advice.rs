//! Gathers the differences by cause, and says what to do about each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use holdgate_holdout::describe::count;
use holdgate_pricing::{Price, PriceBook};

use crate::causes::Entry;
use crate::grid::Cell;
use crate::rates::{Estimate, billed_price};
use crate::report::{Cause, Finding, percent};

pub(crate) struct Adviser<'a> {
    pub(crate) provider: &'a str,
    pub(crate) prices: &'a PriceBook,
    pub(crate) entries: &'a [Entry<'a>],
}

fn cells<'a>(entries: &[&Entry<'a>]) -> Vec<&'a Cell> {
    entries.iter().map(|entry| entry.cell).collect()
}

fn finding(cause: Cause, entries: &[&Entry<'_>], advice: String) -> Finding {
    let models: BTreeSet<_> = entries.iter().filter_map(|it| it.cell.name.clone()).collect();
    Finding {
        cause,
        difference_usd: entries.iter().map(|it| it.cell.difference()).sum(),
        days: entries.iter().map(|it| it.date).collect::<BTreeSet<_>>().len() as u64,
        models: models.into_iter().collect(),
        advice,
        suggested_discount: None,
        suggested_price: None,
    }
}

impl Adviser<'_> {
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for entry in self.entries.iter().filter(|entry| entry.cause != Cause::Matched) {
            by_cause.entry(entry.cause).or_default().push(entry);
        }
        let mut findings = Vec::new();
        for (cause, entries) in by_cause {
            match cause {
                Cause::Rate => findings.extend(self.of_rates(&entries)),
                _ => findings.push(finding(cause, &entries, self.advice(cause, &entries))),
            }
        }
        findings.sort_by_key(|finding| Reverse(finding.difference_usd.magnitude()));
        findings
    }

    fn advice(&self, cause: Cause, entries: &[&Entry<'_>]) -> String {
        let sum = |figure: fn(&Cell) -> u64| entries.iter().map(|it| figure(it.cell)).sum::<u64>();
        match cause {
            Cause::Bypassed => {
                let evidence = match sum(|cell| cell.billed.unknown_calls) {
                    0 => "The bill has usage that holdgate did not see.".into(),
                    calls => format!("The bill lists calls that the ledger lacks: {}.", count(calls)),
                };
                format!(
                    "{evidence} Find the other keys and programs on this account, and send them \
                     through holdgate or add their calls with `holdgate import`. Or export the bill \
                     of holdgate's own project or key alone."
                )
            }
            Cause::Unpriced => format!(
                "Calls of unknown cost are billed but not in the metered amount: {}. Where a price \
                 is missing, run `holdgate prices --update` or add `[prices.\"{}/MODEL\"]`, and \
                 reload. For calls that were cut off or had a fee with no rate, only the bill has \
                 the cost.",
                count(sum(|cell| cell.metered.unpriced_calls)),
                self.provider
            ),
            Cause::Unmetered => "holdgate records no cost for these items. Take the amount from \
                the bill, or report it as a charge so that it counts in spend."
                .into(),
            Cause::Gap => "The ledger may have lost calls on these days, in a crash or while it \
                could not write. `holdgate spend --json` lists the gaps. Take the amount from the \
                bill."
                .into(),
            Cause::NotBilled => "holdgate metered more than this bill has. Check whether the calls \
                went to another account, project or subscription, whether they were imported twice, \
                and whether the report leaves out a tier, as Anthropic's older one does with \
                Priority Tier."
                .into(),
            Cause::BillPending => "A provider's report can lag by a day. Reconcile these days again \
                later."
                .into(),
            Cause::Credit => "The bill has a credit or a refund, which holdgate does not record. \
                Nothing needs to change."
                .into(),
            Cause::ToolFees => "The bill has a line for web searches, and holdgate counts their \
                fees with the model that made them. The amounts cancel out."
                .into(),
            Cause::DayBoundary => "holdgate counts a call on the day it ended, and the bill put \
                some on the neighbouring day. The amounts cancel out."
                .into(),
            Cause::Rounding | Cause::Matched | Cause::Rate => {
                "The bill rounds each line to a cent. Nothing needs to change.".into()
            }
        }
    }

    /// One finding for a discount on everything, or else one for each model's price.
    fn of_rates(&self, entries: &[&Entry<'_>]) -> Vec<Finding> {
        if let Some(finding) = self.of_a_discount(entries) {
            return vec![finding];
        }
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        entries.iter().for_each(|entry| by_model.entry(entry.item).or_default().push(*entry));
        by_model.values().map(|entries| self.of_a_price(entries)).collect()
    }

    fn of_a_discount(&self, entries: &[&Entry<'_>]) -> Option<Finding> {
        let ratio = steady_ratio(entries)?;
        let since = entries.first()?.date;
        // A discount holds for every model, so none may have matched at the present prices since.
        let rules_it_out = |other: &Entry<'_>| {
            let own = Estimate::ratio(&[other.cell]);
            other.date >= since
                && other.cause.is_agreement()
                && own.is_some_and(|own| !own.agrees_with(ratio))
        };
        let present = 1.0 - self.prices.discount(self.provider).share();
        let stated = Estimate::share_of_list(&cells(entries)).filter(|it| !it.admits(1.0));
        let is_set =
            present < 1.0 && stated.unwrap_or(ratio).admits(present) && ratio.admits(present);
        let paid = stated.filter(|it| it.agrees_with(ratio)).unwrap_or(ratio.times(present));
        let discount = if is_set { 1.0 - present } else { 1.0 - paid.simplest() };
        let discount = (discount * 1e6).round() / 1e6;
        if !is_set && (!(0.0..1.0).contains(&discount) || self.entries.iter().any(rules_it_out)) {
            return None;
        }
        let first_step = match is_set {
            true => "That `discount` is set, but these calls were priced before it was. Run".into(),
            false => format!(
                "Set `discount = {discount}` under `[providers.{}]` and reload. For the recorded \
                 calls, then run",
                self.provider
            ),
        };
        let advice = format!(
            "The same usage is billed at {} off list prices. {first_step} {}.",
            percent(discount),
            self.reprice(entries)
        );
        Some(Finding {
            suggested_discount: Some(discount),
            ..finding(Cause::Rate, entries, advice)
        })
    }

    fn of_a_price(&self, entries: &[&Entry<'_>]) -> Finding {
        let cells = cells(entries);
        let price = billed_price(&cells, 1.0 - self.prices.discount(self.provider).share());
        let rates =
            [("input", price.input), ("cache_read", price.cache_read), ("output", price.output)];
        let rates: Vec<_> = rates
            .iter()
            .filter_map(|(key, rate)| Some(format!("`{key} = {}`", (*rate)?)))
            .collect();
        let ratio = Estimate::ratio(&cells).map_or(1.0, |it| (it.value * 1000.0).round() / 1000.0);
        let model = cells.first().and_then(|it| it.name.as_deref()).unwrap_or("MODEL");
        let table = format!("`[prices.\"{}/{model}\"]`", self.provider);
        let first_step = match rates.is_empty() {
            true => format!("Put the provider's present rates under {table}"),
            false => format!(
                "Set {} under {table}, with any other rates that `holdgate prices` shows for it",
                rates.join(", ")
            ),
        };
        let advice = format!(
            "The same usage is billed at {} of what holdgate metered. {first_step}, and reload. For \
             the recorded calls, then run {}.",
            percent(ratio),
            self.reprice(entries)
        );
        let suggested_price = Some(price).filter(|price| *price != Price::default());
        Finding { suggested_price, ..finding(Cause::Rate, entries, advice) }
    }

    fn reprice(&self, entries: &[&Entry<'_>]) -> String {
        let models: BTreeSet<_> = entries.iter().flat_map(|it| &it.cell.metered.models).collect();
        let since = entries.first().map(|it| it.date).unwrap_or_default();
        let command =
            |model| format!("`holdgate reprice {}/{model} --since {since}`", self.provider);
        // A client chose the name, so only a plain one goes into a command that someone will paste.
        let is_plain =
            |name: &str| name.chars().all(|it| it.is_alphanumeric() || "-_.:/@".contains(it));
        match models.first().filter(|only| models.len() == 1 && is_plain(only)) {
            Some(only) => command(only.as_str()),
            None => format!("{} for each model", command("MODEL")),
        }
    }
}

/// The ratio of billed to metered, if all of `entries` have the same.
fn steady_ratio(entries: &[&Entry<'_>]) -> Option<Estimate> {
    let ratio = Estimate::ratio(&cells(entries))?;
    let has_it =
        |entry: &&Entry<'_>| Estimate::ratio(&[entry.cell]).is_some_and(|it| it.agrees_with(ratio));
    entries.iter().all(has_it).then_some(ratio)
}
