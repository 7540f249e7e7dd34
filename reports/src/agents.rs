//! All agents side by side, and the spend that no contract or no agent accounts for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdgate_economics::{Bounds, Decision, Figure, Grade, Label, Measure, Term};
use holdgate_ledger::{GroupBy, Series, Totals};
use holdgate_pricing::Usd;
use holdgate_registry::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scorecard::Window;
use crate::{Reports, spending};

/// Clients name agents, so only the costliest of those without a contract are listed.
const MOST_UNGOVERNED: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Agents {
    /// The start of the time that `no_contract`, `no_agent` and `judges` cover: by default, the
    /// last 30 days.
    pub since: Timestamp,
    pub until: Timestamp,
    /// The agents, costliest first.
    pub agents: Vec<AgentLine>,
    /// The spend of agents that had no contract at `until`.
    pub no_contract: SpendApart,
    pub no_agent: SpendApart,
    /// The built-in judges' own calls, which belong to no agent and no arm.
    pub judges: SpendApart,
    /// The copies and second answers of shadow tests, which belong to no agent either.
    #[serde(default)]
    pub shadow_tests: Option<SpendApart>,
    /// How many agents are not listed, as they have no contract and cost less than a hundred others
    /// that have none. `/api/spend?by=agent` has them all.
    #[serde(default)]
    pub unlisted: usize,
    /// Whether a gap in the ledger touches this time, which makes all spend a lower bound.
    #[serde(default)]
    pub incomplete: bool,
}

/// The summary of an agent's scorecard, over the agent's own window.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentLine {
    pub agent: String,
    pub since: Timestamp,
    pub contract_version: Option<u32>,
    pub decision: Decision,
    pub reason: String,
    /// The terms that it misses.
    pub misses: Vec<Term>,
    #[schema(value_type = BTreeMap<Measure, Value>)]
    pub figures: BTreeMap<Measure, Option<Figure>>,
    /// The ends of each figure that leaves out an unknown cost.
    #[serde(default)]
    pub bounds: BTreeMap<Measure, Bounds>,
    pub labels: BTreeMap<Measure, Label>,
    /// The agent's calls that ended in the time of the whole list, as `/api/spend` counts them.
    /// `figures` are of the jobs that began in the agent's own window.
    #[serde(default)]
    pub spent: Option<SpendApart>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendApart {
    pub calls: u64,
    pub unpriced_calls: u64,
    /// The known spend; null if none of it is known.
    #[schema(value_type = Option<String>)]
    pub spend_usd: Option<Usd>,
    pub label: Label,
}

impl SpendApart {
    fn of<'a>(parts: impl IntoIterator<Item = &'a Totals>, label: Label) -> Self {
        let sum = spending::sum(parts);
        Self {
            calls: sum.calls,
            unpriced_calls: sum.unpriced_calls,
            spend_usd: sum.known_cost(),
            label,
        }
    }
}

impl Reports {
    pub async fn agents(&self, window: Window) -> Result<Agents> {
        let ((since, until), registry) = (window.ends(None), &self.registry);
        let times = since.as_microsecond()..until.as_microsecond();
        let read = self.ledger.query(|snapshot| {
            let judges = snapshot.spend_where(times.clone(), None, |it| it.judge().is_some())?;
            let is_a_copy = |it: &Series| it.is_own() && it.judge().is_none();
            Ok((
                !snapshot.gaps(&times).is_empty(),
                judges,
                snapshot.spend_where(times.clone(), None, is_a_copy)?,
                snapshot.spend_where(times, Some(GroupBy::Agent), |it| !it.is_own())?,
            ))
        });
        let (incomplete, judges, copies, spend) = read.await?;
        let is_governed = |name: &&String| {
            registry.agents.get(*name).is_some_and(|it| it.governed(until).is_some())
        };
        let named = spend.groups.iter().filter_map(|(name, totals)| Some((name.as_ref()?, totals)));
        let mut ungoverned: Vec<_> = named.filter(|(name, _)| !is_governed(name)).collect();
        ungoverned.sort_by_key(|(_, totals)| Reverse(totals.cost_usd));
        let listed = ungoverned.iter().take(MOST_UNGOVERNED).map(|(name, _)| *name);
        let names: Vec<_> = registry.agents.keys().filter(is_governed).chain(listed).collect();
        let (mut agents, label) = (Vec::new(), Label::Measured.or_synthetic(self.is_synthetic()));
        for name in names {
            let card = self.grade(name, Window { until: Some(until), ..window }).await?;
            let missed = card.terms.iter().filter(|it| it.grade == Grade::Misses);
            agents.push(AgentLine {
                misses: missed.map(|it| it.term).collect(),
                agent: card.agent,
                since: card.since,
                contract_version: card.contract_version,
                decision: card.decision,
                reason: card.reason,
                figures: card.figures,
                bounds: card.bounds,
                labels: card.labels,
                spent: Some(SpendApart::of(spend.groups.get(&Some(name.clone())), label)),
            });
        }
        agents.sort_by_key(|line| Reverse(line.spent.as_ref().and_then(|it| it.spend_usd)));
        Ok(Agents {
            since,
            until,
            agents,
            incomplete,
            unlisted: ungoverned.len().saturating_sub(MOST_UNGOVERNED),
            no_contract: SpendApart::of(ungoverned.iter().map(|(_, totals)| *totals), label),
            judges: SpendApart::of([&judges.totals], label),
            shadow_tests: (copies.totals.calls > 0)
                .then(|| SpendApart::of([&copies.totals], label)),
            no_agent: SpendApart::of(spend.groups.get(&None), label),
        })
    }
}
