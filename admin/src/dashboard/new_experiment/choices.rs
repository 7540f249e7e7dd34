//! What the form offers to test, and to test it against.

use holdgate_config::Settings;
use holdgate_reports::Reports;
use jiff::Timestamp;

use crate::error::ApiError;

/// A model that clients call without a route.
#[derive(PartialEq)]
pub(super) struct Unrouted {
    /// What they send as `model`, which a route for them must be named.
    pub(super) name: String,
    pub(super) target: String,
}

/// The models that clients have lately called without a route, costliest first.
pub(super) async fn unrouted(reports: &Reports) -> Result<Vec<Unrouted>, ApiError> {
    let mut all = Vec::new();
    for workload in reports.advice().await?.workloads.into_iter().map(|it| it.workload) {
        let name = workload.requested_as.filter(|name| !reports.serves(name));
        let found = name.map(|name| Unrouted { name, target: workload.model });
        all.extend(found.filter(|it| !all.contains(it)));
    }
    Ok(all)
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
