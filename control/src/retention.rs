//! Decides when old calls are dropped, and up to when.

use std::time::Duration;

use holdgate_ledger::{DAY, Judged, Micros, Views, now, timestamp};

use crate::Control;
use crate::error::Result;
use crate::registry::Registry;

const LOOK_EVERY: Duration = Duration::from_secs(10);
const AFTER_A_FAILURE: Duration = Duration::from_secs(3600);
/// Each round folds all that stays, so it waits until it can drop a tenth as much.
const ROUNDS_PER_RETENTION: Micros = 10;

impl Registry {
    /// How far back a scorecard or an open phase still needs single jobs.
    fn longest_window(&self) -> Micros {
        let contracts = self.agents.values().filter_map(|it| Some(it.current()?.contract.window));
        let open = self.experiments.values().filter(|it| it.open_phase().is_some());
        let windows = contracts.chain(open.map(|it| it.plan.outcome_window));
        windows.map(|window| window.micros()).max().unwrap_or(0)
    }
}

/// What earlier looks found.
#[derive(Default)]
struct Seen {
    old_calls: Option<u64>,
    /// The last day before which a round found nothing to gain.
    in_vain: Option<Micros>,
}

impl Control {
    /// On every replica: the acting one drops, and the others follow.
    pub async fn keep_dropping_detail(self) {
        let mut seen = Seen::default();
        loop {
            if let Err(error) = self.drop_detail_if_due(&mut seen).await {
                tracing::error!("retention failed, and tries again in an hour: {error}");
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn judged(&self) -> Result<Judged> {
        let whole_until = self.ledger().read(|views| Ok(views.position())).await?;
        // A review that looked at an earlier position has its verdict recorded by then.
        let (_turn, change) = self.begin().await;
        let judgements = change.registry.experiments.values().flat_map(|it| &it.judgements);
        Ok(Judged { positions: judgements.map(|it| it.position).collect(), whole_until })
    }

    async fn drop_detail_if_due(&self, seen: &mut Seen) -> Result<()> {
        let ledger = self.ledger();
        if ledger.fault().is_some() || ledger.behind().is_some() {
            return Ok(());
        }
        ledger.follow_dropped_detail().await?;
        let Some(retention) =
            self.settings().server.retention.filter(|_| *ledger.acting().borrow())
        else {
            seen.old_calls = Some(0);
            return Ok(());
        };
        let kept = retention.micros().max(self.registry().longest_window());
        let before = (now() - kept).div_euclid(DAY) * DAY;
        let oldest = ledger.read(Views::oldest_detail).await?;
        let counted = ledger.read(move |views| views.spend(0..before, None)).await?.totals;
        let counted = counted.calls + counted.charges;
        // The rest of an import that is under way would be refused as too old.
        let is_importing = seen.old_calls.replace(counted).is_some_and(|last| last != counted);
        let is_due = oldest.is_some_and(|at| at < before - kept / ROUNDS_PER_RETENTION);
        if !is_due || is_importing || seen.in_vain == Some(before) {
            return Ok(());
        }
        // A cost that changed meanwhile would be lost with its call.
        let _turn = self.repricing.lock().await;
        let judged = self.judged().await?;
        let day = timestamp(before);
        match ledger.drop_detail(before, judged).await? {
            Some(dropped) => tracing::info!(before = %day, dropped.bytes, "dropped old calls"),
            None => {
                seen.in_vain = Some(before);
                tracing::info!(before = %day, "kept the old calls, as too few of them could go");
            }
        }
        Ok(())
    }
}
