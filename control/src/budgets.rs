//! Tells the gateway what each agent under an enforced budget has spent.

use std::collections::BTreeMap;
use std::time::Duration;

use holdgate_ledger::{GroupBy, Micros, QUARTER, now};

use crate::Control;

const READ_EVERY: Duration = Duration::from_millis(500);

impl Control {
    /// The gateway adds its own calls at once. This brings in charges and imports, and lets old
    /// spend drop out.
    pub async fn keep_reading_budgets(self) {
        loop {
            tokio::time::sleep(READ_EVERY).await;
            self.read_budgets().await;
        }
    }

    pub(crate) async fn read_budgets(&self) {
        let (routing, mut by_period) = (self.routing().load_full(), BTreeMap::<_, Vec<_>>::new());
        for (agent, budget) in &routing.budgets {
            by_period.entry(budget.period).or_default().push(agent);
        }
        for (period, agents) in by_period {
            let readings: Vec<_> = agents
                .into_iter()
                .map(|it| (it, self.ledger().tally().begin_reading(it)))
                .collect();
            // Whole quarters come from roll-ups, so a period that starts on one is cheap to read.
            let times = (now() - period.micros()) / QUARTER * QUARTER..Micros::MAX;
            let spend = self.ledger().read(|views| views.spend(times, Some(GroupBy::Agent)));
            // The ledger reports its own faults, and the last reading stands until the next.
            let Ok(spend) = spend.await else { return };
            let is_behind = self.ledger().behind().is_some();
            for (agent, finish) in readings {
                let totals = spend.groups.get(&Some(agent.clone()));
                let spent = totals.map(|it| it.cost_usd + it.estimate_usd).unwrap_or_default();
                // Views that are behind may lack calls that the tally has counted.
                if !is_behind || spent > self.ledger().tally().agent_spend(agent) {
                    finish(spent);
                }
            }
        }
    }
}
