//! What the form offers to test, and to test it against.

use std::cmp::Reverse;

use holdgate_config::Settings;
use holdgate_control::Control;
use holdgate_holdout::Target;
use holdgate_ledger::{DAY, GroupBy, Micros, now};
use jiff::Timestamp;

use crate::error::ApiError;

const MOST_UNROUTED: usize = 20;

/// The targets that clients have called without a route in the last 30 days, costliest first.
pub(super) async fn unrouted_targets(control: &Control) -> Result<Vec<Target>, ApiError> {
    let spend = control.ledger().query(|snapshot| {
        let (times, by) = (now() - 30 * DAY..Micros::MAX, Some(GroupBy::Model));
        snapshot.spend_where(times, by, |it| it.route.is_none() && !it.is_own())
    });
    let mut groups = Vec::from_iter(spend.await?.groups);
    groups.sort_by_key(|(_, totals)| Reverse(totals.cost_usd));
    let routing = control.routing().load_full();
    let targets = groups.into_iter().filter_map(|(name, _)| Some(Target::new(&name?)));
    let usable = targets.filter(|target| {
        let (provider, model) = target.split();
        routing.settings.providers.contains_key(provider)
            && routing.settings.price(&target.model, None, Timestamp::now()).is_some()
            && !routing.routes.contains_key(model)
    });
    Ok(usable.take(MOST_UNROUTED).collect())
}

/// The catalog's models at each configured provider, as targets.
pub(super) fn listed_targets(settings: &Settings) -> Vec<String> {
    let providers = settings.providers.values();
    let listed = providers.filter_map(|it| Some((&it.name, it.catalog_id.as_deref()?)));
    let targets = listed.flat_map(|(name, id)| {
        let found = settings.prices.catalog().search(&format!("{id}/"), Timestamp::now());
        let own = found.into_iter().filter(move |it| it.provider == id);
        own.map(move |it| format!("{name}/{}", it.model))
    });
    targets.collect()
}
