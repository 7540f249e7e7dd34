//! Compares what the ledger gained in a run with what the mock provider and the clients counted.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer};

use crate::{Deployment, DeploymentError, LoadReport, ModelTotals};

/// USD per million input, cached and output tokens, as in `loadtest/holdgate.toml`.
const PRICES: [(&str, [u64; 3]); 2] = [("load-large", [20, 5, 80]), ("load-small", [4, 1, 16])];
/// News of a hang-up takes a moment to reach the gateway, and then the mock.
const SETTLING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Deserialize)]
struct Spend {
    calls: u64,
    unpriced_calls: u64,
    jobs: u64,
    input_tokens: u64,
    cache_read_tokens: u64,
    output_tokens: u64,
    #[serde(deserialize_with = "decimal")]
    cost_usd: Decimal,
    #[serde(default)]
    groups: Vec<AgentSpend>,
}

#[derive(Clone, Debug, Deserialize)]
struct AgentSpend {
    key: Option<String>,
    calls: u64,
    jobs: u64,
}

impl Spend {
    /// The sum of a figure over the calls that shadow tests made, which no client counts.
    fn of_copies(&self, figure: fn(&AgentSpend) -> u64) -> u64 {
        let is_shadow =
            |it: &&AgentSpend| it.key.as_ref().is_some_and(|it| it.starts_with("shadow/"));
        self.groups.iter().filter(is_shadow).map(figure).sum()
    }
}

fn decimal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Decimal, D::Error> {
    Decimal::from_str_exact(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// The gateway's totals and the mock's, at one moment.
#[derive(Clone, Debug)]
pub struct Books {
    spend: Spend,
    outcomes: u64,
    mock: BTreeMap<String, ModelTotals>,
}

#[derive(Clone, Debug)]
struct Line {
    name: &'static str,
    recorded: Decimal,
    counted: Decimal,
    counted_by: &'static str,
}

#[derive(Clone, Debug)]
pub struct Reconciliation {
    lines: Vec<Line>,
    has_cost: bool,
    copies: u64,
}

fn prices(model: &str) -> Option<[Decimal; 3]> {
    PRICES.iter().find(|(name, _)| *name == model).map(|(_, rates)| rates.map(Decimal::from))
}

impl Books {
    pub async fn read(deployment: &Deployment) -> Result<Self, DeploymentError> {
        let metrics = deployment.metrics().await?;
        let outcomes = metrics.lines().find_map(|it| it.strip_prefix("holdgate_outcomes_total "));
        Ok(Self {
            outcomes: outcomes.and_then(|count| count.parse().ok()).unwrap_or(0),
            spend: deployment.ask_admin("/api/spend?by=agent").await?,
            mock: deployment.ask_mock("/mock/totals").await?,
        })
    }

    /// `reports` are of all the traffic since these books were read.
    pub async fn reconcile(
        &self,
        deployment: &Deployment,
        reports: &[LoadReport],
    ) -> Result<Reconciliation, DeploymentError> {
        let deadline = tokio::time::Instant::now() + SETTLING_TIME;
        loop {
            let reconciliation = self.compare(&Self::read(deployment).await?, reports);
            if reconciliation.is_exact() || tokio::time::Instant::now() > deadline {
                return Ok(reconciliation);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn mock_sum(&self, figure: fn(&ModelTotals) -> u64) -> Decimal {
        self.mock.values().map(|totals| Decimal::from(figure(totals))).sum()
    }

    fn mock_cost(&self) -> Decimal {
        let cost = |(model, totals): (&String, &ModelTotals)| {
            let [input, cached, output] = prices(model)?;
            let tokens = [totals.input_tokens, totals.cached_tokens, totals.output_tokens];
            let [all_in, cached_in, out] = tokens.map(Decimal::from);
            Some((all_in - cached_in) * input + cached_in * cached + out * output)
        };
        self.mock.iter().filter_map(cost).sum::<Decimal>() * Decimal::new(1, 6)
    }

    /// Without waiting for anything to settle.
    pub fn compare(&self, after: &Self, reports: &[LoadReport]) -> Reconciliation {
        let gained =
            |figure: fn(&Self) -> u64| Decimal::from(figure(after)) - Decimal::from(figure(self));
        let mock = |figure| (after.mock_sum(figure) - self.mock_sum(figure), "mock");
        let clients = |figure: fn(&LoadReport) -> u64| {
            (reports.iter().map(figure).sum::<u64>().into(), "clients")
        };
        let unpriced = gained(|it| it.spend.unpriced_calls);
        let priced = gained(|it| it.spend.calls) - unpriced;
        let [copies, earlier] = [after, self].map(|it| it.spend.of_copies(|it| it.calls));
        let copies = copies.saturating_sub(earlier);
        let jobs = gained(|it| it.spend.jobs) - gained(|it| it.spend.of_copies(|it| it.jobs));
        let mut lines = vec![
            ("priced calls", priced, mock(|it| it.calls)),
            ("priced calls", priced - Decimal::from(copies), clients(LoadReport::completed_calls)),
            ("abandoned calls", unpriced, mock(|it| it.abandoned)),
            ("abandoned calls", unpriced, clients(|it| it.disconnects + it.cut_off)),
            ("jobs", jobs, clients(|it| it.answered_jobs)),
            ("outcomes", gained(|it| it.outcomes), clients(LoadReport::accepted_outcomes)),
            ("input tokens", gained(|it| it.spend.input_tokens), mock(|it| it.input_tokens)),
            ("cached tokens", gained(|it| it.spend.cache_read_tokens), mock(|it| it.cached_tokens)),
            ("output tokens", gained(|it| it.spend.output_tokens), mock(|it| it.output_tokens)),
        ];
        let mut used = after.mock.iter().filter(|(model, now)| self.mock.get(*model) != Some(now));
        let has_cost = used.all(|(model, _)| prices(model).is_some());
        if has_cost {
            let recorded = after.spend.cost_usd.saturating_sub(self.spend.cost_usd);
            lines.push(("cost in USD", recorded, (after.mock_cost() - self.mock_cost(), "mock")));
        }
        let line =
            |(name, recorded, (counted, counted_by))| Line { name, recorded, counted, counted_by };
        Reconciliation { lines: lines.into_iter().map(line).collect(), has_cost, copies }
    }
}

impl Reconciliation {
    pub fn is_exact(&self) -> bool {
        self.differences().next().is_none()
    }

    /// How many calls shadow tests made meanwhile.
    pub fn copies(&self) -> u64 {
        self.copies
    }

    /// The names of the lines that differ.
    pub fn differences(&self) -> impl Iterator<Item = &'static str> {
        self.lines.iter().filter(|line| line.recorded != line.counted).map(|line| line.name)
    }
}

impl fmt::Display for Reconciliation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<18}{:>16}{:>16}  by", "", "ledger", "counted")?;
        for Line { name, recorded, counted, counted_by } in &self.lines {
            let mark = if recorded == counted { "" } else { "  DIFFERS" };
            let (recorded, counted) = (recorded.normalize(), counted.normalize());
            writeln!(f, "{name:<18}{recorded:>16}{counted:>16}  {counted_by}{mark}")?;
        }
        if self.copies > 0 {
            writeln!(f, "Shadow tests made {} calls, which only the mock counts.", self.copies)?;
        }
        if !self.has_cost {
            writeln!(f, "Cost is compared only for the models of loadtest/holdgate.toml.")?;
        }
        write!(f, "\nThe ledger {}.", if self.is_exact() { "is exact" } else { "DIFFERS" })
    }
}
