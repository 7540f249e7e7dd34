//! Decides when old calls are dropped, and up to when.

use std::time::Duration;

use holdgate_ledger::{DAY, Micros, Snapshot, VerdictPositions, now, timestamp};
use holdgate_registry::{Registry, Result};

use crate::repricing::Repricer;
use crate::review::Reviewer;
use crate::writer::Writer;

const LOOK_EVERY: Duration = Duration::from_secs(10);
const AFTER_A_FAILURE: Duration = Duration::from_secs(3600);
/// Each compaction folds all that stays, so it waits until it can drop a tenth of the retention
/// period.
const ROUNDS_PER_RETENTION: Micros = 10;

/// How far back a scorecard or an open phase still needs single jobs.
fn longest_window(registry: &Registry) -> Micros {
    let contracts = registry.agents.values().filter_map(|it| Some(it.current()?.contract.window));
    let open = registry.experiments.values().filter(|it| it.open_phase().is_some());
    let windows = contracts.chain(open.map(|it| it.plan.outcome_window));
    windows.map(|window| window.micros()).max().unwrap_or(0)
}

/// What earlier retention checks found.
#[derive(Default)]
struct Seen {
    old_calls: Option<u64>,
    /// The last cutoff for which compaction found too little to drop.
    fruitless_cutoff: Option<Micros>,
}

pub(crate) async fn keep_dropping(writer: &Writer, reviewer: &Reviewer, repricer: &Repricer) {
    let mut seen = Seen::default();
    loop {
        if let Err(error) = drop_if_due(writer, reviewer, repricer, &mut seen).await {
            tracing::error!("retention failed, and tries again in an hour: {error}");
            tokio::time::sleep(AFTER_A_FAILURE).await;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn verdict_positions(writer: &Writer, reviewer: &Reviewer) -> Result<VerdictPositions> {
    let whole_until = writer.ledger.read(|views| Ok(views.position())).await?;
    reviewer.wait_for_looks().await;
    let registry = writer.latest_registry().await;
    let evaluations = registry.experiments.values().flat_map(|it| &it.evaluations);
    Ok(VerdictPositions { positions: evaluations.map(|it| it.position).collect(), whole_until })
}

async fn drop_if_due(
    writer: &Writer,
    reviewer: &Reviewer,
    repricer: &Repricer,
    seen: &mut Seen,
) -> Result<()> {
    let ledger = &writer.ledger;
    if ledger.fault().is_some() || ledger.behind().is_some() {
        return Ok(());
    }
    ledger.follow_dropped_detail().await?;
    let Some(retention) =
        writer.settings().server.retention.filter(|_| *ledger.leadership().borrow())
    else {
        seen.old_calls = Some(0);
        return Ok(());
    };
    let kept = retention.micros().max(longest_window(&writer.registry()));
    let before = (now() - kept).div_euclid(DAY) * DAY;
    let oldest = ledger.query(Snapshot::oldest_detail).await?;
    let counted = ledger.query(move |it| it.spend(0..before, None)).await?.totals;
    let counted = counted.calls + counted.charges;
    // The rest of an import that is under way would be refused as too old.
    let is_importing = seen.old_calls.replace(counted).is_some_and(|last| last != counted);
    let is_due = oldest.is_some_and(|at| at < before - kept / ROUNDS_PER_RETENTION);
    if !is_due || is_importing || seen.fruitless_cutoff == Some(before) {
        return Ok(());
    }
    // A cost that changed meanwhile would be lost with its call.
    let _no_repricing = repricer.lock().await;
    let verdicts = verdict_positions(writer, reviewer).await?;
    let day = timestamp(before);
    match ledger.drop_detail(before, verdicts).await? {
        Some(dropped) => tracing::info!(before = %day, dropped.bytes, "dropped old calls"),
        None => {
            seen.fruitless_cutoff = Some(before);
            tracing::info!(before = %day, "kept the old calls, as too few of them could go");
        }
    }
    Ok(())
}
