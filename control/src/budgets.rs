//! Tells the gateway what each agent under an enforced budget has spent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdgate_ledger::{GroupBy, Micros, QUARTER, now};

use crate::writer::Writer;

const READ_EVERY: Duration = Duration::from_millis(500);

/// Refreshes agents' spend twice a second. The gateway adds its own calls at once; this brings in
/// charges and imports, and lets old spend drop out.
pub(crate) async fn keep_reading(writer: &Writer) {
    loop {
        tokio::time::sleep(READ_EVERY).await;
        read(writer).await;
    }
}

pub(crate) async fn read(writer: &Writer) {
    let (routing, mut by_period) = (writer.routing.load_full(), BTreeMap::<_, Vec<_>>::new());
    for (agent, budget) in &routing.budgets {
        by_period.entry(budget.period).or_default().push(agent);
    }
    for (period, agents) in by_period {
        let readings: Vec<_> =
            agents.into_iter().map(|it| (it, writer.ledger.tally().begin_reading(it))).collect();
        // Whole quarters come from roll-ups, so a period that starts on one is cheap to read.
        let times = (now() - period.micros()) / QUARTER * QUARTER..Micros::MAX;
        let routing = Arc::clone(&routing);
        let spend = writer.ledger.query(move |snapshot| {
            let has_a_budget = |agent: &str| routing.budgets.contains_key(agent);
            snapshot.spend_where(times, Some(GroupBy::Agent), |it| {
                it.agent.as_deref().is_some_and(has_a_budget)
            })
        });
        // The ledger reports its own faults, and the last reading stands until the next.
        let Ok(spend) = spend.await else { return };
        let is_behind = writer.ledger.behind().is_some();
        for (agent, finish) in readings {
            let totals = spend.groups.get(&Some(agent.clone()));
            let spent = totals.map(|it| it.cost_usd + it.estimate_usd).unwrap_or_default();
            // Views that are behind may lack calls that the tally has counted.
            if !is_behind || spent > writer.ledger.tally().agent_spend(agent) {
                finish(spent);
            }
        }
    }
}
