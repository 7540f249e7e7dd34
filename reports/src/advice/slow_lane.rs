//! Traffic that nobody seems to wait for, and that could take a provider's flex or batch rate.

use holdgate_ledger::{DAY, QUARTER};
use holdgate_pricing::{Tier, Usage};

use super::answer::AdviceKind;
use super::finding::{Finding, about, money, percent};
use super::profile::Profile;
use super::rates::per_million;

const MOST_STREAMED: f64 = 0.05;
/// Scheduled work fills at most this share of the quarters of an hour between its first and its last
/// call. Office hours fill about a quarter of them.
const MOST_BUSY: f64 = 0.1;
const FEWEST_CALLS_A_QUARTER: f64 = 30.0;
/// Within less time, any new traffic looks like a burst.
const SHORTEST_HISTORY: i64 = DAY * 5 / 6;

pub(super) fn find(profile: &Profile) -> Option<Finding> {
    let (price, sums, calls) = (profile.price?, &profile.sums, profile.calls as f64);
    let (first, last) = sums.began?;
    let busy = profile.busy_quarters;
    let comes_in_bursts = profile.has_times
        && last.saturating_sub(first) >= SHORTEST_HISTORY
        && f64::from(busy) <= MOST_BUSY * (last.saturating_sub(first) / QUARTER) as f64
        && calls >= FEWEST_CALLS_A_QUARTER * f64::from(busy);
    if !comes_in_bursts || sums.streamed_calls as f64 > MOST_STREAMED * calls {
        return None;
    }
    // A job whose calls build on each other would wait for a batch at every step.
    let mut tiers = ["flex"].into_iter().chain(profile.has_single_calls().then_some("batch"));
    let (tier, table) = tiers.find_map(|name| Some((name, price.tiers.get(name)?)))?;
    let slowed = |usage: &Usage| match usage.tier.name() {
        Some("flex" | "batch") => usage.clone(),
        _ => Usage { tier: Tier::new(tier), ..usage.clone() },
    };
    let cost = profile.cost_if(slowed)?;
    let saved = profile.cost - cost;
    let summary = format!(
        "These calls come in bursts, like scheduled work. If nobody waits for them, the {tier} rate \
         would cost {} less on the same model.",
        percent(saved / profile.cost)
    );
    let steps = vec![
        format!(
            "They fell in {busy} quarters of an hour, with about {} in each.",
            about(calls / f64::from(busy))
        ),
        format!(
            "The {tier} rate is {} for a million input tokens and {} for output, which makes {}. {} \
             − {2} = {}.",
            per_million(table.input),
            per_million(table.output),
            money(cost),
            money(profile.cost),
            money(saved),
        ),
    ];
    let next_step = match tier {
        "flex" => {
            "Send `service_tier: \"flex\"`, or put it in the `set` of a route's target. Allow more \
             time for each call, and retry on 429."
        }
        _ => "Send them through the provider's Batch API, which may take up to a day to answer.",
    };
    Some(Finding {
        next_step: next_step.into(),
        ..Finding::new(AdviceKind::FlexOrBatch, saved, summary, steps)
    })
}
