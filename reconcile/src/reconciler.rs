//! The two steps of a reconciliation: reading the bill, and comparing it with the ledger.

use holdgate_holdout::describe::dollars;
use holdgate_ledger::{LedgerError, Snapshot};
use holdgate_pricing::{Balance, PriceBook, Usd};
use jiff::{Timestamp, ToSpan};

use crate::advice::Adviser;
use crate::bill::{Bill, BillError, Item, day_of};
use crate::causes::{Entry, explain};
use crate::grid::{Grid, lay_out};
use crate::report::{Cause, Reconciliation, Row};
use crate::request::Request;

const DEFAULT_TOLERANCE: f64 = 0.01;

/// A request whose bill has been read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reconciler {
    provider: String,
    tolerance: f64,
    bill: Bill,
}

impl Request {
    pub fn read(self) -> Result<Reconciler, BillError> {
        let tolerance = self.tolerance.unwrap_or(DEFAULT_TOLERANCE);
        if !(0.0..=1.0).contains(&tolerance) {
            let problem = "`tolerance` is a share of the bill from 0 to 1; write 0.02 for 2%";
            return Err(BillError(problem.into()));
        }
        Ok(Reconciler { bill: Bill::read(&self)?, provider: self.provider, tolerance })
    }
}

impl Reconciler {
    /// Compares the bill with the ledger. `prices` are those in force, which advice starts from.
    pub fn compare(
        &self,
        snapshot: &mut Snapshot,
        prices: &PriceBook,
        now: Timestamp,
    ) -> Result<Reconciliation, LedgerError> {
        let Self { provider, tolerance, bill } = self;
        let grid = lay_out(bill, provider, snapshot)?;
        let entries = explain(&grid, day_of(now));
        let rows: Vec<_> = entries.iter().map(row).collect();
        let billed_usd: Balance = rows.iter().map(|row| row.billed_usd).sum();
        let metered_usd: Usd = rows.iter().map(|row| row.metered_usd).sum();
        let allowed = Usd::nearest(billed_usd.magnitude().as_f64() * tolerance);
        let differing = rows.iter().filter(|row| !row.cause.is_agreement());
        let within_tolerance =
            differing.map(|row| row.difference_usd).sum::<Balance>().magnitude() <= allowed;
        let hidden = offsetting_note(&rows, allowed).filter(|_| within_tolerance);
        let notes = bill.notes.iter().cloned().chain(self.limits(&grid, &entries)).chain(hidden);
        Ok(Reconciliation {
            provider: provider.clone(),
            since: bill.days.first().copied().unwrap_or_default(),
            until: bill.days.last().copied().unwrap_or_default().saturating_add(1.day()),
            billed_usd,
            metered_usd,
            difference_usd: billed_usd - metered_usd.into(),
            unpriced_calls: rows.iter().map(|row| row.unpriced_calls).sum(),
            tolerance: *tolerance,
            within_tolerance,
            findings: Adviser { provider, prices, entries: &entries }.findings(),
            notes: notes.collect(),
            rows,
        })
    }

    fn limits(&self, grid: &Grid, entries: &[Entry<'_>]) -> impl Iterator<Item = String> {
        let is_on_both_sides = |it: &Entry<'_>| {
            it.cell.metered.calls > 0 && it.cell.billed.amount > Balance::default()
        };
        let has_a_difference = entries.iter().any(|it| !it.cause.is_agreement());
        let mut days = self.bill.days.iter().zip(self.bill.days.iter().skip(1));
        let skips_days = days.any(|(day, next)| day.saturating_add(1.day()) != *next);
        let notes = [
            (
                has_a_difference && !entries.iter().any(is_on_both_sides),
                "No model has both billed and metered spend on any day. Check that the bill is \
                 this provider's, and that holdgate served these days.",
            ),
            (
                entries.iter().any(|it| *it.item == Item::Unnamed),
                "The bill gives only a total for some days. Group it by model or line item to \
                 compare each model.",
            ),
            (skips_days, "Days that no file covers were left out."),
            (
                grid.values().any(|day| day.has_other_models),
                "The ledger lists some calls under `(other)`, with no provider, so they are not in \
                 the metered amount.",
            ),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into())
    }
}

/// Says so if a total is within tolerance only because unrelated differences offset each other.
fn offsetting_note(rows: &[Row], allowed: Usd) -> Option<String> {
    let is_real = |row: &&Row| {
        !row.cause.is_agreement() && !matches!(row.cause, Cause::DayBoundary | Cause::ToolFees)
    };
    let gross: Usd = rows.iter().filter(is_real).map(|row| row.difference_usd.magnitude()).sum();
    (gross > allowed).then(|| {
        format!(
            "Differences offset each other in the total. Without their signs they come to {}, which \
             is beyond the tolerance.",
            dollars(Some(gross))
        )
    })
}

fn row(Entry { date, cell, cause, .. }: &Entry<'_>) -> Row {
    Row {
        day: *date,
        model: cell.name.clone(),
        billed_usd: cell.billed.amount,
        metered_usd: cell.metered.cost,
        difference_usd: cell.difference(),
        calls: cell.metered.calls,
        unpriced_calls: cell.metered.unpriced_calls,
        cause: *cause,
    }
}
