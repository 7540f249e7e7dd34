//! How much is used of each budget and of each key's spend limit.

use std::collections::BTreeMap;

use holdgate_ledger::{GroupBy, Micros, QUARTER, now};
use holdgate_registry::{LimitUse, Result, Spender};

use crate::Reports;

impl Reports {
    /// Every budget and spend limit in force, counted as the gateway counts it to refuse a call.
    pub async fn limits(&self) -> Result<Vec<LimitUse>> {
        let mut limits = self.budgets().await?;
        for key in self.registry.keys.in_force(&self.settings) {
            let Some(limit) = key.spend_limit else { continue };
            let used = self.ledger.tally().key_spend(&key.name, now() - limit.period.micros());
            let spender = Spender::Key(key.name.clone());
            limits.push(LimitUse::new(spender, used, limit.usd, limit.period));
        }
        limits.sort_by(|left, right| left.spender.cmp(&right.spender));
        Ok(limits)
    }

    async fn budgets(&self) -> Result<Vec<LimitUse>> {
        let mut by_period = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (name, agent) in &self.registry.agents {
            if let Some(budget) = agent.current().and_then(|it| it.contract.budget) {
                by_period.entry(budget.period).or_default().insert(name.clone(), budget);
            }
        }
        let mut limits = Vec::new();
        for (period, budgets) in by_period {
            let times = (now() - period.micros()) / QUARTER * QUARTER..Micros::MAX;
            let wanted = budgets.clone();
            let spend = self.ledger.query(move |snapshot| {
                snapshot.spend_where(times, Some(GroupBy::Agent), |it| {
                    it.agent.as_deref().is_some_and(|agent| wanted.contains_key(agent))
                })
            });
            let spend = spend.await?;
            for (name, budget) in budgets {
                let totals = spend.groups.get(&Some(name.clone()));
                let used = totals.map(|it| it.cost_usd + it.estimate_usd).unwrap_or_default();
                let mut limit = LimitUse::new(Spender::Agent(name), used, budget.usd, period);
                limit.is_enforced = budget.enforce;
                limits.push(limit);
            }
        }
        Ok(limits)
    }

    /// The limits that refuse `agent`'s calls right now: its budget, and those of its own keys.
    pub async fn limits_reached_by(&self, agent: &str) -> Result<Vec<LimitUse>> {
        let own_keys = || {
            self.registry
                .keys
                .in_force(&self.settings)
                .filter(|it| it.agent.as_deref() == Some(agent))
        };
        let mut limits = self.limits().await?;
        limits.retain(|it| it.is_enforced && it.used >= it.limit);
        limits.retain(|it| match &it.spender {
            Spender::Key(name) => own_keys().any(|key| key.name == *name),
            spender => spender.name() == agent,
        });
        Ok(limits)
    }
}
