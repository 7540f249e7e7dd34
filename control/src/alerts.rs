//! Announces each budget and spend limit that is nearly or wholly used.

use std::time::{Duration, Instant};

use holdgate_config::Topic;
use holdgate_registry::Result;
use holdgate_reports::Looks;

use crate::writer::Writer;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Checking pauses at least this many times as long as it works.
const REST: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) async fn keep_alerting(writer: &Writer) {
    loop {
        let began = Instant::now();
        if writer.settings().webhooks.values().any(|it| it.topics.contains(&Topic::Limit)) {
            // The ledger reports its own faults, and the next round tries again.
            _ = alert(writer).await;
        }
        tokio::time::sleep((began.elapsed() * REST).clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
    }
}

async fn alert(writer: &Writer) -> Result<()> {
    let mut limits = writer.reports(Looks::new()).limits().await?;
    let draft = writer.draft();
    limits.retain(|limit| draft.alert_due(limit).is_some());
    if limits.is_empty() {
        return Ok(());
    }
    writer.write(|change| limits.iter().try_for_each(|limit| change.alert(limit))).await
}
