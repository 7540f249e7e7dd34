//! Remembers which target gave each stored reply, because a follow-up must go to the same provider.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use holdgate_config::{Settings, Upstream};
use holdgate_holdout::Target;
use holdgate_ledger::Ledger;
use quick_cache::sync::Cache;
use tokio::time::timeout;

const REMEMBERED_REPLIES: usize = 100_000;
const LONGEST_LOOKUP: Duration = Duration::from_secs(5);

pub(crate) struct ResponseAffinity {
    /// The target behind each recent reply's id. Older replies are looked up in the ledger.
    recent: Cache<CompactString, CompactString>,
    ledger: Ledger,
}

impl ResponseAffinity {
    pub(crate) fn new(ledger: Ledger) -> Self {
        Self { recent: Cache::new(REMEMBERED_REPLIES), ledger }
    }

    pub(crate) fn note(&self, response_id: &str, target: &str) {
        self.recent.insert(response_id.into(), target.into());
    }

    /// The upstream that gave the reply with this id, if it is known and still configured.
    pub(crate) async fn upstream_of(
        &self,
        settings: &Settings,
        response_id: &str,
    ) -> Option<Arc<Upstream>> {
        let target = match self.recent.get(response_id) {
            Some(target) => target,
            None => self.recorded_target(response_id).await?,
        };
        settings.upstream(&Target::new(&target)).ok()
    }

    async fn recorded_target(&self, response_id: &str) -> Option<CompactString> {
        let id = response_id.to_owned();
        let lookup = self.ledger.query(move |snapshot| snapshot.call_with_response(&id));
        Some(timeout(LONGEST_LOOKUP, lookup).await.ok()?.ok()??.target)
    }
}
