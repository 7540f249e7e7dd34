//! The amounts that spend is made of, which add up over any calls.

use std::collections::BTreeMap;

use holdgate_pricing::{Usage, Usd};
use serde::{Deserialize, Serialize};

use super::series::{GROUPINGS, GroupBy};
use super::spend::Totals;
use crate::{CacheWrites, Call, Cost, Micros, Series, SpendRollUp, SplitTotals, Tags};

pub(super) const AMOUNTS: usize = 13;
/// The place of the known cost among the amounts.
pub(super) const COST: usize = 5;
/// After a count of jobs for each grouping comes that of the jobs which are new to their facet.
pub(super) const NEW_TO_FACET: usize = GROUPINGS.len();
const JOB_COUNTS: usize = NEW_TO_FACET + 1;
/// The amounts, and then the counts of jobs.
pub(super) const COLUMNS: usize = AMOUNTS + JOB_COUNTS;

/// What one call adds, in less room than [`Sums`] takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallAmounts {
    pub(super) cost: Cost,
    /// The tokens of input, cache reads, output, cache writes and one-hour cache writes.
    tokens: [u64; 5],
    /// A bit for each count of jobs that the call raises.
    pub(super) first_in: u8,
    is_charge: bool,
    pub(super) is_reversal: bool,
}

impl CallAmounts {
    pub(super) fn new(call: &Call, first_in: u8) -> Self {
        let counts =
            |it: &Usage| [it.input, it.cache_read, it.output, it.cache_write, it.cache_write_1h];
        let tokens = Some(&call.usage).filter(|it| it.is_plausible()).map_or([0; 5], counts);
        Self { cost: call.cost, tokens, first_in, is_charge: call.is_charge(), is_reversal: false }
    }

    pub(super) fn sums(&self) -> Sums {
        let money = |amount: Option<Usd>| amount.unwrap_or_default().units() as i128;
        let [input, cache_read, output, written, for_an_hour] = self.tokens.map(i128::from);
        let amounts = [
            (self.cost != Cost::Unmetered && !self.is_charge).into(),
            self.is_charge.into(),
            self.cost.unpriced().is_some().into(),
            self.cost.estimate().is_some().into(),
            (self.cost == Cost::Unmetered).into(),
            money(self.cost.known()),
            money(self.cost.estimate()),
            input,
            cache_read,
            output,
            written,
            for_an_hour,
            0,
        ];
        let jobs = std::array::from_fn(|bit| i64::from(self.first_in >> bit & 1));
        match self.is_reversal {
            true => Sums { amounts: amounts.map(i128::wrapping_neg), jobs: jobs.map(|it| -it) },
            false => Sums { amounts, jobs },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    /// The fields of [`Totals`] except `jobs` and those of [`CacheWrites`], in order, and then the
    /// roll-ups that lack cache writes. They are signed, as a run may hold only a reversal.
    amounts: [i128; AMOUNTS],
    jobs: [i64; JOB_COUNTS],
}

impl From<&SpendRollUp> for Sums {
    fn from(it: &SpendRollUp) -> Self {
        let writes = it.cache_writes.unwrap_or_default();
        let amounts = [
            it.calls.into(),
            it.charges.into(),
            it.unpriced_calls.into(),
            it.estimated_calls.into(),
            it.unmetered_calls.into(),
            it.cost.units() as i128,
            it.estimate.units() as i128,
            it.input_tokens.into(),
            it.cache_read_tokens.into(),
            it.output_tokens.into(),
            writes.tokens.into(),
            writes.one_hour_tokens.into(),
            it.cache_writes.is_none().into(),
        ];
        // A roll-up does not know a job's other facets, so there it counts with its first call.
        let first_calls = it.jobs[GroupBy::Day as usize];
        let jobs = std::array::from_fn(|at| it.jobs.get(at).copied().unwrap_or(first_calls));
        Self { amounts, jobs }
    }
}

impl Sums {
    pub(super) fn from_columns(value_of: impl Fn(usize) -> i128) -> Self {
        let jobs = std::array::from_fn(|at| value_of(AMOUNTS + at) as i64);
        Self { amounts: std::array::from_fn(value_of), jobs }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = i128> {
        self.amounts.into_iter().chain(self.jobs.map(i128::from))
    }

    pub(super) fn rolled_up(&self, quarter: Micros, series: Series, tags: Tags) -> SpendRollUp {
        let SplitTotals { totals, cache_write_tokens, cache_write_1h_tokens } =
            self.split_totals(GroupBy::Day);
        let writes = cache_write_tokens.zip(cache_write_1h_tokens);
        SpendRollUp {
            quarter,
            series,
            calls: totals.calls,
            charges: totals.charges,
            unpriced_calls: totals.unpriced_calls,
            estimated_calls: totals.estimated_calls,
            unmetered_calls: totals.unmetered_calls,
            cost: totals.cost_usd,
            estimate: totals.estimate_usd,
            input_tokens: totals.input_tokens,
            cache_read_tokens: totals.cache_read_tokens,
            output_tokens: totals.output_tokens,
            jobs: std::array::from_fn(|at| self.jobs[at]),
            tags,
            cache_writes: writes
                .map(|(tokens, one_hour_tokens)| CacheWrites { tokens, one_hour_tokens }),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.amounts
            .iter_mut()
            .zip(other.amounts)
            .for_each(|(sum, more)| *sum = sum.wrapping_add(more));
        self.jobs.iter_mut().zip(other.jobs).for_each(|(sum, more)| *sum += more);
    }

    /// The known cost in units of [`Usd`], and how many calls and charges of any kind there are.
    pub(super) fn cost_and_count(&self) -> (i128, i64) {
        let [calls, charges, _, _, unmetered, cost, ..] = self.amounts;
        (cost, (calls + charges + unmetered) as i64)
    }

    /// Whether all that was posted has been taken back.
    pub(super) fn is_empty(&self) -> bool {
        self.amounts == [0; AMOUNTS] && self.jobs[..NEW_TO_FACET] == [0; NEW_TO_FACET]
    }

    pub(super) fn totals(&self, by: GroupBy) -> Totals {
        self.split_totals(by).totals
    }

    pub(super) fn split_totals(&self, by: GroupBy) -> SplitTotals {
        let [calls, charges, unpriced, estimated, unmetered, cost, estimate, tokens @ ..] =
            self.amounts.map(|amount| amount.max(0) as u128);
        let [input, cached, output, written, for_an_hour, uncounted] = tokens.map(|it| it as u64);
        let totals = Totals {
            calls: calls as u64,
            charges: charges as u64,
            unpriced_calls: unpriced as u64,
            estimated_calls: estimated as u64,
            unmetered_calls: unmetered as u64,
            jobs: self.jobs[by as usize].max(0) as u64,
            cost_usd: Usd::from_units(cost),
            estimate_usd: Usd::from_units(estimate),
            input_tokens: input,
            cache_read_tokens: cached,
            output_tokens: output,
        };
        let [cache_write_tokens, cache_write_1h_tokens] =
            [written, for_an_hour].map(|it| (uncounted == 0).then_some(it));
        SplitTotals { totals, cache_write_tokens, cache_write_1h_tokens }
    }
}

pub(super) fn add_to<K: Ord>(all: &mut BTreeMap<K, Sums>, key: K, sums: &Sums) {
    all.entry(key).or_default().add(sums);
}
