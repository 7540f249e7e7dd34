//! Decides when old calls are dropped, and up to when.

use std::time::Duration;

use holdgate_ledger::{DAY, Micros, Views, now, timestamp};

use crate::Control;
use crate::error::Result;
use crate::registry::Registry;

const LOOK_EVERY: Duration = Duration::from_secs(10);
const AFTER_A_VAIN_TRY: Duration = Duration::from_secs(3600);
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

impl Control {
    /// On every replica: the acting one drops, and the others follow.
    pub async fn keep_dropping_detail(self) {
        let mut old_calls = None;
        loop {
            let pause = self.drop_detail_if_due(&mut old_calls).await.unwrap_or_else(|error| {
                tracing::error!("old calls were not dropped; next try in an hour: {error}");
                AFTER_A_VAIN_TRY
            });
            tokio::time::sleep(pause).await;
        }
    }

    /// Returns the pause until the next look. `old_calls` is what the last one counted.
    async fn drop_detail_if_due(&self, old_calls: &mut Option<u64>) -> Result<Duration> {
        let ledger = self.ledger();
        if ledger.fault().is_some() || ledger.behind().is_some() {
            return Ok(LOOK_EVERY);
        }
        ledger.follow_dropped_detail().await?;
        let Some(retention) =
            self.settings().server.retention.filter(|_| *ledger.acting().borrow())
        else {
            *old_calls = Some(0);
            return Ok(LOOK_EVERY);
        };
        let kept = retention.micros().max(self.registry().longest_window());
        let before = (now() - kept).div_euclid(DAY) * DAY;
        let oldest = ledger.read(Views::oldest_detail).await?;
        let counted = ledger.read(move |views| views.spend(0..before, None)).await?.totals;
        let counted = counted.calls + counted.charges;
        // The rest of an import that is under way would be refused as too old.
        let is_importing = old_calls.replace(counted).is_some_and(|last| last != counted);
        if is_importing || oldest.is_none_or(|at| at >= before - kept / ROUNDS_PER_RETENTION) {
            return Ok(LOOK_EVERY);
        }
        // A cost that changed meanwhile would be lost with its call.
        let _turn = self.repricing.lock().await;
        let registry = self.registry();
        let judgements = registry.experiments.values().flat_map(|it| &it.judgements);
        let judged = judgements.map(|it| it.position).collect();
        let Some(dropped) = ledger.drop_detail(before, judged).await? else {
            return Ok(AFTER_A_VAIN_TRY);
        };
        tracing::info!(before = %timestamp(before), dropped.bytes, "dropped old calls");
        Ok(LOOK_EVERY)
    }
}
