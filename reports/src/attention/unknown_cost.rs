//! Calls of unknown cost, by model and cause. A missing price can be added, and a lost usage cannot.

use std::cmp::Reverse;

use holdgate_holdout::describe::count;
use holdgate_ledger::{Micros, Snapshot, Spend};

use super::{Concern, ConcernKind, DAYS, MOST_MODELS};

/// `spend` is by model, from `since` until now.
pub(super) fn concerns(snapshot: &Snapshot, spend: &Spend, since: Micros) -> Vec<Concern> {
    let (unsettled, mut unpriced, mut failed) = (snapshot.unsettled(), Vec::new(), Vec::new());
    for (model, totals) in spend.groups.iter().filter(|(_, totals)| totals.unpriced_calls > 0) {
        let Some(model) = model.as_deref() else { continue };
        let lost = snapshot.failed_calls(model, since).min(totals.unpriced_calls);
        failed.push((model, lost));
        unpriced.push((model, totals.unpriced_calls - lost));
    }
    let unpriced = those_with_most_calls(unpriced).map(|(model, calls)| {
        let cause = match unsettled.get(model) {
            Some(it) if it.lacking_a_price > 0 => "Add its price under `[prices]` and reload.",
            _ => "They came with no usable token counts, or with a charge that has no rate.",
        };
        let summary = format!("Calls of unknown cost in {DAYS} days: {}. {cause}", count(calls));
        Concern::new(ConcernKind::UnpricedModel, Some(model), Some(calls), summary)
    });
    let failed = those_with_most_calls(failed).map(|(model, calls)| {
        let summary = format!(
            "Calls that failed or were cut off in {DAYS} days: {}. Their usage never arrived, so \
             spend leaves them out, although the provider may bill them.",
            count(calls)
        );
        Concern::new(ConcernKind::FailedCalls, Some(model), Some(calls), summary)
    });
    unpriced.chain(failed).collect()
}

fn those_with_most_calls(mut models: Vec<(&str, u64)>) -> impl Iterator<Item = (&str, u64)> {
    models.sort_by_key(|(_, calls)| Reverse(*calls));
    models.into_iter().filter(|(_, calls)| *calls > 0).take(MOST_MODELS)
}
